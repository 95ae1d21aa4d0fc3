"""Recognise a failed allocation, and control when glibc returns freed memory to the system."""

import ctypes
import gc
import platform

# The parameter numbers of `mallopt`, from <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3

_TRIM_THRESHOLD_BYTES = 256 * 2**20
_MMAP_THRESHOLD_BYTES = 32 * 2**20

# Only CUDA raises `torch.OutOfMemoryError`. Other devices raise a `RuntimeError` with this text.
_OUT_OF_MEMORY_MESSAGES = (
    "out of memory",  # MPS, and CUDA's libraries
    "Invalid buffer size",  # MPS, for one tensor above Metal's limit
    "DefaultCPUAllocator",
    "std::bad_alloc",
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed allocation, on any device."""
    if isinstance(error, MemoryError):
        return True
    import torch  # slow to import, and `release_memory` does not need it

    if isinstance(error, torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(
        message in str(error) for message in _OUT_OF_MEMORY_MESSAGES
    )


def release_memory() -> None:
    """Return the memory of unloaded models to the operating system.

    Weights are held in reference cycles and glibc retains freed memory, so memory use would
    otherwise grow with each model that is loaded.
    """
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """Return freed memory to the operating system, without a garbage collection."""
    if _is_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def retain_freed_memory() -> None:
    """Make glibc reuse the memory of freed tensors, which avoids page faults in every layer."""
    if _is_glibc():
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)


def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
