"""The memory and cores that this process may use, which a container or a batch job may limit.

psutil reports the whole machine, and loky reads only the root control group (cgroup). Slurm and
systemd set their limits on an ancestor of the process's own cgroup, so every level is read here.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_PROC_DIRECTORY = Path("/proc/self")
# The files with the limit and the usage, and the prefix of the keys in memory.stat: v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def get_memory_limit_bytes() -> int:
    """Return the least of the machine's memory and the limits of this process's cgroups."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _iter_memory_limits())])


def get_available_memory_bytes() -> int:
    """Return the memory that this process can allocate now, without swapping or being killed."""
    remaining = (max(0, limit - used) for limit, used in _iter_memory_limits())
    return min([psutil.virtual_memory().available, *remaining])


def get_cpu_count() -> int:
    """Return the number of physical cores that this process's affinity and cgroups allow."""
    import loky  # imports multiprocessing, which most commands do not need

    return min([int(loky.cpu_count(only_physical_cores=True)), *_iter_cpu_quotas()])


def limit_threads_to_cpu_quota() -> None:
    """Default `OMP_NUM_THREADS` to the usable cores, if a cgroup has a CPU quota.

    torch, OpenBLAS and Arrow read it on import. Otherwise they start a thread for each core.
    """
    if any(_iter_cpu_quotas()):
        os.environ.setdefault("OMP_NUM_THREADS", str(get_cpu_count()))


def _iter_memory_limits() -> Iterator[tuple[int, int]]:
    """Yield each cgroup's limit and usage in bytes. Usage excludes the reclaimable page cache."""
    for directory in _iter_cgroup_directories("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            limit = _read_control_file(directory / limit_file)
            if not limit.isdecimal():
                continue
            statistics = _read_control_file(directory / "memory.stat").splitlines()
            cache_keys = (f"{prefix}active_file ", f"{prefix}inactive_file ")
            cached = sum(int(line.split()[1]) for line in statistics if line.startswith(cache_keys))
            usage = int(_read_control_file(directory / usage_file) or 0)
            yield int(limit), max(0, usage - cached)


def _iter_cpu_quotas() -> Iterator[int]:
    """Yield each cgroup's CPU quota in cores, rounded up."""
    for directory in _iter_cgroup_directories("cpu"):
        quota, period = _read_control_file(directory / "cpu.max").split() or (
            _read_control_file(directory / "cpu.cfs_quota_us"),
            _read_control_file(directory / "cpu.cfs_period_us"),
        )
        if quota.isdecimal():  # "max" (v2) and "-1" (v1) mean no quota
            yield math.ceil(int(quota) / int(period))


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's cgroups for `controller`, and of their ancestors."""
    cgroup_paths = {}
    for line in _read_control_file(_PROC_DIRECTORY / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            cgroup_paths["cgroup2"] = PurePosixPath(path)
        elif controller in controllers.split(","):
            cgroup_paths["cgroup"] = PurePosixPath(path)
    for line in _read_control_file(_PROC_DIRECTORY / "mountinfo").splitlines():
        mount_fields, _, filesystem_fields = line.partition(" - ")
        filesystem, *_, options = filesystem_fields.split()
        if filesystem not in cgroup_paths:
            continue
        if filesystem == "cgroup" and controller not in options.split(","):
            continue
        # A container mounts only the subtree below `mount_root`.
        mount_root, mount_point = mount_fields.split()[3:5]
        for cgroup in (cgroup_paths[filesystem], *cgroup_paths[filesystem].parents):
            if cgroup.is_relative_to(mount_root):
                yield Path(mount_point, cgroup.relative_to(mount_root))


def _read_control_file(path: Path) -> str:
    """Return the text of `path`, or "" where the platform or the cgroup has no such file."""
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape").strip()
    except OSError:
        return ""
