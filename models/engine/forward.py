"""The two forward passes: one prompt with the model's own attention, or a packed batch."""

from collections.abc import Sequence
from typing import Any

import torch

from relayloop.models.engine.attention import ForwardContext, patch_attention
from relayloop.models.engine.head import patch_head
from relayloop.models.engine.kv_cache import KVCache
from relayloop.models.engine.layers import patch_decoder_layers
from relayloop.models.engine.linear import enable_onednn_matmuls
from relayloop.models.engine.packed_batch import PackedBatch
from relayloop.models.engine.tree import Branch, Tokens


def compute_unpacked_logits(
    model: Any, tokens: Tokens, label_ids: list[int] | None
) -> torch.Tensor:
    """Return the logits of `label_ids` (None for every token) that `model` gives after `tokens`."""
    input_ids = torch.tensor([list(tokens)], device=model.device)
    last_row = torch.tensor([-1], device=model.device)
    with patch_head(model, last_row, label_ids):
        logits: torch.Tensor = model(input_ids=input_ids, use_cache=False).logits
    return logits[0, -1]


def prepare_prefill(
    model: Any, branches: Sequence[Branch], kv_cache: KVCache | None = None
) -> ForwardContext:
    """Return the context for a pass of `model` over `branches`, with an optional `kv_cache`."""
    return ForwardContext(PackedBatch(branches, model.device), kv_cache)


def compute_packed_logits(
    model: Any,
    context: ForwardContext,
    label_ids: list[int] | None,
    patched_layers: Sequence[Any] = (),
) -> torch.Tensor:
    """Run a prefill, and return the next-token logits of each of its prompts.

    Parameters
    ----------
    model
        A causal language model from transformers.
    context
        The result of `prepare_prefill`. It serves for one pass only.
    label_ids
        The tokens whose logits to compute. None selects the whole vocabulary.
    patched_layers
        The decoder layers that use the inference-only pass: all of them, or none.

    Returns
    -------
    Tensor
        Shape (branches, labels).
    """
    batch = context.batch
    with (
        patch_attention(model.config, context),
        patch_head(model, batch.last_token_rows, label_ids),
        patch_decoder_layers(patched_layers, context),
        enable_onednn_matmuls(),
    ):
        logits: torch.Tensor = model(
            input_ids=batch.input_ids[None], position_ids=batch.position_ids[None], use_cache=False
        ).logits
    return logits[0]
