"""The prefix cache's index: a trie that assigns a KV cache slot to each token."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Tokens = Sequence[int]
"""The token ids of one prompt."""

_ROOT = -1


@dataclass(frozen=True)
class Branch:
    """One prompt's path from the root of the trie."""

    tokens: Tokens
    slots: NDArray[np.int64]
    """The KV cache slot of each token."""
    cached_token_count: int
    """The length of the prefix that was already in the trie, and so needs no prefill."""


class PrefixTree:
    """A trie of at most `capacity` tokens, with least-recently-used eviction.

    An inserted prompt is pinned, so that it cannot be evicted, until `unpin_slots` is called.
    """

    def __init__(self, capacity: int) -> None:
        # An edge is (parent slot, token), and leads to that token's slot.
        self._slot_by_edge: dict[tuple[int, int], int] = {}
        self._edge_by_slot: dict[int, tuple[int, int]] = {}
        self._free_slots = list(reversed(range(capacity)))
        # 0 marks a free slot, and the current value of `_clock` marks a pinned one.
        self._last_used = np.zeros(capacity, dtype=np.int64)
        self._clock = 1
        # The tokens and slots of the last path that was used. Prompts arrive in sorted order, so
        # it usually has the longest common prefix with the next one.
        self._previous_path = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64)

    def insert_prompt(self, tokens: Tokens, *, will_extend: bool = False) -> Branch | None:
        """Insert and pin `tokens`. Return their branch, or None if too many slots are pinned.

        With `will_extend`, later prompts can also reuse the last token, as in generation.
        """
        token_array = np.array(tokens)
        # The last token is always computed, since its output is needed, and not only its keys.
        cached_slots = self._match_prefix(token_array[:-1])
        cached_token_count = len(cached_slots)
        self._last_used[cached_slots] = self._clock
        self._previous_path = token_array[:cached_token_count], cached_slots
        required_count = len(tokens) - cached_token_count
        self._evict_slots(required_count)
        if len(self._free_slots) < required_count:
            return None
        new_slots = self._free_slots[: -required_count - 1 : -1]
        del self._free_slots[-required_count:]
        parent = int(cached_slots[-1]) if cached_token_count else _ROOT
        edges = list(zip([parent, *new_slots[:-1]], tokens[cached_token_count:], strict=True))
        if not will_extend or edges[-1] in self._slot_by_edge:
            edges.pop()
        self._slot_by_edge.update(zip(edges, new_slots, strict=False))
        self._edge_by_slot.update(zip(new_slots, edges, strict=False))
        path = np.concatenate([cached_slots, new_slots])
        self._last_used[path] = self._clock
        self._previous_path = token_array[:-1], path[:-1]
        return Branch(tokens, path, cached_token_count)

    def unpin_slots(self) -> None:
        """Allow the eviction of every prompt that was inserted so far."""
        self._clock += 1

    def _match_prefix(self, tokens: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the slots of the longest prefix of `tokens` that is in the trie."""
        previous_tokens, previous_slots = self._previous_path
        length = min(len(tokens), len(previous_tokens))
        [mismatches] = (tokens[:length] != previous_tokens[:length]).nonzero()
        common_length = mismatches[0] if len(mismatches) else length
        slot = int(previous_slots[common_length - 1]) if common_length else _ROOT
        further_slots = []
        for token in tokens[common_length:].tolist():
            if (slot, token) not in self._slot_by_edge:
                break
            slot = self._slot_by_edge[slot, token]
            further_slots.append(slot)
        return np.concatenate([previous_slots[:common_length], np.array(further_slots, np.int64)])

    def _evict_slots(self, required_count: int) -> None:
        """Evict until `required_count` slots are free or only pinned slots remain.

        A token is used whenever a descendant is, so it is never evicted before its descendants.
        """
        while len(self._free_slots) < required_count:
            oldest_time = self._last_used[self._last_used > 0].min(initial=self._clock)
            if oldest_time == self._clock:
                return
            evicted_slots = np.flatnonzero(self._last_used == oldest_time)
            self._last_used[evicted_slots] = 0
            for slot in evicted_slots.tolist():
                self._free_slots.append(slot)
                if slot in self._edge_by_slot:  # a prompt's last token may have no edge
                    edge = self._edge_by_slot.pop(slot)
                    del self._slot_by_edge[edge]


def build_branches(prompts: Sequence[Tokens]) -> list[Branch]:
    """Insert `prompts` into a new trie, and return their branches.

    Slots are allocated in order, so each token's slot equals its row in the packed batch.
    """
    tree = PrefixTree(sum(map(len, prompts)))
    branches = map(tree.insert_prompt, prompts)
    return [branch for branch in branches if branch is not None]
