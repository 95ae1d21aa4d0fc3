"""Concatenate the uncached tokens of several prompts into one input sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from relayloop.models.engine.attention_plan import (
    AttentionPlan,
    Indices,
    QuerySpan,
    build_attention_plan,
    split_queries,
)
from relayloop.models.engine.flash_attention import FlashPlan
from relayloop.models.engine.tree import Branch


@dataclass(frozen=True, eq=False)
class QuerySet:
    """The queries of one attention layer, with one span for each branch, and each kernel's plan."""

    spans: Sequence[QuerySpan]
    device: torch.device

    @cached_property
    def total_path_length(self) -> int:
        """The number of keys that `flash_plan` gathers."""
        return sum(len(span.path_slots) for span in self.spans)

    @cached_property
    def tile_plan(self) -> AttentionPlan:
        """The plan of the kernels that take dense tiles."""
        spans: list[QuerySpan] = []
        for span in self.spans:
            spans += split_queries(span.path_slots, span.query_count)
        return build_attention_plan(spans, self.device)

    @cached_property
    def flash_plan(self) -> FlashPlan:
        """The plan of the variable-length kernel."""
        return FlashPlan.from_spans(self.spans, self.device)


@dataclass(frozen=True)
class PackedBatch:
    """The inputs of one prefill on `device`, with one row for each uncached token of `branches`."""

    branches: Sequence[Branch]
    device: torch.device

    @cached_property
    def input_ids(self) -> torch.Tensor:
        """The token id of each row."""
        return self._concatenate_indices(
            [branch.tokens[branch.cached_token_count :] for branch in self.branches]
        )

    @cached_property
    def position_ids(self) -> torch.Tensor:
        """The position of each row in its prompt, which is its depth in the trie."""
        return self._concatenate_indices(
            [np.arange(branch.cached_token_count, len(branch.slots)) for branch in self.branches]
        )

    @cached_property
    def slots(self) -> torch.Tensor:
        """The KV cache slot of each row."""
        return self._concatenate_indices(
            [branch.slots[branch.cached_token_count :] for branch in self.branches]
        )

    @cached_property
    def last_token_rows(self) -> torch.Tensor:
        """The row of each branch's last token."""
        row_counts = [len(branch.slots) - branch.cached_token_count for branch in self.branches]
        return self._concatenate_indices([np.cumsum(row_counts) - 1])

    @cached_property
    def all_queries(self) -> QuerySet:
        """Every row as a query."""
        spans = [
            QuerySpan(branch.slots, len(branch.slots) - branch.cached_token_count)
            for branch in self.branches
        ]
        return QuerySet(spans, self.device)

    @cached_property
    def last_token_queries(self) -> QuerySet:
        """The queries of `last_token_rows` alone, which suffice for the last layer."""
        spans = [QuerySpan(branch.slots, query_count=1) for branch in self.branches]
        return QuerySet(spans, self.device)

    def _concatenate_indices(self, parts: list[Sequence[int] | Indices]) -> torch.Tensor:
        return torch.as_tensor(np.concatenate(parts), dtype=torch.long, device=self.device)
