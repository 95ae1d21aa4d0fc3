"""Studies: all runs of all conditions of a scenario, and their summary."""
