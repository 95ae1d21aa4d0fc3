"""The interface of a worker in another process. It returns tables and writes no file."""

import os
import pickle
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from relayloop.common.errors import InputError
from relayloop.common.garbage_collection import reduce_garbage_collection
from relayloop.execution.job import Task
from relayloop.execution.worker import TaskResult, Worker


class WorkerLostError(Exception):
    """A worker's process ended, so its task must run again."""


class RemoteWorker(Protocol):
    """The parent process's handle on one worker."""

    def start_process(self) -> Future[Any]:
        """Request a new process. In a full cluster, the returned future may never complete."""

    def submit_task(self, task: Task, describe_scorers: bool) -> Future[Any]:
        """Start `task`, and return the future of its `TaskResult`."""

    def get_result(self, future: Future[Any]) -> Any:
        """Return the result of `future`. Raise `WorkerLostError`, or the task's own error."""

    def close(self) -> None:
        """Stop the process."""


@dataclass
class WorkerConfig:
    """Everything that a new worker process needs."""

    pickled_job: bytes
    """Unpickling reads files relative to `working_directory`, so it is deferred."""
    input_digests: object
    working_directory: Path
    cache: bool
    worker_index: int = 0

    def run_task(self, pickled_task: bytes, describe_scorers: bool) -> TaskResult:
        """Run a task in this process. Raise `InputError` if the job's inputs differ here."""
        worker = self._worker  # changes the working directory, so it must precede unpickling
        return worker.run_task(pickle.loads(pickled_task), describe_scorers)

    @cached_property
    def _worker(self) -> Worker:
        reduce_garbage_collection()
        if self.working_directory.is_dir():
            os.chdir(self.working_directory)
        job = pickle.loads(self.pickled_job)
        if job.compute_input_digests() != self.input_digests:
            raise InputError(
                "a worker finds other weights, code or input files than the study began with; "
                "leave them unchanged while it runs, and give every node the same files"
            )
        return Worker(job, self.cache, self.worker_index)


def build_thread_limits(thread_count: int) -> dict[str, str]:
    """Return environment variables that limit numerical libraries to `thread_count` threads."""
    libraries = ("OMP", "MKL", "OPENBLAS", "RAYON")
    return {f"{library}_NUM_THREADS": str(max(1, thread_count)) for library in libraries}
