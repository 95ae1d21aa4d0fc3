"""Progress reporting for long jobs."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage name, the number of completed units and the total number of units."""


def ignore_progress(stage: str, completed: int, total: int) -> None:
    """Discard a progress update. This is the default `ProgressCallback`."""
