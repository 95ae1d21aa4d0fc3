"""Show the progress of a command on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    Task,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from relayloop.cli.formatting import remove_control_characters
from relayloop.common.progress import ProgressCallback

_LOG_INTERVAL_SECONDS = 30
_SPEED_WINDOW_SECONDS = 300


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that shows each stage's progress and remaining time.

    A terminal gets a bar for each stage. A log file gets at most one line every 30 seconds.
    """
    display = _ProgressDisplay()
    with display.bars if display.is_terminal else nullcontext():
        yield display.update_stage


class _ProgressDisplay:
    def __init__(self) -> None:
        console = Console(stderr=True)
        self.is_terminal = console.is_terminal
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=console,
            disable=not self.is_terminal,
            redirect_stdout=False,
            speed_estimate_period=_SPEED_WINDOW_SECONDS,
        )
        self._task_ids: dict[str, TaskID] = {}
        self._last_log_time = time.monotonic()

    def update_stage(self, stage: str, completed: int, total: int) -> None:
        if stage not in self._task_ids:
            description = remove_control_characters(stage)
            self._task_ids[stage] = self.bars.add_task(
                description, total=total, completed=completed
            )
        [task] = [task for task in self.bars.tasks if task.id == self._task_ids[stage]]
        if completed < task.completed:  # the stage has restarted
            self.bars.reset(task.id, total=total, completed=completed)
        else:
            self.bars.update(task.id, total=total, completed=completed)
        if not self.is_terminal:
            self._log_if_due(task, completed, total)

    def _log_if_due(self, task: Task, completed: int, total: int) -> None:
        now = time.monotonic()
        if now - self._last_log_time > _LOG_INTERVAL_SECONDS and task.time_remaining:
            self._last_log_time = now
            remaining = timedelta(seconds=task.time_remaining)
            print(f"{task.description}: {completed}/{total}, {remaining} left", file=sys.stderr)
