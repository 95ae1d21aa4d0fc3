"""The content of a network file in any format, before its nodes are matched to agents."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from relayloop.common.errors import InputError, make_unknown_name_error

MAX_EDGES = 10_000_000
MAX_NODES = 1_000_000

WeightSelector = str | bool | None
"""The key `network.weight`: a column's name, whether there are weights, or None to detect them."""

WEIGHT_NAMES = ("weight", "weights", "edge weight", "value", "strength")
_NON_WEIGHT_NAME = re.compile(
    r"(.* )?(id|key|index|label|type|time|timestamp|date|year|start|end)|column 1|unnamed: 0"
)


class Edge(NamedTuple):
    """One edge between two nodes, by their ids in the file."""

    speaker: str
    listener: str
    weight: float = 1.0
    directed: bool | None = None
    """None if the file does not declare it."""


@dataclass(frozen=True)
class EdgeList:
    """The edges and nodes of one file."""

    format_name: str
    edges: Sequence[Edge]
    declared_nodes: Sequence[str] = ()
    """The ids that the file lists apart from its edges."""
    node_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The value of each declared node, by the name of an attribute that may identify nodes."""
    weight_origin: str | None = None
    """The column or attribute that holds the weights."""
    ignored_fields: Sequence[str] = ()
    """The other columns or edge attributes."""


def check_edge_count(edge_count: float) -> None:
    """Raise `InputError` if `edge_count` exceeds `MAX_EDGES`."""
    if edge_count > MAX_EDGES:
        raise InputError(
            f"about {edge_count:,.0f} edges, and the limit is {MAX_EDGES:,}; make it sparser"
        )


def list_numbered_nodes(node_count: int) -> list[str]:
    """Return the ids from 1 to `node_count`. Raise `InputError` if it exceeds `MAX_NODES`."""
    if node_count > MAX_NODES:
        raise InputError(f"declares {node_count:,} nodes, and the limit is {MAX_NODES:,}")
    return list(map(str, range(1, node_count + 1)))


def normalize_field_name(name: str) -> str:
    """Return the lower-case words of the name of a column or attribute, separated by spaces."""
    return re.sub(r"[\s_.-]+", " ", name).strip().lower()


def select_weight_field(
    names: Collection[str], is_numeric: Callable[[str], bool], selector: WeightSelector
) -> str | None:
    """Return the one of `names` that holds the weights, or None if the edges have none.

    Raises
    ------
    InputError
        If `selector` selects none of `names`, or a numeric field may or may not be the weight.
    """
    if selector is False:
        return None
    expected_names = [normalize_field_name(selector)] if isinstance(selector, str) else WEIGHT_NAMES
    for expected_name in expected_names:
        matches = [name for name in names if normalize_field_name(name) == expected_name]
        if len(matches) > 1:
            raise InputError(f"the edges have both {matches[0]!r} and {matches[1]!r}; keep one")
        if matches:
            return matches[0]
    if isinstance(selector, str):
        raise make_unknown_name_error("network.weight", selector, names)
    candidates = [
        name
        for name in names
        if not _NON_WEIGHT_NAME.fullmatch(normalize_field_name(name)) and is_numeric(name)
    ]
    if selector and len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise InputError(
            f"it is ambiguous whether {candidates[0]!r} is the weight; set network.weight to "
            f'"{candidates[0]}", or to false for no weights'
        )
    if selector:
        raise InputError("network.weight is true, but the edges have no weights")
    return None


def parse_weight(value: object, speaker: object, listener: object) -> float:
    """Return `value` as the weight of an edge. Raise `InputError` unless finite and at least 0."""
    with suppress(ValueError):
        weight = float(str(value))
        if 0 <= weight < math.inf:
            return weight
    raise InputError(
        f"the weight of the edge {speaker!r:.40}, {listener!r:.40} must be a number of at least 0, "
        f"got {value!r:.40}"
    )


def parse_inline_edges(rows: Iterable[Sequence[object]]) -> EdgeList:
    """Return the edges of `network.edges`. Raise `InputError` for an invalid one or a self-loop."""
    edges = []
    for row in rows:
        if len(row) not in (2, 3) or "" in row:
            raise InputError(
                f"the edge {list(row)!r:.80} must be a speaker, a listener and optionally a "
                "weight, such as 0.5"
            )
        speaker, listener = str(row[0]), str(row[1])
        if speaker.casefold() == listener.casefold():
            raise InputError(f"{speaker!r} is linked to itself; remove that edge")
        weight = parse_weight(row[2], speaker, listener) if len(row) == 3 else 1.0
        edges.append(Edge(speaker, listener, weight))
    is_weighted = any(edge.weight != 1 for edge in edges)
    return EdgeList("list", edges, weight_origin="the third item" if is_weighted else None)
