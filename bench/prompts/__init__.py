"""Render transcripts as prompts, and parse prompts back into transcripts."""
