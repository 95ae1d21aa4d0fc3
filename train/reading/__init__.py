"""The training data of the `reading` objective: the families' reports, in varied wordings."""
