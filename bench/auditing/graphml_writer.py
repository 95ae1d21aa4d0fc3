"""Serialize an audited graph as GraphML."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from relayloop.bench.auditing.audited_graph import (
    AuditedGraph,
    concatenate_columns,
    format_column,
    join_rows,
)

_ROOT_TAG = (
    '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" '
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
    'xsi:schemaLocation="http://graphml.graphdrawing.org/xmlns '
    'http://graphml.graphdrawing.org/xmlns/1.0/graphml.xsd">\n'
)
_TYPE_NAME_BY_DTYPE_KIND = {"b": "boolean", "i": "long", "f": "double"}
# This matches the quotation mark, &, <, > and everything that is not printable ASCII. A parser
# would normalize literal tabs and line breaks in an attribute.
_ESCAPED_CHARACTER = re.compile("[^ !#-%'-;=?-~]")
_INVALID_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def serialize_graphml(graph: AuditedGraph) -> list[bytes]:
    """Return the parts of a GraphML document in ASCII. What XML forbids becomes U+FFFD."""
    key_lines: list[str] = []

    def format_data(scope: str, name: str, values: list[Any]) -> pa.Array:
        value_types = set(map(type, values)) - {type(None)}
        type_name = _TYPE_NAME_BY_DTYPE_KIND.get(np.result_type(*value_types).kind, "string")
        key = f"d{len(key_lines)}"
        key_lines.append(
            f'  <key id="{key}" for="{scope}" attr.name="{name}" attr.type="{type_name}"/>\n'
        )
        texts = _escape_column(values) if type_name == "string" else format_column(values, str)
        return concatenate_columns(f'<data key="{key}">', texts, "</data>")

    ids = _escape_column(graph.ids)
    node_data = [format_data("node", name, values) for name, values in graph.columns.items()]
    nodes = concatenate_columns('    <node id="', ids, '">', *node_data, "</node>\n")
    edges = concatenate_columns(
        '    <edge source="',
        ids.take(graph.parents),
        '" target="',
        ids.take(graph.children),
        '"/>\n',
    )
    question = format_data("graph", "question", [graph.context.question])
    prior = format_data("graph", "prior", [graph.context.prior])
    graph_tag = concatenate_columns('  <graph edgedefault="directed">', question, prior, "\n")
    header = "".join([_ROOT_TAG, *key_lines]).encode()
    return [header, *map(join_rows, (graph_tag, nodes, edges)), b"  </graph>\n</graphml>\n"]


def _escape_column(texts: list[Any]) -> pa.Array:
    if _ESCAPED_CHARACTER.search("".join(filter(None, texts))):
        return format_column(texts, _escape_xml)
    return format_column(texts, str)


def _escape_xml(text: str) -> str:
    return _ESCAPED_CHARACTER.sub(_format_character_reference, text)


def _format_character_reference(match: re.Match[str]) -> str:
    character = _INVALID_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", match[0])
    return f"&#{ord(character)};"
