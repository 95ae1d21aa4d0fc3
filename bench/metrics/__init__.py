"""Metrics, their bootstrap, and the comparison of two methods."""
