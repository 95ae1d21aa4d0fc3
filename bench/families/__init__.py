"""Matched families of transcripts: the benchmark of appendices B and C."""
