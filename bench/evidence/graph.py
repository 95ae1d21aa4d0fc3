"""The citation structure of reports: depths, topological order, and graphs in networkx."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import networkx as nx

from relayloop.bench.evidence.records import OUTCOME_NAMES, EvidenceContext, Report
from relayloop.common.errors import InputError

NodeAttributes = dict[str, str | int | float | bool]
"""The attributes of one node, in types that GraphML and GEXF can store."""
AttributeColumns = dict[str, list[Any]]
"""The value of each attribute at every node, or None where a node lacks it."""

_MAX_LISTED_CYCLE_IDS = 12


def compute_depths(reports: Iterable[Report]) -> dict[str, int]:
    """Compute the depth of each report: the length of the longest citation chain from it.

    Parameters
    ----------
    reports
        Reports in topological order, so that each follows every report that it cites.

    Returns
    -------
    dict
        The depth by report id. It is 0 for a report that cites nothing.

    Examples
    --------
    >>> compute_depths([Report("a", "Ava"), Report("b", "Ben", cites=("a",))])
    {'a': 0, 'b': 1}
    """
    # This runs for every prompt, and building a networkx graph for it is 4 to 6 times slower.
    depths: dict[str, int] = {}
    for report in reports:
        depths[report.id] = max((depths[parent] + 1 for parent in report.cites), default=0)
    return depths


def build_attribute_columns(reports: Collection[Report]) -> AttributeColumns:
    """Return the fields of `reports`, except their ids, their citations and any that none has.

    >>> build_attribute_columns([Report("R1", "Ava", observed=(True, False)), Report("R2", "Ben")])
    {'author': ['Ava', 'Ben'], 'observed': ['yes no', None], 'relevant': [True, True]}
    """
    columns: AttributeColumns = {
        "author": [report.author for report in reports],
        "observed": [
            " ".join(map(OUTCOME_NAMES.__getitem__, report.observed)) if report.observed else None
            for report in reports
        ],
        "relevant": [report.relevant for report in reports],
        "states": [
            None if report.states is None else OUTCOME_NAMES[report.states] for report in reports
        ],
        "score": [report.score for report in reports],
        "text": [report.text for report in reports],
    }
    return {name: values for name, values in columns.items() if values.count(None) < len(values)}


def _convert_to_rows(columns: AttributeColumns, node_count: int) -> list[NodeAttributes]:
    """Return the attributes that each node has in `columns`."""
    rows: list[NodeAttributes] = [{} for _ in range(node_count)]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                row[name] = value
    return rows


def build_graph(
    context: EvidenceContext,
    reports: Iterable[Report],
    attributes_by_id: Mapping[str, NodeAttributes],
) -> "nx.DiGraph[str]":
    """Build a networkx DAG with an edge from each report to every report that cites it.

    Parameters
    ----------
    context
        Its `question` and `prior` become the graph's attributes.
    reports
        The reports, including every report that they cite.
    attributes_by_id
        The node attributes of each report.

    Returns
    -------
    networkx.DiGraph
        A new graph whose nodes are the report ids.
    """
    graph: nx.DiGraph[str] = nx.DiGraph(question=context.question, prior=context.prior)
    graph.add_nodes_from(attributes_by_id.items())
    graph.add_edges_from((parent, report.id) for report in reports for parent in report.cites)
    return graph


def build_graph_with_depths(
    context: EvidenceContext, reports: Collection[Report]
) -> "nx.DiGraph[str]":
    """Build the DAG of topologically ordered `reports`, with each one's fields and `depth`."""
    depths = compute_depths(reports)
    columns = build_attribute_columns(reports) | {"depth": list(depths.values())}
    attributes_by_id = dict(zip(depths, _convert_to_rows(columns, len(depths)), strict=True))
    return build_graph(context, reports, attributes_by_id)


def sort_topologically(reports: list[Report]) -> list[Report]:
    """Order reports so that each follows every report that it cites.

    Duplicate ids and unknown parents raise no error here. `Provenance.add_report` rejects them.

    Parameters
    ----------
    reports
        Reports in any order, which is preserved wherever the citations allow.

    Returns
    -------
    list of Report
        The same reports.

    Raises
    ------
    InputError
        If the citations form a cycle.
    """
    index_by_id = {report.id: index for index, report in enumerate(reports)}
    has_duplicate_ids = len(index_by_id) < len(reports)
    is_sorted = all(
        index_by_id.get(parent, -1) < index
        for index, report in enumerate(reports)
        for parent in report.cites
    )
    if is_sorted or has_duplicate_ids:
        return reports
    graph: nx.DiGraph[str] = nx.DiGraph()
    for report in reports:
        graph.add_node(report.id)
        graph.add_edges_from((parent, report.id) for parent in report.cites)
    graph.remove_nodes_from(graph.nodes - index_by_id.keys())  # unknown parents
    try:
        sorted_ids = list(nx.lexicographical_topological_sort(graph, key=index_by_id.get))
    except nx.NetworkXUnfeasible:
        raise _make_cycle_error(graph) from None
    return [reports[index_by_id[report_id]] for report_id in sorted_ids]


def _make_cycle_error(graph: "nx.DiGraph[str]") -> InputError:
    edges = next(_iter_cycles(graph))
    cycle_ids = [edge[0] for edge in reversed(edges)]
    cycle_ids.append(cycle_ids[0])
    path = " cites ".join(map(repr, cycle_ids[:_MAX_LISTED_CYCLE_IDS]))
    return InputError(f"citation cycle: {path}; remove one of these citations")


def _iter_cycles(graph: "nx.DiGraph[str]") -> Iterator[list[tuple[str, ...]]]:
    """Yield the edges of one cycle in each strongly connected component that has any."""
    # `find_cycle` can take quadratic time on the whole graph, but not within one component.
    for component in nx.strongly_connected_components(graph):
        node = min(component)
        if len(component) > 1 or graph.has_edge(node, node):
            yield nx.find_cycle(graph.subgraph(component), node)
