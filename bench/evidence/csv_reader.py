"""Convert a table with one report per row into the dictionary form of a transcript."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from relayloop.bench.evidence.csv_columns import (
    COLUMNS,
    CONTEXT_COLUMNS,
    COUNT_COLUMNS,
    NUMBER_COLUMNS,
    REPORT_COLUMNS,
    SOURCE_COLUMNS,
    TEXT_COLUMNS,
    check_unknown_columns,
    split_list,
)
from relayloop.bench.evidence.spellings import normalize_name
from relayloop.common.errors import InputError
from relayloop.common.table_numbers import MISSING_VALUES, parse_numbers
from relayloop.common.table_reader import Table

_Column = dict[int, Any]
"""The non-empty cells of one column, by row number."""

_WHOLE_NUMBER_WITH_COMMA = re.compile(r"\d+,0")
_THREE_DECIMALS = re.compile(r"\d{1,3}[.,]\d{3}")


def parse_report_table(table: Table) -> dict[str, Any]:
    """Convert a table of reports to the dictionary that `parse_transcript` validates.

    A source's columns may be filled in any of its rows, and the context's columns in any row.

    Parameters
    ----------
    table
        The table, from `table_layout.read_report_table`.

    Returns
    -------
    dict
        `sources`, `reports`, and any of `question`, `prior` and `outcomes` that the table gives.

    Raises
    ------
    InputError
        If a row lacks `id` or `author`, a cell is invalid or ambiguous, two rows give conflicting
        values, or an unknown column holds evidence.
    """
    columns = {name: _read_column(table, name) for name in COLUMNS}
    _drop_missing_values(columns)
    report_ids = set(columns["id"].values())
    if table.separator != ",":
        columns["cites"] = _strip_decimal_commas(columns["cites"], report_ids)
    columns["cites"] = _split_citations(columns["cites"], report_ids)
    check_unknown_columns(table, has_citations=any(columns["cites"].values()))
    for row_number in sorted(set().union(*columns.values())):
        if row_number not in columns["id"] or row_number not in columns["author"]:
            raise InputError(f"row {row_number}: a report needs an `id` and an `author`")
    columns["author"] = _unify_authors(columns["author"])
    columns |= _read_numbers(table, columns)

    data: dict[str, Any] = {}
    for name in CONTEXT_COLUMNS:
        for row_number, value in columns[name].items():
            _set_once(data, name, value, row_number)
    if "outcomes" in data:
        data["outcomes"] = split_list(data["outcomes"].replace("/", ","))
    columns["observed"] = _split_observations(columns["observed"])

    # Prompts list the sources in this order, which is that of the rows.
    source_cells = [(row, name) for name in SOURCE_COLUMNS for row in columns[name]]
    sources: dict[str, dict[str, Any]] = {}
    for row_number, name in sorted(source_cells):
        source = sources.setdefault(columns["author"][row_number], {})
        _set_once(source, name, columns[name][row_number], row_number)
    reports: dict[int, dict[str, Any]] = {row_number: {} for row_number in columns["id"]}
    for name in REPORT_COLUMNS:
        for row_number, value in columns[name].items():
            reports[row_number][name] = value
    return data | {"sources": sources, "reports": list(reports.values())}


def _read_column(table: Table, name: str) -> _Column:
    if name not in table.cells:
        return {}
    cells = zip(table.cells.index.tolist(), table.cells[name].tolist(), strict=True)
    return {row_number: cell for row_number, cell in cells if cell}


def _drop_missing_values(columns: dict[str, _Column]) -> None:
    """Remove cells such as "NA" and "-" in place, unless they name a report or an outcome.

    In `text` and `question`, a marker is removed only if another column also uses it.
    """
    outcome_cells = set(columns["outcomes"].values()) - _find_markers(columns["outcomes"])
    outcome_words = {
        word.lower() for cell in outcome_cells for word in split_list(cell.replace("/", ","))
    }
    used_markers: set[str] = set()
    markers_by_column = {}
    for name in columns.keys() - {"id", *TEXT_COLUMNS}:
        markers = _find_markers(columns[name])
        if name == "cites" and markers:
            markers -= set(columns["id"].values())
        if name in ("observed", "states"):
            markers = {marker for marker in markers if marker.lower() not in outcome_words}
        markers_by_column[name] = markers
        used_markers |= markers
    markers_by_column |= {"text": used_markers, "question": used_markers}
    for name, markers in markers_by_column.items():
        if markers:
            columns[name] = {
                row: cell for row, cell in columns[name].items() if cell not in markers
            }


def _find_markers(column: _Column) -> set[str]:
    return {cell for cell in set(column.values()) if cell.lower() in MISSING_VALUES}


def _strip_decimal_commas(cells: _Column, report_ids: set[str]) -> _Column:
    """Read "7,0" as the id 7 if every `cites` cell has that form, as in a column of floats."""
    if not all(_WHOLE_NUMBER_WITH_COMMA.fullmatch(cell) for cell in cells.values()):
        return cells
    if report_ids.issuperset(cells.values()):
        return cells
    if "0" in report_ids:
        row_number, cell = next(iter(cells.items()))
        raise InputError(
            f"row {row_number}: `cites`: {cell!r} is ambiguous, as one id or two; write whole "
            "numbers, and separate ids by spaces"
        )
    return {row_number: cell.removesuffix(",0") for row_number, cell in cells.items()}


def _split_citations(cells: _Column, report_ids: set[str]) -> _Column:
    """Split each `cites` cell into ids. An id may itself contain separators or spaces."""
    citations = {}
    for row_number, cell in cells.items():
        parent_ids = [cell] if cell in report_ids else cell.split()
        if not report_ids.issuperset(parent_ids):
            parent_ids = []
            for item in split_list(cell):
                parent_ids.extend([item] if item in report_ids else item.split())
        citations[row_number] = parent_ids
    return citations


def _unify_authors(authors: _Column) -> _Column:
    """Replace each author's name by its first spelling."""
    first_name_by_key: dict[str, str] = {}
    return {
        row_number: first_name_by_key.setdefault(normalize_name(name), name)
        for row_number, name in authors.items()
    }


def _read_numbers(table: Table, columns: dict[str, _Column]) -> dict[str, _Column]:
    """Return the numeric columns of `table`, with floats in the non-empty cells of `columns`."""
    names = [name for name in NUMBER_COLUMNS if columns[name]]
    row_numbers = sorted({row_number for name in names for row_number in columns[name]})
    numbers = parse_numbers(replace(table, cells=table.cells.loc[row_numbers]), names)
    _check_counts(columns, numbers)
    return {
        name: dict(zip(columns[name], numbers[name].dropna().tolist(), strict=True))
        for name in names
    }


def _check_counts(columns: dict[str, _Column], numbers: pd.DataFrame) -> None:
    """Reject a percentage, and a count such as 1.000 that is read as 1 beside counts like 300."""
    cells = [(row, name, cell) for name in COUNT_COLUMNS for row, cell in columns[name].items()]
    has_fixed_decimals = all(_THREE_DECIMALS.fullmatch(cell) for _, _, cell in cells)
    for row_number, name, cell in cells:
        if cell.endswith("%"):
            raise InputError(
                f"row {row_number}: `{name}`: expected a count, got {cell!r}; put a percentage in "
                "`reliability`"
            )
        is_ambiguous = _THREE_DECIMALS.fullmatch(cell) and not has_fixed_decimals
        if is_ambiguous and numbers[name][row_number] < 1000:
            raise InputError(
                f"row {row_number}: `{name}`: {cell!r} is ambiguous; write the count in digits only"
            )


def _split_observations(cells: _Column) -> _Column:
    """Split each `observed` cell into words."""
    for row_number, cell in cells.items():
        if cell in ("0,0", "1,0"):
            raise InputError(
                f"row {row_number}: `observed`: {cell!r} is ambiguous, as one number or two "
                "outcomes; write yes or no for each observation"
            )
    return {row_number: split_list(cell) for row_number, cell in cells.items()}


def _set_once(fields: dict[str, Any], name: str, value: Any, row_number: int) -> None:
    first_value = fields.setdefault(name, value)
    if first_value != value:
        raise InputError(
            f"row {row_number}: `{name}` was {_format_value(first_value)} before, "
            f"got {_format_value(value)}; keep one value"
        )


def _format_value(value: str | float) -> str:
    return repr(value) if isinstance(value, str) else f"{value:.15g}"
