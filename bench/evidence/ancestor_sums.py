"""Sum a weight over some reports and all their ancestors, without visiting each ancestor."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.records import Report

_Clock = NDArray[np.uint8]
"""A vector clock: the number of reports of each chain that are in a set of ancestors."""

_MAX_CHAIN_LENGTH = 255
_CLOCKS_PER_READER = 2  # others may need a reader's previous clock after it has made a new one


class _Slot(NamedTuple):
    chain: int
    position: int
    """From 1."""


class AncestorSums:
    """A reachability index over a growing `provenance`, for readers who cite what they have read.

    Reports are partitioned into chains, in which each descends from the previous one. A set of
    ancestors holds a prefix of each chain, so it is a vector clock, and its weight is a sum of
    prefix sums. The clock of a query is cached, and replaces the traversal below any report that
    cites the same ids. A query then takes time linear in the number of chains, about one for each
    such reader. `compute_weight` must not change its value for a report once that is queried.
    """

    def __init__(self, provenance: Provenance, compute_weight: Callable[[Report], float]) -> None:
        self._provenance = provenance
        self._compute_weight = compute_weight
        self._slots: dict[str, _Slot] = {}
        self._tail_by_author: dict[str, str] = {}
        self._chain_count = 0
        self._prefix_sums = np.zeros((_MAX_CHAIN_LENGTH + 1, 0))  # by position and chain
        self._chain_indices = np.arange(0)
        self._longest_chain = 0
        self._clocks: dict[tuple[str, ...], _Clock] = {}
        self._queries_by_reader: dict[str, list[tuple[str, ...]]] = defaultdict(list)

    def sum_weights(self, reader: str, report_ids: tuple[str, ...]) -> float:
        """Return the weight of `report_ids` and their ancestors. `reader` keys the cache."""
        clock = self._build_clock(report_ids)
        queries = self._queries_by_reader[reader]
        queries.append(report_ids)
        if len(queries) > _CLOCKS_PER_READER:
            self._clocks.pop(queries.pop(0), None)
        self._clocks[report_ids] = clock
        flat_indices = clock.astype(np.intp)
        flat_indices *= len(clock)
        flat_indices += self._chain_indices
        return float(self._prefix_sums.take(flat_indices).sum())

    def _build_clock(self, report_ids: tuple[str, ...]) -> _Clock:
        clock = np.zeros(len(self._chain_indices), np.uint8)
        visited = []
        queue = list(dict.fromkeys(report_ids))
        queued = set(queue)
        for report_id in queue:  # breadth first, so that recent clocks prune the older reports
            slot = self._slots.get(report_id)
            if slot and clock[slot.chain] >= slot.position:
                continue
            report = self._provenance.reports[report_id]
            visited.append(report)
            parent_clock = self._clocks.get(report.cites)
            if parent_clock is None:
                queue += [parent for parent in dict.fromkeys(report.cites) if parent not in queued]
                queued.update(report.cites)
            else:
                prefix = clock[: len(parent_clock)]
                np.maximum(prefix, parent_clock, out=prefix)
        slots = [self._slots.get(report.id) or self._add_report(report) for report in visited[::-1]]
        if len(clock) < len(self._chain_indices):
            clock = np.pad(clock, (0, len(self._chain_indices) - len(clock)))
        for chain, position in slots:
            if position > clock[chain]:
                clock[chain] = position
        return clock

    def _add_report(self, report: Report) -> _Slot:
        """Append `report` to its author's latest chain if it can follow, or else begin one."""
        tail_id = self._tail_by_author.get(report.author)
        if tail_id is not None and self._can_follow(report, tail_id):
            chain, position = self._slots[tail_id]
        else:
            chain, position = self._allocate_chain(), 0
        weight = self._compute_weight(report)
        self._prefix_sums[position + 1, chain] = self._prefix_sums[position, chain] + weight
        self._longest_chain = max(self._longest_chain, position + 1)
        self._tail_by_author[report.author] = report.id
        slot = self._slots[report.id] = _Slot(chain, position + 1)
        return slot

    def _can_follow(self, report: Report, tail_id: str) -> bool:
        chain, position = self._slots[tail_id]
        if position == _MAX_CHAIN_LENGTH:
            return False
        if tail_id in report.cites:
            return True
        clock = self._clocks.get(report.cites)
        return clock is not None and chain < len(clock) and bool(clock[chain] == position)

    def _allocate_chain(self) -> int:
        chain = self._chain_count
        self._chain_count += 1
        if chain == len(self._chain_indices):
            capacity = chain + chain // 8 + 64  # each query's time is linear in the capacity
            prefix_sums = np.zeros((_MAX_CHAIN_LENGTH + 1, capacity))
            used_rows = slice(self._longest_chain + 1)  # the others take no memory until written
            prefix_sums[used_rows, :chain] = self._prefix_sums[used_rows]
            self._prefix_sums = prefix_sums
            self._chain_indices = np.arange(capacity)
        return chain
