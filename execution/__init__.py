"""Resumable jobs: tasks, the scheduler, local and Ray workers, and the part store."""
