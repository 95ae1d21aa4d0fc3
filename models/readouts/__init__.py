"""Readouts: the ways to obtain the log odds of a transcript from a language model."""
