"""Read a Pajek network.

networkx reads every line after the first *Arcs or *Edges as part of that section, reads a list
section as single edges, and merges vertices with equal labels. So it gets one section at a time.
"""

import re
from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np

from relayloop.common.errors import InputError
from relayloop.sim.network_files.edge_list import (
    Edge,
    EdgeList,
    WeightSelector,
    list_numbered_nodes,
    parse_weight,
    select_weight_field,
)
from relayloop.sim.network_files.graph_formats import translate_reader_errors

_EDGE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_EDGE_LINE = re.compile(r"\S+\s+\S+($|\s+[A-Za-z]|\s+[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?(\s|$))")


def parse_pajek(text: str, weight: WeightSelector) -> EdgeList:
    """Return the network in the Pajek `text`. Its arcs are directed, and its edges are not.

    Raises
    ------
    InputError
        If it is invalid, or has any section but the vertices and edges of one network.
    """
    nodes: list[str] = []
    labels: dict[str, str] = {}
    rows: list[tuple[str, str, object, bool]] = []
    with translate_reader_errors("Pajek"):
        for name, arguments, lines in _iter_sections(text):
            if name == "vertices" and not nodes:
                nodes = list_numbered_nodes(int(arguments[0]))
                labels = dict(_parse_vertex(line) for line in lines if len(line.split()) > 1)
            elif name in _EDGE_SECTIONS:
                directed = not name.startswith("edges")
                graph = _parse_edge_section(name, lines)
                rows += [
                    (str(speaker), str(listener), attributes.get("weight"), directed)
                    for speaker, listener, attributes in graph.edges(data=True)
                ]
            elif name != "network":
                raise InputError(f"unexpected section *{name:.40}; keep one network in the file")
    names = ["weight"] if any(value is not None for _, _, value, _ in rows) else []
    is_weighted = select_weight_field(names, lambda name: True, weight) is not None
    declared_nodes = set(nodes)
    edges = []
    for speaker, listener, value, directed in rows:
        if not declared_nodes.issuperset((speaker, listener)):
            raise InputError(
                f"the edge {speaker!r:.40}, {listener!r:.40} must join vertices from 1 to "
                f"{len(nodes):,}"
            )
        has_weight = is_weighted and value is not None
        edge_weight = parse_weight(value, speaker, listener) if has_weight else 1.0
        edges.append(Edge(speaker, listener, edge_weight, directed))
    node_labels = {"label": labels} if labels else {}
    return EdgeList(
        "Pajek", edges, nodes, node_labels, "the edges' values" if is_weighted else None
    )


def _iter_sections(text: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield each section's lower-case name, its arguments, and its lines without comments."""
    for section in re.split(r"^[ \t]*\*", text, flags=re.MULTILINE)[1:]:
        heading, *lines = map(str.strip, section.split("\n"))
        name, *arguments = heading.lower().split()
        yield name, arguments, [line for line in lines if line and not line.startswith("%")]


def _parse_vertex(line: str) -> tuple[str, str]:
    [(label, attributes)] = nx.parse_pajek(["*vertices 1", line]).nodes(data=True)
    return str(attributes["id"]), label


def _parse_edge_section(name: str, lines: list[str]) -> "nx.Graph[Any]":
    graph: nx.Graph[Any]
    if name.endswith("list"):
        graph = nx.parse_adjlist(lines, create_using=nx.MultiDiGraph)
    elif name == "matrix":
        matrix = np.loadtxt(lines, ndmin=2)
        graph = nx.from_numpy_array(matrix, create_using=nx.DiGraph)
        graph = nx.convert_node_labels_to_integers(graph, first_label=1)
    else:
        for line in lines:
            # networkx skips a line with one vertex, and takes an invalid value for no value.
            if not _EDGE_LINE.match(line):
                raise InputError(
                    f"the line {line!r:.60} must have two vertices and optionally a weight, such "
                    "as 0.5"
                )
        graph = nx.parse_pajek(["*vertices 0", "*arcs", *lines])
    return graph
