"""Read the cells of an .xlsx workbook as text, within size limits."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from relayloop.common.errors import InputError, summarize_error

MAX_UNCOMPRESSED_BYTES = 128 * 2**20
_MAX_SHEET_ROWS = 2**20  # the limit of the format
# A formula whose result is the empty string has the type "str".
_UNCALCULATED_FORMULA = re.compile(
    rb'<c r="(?P<cell>\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True)
class Sheet:
    """The contents of one worksheet."""

    rows: list[list[str]]
    """The stripped text of each row from the first, without trailing empty cells."""
    typed_numbers: frozenset[str]
    """The text of the floating-point cells."""


def read_sheets(path: Path, max_cells: int) -> dict[str, Sheet]:
    """Return the visible, non-empty sheets of the workbook at `path`, by name.

    Raises
    ------
    InputError
        If the file is not a valid workbook, expands beyond `MAX_UNCOMPRESSED_BYTES`, spans more
        than `max_cells` cells, or has a formula that was never calculated.
    """
    import openpyxl  # deferred: most commands read no workbook

    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            _check_uncompressed_size(archive)
            _check_formulas(archive)
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                for worksheet in workbook.worksheets:
                    if worksheet.sheet_state == "visible":
                        worksheet.reset_dimensions()  # some writers declare too small a range
                        sheet, cell_count = _read_sheet(worksheet.values, max_cells)
                        sheets[worksheet.title] = sheet
                        max_cells -= cell_count
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on the errors of zipfile, zlib and its XML parser
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot be read: {error.strerror}") from None
        raise InputError(
            f"not a valid .xlsx workbook ({summarize_error(error)}); save it again as .xlsx "
            "without a password, or as CSV UTF-8"
        ) from None
    return {name: sheet for name, sheet in sheets.items() if any(sheet.rows)}


def _check_uncompressed_size(archive: zipfile.ZipFile) -> None:
    # zipfile never returns more bytes than a member declares.
    byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > MAX_UNCOMPRESSED_BYTES:
        raise InputError(
            f"expands to {byte_count >> 20:,} MiB, and the limit for a workbook is "
            f"{MAX_UNCOMPRESSED_BYTES >> 20} MiB; save it as CSV UTF-8"
        )


def _check_formulas(archive: zipfile.ZipFile) -> None:
    """Reject a formula without a stored result, which openpyxl would read as an empty cell."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and (
            match := _UNCALCULATED_FORMULA.search(archive.read(name))
        ):
            raise InputError(
                f"cell {match['cell'].decode()} has a formula and no result; open the workbook in "
                "a spreadsheet program and save it"
            )


def _read_sheet(value_rows: Iterable[Sequence[object]], max_cells: int) -> tuple[Sheet, int]:
    """Return the sheet and the number of cells in its bounding rectangle."""
    rows: list[list[str]] = []
    typed_numbers: set[str] = set()
    column_count = 0
    for values in value_rows:
        column_count = max(column_count, len(values))
        if (len(rows) + 1) * column_count > max_cells or len(rows) == _MAX_SHEET_ROWS:
            raise InputError(
                f"row {len(rows) + 1:,}: the workbook has too many cells; delete unused rows, "
                "columns and sheets"
            )
        row = ["" if value is None else str(value).strip() for value in values]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
        typed_numbers.update(str(value) for value in values if isinstance(value, float))
    return Sheet(rows, frozenset(typed_numbers)), len(rows) * column_count
