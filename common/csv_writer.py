"""CSV output that is safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from relayloop.common.atomic_write import write_text

_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]+(?:e[+-]\d+)?$))")  # excludes signed numbers


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `write_csv` put before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path`. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    escaped = table.rename(columns=_escape_formula)
    for index, dtype in enumerate(table.dtypes):
        if is_numeric_dtype(dtype):
            continue
        column = table.iloc[:, index]
        if not isinstance(dtype, pd.StringDtype) or column.str.contains("[=@+-]").any():
            cells = map(_escape_formula, column.tolist())
            escaped.isetitem(index, pd.Series(cells, table.index, dtype=object).array)
    write_text(path, escaped.to_csv(index=False, lineterminator="\n"))
