"""Read GraphML and GEXF, within limits on their XML."""

import io
import warnings
from typing import Any
from xml.etree import ElementTree
from xml.parsers import expat

import networkx as nx

from relayloop.common.errors import InputError
from relayloop.sim.network_files.edge_list import EdgeList, WeightSelector
from relayloop.sim.network_files.graph_formats import convert_graph, translate_reader_errors

MAX_XML_TAGS = 5_000_000


def parse_xml_graph(text: str, weight: WeightSelector) -> EdgeList:
    """Return the graph in the GraphML or GEXF `text`.

    Raises
    ------
    InputError
        If it is invalid, declares entities, has several graphs or exceeds `MAX_XML_TAGS`.
    """
    text = text.strip()
    if text.count("<") > MAX_XML_TAGS:
        raise InputError(f"more than the limit of {MAX_XML_TAGS:,} XML tags; save it as CSV")
    with translate_reader_errors("GraphML or GEXF"):
        parser = expat.ParserCreate()
        parser.StartDoctypeDeclHandler = _reject_internal_subset
        parser.Parse(text)
        root = ElementTree.fromstring(text)
    # networkx would read the first graph, and skip the others and nested ones.
    if (graph_count := len(root.findall(".//{*}graph"))) != 1:
        raise InputError(f"expected one <graph> element, got {graph_count}")
    format_name = "GEXF" if root.tag.endswith("gexf") else "GraphML"
    with translate_reader_errors(format_name), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="networkx")  # about ports and untyped keys
        graph: nx.Graph[Any]
        if format_name == "GEXF":
            # As text, so that a declared encoding cannot reveal markup that was not checked.
            graph = nx.read_gexf(io.StringIO(text))  # type: ignore[arg-type]
        else:
            graph = nx.parse_graphml(text)
            graph.graph["edge_default"] = _get_shared_defaults(root) | graph.graph["edge_default"]
        return convert_graph(format_name, graph, weight)


def _reject_internal_subset(
    name: str, system_id: str | None, public_id: str | None, has_internal_subset: int
) -> None:
    """Entities and default attributes, which are declared there, can expand without bound."""
    if has_internal_subset:
        raise InputError("XML entity declarations are not allowed; remove the <!DOCTYPE> element")


def _get_shared_defaults(root: ElementTree.Element) -> dict[str, str]:
    """Return the defaults of GraphML keys for all kinds of element, which networkx omits."""
    return {
        key.get("attr.name", ""): default
        for key in root.findall("{*}key")
        if key.get("for", "all") == "all" and (default := key.findtext("{*}default"))
    }
