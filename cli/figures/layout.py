"""Lay out a provenance graph on a grid, for the figure and for the HTML report."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import networkx as nx

from relayloop.bench.evidence.provenance import RootMask
from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.cli.figures.root_colors import LegendEntry, RootColors
from relayloop.cli.formatting import remove_control_characters

MAX_NODES = 120
NODE_RADIUS = 0.22
"""In grid units: adjacent columns and rows are 1 apart."""

_ARC_HEIGHT = 0.8
_MAX_ID_LENGTH = 8
_MAX_STACK_ROWS = 12
"""Above this height, unconnected parts of the graph are put side by side."""
_MAX_PACKED_COLUMNS = 24

_Positions = dict[str, tuple[int, int]]
"""The column and row of each node, by id."""


class CitationFault(NamedTuple):
    """How a report misstates its lineage."""

    kind: Literal["posed", "uncited", "miscited"]
    true_cites: tuple[str, ...]


@dataclass(frozen=True)
class Node:
    """One report, or several merged reports that carry the same roots."""

    report: Report
    """The first of its reports. That report's id is the node's id."""
    report_count: int
    column: int
    row: int
    colors: list[str]
    """One for each observation that it carries and that has its own legend entry."""
    label: str
    """The report's label from `label_reports`, or the number of merged reports."""
    fault: str | None
    """The `kind` of its reports' `CitationFault`, if they have one."""

    @property
    def kind(self) -> Literal["observation", "relay", "belief"]:
        """The type of its first report, which selects the node's symbol."""
        if self.report.observed:
            return "observation"
        return "relay" if self.report.score is None else "belief"


class Edge(NamedTuple):
    """A citation of `parent` by `child`."""

    parent: Node
    child: Node
    is_hidden: bool
    """Whether it is true, but missing from the citations that agents see."""

    @property
    def points(self) -> list[tuple[float, float]]:
        """The start, control point and end of its quadratic Bézier curve, as (column, row)."""
        parent, child = self.parent, self.child
        control_row = (parent.row + child.row) / 2
        if parent.row == child.row and child.column - parent.column > 1:
            control_row -= _ARC_HEIGHT  # a straight line would cross the nodes in between
        return [
            (parent.column + NODE_RADIUS, parent.row),
            ((parent.column + child.column) / 2, control_row),
            (child.column - NODE_RADIUS, child.row),
        ]


@dataclass(frozen=True)
class Layout:
    """The result of `compute_layout`."""

    nodes: dict[str, Node]
    """The nodes by id, in transcript order."""
    edges: list[Edge]
    node_id_by_report: dict[str, str]
    """The id of the node that represents each report, by report id. Omitted reports have none."""
    omitted_count: int
    """The number of reports that are not drawn, because of the limit on nodes."""
    legend: list[LegendEntry]

    @property
    def column_count(self) -> int:
        """The width of the grid, which is at least 1."""
        return max((node.column for node in self.nodes.values()), default=0) + 1

    @property
    def row_count(self) -> int:
        """The height of the grid, which is at least 1."""
        return max((node.row for node in self.nodes.values()), default=0) + 1


def compute_layout(
    transcript: Transcript,
    faults: Mapping[str, CitationFault] | None = None,
    max_nodes: int = MAX_NODES,
) -> Layout:
    """Lay out the reports of `transcript` so that each is to the right of those that it cites.

    If there are more than `max_nodes` reports, those without their own observation are merged by
    the roots that they carry. The true citations in `faults`, by report id, become hidden edges.
    """
    faults = faults or {}
    provenance = transcript.provenance
    graph, node_id_by_report = _build_drawn_graph(transcript, faults, max_nodes)
    positions = _place_nodes(graph)
    report_counts = Counter(node_id_by_report.values())
    mask_counts: Counter[RootMask] = Counter()
    for node_id, count in report_counts.items():
        mask_counts[provenance.root_masks[node_id]] += count
    posed_ids = {report_id for report_id, fault in faults.items() if fault.kind == "posed"}
    root_colors = RootColors(provenance, mask_counts, posed_ids)
    labels = label_reports(transcript, list(graph))
    nodes = {}
    for node_id, label in zip(graph, labels, strict=True):
        count = report_counts[node_id]
        nodes[node_id] = Node(
            provenance.reports[node_id],
            count,
            *positions[node_id],
            colors=root_colors.list_colors(provenance.root_masks[node_id]),
            label=label if count == 1 else f"\N{MULTIPLICATION SIGN}{count:,}",
            fault=faults[node_id].kind if node_id in faults else None,
        )
    edges = [
        Edge(nodes[parent_id], nodes[child_id], graph[parent_id][child_id]["is_hidden"])
        for parent_id, child_id in graph.in_edges()
    ]
    return Layout(
        nodes=nodes,
        edges=edges,
        node_id_by_report=node_id_by_report,
        omitted_count=len(transcript.reports) - len(node_id_by_report),
        legend=root_colors.build_legend(),
    )


def label_reports(transcript: Transcript, report_ids: list[str]) -> list[str]:
    """Return `report_ids` if all are short, and else their numbers in `transcript`, such as #3."""
    if all(len(report_id) <= _MAX_ID_LENGTH for report_id in report_ids):
        return list(map(remove_control_characters, report_ids))
    numbers = {report.id: number for number, report in enumerate(transcript.reports, start=1)}
    return [f"#{numbers[report_id]}" for report_id in report_ids]


def needs_merging(transcript: Transcript, max_nodes: int = MAX_NODES) -> bool:
    """Return whether `transcript` has too many reports to draw a node for each."""
    return len(transcript.reports) > max_nodes


def _build_drawn_graph(
    transcript: Transcript, faults: Mapping[str, CitationFault], max_nodes: int
) -> tuple["nx.DiGraph[str]", dict[str, str]]:
    """Return the DAG of at most `max_nodes` nodes, and the node id of each report that is in it.

    This does not use `Transcript.graph`, since a transcript can have millions of reports.
    """
    root_masks = transcript.provenance.root_masks
    is_merging = needs_merging(transcript, max_nodes)
    graph: nx.DiGraph[str] = nx.DiGraph()
    node_id_by_key: dict[tuple[RootMask, str | None] | str, str] = {}
    node_id_by_report: dict[str, str] = {}
    for report in transcript.reports:
        fault = faults.get(report.id)
        merge_key: tuple[RootMask, str | None] | str = report.id
        if is_merging and not report.observed:
            merge_key = root_masks[report.id], fault.kind if fault else None
        if merge_key in node_id_by_key:
            node_id_by_report[report.id] = node_id_by_key[merge_key]
        elif len(node_id_by_key) < max_nodes:
            graph.add_node(report.id)
            # Only a node's first report adds edges. Those of later reports could form a cycle.
            for parent_id in (*(fault.true_cites if fault else ()), *report.cites):
                if parent_id in node_id_by_report:
                    is_hidden = parent_id not in report.cites
                    graph.add_edge(node_id_by_report[parent_id], report.id, is_hidden=is_hidden)
            node_id_by_key[merge_key] = report.id
            node_id_by_report[report.id] = report.id
    return graph, node_id_by_report


def _place_nodes(graph: "nx.DiGraph[str]") -> _Positions:
    """Place the whole `graph`, or if that is tall, its components in stacks side by side."""
    positions = _place_by_depth(graph, list(graph))
    if _measure_grid(positions)[1] <= _MAX_STACK_ROWS:
        return positions
    order = {node_id: index for index, node_id in enumerate(graph)}
    components = [
        _place_by_depth(graph, sorted(component, key=order.__getitem__))
        for component in nx.weakly_connected_components(graph)
    ]
    sizes = list(map(_measure_grid, components))
    stack_width = max(width for width, _ in sizes)
    stack_count = max(1, _MAX_PACKED_COLUMNS // stack_width)
    stack_height = max(_MAX_STACK_ROWS, sum(height for _, height in sizes) / stack_count)
    left = top = 0
    for component, (_, height) in zip(components, sizes, strict=True):
        if top >= stack_height:
            left, top = left + stack_width, 0
        for node_id, (column, row) in component.items():
            positions[node_id] = left + column, top + row
        top += height
    return positions


def _place_by_depth(graph: "nx.DiGraph[str]", node_ids: list[str]) -> _Positions:
    """Put each node in the column of its depth, in the first free row from its topmost parent's.

    This keeps a chain of relays on one row. `node_ids` must be in topological order.
    """
    positions: _Positions = {}
    occupied_rows: dict[int, set[int]] = defaultdict(set)
    for node_id in node_ids:
        parents = [positions[parent_id] for parent_id in graph.predecessors(node_id)]
        column = max((column + 1 for column, _ in parents), default=0)
        row = min((row for _, row in parents), default=0)
        while row in occupied_rows[column]:
            row += 1
        occupied_rows[column].add(row)
        positions[node_id] = column, row
    return positions


def _measure_grid(positions: _Positions) -> tuple[int, int]:
    """Return the numbers of columns and rows that `positions` span."""
    return (
        max((column + 1 for column, _ in positions.values()), default=0),
        max((row + 1 for _, row in positions.values()), default=0),
    )
