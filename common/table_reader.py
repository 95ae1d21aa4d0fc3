"""Read a user's table, from delimited text or an .xlsx workbook, as text cells with row numbers."""

import csv
import io
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from relayloop.common.errors import InputError, summarize_error
from relayloop.common.input_files import read_text
from relayloop.common.workbooks import Sheet, read_sheets

HeaderTest = Callable[[Sequence[str]], bool]
"""Return whether a row, given as stripped lower-case cells, is the header."""

MAX_CELLS = 20_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
UNSUPPORTED_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")

_SEPARATORS = "\t;|,"
_WHITESPACE = " "
_SAMPLE_ROW_COUNT = 1000
_SPARE_COLUMN_COUNT = 4
_COMMENT_MARKERS = ("#", "%")
_COMMENT_LINE = re.compile(r"^[ \t]*[#%].*", re.MULTILINE)
_SPACED_COMMENT = re.compile(r"[#%]+\s")
_TRAILING_BRACES = re.compile(r"(?<=[ \t])\{[^{}\n]*\}(?=[ \t]*$)", re.MULTILINE)
_SPACED_NUMBERS = re.compile(r"(?=.* )-?\d+(?:[.,]\d+)?(?:\s+-?\d+(?:[.,]\d+)?)+")


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of a table file, without blank rows, title rows and comments."""

    cells: pd.DataFrame
    """Stripped text, "" where empty. The index is the row number from 1, as in a spreadsheet.
    The columns are the header's names in lower case, or 0, 1, ... if there is no header. A column
    with values and no name is called "column 3", by its position."""
    preamble: tuple[str, ...]
    """The title rows and comments before the header, or before the first data row."""
    separator: str | None
    """The character between cells: " " for any white space, and None for a workbook."""
    has_header: bool
    typed_numbers: frozenset[str] = frozenset()
    """The text of a workbook's floating-point cells, in which "." is the decimal mark."""


def read_table(path: Path, is_header: HeaderTest, text_columns: Collection[str] = ()) -> Table:
    """Read a table from UTF-8 text or from an .xlsx workbook.

    Text is separated by commas, semicolons, tabs, bars or white space. In text separated by white
    space, a final `{...}` is one cell. Without a header, each row that starts with # or % is a
    comment. Below a header, the marker needs a space after it or must be in the row's only cell,
    so that "#1" can be a value.

    Parameters
    ----------
    path
        The file. It is a workbook if its suffix is in `WORKBOOK_SUFFIXES`, and otherwise text.
    is_header
        The header is the first row that satisfies it, among the first 1,000.
    text_columns
        The columns of free text. If one comes first, a row with several cells is never a comment.

    Returns
    -------
    Table
        The cells as text. `table_numbers.parse_numbers` converts numeric columns. A caller that
        needs a header must check `has_header`.

    Raises
    ------
    InputError
        If the file is unreadable, malformed or too large, a column name is repeated, or several
        sheets hold a table. The message does not include `path`.
    """
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED_WORKBOOK_SUFFIXES:
        raise InputError(f"the {suffix} format is not supported; save it as .xlsx or as CSV UTF-8")
    if suffix in WORKBOOK_SUFFIXES:
        return _select_sheet(read_sheets(path, MAX_CELLS), is_header, text_columns)
    return parse_table(read_text(path), is_header, text_columns)


def parse_table(text: str, is_header: HeaderTest, text_columns: Collection[str] = ()) -> Table:
    """Return the table in `text`, whose lines end in LF, as `read_table` describes."""
    if "\0" in text:
        raise InputError("has NUL characters, as UTF-16 and binary files do; save it as UTF-8")
    lines = text.split("\n", _SAMPLE_ROW_COUNT)[:_SAMPLE_ROW_COUNT]
    if header := _find_header_line(lines, is_header):
        start, separator = header
        preamble = [line.strip() for line in lines[:start]]
        body = text.split("\n", start)[-1]
        rows = _split_cells(body, separator, first_row_number=start + 1)
        cells = _apply_header(rows, separator, text_columns)
        return Table(cells, tuple(filter(None, preamble)), separator, has_header=True)
    separator = _choose_separator(lines)
    rows = _split_cells(_COMMENT_LINE.sub("", text), separator, first_row_number=1)
    cells = _drop_titles(rows)
    start = cells.index[0] - 1 if len(cells) else len(lines)
    preamble = [line.strip() for line in lines[:start]]
    return Table(cells, tuple(filter(None, preamble)), separator, has_header=False)


def _split_line(line: str, separator: str) -> list[str]:
    """Return the stripped lower-case cells of one line, to detect the layout."""
    if separator == _WHITESPACE:
        line = line.replace("\t", " ").strip()
    reader = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
    )
    return [cell.strip().lower() for cell in next(reader)]


def _find_header_line(lines: list[str], is_header: HeaderTest) -> tuple[int, str] | None:
    """Return the index of the header in `lines` and its separator, or None."""
    for index, line in enumerate(lines):
        if _SPACED_COMMENT.match(line.replace("\t", ",")):
            continue
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            if separator in line and is_header(_split_line(line, separator)):
                return index, separator
    if _choose_separator(lines) != _WHITESPACE:
        return None
    rows = [
        (index, _split_line(line, _WHITESPACE))
        for index, line in enumerate(lines)
        if line.strip() and not _COMMENT_LINE.match(line)
    ]
    for position, (index, cells) in enumerate(rows):
        # A title can hold the header's words, but it has more words than any row has cells.
        if is_header(cells) and any(len(row) >= len(cells) for _, row in rows[position + 1 :]):
            return index, _WHITESPACE
    return None


def _choose_separator(lines: list[str]) -> str:
    """Return the first separator that splits most of the data in `lines`, else white space."""
    data_lines = [
        _TRAILING_BRACES.sub("", line).strip()
        for line in lines
        if line.strip() and not _COMMENT_LINE.match(line)
    ]
    # The commas in "1 2 0,5" are decimal marks.
    delimited_lines = [line for line in data_lines if not _SPACED_NUMBERS.fullmatch(line)]
    for separator in _SEPARATORS:
        split_count = sum(len(_split_line(line, separator)) > 1 for line in delimited_lines)
        if 2 * split_count >= len(data_lines) > 0:
            is_mixed = separator == "\t" and split_count < len(data_lines)
            if is_mixed and _has_equal_word_counts(data_lines):
                break
            return separator
    return _WHITESPACE


def _has_equal_word_counts(lines: list[str]) -> bool:
    return len({len(_split_line(line, _WHITESPACE)) for line in lines}) == 1


def _split_cells(text: str, separator: str, first_row_number: int) -> pd.DataFrame:
    """Return the stripped cells of each row of `text`, indexed by row number."""
    if separator == _WHITESPACE:
        text = _COMMENT_LINE.sub("", text)
        text = _TRAILING_BRACES.sub(lambda match: '"' + match[0].replace('"', '""') + '"', text)
        text = "\n".join(map(str.strip, text.replace("\t", " ").split("\n")))
    _check_quotes(text, separator, first_row_number)
    sample_lines = text.split("\n", _SAMPLE_ROW_COUNT)[:_SAMPLE_ROW_COUNT]
    sample_width = max(len(_split_line(line, separator)) for line in sample_lines)
    column_count = sample_width + _SPARE_COLUMN_COUNT
    if (text.count("\n") + 1) * sample_width > MAX_CELLS:
        raise InputError(f"has more than the limit of {MAX_CELLS:,} cells; split it")
    # pandas takes the width from the first row, and rejects any wider row.
    width_row = separator.join("0" * column_count)
    try:
        rows = pd.read_csv(
            io.BytesIO(f"{width_row}\n{text}".encode()),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if match := re.search(r"fields in line (\d+)", str(error)):
            raise _make_extra_cell_error(int(match[1]) + first_row_number - 2, separator) from None
        raise InputError(f"not a valid table: {summarize_error(error)}") from None
    columns = {index: list(map(str.strip, column.tolist())) for index, column in rows.items()}
    return pd.DataFrame(columns, index=rows.index + (first_row_number - 1), dtype=object)


def _check_quotes(text: str, separator: str, first_line_number: int) -> None:
    """Reject a quoted cell that is not closed at its end: pandas would merge the following rows."""
    if '"' not in text:
        return
    boundary = re.escape(separator) + r"\n"
    quoted_cell = rf'[{boundary}] *+"(?:[^"]++|"")*+(?P<end>" *(?![^{boundary}]))?'
    for match in re.finditer(quoted_cell, f"\n{text}"):
        if not match["end"]:
            line_number = first_line_number + text.count("\n", 0, match.start())
            raise InputError(
                f"line {line_number}: a cell starts with a quotation mark and does not end with "
                "one; quote the whole cell, and double each quotation mark inside it"
            )


def _make_extra_cell_error(row_number: int, separator: str) -> InputError:
    return InputError(
        f"row {row_number}: more cells than columns; quote a cell that holds {separator!r}"
    )


def _apply_header(
    rows: pd.DataFrame, separator: str | None, text_columns: Collection[str]
) -> pd.DataFrame:
    """Name the columns after the first of `rows`, and drop blank rows and comments."""
    names = [name.lower() for name in rows.iloc[0]]
    rows = rows.iloc[1:]
    is_filled = rows.to_numpy() != ""
    filled_counts = is_filled.sum(axis=1)
    is_data = filled_counts > 0
    first_cells = rows[0].tolist()
    has_markers_as_values = names[0] in text_columns or all(
        cell.startswith(_COMMENT_MARKERS) for cell in first_cells if cell
    )
    for position, cell in enumerate(first_cells):
        if cell.startswith(_COMMENT_MARKERS):
            is_value = has_markers_as_values or not _SPACED_COMMENT.match(cell)
            is_data[position] = is_value and filled_counts[position] > 1
    rows, is_filled = rows[is_data], is_filled[is_data]
    header_width = max(index for index, name in enumerate(names) if name) + 1
    has_extra_cell = is_filled[:, header_width:].any(axis=1)
    if separator and has_extra_cell.any():
        raise _make_extra_cell_error(rows.index[has_extra_cell][0], separator)
    index_by_name: dict[str, int] = {}
    for index, name in enumerate(names):
        if name in index_by_name:
            raise InputError(f"the column {name!r} is given twice; keep one")
        if name or is_filled[:, index].any():
            index_by_name[name or f"column {index + 1}"] = index
    cells: pd.DataFrame = rows[list(index_by_name.values())]
    return cells.set_axis(list(index_by_name), axis=1)


def _drop_titles(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop blank rows, empty outer columns, and the one-cell rows before the first wider row."""
    is_filled = rows.to_numpy() != ""
    filled_counts = is_filled.sum(axis=1)
    is_data = filled_counts > 0
    if not is_data.any():
        return pd.DataFrame()
    is_data[: (filled_counts > 1).argmax()] = False
    [filled_columns] = is_filled[is_data].any(axis=0).nonzero()
    cells: pd.DataFrame = rows[is_data].iloc[:, filled_columns[0] : filled_columns[-1] + 1]
    return cells.set_axis(range(cells.shape[1]), axis=1)


def _select_sheet(
    sheets: dict[str, Sheet], is_header: HeaderTest, text_columns: Collection[str]
) -> Table:
    """Return the table of the only sheet with a header, or else of the only sheet with data."""
    tables = {name: _parse_sheet(sheet, is_header, text_columns) for name, sheet in sheets.items()}
    candidates = {name: table for name, table in tables.items() if table.has_header} or tables
    if len(candidates) > 1:
        raise InputError(f"the sheets {list(candidates)} each hold a table; keep one in the file")
    if not candidates:
        raise InputError("the workbook is empty")
    return next(iter(candidates.values()))


def _parse_sheet(sheet: Sheet, is_header: HeaderTest, text_columns: Collection[str]) -> Table:
    column_count = max(map(len, sheet.rows))
    padded_rows = [row + [""] * (column_count - len(row)) for row in sheet.rows]
    rows = pd.DataFrame(padded_rows, index=range(1, len(sheet.rows) + 1), dtype=object)
    has_header = False
    for start, row in enumerate(sheet.rows[:_SAMPLE_ROW_COUNT]):
        if any(row) and is_header([cell.lower() for cell in row]):
            has_header = True
            cells = _apply_header(rows.iloc[start:], None, text_columns)
            break
    else:
        cells = _drop_titles(rows[~rows[0].str.startswith(_COMMENT_MARKERS)])
        start = cells.index[0] - 1 if len(cells) else len(rows)
    preamble = tuple(" ".join(row).strip() for row in sheet.rows[:start] if any(row))
    return Table(cells, preamble, None, has_header, sheet.typed_numbers)
