"""Audits of users' transcripts: the echoes and the contribution of each observation."""
