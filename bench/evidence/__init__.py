"""The evidence model: reports, their provenance graph, transcripts and transcript files."""
