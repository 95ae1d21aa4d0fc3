"""Workers as Ray actors: one for each device, which loads its model once."""

import math
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout
from itertools import cycle, islice
from pathlib import Path
from typing import Any, cast

from relayloop.common.errors import summarize_error
from relayloop.execution.job import ExecutionOptions, Task
from relayloop.execution.ray_cluster import (
    Resources,
    connect_to_cluster,
    import_ray,
    wait_for_nodes,
)
from relayloop.execution.remote import (
    RemoteWorker,
    WorkerConfig,
    WorkerLostError,
    build_thread_limits,
)
from relayloop.execution.worker import TaskResult

_CACHE_VARIABLES = ("RELAYLOOP_CACHE", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE")


class _Actor:
    """The object that lives in the cluster."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config

    def set_api_keys(self, api_keys: dict[str, str]) -> None:
        """Set the environment variables `api_keys`.

        Ray stores an actor's constructor arguments and logs its runtime environment. The arguments
        of a method go directly to the actor's process.
        """
        os.environ.update(api_keys)

    def run_task(self, pickled_task: bytes, describe_scorers: bool) -> TaskResult:
        return self._config.run_task(pickled_task, describe_scorers)


class _RayWorker:
    """A `RemoteWorker` that wraps the handle of one `_Actor`."""

    def __init__(
        self,
        resources: Resources,
        config: WorkerConfig,
        environment: dict[str, str],
        api_keys: dict[str, str],
    ) -> None:
        self._ray = import_ray()
        # Libraries read these variables on import, so they are set before the process starts.
        environment = environment | build_thread_limits(int(resources["num_cpus"]))
        self._actor_class = self._ray.remote(_Actor).options(
            **resources, runtime_env={"env_vars": environment}
        )
        self._config = config
        self._api_keys = api_keys
        self._actor: Any = None

    def start_process(self) -> Future[Any]:
        self._actor = self._actor_class.remote(self._config)
        return cast(Future[Any], self._actor.set_api_keys.remote(self._api_keys).future())

    def submit_task(self, task: Task, describe_scorers: bool) -> Future[Any]:
        reference = self._actor.run_task.remote(pickle.dumps(task), describe_scorers)
        return cast(Future[Any], reference.future())

    def get_result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            self.close()
            raise WorkerLostError(summarize_error(error)) from None

    def close(self) -> None:
        if self._actor:
            self._ray.kill(self._actor)
        self._actor = None


def _read_variables(names: Iterable[str]) -> dict[str, str]:
    """Return those of the environment variables `names` that are set and not empty."""
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def _allocate_actor_resources(
    nodes: list[Resources], has_local_model: bool, worker_count: int | None
) -> list[Resources]:
    """Return what each actor reserves: a GPU, else a node's cores, or one core without a model.

    Actors beyond the capacity of `nodes` stay pending, which makes an autoscaler add nodes.

    >>> _allocate_actor_resources([{"CPU": 8, "GPU": 2}, {"CPU": 4}], True, worker_count=None)
    [{'num_cpus': 4.0, 'num_gpus': 1}, {'num_cpus': 4.0, 'num_gpus': 1}]
    >>> _allocate_actor_resources([{"CPU": 8}], True, worker_count=2)
    [{'num_cpus': 4.0}, {'num_cpus': 4.0}]
    >>> _allocate_actor_resources([{"CPU": 8, "GPU": 1}], True, worker_count=2)
    [{'num_cpus': 8.0, 'num_gpus': 1}, {'num_cpus': 8.0, 'num_gpus': 1}]
    """
    nodes = [node for node in nodes if node.get("CPU")]
    allocations: list[Resources] = []
    if has_local_model and any(node.get("GPU") for node in nodes):
        for node in nodes:
            gpu_count = int(node.get("GPU", 0))
            for _ in range(gpu_count):
                allocations.append({"num_cpus": float(node["CPU"] // gpu_count), "num_gpus": 1})
    else:
        for node in sorted(nodes, key=lambda node: -node["CPU"]):
            core_count = actor_count = int(node["CPU"])
            if has_local_model:
                actor_count = min(core_count, math.ceil((worker_count or 1) / len(nodes)))
            allocations += [{"num_cpus": float(core_count // actor_count)}] * actor_count
    return list(islice(cycle(allocations), worker_count or len(allocations)))


@contextmanager
def start_ray_workers(
    config: WorkerConfig, options: ExecutionOptions, tasks: Sequence[Task]
) -> Iterator[list[RemoteWorker]]:
    """Connect to the cluster of `options.ray`, and yield unstarted workers for `tasks`.

    Raises
    ------
    InputError
        If Ray is not installed.
    BackendUnavailableError
        If the cluster is unreachable, or no usable node joins it.
    """
    specs = [spec for task in tasks for spec in task.specs.values()]
    key_variables = {spec.endpoint.key_variable for spec in specs if spec.is_served}
    api_keys = _read_variables(key_variables)
    environment = _read_variables(_CACHE_VARIABLES)
    required = {"CPU": 1.0}
    # Ray prints notices to standard output, which is reserved for results.
    with redirect_stdout(sys.stderr), connect_to_cluster(options.ray) as is_private:
        if is_private:
            environment["HOME"] = str(Path.home())  # the cluster's processes have a temporary one
        elif any(spec.is_local and spec.device.startswith("cuda") for spec in specs):
            required["GPU"] = 1.0
        has_local_model = any(spec.is_local for spec in specs)
        nodes = wait_for_nodes(required)
        allocations = _allocate_actor_resources(nodes, has_local_model, options.workers)
        yield [
            _RayWorker(resources, config, environment, api_keys)
            for resources in allocations[: len(tasks)]
        ]
