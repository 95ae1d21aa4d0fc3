"""Resource limits, read from cgroup trees laid out as the kernel documents them."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import loky
import psutil
import pytest

from relayloop.common import resources
from relayloop.common.resources import (
    get_available_memory_bytes,
    get_cpu_count,
    get_memory_limit_bytes,
    limit_threads_to_cpu_quota,
)

GIB = 2**30
V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Mock a machine with 64 cores and 512 GiB, of which 400 are available."""
    memory = SimpleNamespace(total=512 * GIB, available=400 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(loky, "cpu_count", lambda only_physical_cores: 64)
    monkeypatch.setattr(resources, "_PROC_DIRECTORY", tmp_path)

    def write_files(membership: str, mounts: list[tuple[str, str, str]], files: dict) -> None:
        mountinfo = "".join(
            f"30 20 0:30 {root} {tmp_path / name} rw shared:9 - {filesystem}\n"
            for root, name, filesystem in [("/", "disk", "ext4 /dev/sda rw"), *mounts]
        )
        for name, text in {"cgroup": membership, "mountinfo": mountinfo, **files}.items():
            path = Path(tmp_path, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")

    return write_files


def get_limits() -> tuple[float, float, int]:
    return get_memory_limit_bytes() / GIB, get_available_memory_bytes() / GIB, get_cpu_count()


def test_a_platform_without_cgroups_has_the_whole_machine(write_cgroups):
    assert get_limits() == (512, 400, 64)


def test_v2_limits_on_ancestors_apply_and_the_page_cache_is_available(write_cgroups):
    files = {
        "v2/slurm/memory.max": 100 * GIB,
        "v2/slurm/memory.current": 50 * GIB,
        "v2/slurm/job/memory.max": 16 * GIB,
        "v2/slurm/job/memory.current": 15 * GIB,
        "v2/slurm/job/memory.stat": f"file {9 * GIB}\nactive_file {GIB}\ninactive_file {4 * GIB}",
        "v2/slurm/job/cpu.max": "250000 100000",
        "v2/slurm/job/task/memory.max": "max",
        "v2/slurm/job/task/cpu.max": "max 100000",
        "v2/slurm/other/memory.max": GIB,
    }
    mounts = [("/", "v2", "cgroup2 cgroup2 rw")]
    write_cgroups("0::/slurm/job/task", mounts, files)
    assert get_limits() == (16, 6, 3)
    write_cgroups("0::/slurm/job/task", mounts, {"v2/slurm/memory.current": 98 * GIB})
    assert get_limits() == (16, 2, 3)


def test_v1_limits_are_read_from_each_controllers_own_hierarchy(write_cgroups):
    write_cgroups(
        "5:cpuset:/other\n4:memory:/job/step\n3:cpu,cpuacct:/batch\n0::/",
        [
            ("/", "memory", "cgroup cgroup rw,memory"),
            ("/", "cpu", "cgroup cgroup rw,cpu,cpuacct"),
            ("/", "unified", "cgroup2 cgroup2 rw"),
        ],
        {
            "memory/job/memory.limit_in_bytes": 8 * GIB,
            "memory/job/memory.usage_in_bytes": 5 * GIB,
            "memory/job/memory.stat": f"inactive_file {GIB}\ntotal_inactive_file {2 * GIB}",
            "memory/job/step/memory.limit_in_bytes": V1_UNLIMITED,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/batch/cpu.cfs_quota_us": 200000,
            "cpu/batch/cpu.cfs_period_us": 50000,
        },
    )
    assert get_limits() == (8, 5, 4)


def test_a_container_that_mounts_only_its_own_cgroup_is_limited(write_cgroups):
    write_cgroups(
        "4:memory:/docker/abc",
        [("/docker/abc", "memory", "cgroup cgroup rw,memory")],
        {"memory/memory.limit_in_bytes": 2 * GIB, "memory/memory.usage_in_bytes": 3 * GIB},
    )
    assert get_limits() == (2, 0, 64)


@pytest.mark.parametrize(
    ("quota", "environment", "expected"),
    [("max", {}, None), (400, {}, "4"), (400, {"OMP_NUM_THREADS": "9"}, "9")],
)
def test_a_cpu_quota_sets_the_default_thread_count(write_cgroups, quota, environment, expected):
    write_cgroups("0::/", [("/", "v2", "cgroup2 cgroup2 rw")], {"v2/cpu.max": f"{quota} 100"})
    with patch.dict(os.environ, environment, clear=True):
        limit_threads_to_cpu_quota()
        assert os.environ.get("OMP_NUM_THREADS") == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_this_machine_is_limited_by_affinity():
    affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(affinity)})
    try:
        assert get_cpu_count() == 1
    finally:
        os.sched_setaffinity(0, affinity)
    assert 0 < get_available_memory_bytes() <= get_memory_limit_bytes()
