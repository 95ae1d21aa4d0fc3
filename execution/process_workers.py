"""Worker processes on this machine, which divide its cores."""

import os
import pickle
import signal
import threading
from concurrent.futures import BrokenExecutor, Future
from dataclasses import replace
from typing import Any

import loky
import psutil

from relayloop.common.errors import summarize_error
from relayloop.common.resources import get_cpu_count
from relayloop.execution.job import Task
from relayloop.execution.remote import (
    RemoteWorker,
    WorkerConfig,
    WorkerLostError,
    build_thread_limits,
)
from relayloop.execution.worker import TaskResult

_PARENT_POLL_SECONDS = 0.5

_process_config: list[WorkerConfig] = []  # has one element in a worker process


def _initialize_process(config: WorkerConfig, parent_pid: int) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent_pid and psutil.pid_exists(parent_pid):
            threading.Event().wait(_PARENT_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=exit_with_parent, daemon=True).start()
    # loky would treat a loaded model as a memory leak, and restart the worker after each task.
    loky.process_executor._USE_PSUTIL = False
    _process_config.append(config)


def _run_task(pickled_task: bytes, describe_scorers: bool) -> TaskResult:
    return _process_config[0].run_task(pickled_task, describe_scorers)


class _ProcessWorker:
    """A `RemoteWorker` on loky, which unlike multiprocessing does not re-run the user's script."""

    def __init__(self, config: WorkerConfig, thread_count: int) -> None:
        self._config = config
        self._thread_count = thread_count
        self._executor: Any = None
        self._latest_future: Future[Any] = Future()

    def start_process(self) -> Future[Any]:
        self._executor = loky.ProcessPoolExecutor(
            1,
            initializer=_initialize_process,
            initargs=(self._config, os.getpid()),
            env=build_thread_limits(self._thread_count),
        )
        return self._submit_call(os.getpid)

    def submit_task(self, task: Task, describe_scorers: bool) -> Future[Any]:
        return self._submit_call(_run_task, pickle.dumps(task), describe_scorers)

    def get_result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except BrokenExecutor as error:
            self.close()
            raise WorkerLostError(summarize_error(error)) from None

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=not self._latest_future.done())
        self._executor = None

    def _submit_call(self, function: Any, *arguments: Any) -> Future[Any]:
        self._latest_future = Future()
        try:
            self._latest_future = self._executor.submit(function, *arguments)
        except BrokenExecutor as error:
            self._latest_future.set_exception(error)
        return self._latest_future


def create_process_workers(config: WorkerConfig, worker_count: int) -> list[RemoteWorker]:
    """Return `worker_count` unstarted workers, each with an equal share of the physical cores."""
    thread_count = get_cpu_count() // worker_count
    return [
        _ProcessWorker(replace(config, worker_index=index), thread_count)
        for index in range(worker_count)
    ]
