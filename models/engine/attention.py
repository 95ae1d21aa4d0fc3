"""Tree attention, in which each token of a packed batch attends to its own prefix only.

It is registered with the attention interface of transformers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from relayloop.models.engine.attention_plan import AttentionPlan, TileBatch
from relayloop.models.engine.flash_attention import (
    compute_flash_attention,
    supports_flash_attention,
)
from relayloop.models.engine.kv_cache import KVCache
from relayloop.models.engine.packed_batch import PackedBatch, QuerySet

_IMPLEMENTATION_NAME = "relayloop_tree"
# cuDNN is excluded: it recompiles for every shape, and tile batches seldom repeat a shape.
_SDPA_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# The flash kernel needs a copy of a shared prefix for each branch, and tiles share theirs.
_MAX_FLASH_KEYS = 2**18


class GatherIndices:
    """The indices of `plan`, expanded for tensors that are flattened over tokens and KV heads.

    One gather then both selects a tile's tokens and orders them by head.
    """

    def __init__(self, plan: AttentionPlan, kv_head_count: int, query_count: int) -> None:
        def expand_indices(indices: Tensor) -> Tensor:
            head_offsets = torch.arange(kv_head_count, device=indices.device)[:, None]
            return (indices[:, None] * kv_head_count + head_offsets).flatten()

        self.keys = [expand_indices(tiles.key_slots) for tiles in plan]
        self.queries = torch.cat([expand_indices(tiles.query_indices) for tiles in plan])
        self.query_split_sizes = [tiles.query_indices.numel() * kv_head_count for tiles in plan]
        # The inverse of `queries`. Where padding repeats a query, the last copy is used.
        positions = torch.arange(len(self.queries), device=self.queries.device)
        self.outputs = positions.new_zeros(query_count * kv_head_count)
        self.outputs.scatter_reduce_(0, self.queries, positions, "amax")


@dataclass
class ForwardContext:
    """The state of one forward pass over a packed batch."""

    batch: PackedBatch
    kv_cache: KVCache | None
    """If None, `batch` must contain its whole trie, and each token's slot is its row."""
    kv_bytes_by_layer: list[int] = field(default_factory=list)
    """The size of one token's keys and values, for each layer that has run."""
    _gather_indices: dict[tuple[int, int], GatherIndices] = field(default_factory=dict)

    def store_states(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Write the next layer's keys and values to the KV cache, and return those of every slot.

        All have the shape (rows or slots, KV heads, head dimension).
        """
        layer_index = len(self.kv_bytes_by_layer)
        self.kv_bytes_by_layer.append(keys[0].nbytes + values[0].nbytes)
        if self.kv_cache is not None:
            keys = self.kv_cache.write_slots(layer_index, "keys", self.batch.slots, keys)
            values = self.kv_cache.write_slots(layer_index, "values", self.batch.slots, values)
        return keys, values

    def compute_attention(
        self,
        query_set: QuerySet,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        softcap: float | None = None,
        dropout: float = 0.0,
    ) -> Tensor:
        """Compute one layer's attention.

        Parameters
        ----------
        query_set
            One of the query sets of `batch`.
        queries
            The scaled queries of `query_set`, with shape (queries, query heads, head dimension).
        keys, values
            The result of `store_states`.
        softcap
            The bound of the tanh cap on attention logits, if the model has one.
        dropout
            The dropout probability of the attention weights.

        Returns
        -------
        Tensor
            Shape (queries, query heads, head dimension).
        """
        if (
            not (softcap or dropout)
            and query_set.total_path_length <= _MAX_FLASH_KEYS
            and supports_flash_attention(queries, keys, values)
        ):
            return compute_flash_attention(query_set.flash_plan, queries, keys, values)
        plan = query_set.tile_plan
        query_count, query_head_count, head_dim = queries.shape
        kv_head_count = keys.shape[1]
        keys = keys.flatten(0, 1)
        values = values.flatten(0, 1)

        plan_key = id(plan), kv_head_count
        if plan_key not in self._gather_indices:
            self._gather_indices[plan_key] = GatherIndices(plan, kv_head_count, query_count)
        indices = self._gather_indices[plan_key]
        # Query heads that share a KV head are treated as additional queries of that head.
        gathered = queries.reshape(query_count * kv_head_count, -1).index_select(0, indices.queries)
        query_groups = gathered.split(indices.query_split_sizes)

        uses_matmul = softcap or uses_matmul_kernel(queries.device)
        kernel = _run_matmul_kernel if uses_matmul else _run_fused_kernel
        outputs = []
        for tiles, query_group, key_indices in zip(plan, query_groups, indices.keys, strict=True):
            batch_size = len(tiles.key_slots) * kv_head_count
            tile_keys = keys.index_select(0, key_indices).view(batch_size, -1, keys.shape[1])
            tile_values = values.index_select(0, key_indices).view(batch_size, -1, values.shape[1])
            tile_queries = query_group.view(batch_size, -1, head_dim)
            output = kernel(tile_queries, tile_keys, tile_values, tiles, softcap, dropout)
            outputs.append(output.reshape(len(query_group), -1))
        unpadded = torch.cat(outputs).index_select(0, indices.outputs)
        return unpadded.view(query_count, query_head_count, -1)


def uses_matmul_kernel(device: torch.device) -> bool:
    """Return whether attention on `device` uses explicit matmuls instead of the fused kernel.

    On a CPU, torch's fused kernel runs at half the speed of matmuls or less.
    """
    return device.type == "cpu"


def _run_matmul_kernel(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    tiles: TileBatch,
    softcap: float | None,
    dropout: float,
) -> Tensor:
    """Compute attention for tensors of shape (tiles * KV heads, tokens, head dimension)."""
    logits = torch.bmm(queries, keys.mT)
    if softcap:
        logits = softcap * torch.tanh(logits / softcap)
    tile_count, query_count, tail_key_count = tiles.tail_mask.shape
    key_count = keys.shape[1]
    # The axes are tiles, KV heads, queries, query heads per KV head, and keys.
    shape = tile_count, len(queries) // tile_count, query_count, -1, key_count
    if logits.requires_grad:
        mask = tiles.full_mask[:, None, :, None].to(logits.dtype)
        weights = (logits.view(shape) + mask).softmax(-1, logits.dtype).view_as(logits)
    else:
        tail_logits = logits.view(shape)[..., key_count - tail_key_count :]
        tail_logits.add_(tiles.tail_mask[:, None, :, None])
        weights = torch.softmax(logits, -1, out=logits)
    if dropout:
        weights = torch.dropout(weights, dropout, train=True)
    return torch.bmm(weights, values)


def _run_fused_kernel(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    tiles: TileBatch,
    softcap: float | None,
    dropout: float,
) -> Tensor:
    """Compute the same as `_run_matmul_kernel` with torch's fused kernel, which has no softcap."""
    tile_count, query_count, _ = tiles.tail_mask.shape
    heads_per_kv_head = queries.shape[1] // query_count
    mask = tiles.full_mask.to(queries.dtype).repeat_interleave(heads_per_kv_head, 1)[:, None]
    queries = queries.view(tile_count, -1, *queries.shape[1:])
    keys = keys.view(tile_count, -1, *keys.shape[1:])
    values = values.view(tile_count, -1, *values.shape[1:])
    return scaled_dot_product_attention(queries, keys, values, mask, dropout, scale=1.0)


_active_context: ContextVar[ForwardContext] = ContextVar("relayloop_forward_context")


@contextmanager
def patch_attention(config: Any, context: ForwardContext) -> Iterator[None]:
    """Make the model that owns `config` use tree attention over `context`, within the block."""
    AttentionInterface.register(_IMPLEMENTATION_NAME, _compute_tree_attention)
    original_implementation = config._attn_implementation
    reset_token = _active_context.set(context)
    config._attn_implementation = _IMPLEMENTATION_NAME
    try:
        with sdpa_kernel(_SDPA_BACKENDS):
            yield
    finally:
        config._attn_implementation = original_implementation
        _active_context.reset(reset_token)


def _compute_tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    dropout: float = 0.0,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Implement the attention interface of transformers, which sets the parameters' names."""
    if attention_mask is not None or s_aux is not None or position_bias is not None:
        raise NotImplementedError(
            "tree attention does not support attention_mask, s_aux (sinks) or position_bias"
        )
    context = _active_context.get()
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    # From (1, heads, tokens, head dimension) to (tokens, heads, head dimension).
    queries = (query * scale)[0].transpose(0, 1).to(value.dtype)
    keys = key[0].transpose(0, 1).to(value.dtype)
    keys, values = context.store_states(keys, value[0].transpose(0, 1))
    query_set = context.batch.all_queries
    output = context.compute_attention(query_set, queries, keys, values, softcap, dropout)
    return output[None], None
