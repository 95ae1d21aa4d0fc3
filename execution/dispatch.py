"""Assign tasks to workers, and reassign the task of a worker that dies."""

import pickle
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from relayloop.common.errors import BackendUnavailableError
from relayloop.execution.job import ExecutionOptions, Job, Task
from relayloop.execution.remote import RemoteWorker, WorkerConfig, WorkerLostError
from relayloop.execution.worker import TaskResult, Worker

_MAX_ATTEMPTS = 3


def dispatch_tasks(
    job: Job,
    tasks: Sequence[Task],
    describing_tasks: Collection[str],
    options: ExecutionOptions,
    progress: Callable[[Task, int], None],
) -> Generator[tuple[Task, TaskResult], None, None]:
    """Run tasks in this process, in local processes or on Ray.

    Parameters
    ----------
    job
        The job that `tasks` belong to.
    tasks
        The tasks to run.
    describing_tasks
        The names of the tasks whose results must describe their scorers.
    options
        The number and type of workers.
    progress
        Called with a task and its number of completed units.

    Yields
    ------
    tuple
        Each task and its result, in order of completion.

    Raises
    ------
    BackendUnavailableError
        If a worker cannot start, or dies repeatedly on one task.
    """
    worker_count = min(options.workers or 1, len(tasks))
    if not tasks or (worker_count == 1 and not options.ray):
        worker = Worker(job, options.cache)
        for task in tasks:
            progress(task, 0)
            result = worker.run_task(task, task.name in describing_tasks, partial(progress, task))
            yield task, result
        worker.unload_scorers()
        return
    config = WorkerConfig(pickle.dumps(job), job.compute_input_digests(), Path.cwd(), options.cache)
    with ExitStack() as stack:
        if options.ray:
            from relayloop.execution.ray_workers import start_ray_workers

            workers = stack.enter_context(start_ray_workers(config, options, tasks))
        else:
            from relayloop.execution.process_workers import create_process_workers

            workers = create_process_workers(config, worker_count)
        for remote_worker in workers:
            stack.enter_context(closing(remote_worker))
        progress(tasks[0], 0)
        yield from _distribute_tasks(workers, tasks, describing_tasks)


def _distribute_tasks(
    workers: Sequence[RemoteWorker], tasks: Sequence[Task], describing_tasks: Collection[str]
) -> Iterator[tuple[Task, TaskResult]]:
    """Give tasks only to started workers, since a full cluster may never start the others."""
    queue = deque(tasks)
    task_failures = Counter[str]()
    start_failures = Counter[RemoteWorker]()
    # A worker that is starting has no task.
    running: dict[Future[Any], tuple[RemoteWorker, Task | None]] = {
        worker.start_process(): (worker, None) for worker in workers
    }
    while running and (queue or any(task for _, task in running.values())):
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            worker, task = running.pop(future)
            try:
                result = worker.get_result(future)
            except WorkerLostError as error:
                if task:
                    task_failures[task.name] += 1
                    if task_failures[task.name] < _MAX_ATTEMPTS:
                        queue.append(task)
                else:
                    start_failures[worker] += 1
                    if start_failures[worker] == _MAX_ATTEMPTS:
                        raise BackendUnavailableError(f"a worker cannot start: {error}") from None
                running[worker.start_process()] = worker, None
                continue
            if queue:
                next_task = queue.popleft()
                next_future = worker.submit_task(next_task, next_task.name in describing_tasks)
                running[next_future] = worker, next_task
            else:
                worker.close()  # frees its memory or its cluster resources
            if task:
                yield task, result
    if abandoned := [name for name, count in task_failures.items() if count == _MAX_ATTEMPTS]:
        raise BackendUnavailableError(
            f"a worker died {_MAX_ATTEMPTS} times on {abandoned[0]}, perhaps for lack of memory; "
            "run the command again with fewer workers"
        )
