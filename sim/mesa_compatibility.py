"""Workarounds for the behaviour of Mesa 3.3 to 3.5."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mesa
from mesa import batchrunner


def get_batch_iteration() -> int:
    """Return the iteration for which `mesa.batch_run` is constructing a model, or else 0.

    Mesa passes equal arguments in every iteration and relies on unseeded models to differ. Our
    runs are always seeded, so the iteration is read from the frame of Mesa's calling function.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code is not batchrunner._model_run_func.__code__:
        frame = frame.f_back
    return int(frame.f_locals["iteration"]) if frame else 0


@contextmanager
def override_clock(model: Any, step: int) -> Iterator[None]:
    """Set the clock of `model` to `step` within the block, to key a `DataCollector`'s rows.

    Mesa 3.3 keys them by `steps` and 3.5 by `time`. `lockstep` advances neither, and in 3.3
    `batch_run` drops the last row unless the keys start from 0.
    """
    clocks = {name: getattr(model, name) for name in ("steps", "time") if hasattr(model, name)}
    for name in clocks:
        setattr(model, name, step)
    try:
        yield
    finally:
        for name, value in clocks.items():
            setattr(model, name, value)


def release_model(model: mesa.Model) -> None:
    """Remove `model` from the id counters on `mesa.Agent`, which in 3.3 would keep it alive."""
    getattr(mesa.Agent, "_ids", {}).pop(model, None)
