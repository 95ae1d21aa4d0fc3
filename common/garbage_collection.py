"""Keep the cyclic garbage collector from repeatedly scanning objects that stay alive."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLDS = (100_000, 5, 5)
_MIN_FROZEN_MODULE_COUNT = 500

_is_process_owned = False


def reduce_garbage_collection() -> None:
    """Collect seldom, and not at exit, in a process that relayloop owns.

    Libraries create millions of long-lived objects, which the default thresholds scan repeatedly.
    """
    global _is_process_owned
    _is_process_owned = True
    gc.set_threshold(*_THRESHOLDS)
    atexit.register(gc.freeze)


@contextmanager
def freeze_imports() -> Iterator[None]:
    """Pause collections while the block imports libraries, and exempt those from later ones.

    That exempts every other live object too, so it needs `reduce_garbage_collection`, and happens
    only if the block imports many modules.
    """
    module_count = len(sys.modules)
    with pause_garbage_collection():
        yield
        if _is_process_owned and len(sys.modules) >= module_count + _MIN_FROZEN_MODULE_COUNT:
            gc.freeze()


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable automatic collections in a block or a decorated function.

    Each collection would scan the new objects again. Reference counting still frees them.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
