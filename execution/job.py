"""The scheduler's input: a job, partitioned into tasks that do not depend on who runs them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from relayloop.bench.scorer import Scorer
from relayloop.common.errors import InputError
from relayloop.models.spec import ModelSpec

MAX_WORKERS = 1024
Tables = dict[str, pa.Table]
"""A task's tables by name. A detail table may instead be a `SpooledTable`."""
TaskProgressCallback = Callable[[int], None]
"""Called with the number of completed units of a task's `size`."""


@dataclass(frozen=True)
class Task:
    """The unit of scheduling and storage. It stores one part file in each of its tables."""

    name: str
    """The stem of its part files."""
    primary_table: str
    """The table that is written last, so that its part file proves the task complete."""
    stage: str
    """The progress bar that it belongs to."""
    size: int
    """Its number of progress units."""
    specs: Mapping[str, ModelSpec]
    """The scorers that it needs, by name."""
    payload: Any
    """The job's own description of the work."""
    detail_tables: tuple[str, ...] = ()
    """The other tables that its result always has."""
    stamps: Mapping[str, bytes] = field(default_factory=dict)
    """The stamp of each detail table's part file, for a `SpooledTable`. The scheduler sets it."""

    @property
    def scorer_key(self) -> str:
        """A string that is equal for tasks that need the same scorers."""
        return repr(sorted(self.specs.items()))


class Job(Protocol):
    """A resumable computation. It is pickled for workers and never stored."""

    def plan_tasks(self) -> Sequence[Task]:
        """Return the tasks. Those with the same scorers are adjacent, so each loads once."""

    def compute_input_digests(self) -> object:
        """Return hashes of the weights, code and files that the job reads on this machine."""

    def run_task(
        self, task: Task, scorers: Mapping[str, Scorer], progress: TaskProgressCallback
    ) -> Tables:
        """Return the tables of `task`, computed with the loaded `scorers`."""


@dataclass(frozen=True)
class ExecutionOptions:
    """Where and how a job runs. An invalid value raises `InputError`."""

    workers: int | None = None
    ray: str | bool | None = None
    """A Ray cluster's address, or True for a private cluster on this machine."""
    shard: str | None = None
    """I/N, to run every N-th task."""
    cache: bool = True
    """Whether language models use the score cache on disk."""

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"workers must be 1 to {MAX_WORKERS:,}, got {self.workers}")
        self.parse_shard()

    def parse_shard(self) -> tuple[int, int]:
        """Return the shard's index and count. Index N equals 0, so I may start from 0 or 1.

        >>> ExecutionOptions(shard="4/4").parse_shard()
        (0, 4)
        """
        if match := re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", self.shard or "0/1"):
            index, count = map(int, match.groups())
            if count > 0 and index <= count:
                return index % count, count
        raise InputError(f"shard {self.shard!r}: write it as I/N, such as 3/8, with I up to N")
