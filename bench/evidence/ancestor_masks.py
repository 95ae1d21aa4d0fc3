"""Sets of ancestors as bit masks, for unions and intersections without a traversal."""

from collections.abc import Iterator, Sequence

from relayloop.bench.evidence.provenance import Provenance

AncestorMask = int
"""A set of reports that includes all their ancestors. Ancestors have the lower bits."""

_MAX_INDEXED_REPORTS = 50_000  # the masks take up to 160 MB, which grows with the square


class AncestorMasks:
    """The transitive closure of the reports of `provenance` that have been queried."""

    def __init__(self, provenance: Provenance) -> None:
        self._provenance = provenance
        self._masks: dict[str, AncestorMask] = {}
        self._ids: list[str] = []  # by bit

    def get_mask(self, report_ids: Sequence[str]) -> AncestorMask | None:
        """Return the set of `report_ids` and their ancestors, or None if the index is full."""
        masks = self._masks
        stack = [report_id for report_id in report_ids if report_id not in masks]
        while stack:
            if len(masks) >= _MAX_INDEXED_REPORTS:
                return None
            parents = self._provenance.reports[stack[-1]].cites
            if missing := [parent for parent in parents if parent not in masks]:
                stack += missing
            elif (report_id := stack.pop()) not in masks:
                masks[report_id] = self._combine_masks(parents) | 1 << len(self._ids)
                self._ids.append(report_id)
        return self._combine_masks(report_ids)

    def iter_leaves(self, mask: AncestorMask) -> Iterator[tuple[str, AncestorMask]]:
        """Yield the id and the mask of each report in `mask` that has no descendant in it."""
        while mask:
            report_id = self._ids[mask.bit_length() - 1]
            yield report_id, self._masks[report_id]
            mask ^= mask & self._masks[report_id]

    def _combine_masks(self, report_ids: Sequence[str]) -> AncestorMask:
        mask = 0
        for report_id in report_ids:
            mask |= self._masks[report_id]
        return mask
