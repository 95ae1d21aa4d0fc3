"""The evidence weighting study: its grid of cases, its regression and its stored results."""
