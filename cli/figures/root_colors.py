"""Assign a colour to each observation of a provenance graph, and describe them for a legend."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from relayloop.bench.evidence.provenance import Provenance, RootMask, iter_set_bits
from relayloop.cli.figures.palette import SERIES_COLORS
from relayloop.cli.formatting import shorten_labels, truncate_text

_NO_ROOT_COLOR = "#BBBBBB"
_SHARED_COLOR = "#DDCC77"


class LegendEntry(NamedTuple):
    """A colour and what it stands for."""

    description: str
    color: str
    report_id: str | None = None
    """The report that introduced the observation, if the colour stands for only one."""


class RootColors:
    """The colours of the reports that introduce observations. No two of them share a legend entry.

    If there are more than `SERIES_COLORS`, the most carried ones get those, and the others share
    one further colour.

    Parameters
    ----------
    provenance
        The graph.
    report_counts
        The number of drawn reports that carry each root mask.
    posed_ids
        The reports that only appear to be observations. They are the last to get their own colour.
    """

    def __init__(
        self,
        provenance: Provenance,
        report_counts: Mapping[RootMask, int],
        posed_ids: Collection[str] = (),
    ) -> None:
        self._provenance = provenance
        self._has_rootless_report = 0 in report_counts
        drawn_mask = 0
        for mask in report_counts:
            drawn_mask |= mask
        self._masks: dict[str, RootMask] = defaultdict(int)
        for index in iter_set_bits(drawn_mask):
            self._masks[provenance.roots[index].report] |= 1 << index

        def rank_report(report_id: str) -> tuple[bool, int]:
            own_mask = self._masks[report_id]
            carriers = sum(count for mask, count in report_counts.items() if mask & own_mask)
            return report_id in posed_ids, -carriers

        selected_ids = set(sorted(self._masks, key=rank_report)[: len(SERIES_COLORS)])
        ordered_ids = [report_id for report_id in self._masks if report_id in selected_ids]
        self._colors = dict(zip(ordered_ids, SERIES_COLORS, strict=False))
        self._shared_mask = drawn_mask - sum(self._masks[report_id] for report_id in ordered_ids)

    def list_colors(self, mask: RootMask) -> list[str]:
        """Return the colours of a report that carries the roots in `mask`."""
        colors = [color for origin, color in self._colors.items() if mask & self._masks[origin]]
        if mask & self._shared_mask:
            colors.append(_SHARED_COLOR)
        return colors or [_NO_ROOT_COLOR]

    def build_legend(self) -> list[LegendEntry]:
        """Return an entry for each colour that a drawn report has."""
        reports = [self._provenance.reports[report_id] for report_id in self._colors]
        yes_word, no_word = self._provenance.context.outcomes
        authors = shorten_labels((report.author for report in reports), 24)
        entries = []
        for report, author in zip(reports, authors, strict=True):
            words = dict.fromkeys(yes_word if outcome else no_word for outcome in report.observed)
            description = f"{author} saw {truncate_text(' and '.join(words), 24)}"
            entries.append(LegendEntry(description, self._colors[report.id], report.id))
        if count := self._shared_mask.bit_count():
            description = (
                "1 other observation" if count == 1 else f"any of {count:,} other observations"
            )
            entries.append(LegendEntry(description, _SHARED_COLOR))
        if self._has_rootless_report:
            entries.append(LegendEntry("carries no observation", _NO_ROOT_COLOR))
        return entries
