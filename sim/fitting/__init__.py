"""Fit belief, trust and learning rules to tables of human judgments. See docs/fitting.md."""
