"""Partition a packed batch's attention into dense tiles, each with only the keys that it needs.

Attention then costs tokens times prompt length, instead of the square of the batch's token count.
Adjacent query spans are merged into tiles, and tiles of similar size are batched into one kernel
call. All costs are in query-key pairs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray

Indices = NDArray[np.int64]

_MAX_TILE_QUERIES = 128
_QUERY_BUCKET_SIZE = 8  # tiles are sorted by query count, rounded down to a multiple of this
_KEY_ALIGNMENT = 16  # padding key counts to a multiple suits the kernels, and makes shapes recur
_KEY_GATHER_COST = 16  # gathering one key costs as much as this many queries that attend to it


@dataclass(frozen=True)
class DeviceCostModel:
    """The costs that determine how many tiles a device processes in one kernel call."""

    call_overhead: int
    """The fixed cost of one call."""
    max_call_cost: int
    """The limit on the cost of the padded tiles in one call."""


CPU_COST_MODEL = DeviceCostModel(call_overhead=2**13, max_call_cost=2**18)
GPU_COST_MODEL = DeviceCostModel(call_overhead=2**20, max_call_cost=2**23)


@dataclass(frozen=True)
class QuerySpan:
    """Consecutive queries: the last `query_count` tokens of a path from the trie's root."""

    path_slots: Indices
    query_count: int


@dataclass
class AttentionTile:
    """Adjacent query spans, which share most of their keys."""

    first_query: int
    """The index of its first query among all queries of the plan."""
    query_count: int
    key_slots: Indices
    """The sorted union of the spans' paths."""
    spans: list[QuerySpan]


@dataclass(frozen=True)
class TileBatch:
    """Attention tiles that are padded to one size, for one kernel call."""

    query_indices: torch.Tensor
    """Shape (tiles, queries). Padding repeats queries of the same tile."""
    key_slots: torch.Tensor
    """Shape (tiles, keys). The keys that every query attends to come first."""
    tail_mask: torch.Tensor
    """The additive mask of the other keys, with shape (tiles, queries, other keys).

    It is 0 for a token's ancestors and the token itself, and -inf elsewhere.
    """

    @cached_property
    def full_mask(self) -> torch.Tensor:
        """The additive mask of all keys, with shape (tiles, queries, keys)."""
        unmasked_key_count = self.key_slots.shape[1] - self.tail_mask.shape[2]
        return torch.nn.functional.pad(self.tail_mask, (unmasked_key_count, 0))


AttentionPlan = list[TileBatch]
"""The kernel calls that compute one layer's attention."""


def split_queries(path_slots: Indices, query_count: int) -> Iterator[QuerySpan]:
    """Split the last `query_count` tokens of `path_slots` into equal spans that each fit a tile.

    A longer span would waste more computation on the masked half of its causal triangle.
    """
    span_count = ceil(query_count / _MAX_TILE_QUERIES)
    length = len(path_slots)
    boundaries = np.linspace(length - query_count, length, span_count + 1).astype(int).tolist()
    return (QuerySpan(path_slots[:end], end - start) for start, end in pairwise(boundaries))


def build_attention_plan(spans: Sequence[QuerySpan], device: torch.device) -> AttentionPlan:
    """Return the tile batches, on `device`, that cover the queries of `spans`."""
    cost_model = CPU_COST_MODEL if device.type == "cpu" else GPU_COST_MODEL
    tiles = list(_merge_spans(spans))
    return [_build_tile_batch(group, device) for group in _group_tiles(tiles, cost_model)]


def _estimate_cost(query_count: int, key_count: int) -> int:
    return (query_count + _KEY_GATHER_COST) * key_count


def _merge_spans(spans: Sequence[QuerySpan]) -> Iterator[AttentionTile]:
    """Merge adjacent spans while gathering their keys once saves more than masking wastes."""
    tile = AttentionTile(0, 0, np.empty(0, dtype=np.int64), [])
    for span in spans:
        merged_slots = np.union1d(tile.key_slots, span.path_slots)
        merged_query_count = tile.query_count + span.query_count
        merged_cost = _estimate_cost(merged_query_count, len(merged_slots))
        tile_cost = _estimate_cost(tile.query_count, len(tile.key_slots))
        span_cost = _estimate_cost(span.query_count, len(span.path_slots))
        is_too_large = merged_query_count > _MAX_TILE_QUERIES
        if tile.query_count and (is_too_large or merged_cost > tile_cost + span_cost):
            yield tile
            first_query = tile.first_query + tile.query_count
            tile = AttentionTile(first_query, span.query_count, np.sort(span.path_slots), [span])
        else:
            tile.query_count = merged_query_count
            tile.key_slots = merged_slots
            tile.spans.append(span)
    yield tile


def _get_size_key(tile: AttentionTile) -> tuple[int, int]:
    return tile.query_count // _QUERY_BUCKET_SIZE, len(tile.key_slots)


def _group_tiles(
    tiles: list[AttentionTile], cost_model: DeviceCostModel
) -> Iterator[list[AttentionTile]]:
    """Group tiles of similar size while their padding costs less than further kernel calls."""
    group: list[AttentionTile] = []
    max_query_count = max_key_count = unpadded_cost = 0
    for tile in sorted(tiles, key=_get_size_key):
        key_count = len(tile.key_slots)
        tile_cost = _estimate_cost(tile.query_count, key_count)
        padded_cost = (len(group) + 1) * _estimate_cost(
            max(max_query_count, tile.query_count), max(max_key_count, key_count)
        )
        padding_cost = padded_cost - unpadded_cost - tile_cost
        max_padding_cost = cost_model.call_overhead * len(group) ** 0.5
        if group and (padded_cost > cost_model.max_call_cost or padding_cost > max_padding_cost):
            yield group
            group = []
            max_query_count = max_key_count = unpadded_cost = 0
        group.append(tile)
        max_query_count = max(max_query_count, tile.query_count)
        max_key_count = max(max_key_count, key_count)
        unpadded_cost += tile_cost
    yield group


def _build_tile_batch(tiles: list[AttentionTile], device: torch.device) -> TileBatch:
    """Pad `tiles` to one size, and stack their indices and masks on `device`."""
    query_count = max(tile.query_count for tile in tiles)
    max_key_count = max(len(tile.key_slots) for tile in tiles)
    key_count = ceil(max_key_count / _KEY_ALIGNMENT) * _KEY_ALIGNMENT
    query_indices = np.empty((len(tiles), query_count), np.int64)
    key_slots = np.empty((len(tiles), key_count), np.int64)
    is_masked = np.ones((len(tiles), query_count, key_count), dtype=bool)
    for index, tile in enumerate(tiles):
        tile_mask = _build_tile_mask(tile)
        key_order = np.argsort(tile_mask.any(0), kind="stable")  # never-masked keys first
        padded_queries = np.arange(query_count) % tile.query_count
        tile_key_count = len(tile.key_slots)
        query_indices[index] = tile.first_query + padded_queries
        key_slots[index] = tile.key_slots[0]  # padding must index a slot that has been written
        key_slots[index, :tile_key_count] = tile.key_slots[key_order]
        is_masked[index, :, :tile_key_count] = tile_mask[:, key_order][padded_queries]
    is_key_masked = is_masked.any((0, 1))
    tail_start = is_key_masked.argmax() if is_key_masked.any() else key_count
    tail = torch.as_tensor(is_masked[..., tail_start:], device=device)
    return TileBatch(
        query_indices=torch.as_tensor(query_indices, device=device),
        key_slots=torch.as_tensor(key_slots, device=device),
        tail_mask=torch.zeros(tail.shape, device=device).masked_fill_(tail, -torch.inf),
    )


def _build_tile_mask(tile: AttentionTile) -> NDArray[np.bool_]:
    """Return an array of shape (queries, keys) that is True where attention is not allowed."""
    span_masks = []
    for span in tile.spans:
        length = len(span.path_slots)
        # A key that is not on the span's path gets a depth greater than that of every query.
        key_depths = np.full(len(tile.key_slots), length)
        key_depths[np.searchsorted(tile.key_slots, span.path_slots)] = np.arange(length)
        query_depths = np.arange(length - span.query_count, length)
        span_masks.append(key_depths > query_depths[:, None])
    return np.concatenate(span_masks)
