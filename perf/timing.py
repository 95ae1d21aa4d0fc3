"""Measure the time and peak memory of functions, commands and objects in other processes."""

import os
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_BYTES_PER_GIB = 2**30
_KIB_PER_GIB = 2**20


def time_functions(
    functions: Mapping[str, Callable[[], Any]],
    repeats: int,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[dict[str, float], dict[str, Any]]:
    """Call `functions` in round-robin order, so that a drift in speed affects them equally.

    Parameters
    ----------
    functions
        Functions without arguments, by name.
    repeats
        The number of calls of each function.
    clock
        Returns the current time in seconds.

    Returns
    -------
    tuple of dict
        Each function's median time in seconds, and its last result, by name.
    """
    durations: dict[str, list[float]] = {name: [] for name in functions}
    results = {}
    for _ in range(repeats):
        for name, function in functions.items():
            start = clock()
            results[name] = function()
            durations[name].append(clock() - start)
    return {name: median(seconds) for name, seconds in durations.items()}, results


def time_function(function: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """Return the median seconds of `repeats` calls of `function`, and its last result."""
    seconds, results = time_functions({"function": function}, repeats)
    return seconds["function"], results["function"]


def select_clock(*, cpu_time: bool) -> Callable[[], float]:
    """Return the wall clock, or with `cpu_time` this process's CPU time, for a loaded machine."""
    return time.process_time if cpu_time else time.perf_counter


def measure_command(*arguments: object) -> tuple[float, float]:
    """Run `relayloop` with `arguments`, and return its seconds and peak GiB. Exit if it fails."""
    command = [str(Path(sys.executable).with_name("relayloop")), *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        exit_code = os.waitstatus_to_exitcode(wait_status)
        sys.exit(f"`{' '.join(command)}` failed with exit code {exit_code}")
    return time.perf_counter() - start, _convert_max_rss_to_gib(usage.ru_maxrss)


def get_peak_memory_gib() -> float:
    """Return the peak resident memory of this process, in GiB."""
    if sys.platform == "linux":  # there `ru_maxrss` starts at the parent's peak
        status = Path("/proc/self/status").read_text()
        peak_kib = int(status.split("VmHWM:")[1].split()[0])
        return peak_kib / _KIB_PER_GIB
    return _convert_max_rss_to_gib(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _convert_max_rss_to_gib(max_rss: int) -> float:
    """Convert `ru_maxrss`, which is in bytes on macOS and in KiB elsewhere."""
    return max_rss / (_BYTES_PER_GIB if sys.platform == "darwin" else _KIB_PER_GIB)


def describe_machine() -> str:
    """Return the CPU's architecture and instruction set, and torch's thread count and version."""
    import torch

    cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return f"{cpu}, {torch.get_num_threads()} threads, torch {torch.__version__}"


_instance: Any = None
"""In the child process of a `SubprocessProxy`, the object that it holds."""


def _create_instance(factory: Callable[[], Any]) -> None:
    global _instance
    _instance = factory()


def _call_instance_method(name: str, *arguments: Any) -> Any:
    return getattr(_instance, name)(*arguments)


class SubprocessProxy(ProcessPoolExecutor):
    """Holds the result of `factory` in a child process, to isolate its threads and memory."""

    def __init__(self, factory: Callable[[], Any]) -> None:
        super().__init__(max_workers=1, mp_context=get_context("spawn"))
        self.submit(_create_instance, factory).result()

    def call_method(self, name: str, *arguments: Any) -> Any:
        """Call the object's method `name` with `arguments`, and return its result."""
        return self.submit(_call_instance_method, name, *arguments).result()

    def get_peak_memory_gib(self) -> float:
        """Return the peak resident memory of the child process, in GiB."""
        return self.submit(get_peak_memory_gib).result()
