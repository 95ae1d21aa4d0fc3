"""Gradient checkpointing for a packed batch: the backward pass recomputes each layer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch.utils.checkpoint import checkpoint
from transformers import GradientCheckpointingLayer

from relayloop.models.engine.attention import ForwardContext, patch_attention


@contextmanager
def checkpoint_layers(model: Any, context: ForwardContext) -> Iterator[None]:
    """Make each decoder layer of `model` store only its inputs, within the block."""

    def run_layer(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # The recomputation runs after the caller's patch has ended, on CUDA in another thread.
        with patch_attention(model.config, context):
            return forward(*args, **kwargs)

    layers: list[Any] = [
        module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)
    ]
    for layer in layers:
        layer.forward = partial(checkpoint, partial(run_layer, layer.forward), use_reentrant=False)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
