"""The provenance graph: the citations between reports, and the roots that each report carries.

A root is a distinct relevant observation. A report carries its own roots and those of its parents.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy

import networkx as nx

from relayloop.bench.evidence.graph import build_graph_with_depths
from relayloop.bench.evidence.records import Calibration, EvidenceContext, Report, Root, Source
from relayloop.common.errors import InputError, make_unknown_name_error

MAX_REPORTS = 2_000_000
MAX_ROOTS = 20_000

RootMask = int
"""A set of roots as a bit mask, in which bit i represents `Provenance.roots[i]`."""


def iter_set_bits(mask: RootMask) -> Iterator[int]:
    """Yield the index of each set bit of `mask`, in ascending order.

    >>> list(iter_set_bits(0b1010))
    [1, 3]
    """
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit


def compute_bit_planes(masks: Iterable[RootMask]) -> list[RootMask]:
    """Count the `masks` that contain each root, and return the counts as bit planes.

    Plane d is the mask of the roots whose count has binary digit d set. This is a ripple-carry
    addition on all roots at once, so its cost does not depend on how many bits a mask has set.
    """
    planes: list[RootMask] = []
    for carry in masks:
        for digit, plane in enumerate(planes):
            planes[digit] = plane ^ carry
            carry &= plane
            if not carry:
                break
        if carry:
            planes.append(carry)
    return planes


def count_root_mentions(masks: Iterable[RootMask]) -> Counter[int]:
    """Count, for each root index, the `masks` that contain it.

    >>> count_root_mentions([0b01, 0b11, 0b01])
    Counter({0: 3, 1: 1})
    """
    counts: Counter[int] = Counter()
    for digit, plane in enumerate(compute_bit_planes(masks)):
        counts.update(dict.fromkeys(iter_set_bits(plane), 2**digit))
    return counts


class Provenance:
    """An append-only DAG of reports that is valid by construction (appendix A.2).

    A report can cite only earlier reports, so there is no cycle. Exactly one report introduces each
    root, and other reports carry that root only through a chain of citations.

    Parameters
    ----------
    context
        The question, the prior and the sources.
    reports
        The initial reports, in topological order.
    max_reports
        The number of reports above which `add_report` raises.

    Raises
    ------
    InputError
        If `add_report` rejects one of `reports`.
    """

    def __init__(
        self,
        context: EvidenceContext,
        reports: Iterable[Report] = (),
        max_reports: int = MAX_REPORTS,
    ) -> None:
        self.context = context
        self._max_reports = max_reports
        self.reports: dict[str, Report] = {}
        """The reports by id, in the order of insertion, which is topological."""
        self.roots: list[Root] = []
        """The relevant observations. Irrelevant ones are excluded from E(T), so are not listed."""
        self.root_masks: dict[str, RootMask] = {}
        """The roots that each report carries, by report id."""
        self.yes_mask: RootMask = 0
        """The roots whose outcome is YES."""
        self.source_masks: dict[str | Source, tuple[Source, RootMask]] = {}
        """Each source and its roots. Sources with the same known reliability share one entry."""
        for report in reports:
            self.add_report(report)

    def add_report(self, report: Report) -> None:
        """Append `report`, and compute its root mask from those of its parents.

        Raises
        ------
        InputError
            If the report has a duplicate id, an unknown parent or source, or no content, if it is
            irrelevant but has no observation, or if the graph is at its size limit.
        """
        self._check_report(report)
        mask = self.get_root_mask(report.cites)
        if report.relevant:
            for outcome in report.observed:
                mask |= self._add_root(Root(report.id, report.author, outcome))
        self.reports[report.id] = report
        self.root_masks[report.id] = mask

    def add_derived_report(self, report: Report, parent_mask: RootMask) -> None:
        """Append a `report` that has no observation, and whose parents carry `parent_mask`.

        Nothing is checked or looked up, so it must be built from reports of this graph.
        """
        self.reports[report.id] = report
        self.root_masks[report.id] = parent_mask

    def discard_reports(self) -> None:
        """Free all reports. The roots remain, so masks can still be evaluated."""
        self.reports = {}
        self.root_masks = {}

    def copy_graph(self) -> "Provenance":
        """Return an equal graph that can grow independently."""
        other = copy(self)
        other.reports = dict(self.reports)
        other.roots = list(self.roots)
        other.root_masks = dict(self.root_masks)
        other.source_masks = dict(self.source_masks)
        return other

    def get_root_mask(self, report_ids: Iterable[str]) -> RootMask:
        """Return the union of the roots that the reports `report_ids` carry (equation 2)."""
        mask = 0
        for report_id in report_ids:
            if mask:
                mask |= self.root_masks[report_id]
            else:  # a pure relay then shares its parent's integer, which `|` would copy
                mask = self.root_masks[report_id]
        return mask

    def get_outcomes(self, mask: RootMask) -> tuple[bool, ...]:
        """Return the distinct outcomes of the roots in `mask`, with True before False."""
        yes_roots = mask & self.yes_mask
        if yes_roots == mask:
            return (True,) if mask else ()
        return (True, False) if yes_roots else (False,)

    def list_with_ancestors(self, report_ids: Iterable[str]) -> list[Report]:
        """Return the reports `report_ids` in order, each once and preceded by its ancestors."""
        # This runs for every prompt, and networkx's depth-first postorder is 4 to 6 times slower.
        visited: dict[str, Report] = {}
        stack = list(report_ids)[::-1]
        while stack:
            report = self.reports[stack[-1]]
            if unvisited := [parent for parent in report.cites if parent not in visited]:
                stack.extend(reversed(unvisited))
            else:
                visited[stack.pop()] = report
        return list(visited.values())

    @property
    def graph(self) -> "nx.DiGraph[str]":
        """A new networkx DAG of all reports, with the attributes of `Transcript.graph`."""
        return build_graph_with_depths(self.context, self.reports.values())

    def _add_root(self, root: Root) -> RootMask:
        """Append `root`, and return the mask that contains only it."""
        bit = 1 << len(self.roots)
        self.roots.append(root)
        if root.outcome:
            self.yes_mask |= bit
        source = self.context.sources[root.source]
        key = root.source if isinstance(source, Calibration) else source
        _, source_mask = self.source_masks.get(key, (source, 0))
        self.source_masks[key] = source, source_mask | bit
        return bit

    def _check_report(self, report: Report) -> None:
        if report.id in self.reports:
            raise InputError(f"duplicate report id {report.id!r}; give each report a unique id")
        for parent in report.cites:
            if parent not in self.reports:
                cause = make_unknown_name_error("parent report", parent, self.reports)
                raise InputError(f"report {report.id!r} cites an {cause}")
        if report.observed and report.relevant and report.author not in self.context.sources:
            cause = make_unknown_name_error("source", report.author, self.context.sources)
            raise InputError(
                f"report {report.id!r} has an observation from an {cause} (a source needs a "
                "`reliability`, or `correct` and `incorrect`)"
            )
        if not (report.observed or report.cites or report.states is not None):
            raise InputError(f"report {report.id!r} is empty; give it `observed` or `cites`")
        if not (report.relevant or report.observed):
            raise InputError(
                f"report {report.id!r} has `relevant: false` but no observation of its own; "
                "put the flag on the report that made the observation"
            )
        if (
            len(self.reports) >= self._max_reports
            or len(self.roots) + len(report.observed) > MAX_ROOTS
        ):
            raise InputError(
                f"report {report.id!r} exceeds the size limit: a graph holds at most "
                f"{self._max_reports:,} reports and {MAX_ROOTS:,} observations"
            )
