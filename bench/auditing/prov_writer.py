"""Serialize an audited graph as W3C PROV-JSON."""

import json
from functools import cache
from json.encoder import encode_basestring
from operator import methodcaller
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from relayloop.bench.auditing.audited_graph import (
    AuditedGraph,
    concatenate_columns,
    format_column,
    join_rows,
)

_PREFIXES = {name: f"urn:relayloop:{name}:" for name in ("report", "author", "field")}


def serialize_prov(graph: AuditedGraph) -> list[bytes]:
    """Return the parts of a PROV-JSON document in UTF-8."""
    entity_ids = _format_qualified_names("report", graph.ids)
    authors = pa.array(graph.columns.get("author", []), pa.string()).dictionary_encode()
    author_names = authors.dictionary.to_pylist()
    agent_ids = _format_qualified_names("author", author_names)
    fields = [
        concatenate_columns(f',"field:{name}":', _encode_column(values))
        for name, values in graph.columns.items()
    ]
    sections = {
        "entity": [entity_ids, ':{"prov:label":', _encode_column(graph.ids), *fields],
        "agent": [agent_ids, ':{"prov:label":', _encode_column(author_names)],
        "wasAttributedTo": [
            _format_blank_ids("a", len(graph.ids)),
            *(':{"prov:entity":', entity_ids),
            *(',"prov:agent":', agent_ids.take(authors.indices)),
        ],
        "wasDerivedFrom": [
            _format_blank_ids("d", len(graph.parents)),
            *(':{"prov:generatedEntity":', entity_ids.take(graph.children)),
            *(',"prov:usedEntity":', entity_ids.take(graph.parents)),
        ],
    }
    parts = [b'{"prefix":', json.dumps(_PREFIXES, separators=(",", ":")).encode()]
    for name, columns in sections.items():
        parts += [
            f',"{name}":{{'.encode(),
            join_rows(concatenate_columns(*columns, "}"), ","),
            b"}",
        ]
    return [*parts, b"}"]


def _encode_column(values: list[Any]) -> pa.Array:
    """Return each of `values` as JSON, and null for None."""
    if str in set(map(type, values)):
        return format_column(values, encode_basestring)
    return format_column(values, cache(json.dumps))


def _format_qualified_names(prefix: str, names: list[str]) -> pa.Array:
    """Return each of `names`, percent-encoded and after `prefix`, as a JSON string."""
    # Encoding each distinct character once is several times as fast as encoding each name.
    encodings = {ord(character): quote(character, safe="") for character in set("".join(names))}
    texts = format_column(names, methodcaller("translate", encodings))
    return concatenate_columns(f'"{prefix}:', texts, '"')


def _format_blank_ids(prefix: str, count: int) -> pa.Array:
    return concatenate_columns(
        f'"_:{prefix}', pa.array(np.arange(count)).cast(pa.large_string()), '"'
    )
