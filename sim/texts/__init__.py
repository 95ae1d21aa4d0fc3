"""Relays in words: the texts of reports, what listeners are shown, and inferred lineage."""
