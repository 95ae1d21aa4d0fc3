"""The columns of the per-run result tables. docs/formats.md describes them."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import chain
from operator import attrgetter, iadd
from typing import Any, NamedTuple

import pyarrow as pa

from relayloop.bench.evidence.records import OUTCOME_NAMES
from relayloop.sim.endpoints.definitions import list_run_columns
from relayloop.sim.message import Message
from relayloop.sim.run_log import TrustColumns

_STRING = pa.string()
_STRING_LIST = pa.list_(_STRING)
_FLOAT = pa.float64()
_INTEGER = pa.int64()
_BOOLEAN = pa.bool_()


class Column(NamedTuple):
    """A column's Arrow type, and how to obtain its values."""

    type: Any
    extract_values: Callable[[list[Any]], list[Any]]
    """Takes some chunks, and returns the values of all of their rows."""


Columns = dict[str, Column]
Chunk = list[Any] | TrustColumns | pa.Table
"""Consecutive rows of one table: row objects, an object with a list per column, or a table."""


def _map_rows(arrow_type: Any, get_value: Callable[[Any], Any]) -> Column:
    return Column(arrow_type, lambda chunks: list(map(get_value, chain.from_iterable(chunks))))


def _select_attributes(types: dict[str, Any]) -> Columns:
    """Return columns that each take the row attribute of the same name."""
    return {name: _map_rows(arrow_type, attrgetter(name)) for name, arrow_type in types.items()}


def _concatenate_lists(name: str, arrow_type: Any) -> Column:
    return Column(arrow_type, lambda chunks: reduce(iadd, map(attrgetter(name), chunks), []))


def _select_key(name: str, arrow_type: Any) -> Column:
    return Column(arrow_type, lambda chunks: [row.get(name) for rows in chunks for row in rows])


def _is_posed(message: Message) -> bool:
    return len(message.report.observed) > len(message.true_report.observed)


def _format_observed(message: Message) -> list[str]:
    observed = message.report.observed
    return [OUTCOME_NAMES[outcome] for outcome in observed] if observed else []


def _format_stated(message: Message) -> str | None:
    return None if message.report.states is None else OUTCOME_NAMES[message.report.states]


_TRUST_TYPES = {
    "round": _INTEGER,
    "agent": _STRING,
    "toward": _STRING,
    "trust": _FLOAT,
    "relays": _INTEGER,
}

DETAIL_TABLES: dict[str, Columns] = {
    "beliefs": _select_attributes(
        {
            "round": _INTEGER,
            "agent": _STRING,
            "listener": _STRING,
            "log_odds": _FLOAT,
            "exact_log_odds": _FLOAT,
            "reached_log_odds": _FLOAT,
            "world_log_odds": _FLOAT,
            "published": _INTEGER,
            "relay_free_log_odds": _FLOAT,
            "outside_training": _BOOLEAN,
            "removal_impossible": _BOOLEAN,
            "flag": _STRING,
        }
    ),
    "transcripts": _select_attributes(
        {
            "round": _INTEGER,
            "agent": _STRING,
            "listener": _STRING,
            "added_reports": pa.list_(pa.int32()),
            "memory_size": _INTEGER,
            "listener_memory_end": _INTEGER,
            "listener_memory_size": _INTEGER,
            "custom_transcript": _STRING,
        }
    ),
    "trust": {name: _concatenate_lists(name, type_) for name, type_ in _TRUST_TYPES.items()},
    "reports": {
        **_select_attributes({"round": _INTEGER, "turn": _INTEGER}),
        "agent": _map_rows(_STRING, lambda message: message.speaker or None),
        "listener": _map_rows(_STRING, attrgetter("listener")),
        "id": _map_rows(_STRING, attrgetter("report.id")),
        "author": _map_rows(_STRING, attrgetter("report.author")),
        "cites": _map_rows(_STRING_LIST, attrgetter("report.cites")),
        "observed": _map_rows(_STRING_LIST, _format_observed),
        "relevant": _map_rows(_BOOLEAN, attrgetter("report.relevant")),
        "states": _map_rows(_STRING, _format_stated),
        "score": _map_rows(_FLOAT, attrgetter("report.score")),
        "text": _map_rows(_STRING, attrgetter("report.text")),
        "true_author": _map_rows(_STRING, attrgetter("true_report.author")),
        "true_cites": _map_rows(_STRING_LIST, attrgetter("true_report.cites")),
        "posed": _map_rows(_BOOLEAN, _is_posed),
    },
    "agents": _select_attributes(
        {
            "agent": _STRING,
            "group": _STRING,
            "kind": _STRING,
            "model": _STRING,
            "hears": _STRING_LIST,
            "memory": _INTEGER,
            "collapse": _BOOLEAN,
            "bias": _FLOAT,
            "slope": _FLOAT,
        }
    ),
    "worlds": _select_attributes({"truth": _BOOLEAN, "prior": _FLOAT, "setting": _STRING}),
}
"""The tables in which a failed run has no rows. Each also gets the columns `run` and `episode`."""
TABLE_NAMES = ("runs", "group_runs", *DETAIL_TABLES)

_RUN_KEY_TYPES = {"family": _STRING, "population": _STRING, "loop_population": _STRING}
_RUN_STATUS_TYPES = {"belief_checksum": _FLOAT, "error": _STRING}
_GROUP_KEY_TYPES = {"group": _STRING, "kind": _STRING, "model": _STRING}
_FORECAST_TYPES = {"truth": _BOOLEAN, "probabilities": pa.list_(_FLOAT)}


def get_table_columns(table_name: str, user_endpoints: Iterable[str] = ()) -> Columns:
    """Return the columns of `table_name`, without those that identify a run and its condition."""
    if table_name in DETAIL_TABLES:
        return DETAIL_TABLES[table_name]
    types = dict.fromkeys(list_run_columns(user_endpoints), _FLOAT) | {"human_relays": _INTEGER}
    if table_name == "runs":
        types = _RUN_KEY_TYPES | types | _RUN_STATUS_TYPES
    else:
        types = _GROUP_KEY_TYPES | types | _FORECAST_TYPES
    # Its rows are dictionaries. A failed run has no endpoints, and any other has no error.
    return {name: _select_key(name, type_) for name, type_ in types.items()}
