"""Read GML, Matrix Market and networkx's edge lists, and convert any networkx graph."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import networkx as nx

from relayloop.common.errors import InputError, summarize_error
from relayloop.sim.network_files.edge_list import (
    Edge,
    EdgeList,
    WeightSelector,
    check_edge_count,
    list_numbered_nodes,
    parse_weight,
    select_weight_field,
)

_LABEL_ATTRIBUTES = ("name", "label")


@contextmanager
def translate_reader_errors(format_name: str) -> Iterator[None]:
    """Convert the error of a third-party reader of `format_name` to an `InputError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # networkx's readers raise many built-in types for bad syntax
        raise InputError(f"not valid {format_name}: {summarize_error(error)}") from None


def convert_graph(format_name: str, graph: "nx.Graph[Any]", weight: WeightSelector) -> EdgeList:
    """Return the content of `graph`, with its `edge_default` applied."""
    defaults = graph.graph.get("edge_default", {})
    rows = [
        (str(speaker), str(listener), defaults | attributes)
        for speaker, listener, attributes in graph.edges(data=True)
    ]
    names = list(dict.fromkeys(name for _, _, attributes in rows for name in attributes))

    def is_numeric(name: str) -> bool:
        return any(type(attributes.get(name)) in (int, float) for _, _, attributes in rows)

    weight_name = select_weight_field(names, is_numeric, weight)
    edges = [
        Edge(
            speaker,
            listener,
            parse_weight(attributes.get(weight_name, 1), speaker, listener),
            graph.is_directed(),
        )
        for speaker, listener, attributes in rows
    ]
    node_labels = {attribute: _get_node_labels(graph, attribute) for attribute in _LABEL_ATTRIBUTES}
    return EdgeList(
        format_name,
        edges,
        declared_nodes=list(map(str, graph)),
        node_labels={attribute: labels for attribute, labels in node_labels.items() if labels},
        weight_origin=weight_name and f"the attribute {weight_name!r}",
        ignored_fields=[repr(name) for name in names if name not in (weight_name, "id")],
    )


def _get_node_labels(graph: "nx.Graph[Any]", attribute: str) -> dict[str, str]:
    return {
        str(node): str(value).strip()
        for node, attributes in graph.nodes(data=True)
        for name, value in attributes.items()
        if name.lower() == attribute and value not in (None, "")
    }


def parse_gml(text: str, weight: WeightSelector) -> EdgeList:
    """Return the graph in the GML `text`, or raise `InputError`."""
    # networkx rejects a repeated edge unless the file declares a multigraph.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    with translate_reader_errors("GML"):
        return convert_graph("GML", nx.parse_gml(text, label="id"), weight)


def parse_networkx_edge_list(text: str, weight: WeightSelector) -> EdgeList:
    """Return the edges that `networkx.write_edgelist` wrote, each with a dictionary."""
    format_name = "networkx edge list"
    match = re.search(r"[\t,](?=\{)", text)
    text = re.sub(r"np\.(?:float|int)\d+\(([^()]*)\)", r"\1", text)  # the repr of numpy's scalars
    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
    with translate_reader_errors(format_name):
        nx.parse_edgelist(text.split("\n"), delimiter=match and match[0], create_using=graph)
        edge_list = convert_graph(format_name, graph, weight)
    # The format declares neither a direction nor isolated nodes.
    edges = [edge._replace(directed=None) for edge in edge_list.edges]
    return replace(edge_list, edges=edges, declared_nodes=())


def parse_matrix_market(text: str, weight: WeightSelector) -> EdgeList:
    """Return an edge from row to column for each non-zero entry of the matrix in `text`."""
    import scipy.io  # slow to import
    import scipy.sparse

    # Network Repository writes the banner with one percent sign.
    content = (re.sub(r"\A%+", "%%", text).rstrip() + "\n").encode()
    with translate_reader_errors("Matrix Market"):
        row_count, column_count, entry_count, _, field, symmetry = scipy.io.mminfo(
            io.BytesIO(content)
        )
        if row_count != column_count:
            raise InputError(f"the matrix must be square, got {row_count:,} by {column_count:,}")
        nodes = list_numbered_nodes(row_count)
        check_edge_count(entry_count)
        matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(content)))
    names = [] if field == "pattern" else ["value"]
    is_weighted = select_weight_field(names, lambda name: True, weight) is not None
    directed = symmetry == "general"
    edges = []
    for row, column, value in zip(
        matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), strict=True
    ):
        if value and (directed or row >= column):  # scipy mirrors a symmetric matrix
            speaker, listener = nodes[row], nodes[column]
            edge_weight = parse_weight(value, speaker, listener) if is_weighted else 1.0
            edges.append(Edge(speaker, listener, edge_weight, directed))
    return EdgeList(
        "Matrix Market", edges, nodes, weight_origin="the entries" if is_weighted else None
    )
