"""A transcript: the subgraph of a provenance graph that one reader has received."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import networkx as nx

from relayloop.bench.evidence.graph import build_graph_with_depths
from relayloop.bench.evidence.provenance import Provenance, iter_set_bits
from relayloop.bench.evidence.records import EvidenceContext, Report, Root


@dataclass(frozen=True, eq=False)
class Transcript:
    """A sequence of reports and all their ancestors. It does not change when the graph grows.

    Many agents' transcripts share one graph, so creating a transcript copies no report.

    Parameters
    ----------
    provenance
        The graph that contains the reports.
    report_ids
        The ids of the received reports, in order of arrival.
    sum_naive_weights
        If the graph has an index, its function from report ids to the naive weight of those
        reports and their ancestors.
    """

    provenance: Provenance
    report_ids: tuple[str, ...]
    sum_naive_weights: Callable[[tuple[str, ...]], float] | None = None

    @classmethod
    def from_reports(cls, context: EvidenceContext, reports: Iterable[Report] = ()) -> "Transcript":
        """Create a transcript with a provenance graph of its own.

        Parameters
        ----------
        context
            The question, the prior and the sources.
        reports
            Reports in topological order, so that each follows every report that it cites.

        Returns
        -------
        Transcript
            A transcript of all `reports`.

        Raises
        ------
        InputError
            If `Provenance.add_report` rejects a report.
        """
        provenance = Provenance(context, reports)
        return cls(provenance, tuple(provenance.reports))

    @property
    def context(self) -> EvidenceContext:
        """The question, the prior and the sources."""
        return self.provenance.context

    @cached_property
    def reports(self) -> list[Report]:
        """The received reports and their ancestors, in topological order."""
        reports = self.provenance.reports
        if len(self.report_ids) == len(reports) and self.report_ids == tuple(reports):
            return list(reports.values())
        return self.provenance.list_with_ancestors(self.report_ids)

    @property
    def roots(self) -> list[Root]:
        """E(T), the distinct relevant observations (equation 2)."""
        mask = self.provenance.get_root_mask(self.report_ids)
        return [self.provenance.roots[index] for index in iter_set_bits(mask)]

    @property
    def graph(self) -> "nx.DiGraph[str]":
        """A new networkx DAG of the reports, with edges from each parent to the citing report.

        The graph has the attributes `question` and `prior`. Each node is a report id, with
        `author`, `relevant` and `depth`, the length of the longest citation chain from the report.
        It also has `observed` (such as "yes no"), `states`, `score` and `text` if the report does.
        All values are strings, numbers or booleans, so networkx can write GraphML and GEXF.

        >>> context = EvidenceContext("Is it so?", 0.5, sources={})
        >>> reports = [Report("a", "Ava", states=True), Report("b", "Ben", cites=("a",))]
        >>> graph = Transcript.from_reports(context, reports).graph
        >>> graph.nodes["b"]
        {'author': 'Ben', 'relevant': True, 'depth': 1}
        >>> positions = nx.multipartite_layout(graph, subset_key="depth")
        """
        return build_graph_with_depths(self.context, self.reports)

    def drop_relays(self, keep_text: bool = False) -> "Transcript":
        """Return a transcript of only the reports that have their own observations.

        They lose their citations, stated outcomes and scores, and their `text` unless `keep_text`.
        """
        reports = [
            Report(
                report.id,
                report.author,
                observed=report.observed,
                relevant=report.relevant,
                text=report.text if keep_text else None,
            )
            for report in self.reports
            if report.observed
        ]
        return Transcript.from_reports(self.context, reports)

    def merge_with(self, other: "Transcript") -> "Transcript":
        """Return this transcript followed by `other`, which must share its provenance graph."""
        return Transcript(self.provenance, self.report_ids + other.report_ids)

    def with_reports(self, *reports: Report) -> "Transcript":
        """Return a new transcript with `reports` appended. Raise `InputError` if one is invalid."""
        return Transcript.from_reports(self.context, [*self.reports, *reports])
