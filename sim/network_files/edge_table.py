"""Read a table with one edge in each row, as from a spreadsheet, Gephi, KONECT or SNAP."""

import re
from collections.abc import Hashable, Sequence
from pathlib import Path

import pandas as pd

from relayloop.common.errors import InputError
from relayloop.common.table_numbers import parse_numbers
from relayloop.common.table_reader import Table, read_table
from relayloop.sim.network_files.edge_list import (
    Edge,
    EdgeList,
    WeightSelector,
    list_numbered_nodes,
    select_weight_field,
)
from relayloop.sim.network_files.table_header import (
    apply_implicit_header,
    is_edge_header,
    select_node_columns,
)

_THIRD_COLUMN = 2
_MAX_UNNAMED_COLUMNS = 4  # KONECT's speaker, listener, weight and time
_MIN_TIMESTAMP = 1000
_MIN_TIME_STEP_COUNT = 10
_DIRECTED_BY_TYPE = {"directed": True, "undirected": False, "mutual": False, "": None}
_KONECT_HEADER = re.compile(r"% *(sym|asym|bip) +\w+.*(?:\n% *\d+ +(\d+) +\2 *$)?", re.MULTILINE)
_SNAP_HEADER = re.compile(r"^# *(directed|undirected) graph", re.IGNORECASE | re.MULTILINE)


def read_edge_table(path: Path, agents: Sequence[str], weight: WeightSelector) -> EdgeList:
    """Return the edges in the table at `path`, with the arguments of `read_network_file`."""
    table = read_table(path, is_edge_header)
    if table.cells.empty:
        raise InputError("there are no edges")
    if table.cells.shape[1] < 2:
        raise InputError(
            f"row {table.cells.index[0]}: expected a speaker and a listener, got "
            f"{table.cells.iloc[0, 0]!r:.80}"
        )
    comments = "\n".join(table.preamble)
    konect_header = _KONECT_HEADER.match(comments)
    table = apply_implicit_header(table, agents)
    speaker, listener = select_node_columns(table, agents)
    for column in (speaker, listener):
        _check_rows(table.cells[column] == "", "an edge needs a speaker and a listener")
    type_column = _find_type_column(table)
    other_columns = [
        name
        for name, cells in table.cells.items()
        if name not in (speaker, listener, type_column) and (cells != "").any()
    ]
    if table.has_header:
        weight_column: Hashable = select_weight_field(
            list(map(str, other_columns)), lambda name: _has_numbers(table, name), weight
        )
    else:
        weight_column = _select_unnamed_weight_column(table, weight, bool(konect_header))
    row_count = len(table.cells)
    weights = [1.0] * row_count if weight_column is None else _read_weights(table, weight_column)
    directions = [_get_declared_direction(comments)] * row_count
    if type_column:
        directions = [_DIRECTED_BY_TYPE[cell.lower()] for cell in table.cells[type_column]]
    speakers, listeners = table.cells[speaker].tolist(), table.cells[listener].tolist()
    return EdgeList(
        "KONECT" if konect_header else "edge table",
        list(map(Edge, speakers, listeners, weights, directions)),
        declared_nodes=list_numbered_nodes(int(konect_header[2] or 0) if konect_header else 0),
        weight_origin=None if weight_column is None else _format_column(weight_column),
        ignored_fields=[_format_column(name) for name in other_columns if name != weight_column],
    )


def _format_column(column: Hashable) -> str:
    return f"column {column + 1}" if isinstance(column, int) else f"column {column!r}"


def _check_rows(is_invalid: "pd.Series[bool]", message: str) -> None:
    if is_invalid.any():
        raise InputError(f"row {is_invalid.idxmax()}: {message}")


def _has_numbers(table: Table, column: str) -> bool:
    return bool(table.cells[column].str.fullmatch(r"[+-]?[.,]?\d[\d.,eE+%\s-]*").any())


def _get_declared_direction(comments: str) -> bool | None:
    """Return whether a KONECT or SNAP header declares directed edges, or None without one."""
    if match := _KONECT_HEADER.match(comments):
        if match[1] == "bip":
            raise InputError(
                "a bipartite KONECT network numbers each side from 1; give all nodes distinct ids "
                "and remove the header"
            )
        return match[1] == "asym"
    if match := _SNAP_HEADER.search(comments):
        return match[1].lower() == "directed"
    return None


def _find_type_column(table: Table) -> str | None:
    """Return Gephi's column of directions. A `type` column of other values is not one."""
    if "type" not in table.cells:
        return None
    types = table.cells["type"].str.lower()
    if not types.isin(["directed", "undirected"]).any():
        return None
    _check_rows(~types.isin(_DIRECTED_BY_TYPE), "`type` must be Directed or Undirected")
    return "type"


def _select_unnamed_weight_column(
    table: Table, weight: WeightSelector, is_konect: bool
) -> int | None:
    """Return the third column if it holds weights. Raise `InputError` if that is ambiguous."""
    cells = table.cells
    column_count = cells.shape[1]
    is_square = len(cells) == column_count > 2
    if is_square and all(re.fullmatch(r"0(\.0*)?", cell) for cell in cells.to_numpy().diagonal()):
        raise InputError("this looks like an adjacency matrix; save it with one edge in each row")
    if column_count > _MAX_UNNAMED_COLUMNS:
        raise InputError(
            f"{column_count} columns and no header; add one that names `source` and `target`"
        )
    if isinstance(weight, str):
        raise InputError(f"network.weight is {weight!r}, but no header names `source` and `target`")
    if column_count <= _THIRD_COLUMN:
        select_weight_field([], lambda name: False, weight)  # raises if weights are required
        return None
    if weight is False:
        return None
    if weight is None and not is_konect:
        values = pd.Series(_read_weights(table, _THIRD_COLUMN))
        is_time_series = values.is_monotonic_increasing and values.nunique() >= _MIN_TIME_STEP_COUNT
        if values.max() >= _MIN_TIMESTAMP or is_time_series:
            raise InputError(
                f"the third column is ambiguous: its values, {values.min():.12g} to "
                f"{values.max():.12g}, may be timestamps or weights; set network.weight to false "
                "to ignore it, or to true for weights"
            )
    return _THIRD_COLUMN


def _read_weights(table: Table, column: Hashable) -> list[float]:
    try:
        weights = parse_numbers(table, [column])[column]
        _check_rows(weights.isna(), "the edge has no weight, and others do")
        _check_rows(weights < 0, "the weight must be at least 0")
    except InputError as error:
        raise InputError(f"{error}; to ignore that column, set network.weight = false") from None
    return weights.tolist()
