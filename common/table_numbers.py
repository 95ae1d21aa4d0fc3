"""Convert a table's text cells to numbers, in the decimal convention that the file uses."""

import math
import re
from collections.abc import Hashable, Sequence

import pandas as pd

from relayloop.common.errors import InputError
from relayloop.common.table_reader import Table

MISSING_VALUES = frozenset(
    {
        "",
        "-",
        "--",
        "\N{EN DASH}",
        "\N{EM DASH}",
        "na",
        "n/a",
        "#n/a",
        "<na>",
        "nan",
        "null",
        "none",
    }
)
"""What users and their programs write for an empty cell, in lower case."""

_DECIMAL_MARKS = ".,"
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"(?P<sign>[+-]?)(?=[{mark}]?\d)"
        rf"(?P<integer>\d*|[1-9]\d{{0,2}}(?P<group>[{other_mark}'\u2019\s])\d{{3}}(?:(?P=group)\d{{3}})*)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eE](?P<exponent>[+-]?\d{{1,4}}))?\s?(?P<percent>%?)"
    )
    for mark, other_mark in (".,", ",.")
}


def parse_numbers(table: Table, columns: Sequence[Hashable]) -> pd.DataFrame:
    """Convert `columns` of `table` to floats.

    Decimal points, decimal commas, thousands separators, exponents and percentages are accepted.
    A cell such as 1.000 is read with the decimal mark that the other cells of `columns` use. If
    they show none, the point of 1.234 is decimal in text separated by commas or white space.

    Parameters
    ----------
    table
        Any table.
    columns
        All of its numeric columns, so that each can resolve the others' ambiguous cells.

    Returns
    -------
    pandas.DataFrame
        Finite floats with the index of `table.cells`, and NaN for a cell in `MISSING_VALUES`.

    Raises
    ------
    InputError
        If a cell is not a number or is ambiguous. The message names its row and its column.
    """
    cells = table.cells[list(columns)]
    readings = {text: _list_readings(text, table) for text in pd.unique(cells.to_numpy().ravel())}
    marks = {mark for reading in readings.values() if len(reading) == 1 for mark in reading}
    value_by_text = {}
    for text, reading in readings.items():
        if text.lower() in MISSING_VALUES:
            value_by_text[text] = math.nan
        elif not reading:
            raise InputError(f"{_locate_cell(text, cells)}: expected a number, got {text!r:.80}")
        elif len(set(reading.values())) == 1:
            value_by_text[text] = next(iter(reading.values()))
        elif len(marks) == 1:
            value_by_text[text] = reading[next(iter(marks))]
        elif not marks and table.separator in (",", " ") and reading["."] % 1:
            value_by_text[text] = reading["."]
        else:
            small, large = sorted(reading.values())
            raise InputError(
                f"{_locate_cell(text, cells)}: {text!r} is ambiguous; write {large:g} for the "
                f"larger value, or {small:.4f} for the smaller"
            )
    values = {name: [value_by_text[text] for text in cells[name].tolist()] for name in columns}
    return pd.DataFrame(values, index=cells.index, dtype=float)


def _list_readings(text: str, table: Table) -> dict[str, float]:
    """Return the value of `text` under each decimal mark for which it is a finite number."""
    if text in table.typed_numbers:
        return dict.fromkeys(_DECIMAL_MARKS, float(text))
    readings = {}
    for mark in _DECIMAL_MARKS:
        if match := _NUMBER_PATTERNS[mark].fullmatch(text.replace("\N{MINUS SIGN}", "-")):
            integer = match["integer"].replace(match["group"] or " ", "")
            exponent = int(match["exponent"] or 0)
            if match["percent"]:
                exponent -= 2
            value = float(f"{match['sign']}0{integer}.{match['fraction'] or 0}e{exponent}")
            if math.isfinite(value):
                readings[mark] = value
    return readings


def _locate_cell(text: str, cells: pd.DataFrame) -> str:
    """Return the row and the column of the first cell that equals `text`."""
    row_positions, column_positions = (cells.to_numpy() == text).nonzero()
    column = cells.columns[column_positions[0]]
    column_name = f"`{column}`" if isinstance(column, str) else f"column {column + 1}"
    return f"row {cells.index[row_positions[0]]}: {column_name}"
