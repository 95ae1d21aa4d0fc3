"""Convert a table of reports from the user's own layout to the ordinary columns."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from relayloop.bench.evidence.csv_columns import COLUMNS, POST_COLUMNS, TEXT_COLUMNS, split_list
from relayloop.bench.evidence.spellings import match_ids
from relayloop.common.csv_writer import unescape_formula
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.input_files import read_text
from relayloop.common.table_reader import (
    UNSUPPORTED_WORKBOOK_SUFFIXES,
    WORKBOOK_SUFFIXES,
    Table,
    parse_table,
    read_table,
)

_MAPPABLE_COLUMNS = (*COLUMNS, *POST_COLUMNS, "stance")


@dataclass(frozen=True)
class TableLayout:
    """How to read a table of reports that is not in the ordinary format.

    Parameters
    ----------
    columns
        The file's header for each ordinary column, such as `{"author": "short_name"}`. The name
        `stance` stands for `observed` in a row that cites nothing, and `states` in any other.
    citations
        A second table with a row for each citation. The header of one column contains "citing",
        and that of another "cited".
    outcomes
        The words for YES and NO.
    neutral
        The words in `stance` that take no side. Such an observation is not relevant.
    question
        The question, which replaces the file's.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    citations: Path | None = None
    outcomes: tuple[str, str] | None = None
    neutral: Sequence[str] = ()
    question: str | None = None

    def __post_init__(self) -> None:
        for name in self.columns:
            if name not in _MAPPABLE_COLUMNS:
                raise make_unknown_name_error("column", name, _MAPPABLE_COLUMNS)
        if self.neutral and "stance" not in self.columns:
            raise InputError("--neutral applies to the stance; add --column stance=HEADER")
        if self.question is not None and not self.question.strip():
            raise InputError("--question is empty; give a yes-or-no question")

    def get_header(self, name: str) -> str:
        """Return the file's lower-case header of the ordinary column `name`."""
        return self.columns.get(name, name).strip().lower()


def read_report_table(path: Path, layout: TableLayout, required: Collection[str]) -> Table | str:
    """Return the table at `path` with the ordinary columns, or the file's text if it is JSON.

    Raises
    ------
    InputError
        If no row is a header with the `required` columns, or `layout` does not fit the file.
    """
    headers = [layout.get_header(name) for name in required]
    text_columns = [layout.get_header(name) for name in TEXT_COLUMNS]

    def is_header(cells: Sequence[str]) -> bool:
        return all(header in cells for header in headers)

    if path.suffix.lower() in (*WORKBOOK_SUFFIXES, *UNSUPPORTED_WORKBOOK_SUFFIXES):
        table = read_table(path, is_header, text_columns)
    else:
        text = read_text(path)
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            return text
        table = parse_table(text, is_header, text_columns)
    if not table.has_header:
        names = " and ".join(f"`{header}`" for header in headers)
        raise InputError(f"no header row names the columns {names}")
    if table.cells.empty:
        raise InputError("there are no reports below the header row")
    return replace(table, cells=_apply_layout(table.cells, layout))


def _apply_layout(cells: pd.DataFrame, layout: TableLayout) -> pd.DataFrame:
    if "inferred" in cells:  # `write_csv` wrote this table
        cells = cells.map(unescape_formula)
    mapped_columns = {}
    for name in layout.columns:
        header = layout.get_header(name)
        if header not in cells:
            raise make_unknown_name_error("column", header, cells.columns)
        mapped_columns[name] = cells[header]
    cells = cells.drop(columns=list(map(layout.get_header, layout.columns)))
    cells = _add_columns(cells, mapped_columns, "--column")
    if layout.citations is not None:
        if "id" not in cells:
            raise InputError("--citations needs the column `id`; name it with --column id=HEADER")
        with prefix_errors(layout.citations):
            citations = _read_citations(layout.citations, cells["id"])
        cells = _add_columns(cells, {"cites": citations}, "--citations")
    if "stance" in layout.columns:
        stance_columns = _split_stance(cells, layout.neutral)
        cells = _add_columns(cells.drop(columns="stance"), stance_columns, "--column stance")
    if layout.outcomes is not None:
        cells = set_context_cell(cells, "outcomes", ", ".join(layout.outcomes))
    if layout.question is not None:
        cells = set_context_cell(cells, "question", layout.question)
    return cells


def set_context_cell(cells: pd.DataFrame, name: str, value: str) -> pd.DataFrame:
    """Return `cells` with `value` in the first row of the column `name`, and nothing below it."""
    return cells.assign(**{name: [value] + [""] * (len(cells) - 1)})


def _add_columns(
    cells: pd.DataFrame, columns: Mapping[str, "pd.Series[str]"], option: str
) -> pd.DataFrame:
    for name in columns:
        if name in cells and cells[name].ne("").any():
            raise InputError(
                f"{option} gives the column `{name}`, which the table already has; remove one"
            )
    return cells.assign(**columns)


def _read_citations(path: Path, report_ids: "pd.Series[str]") -> "pd.Series[str]":
    """Return the `cites` cell of each of `report_ids`, from the table of citations at `path`."""
    table = read_table(path, lambda cells: _find_citation_columns(cells) is not None)
    names = _find_citation_columns(list(table.cells.columns)) if table.has_header else None
    if names is None:
        raise InputError('no header row has one column with "citing" and one with "cited"')
    pairs = table.cells[names]
    known_ids = set(report_ids)
    id_by_spelling = match_ids(set(pairs.to_numpy().flat), known_ids) | {i: i for i in known_ids}
    parent_ids = defaultdict(list)
    for row_number, citing_id, cited_id in pairs.itertuples():
        for report_id in (citing_id, cited_id):
            if report_id not in id_by_spelling:
                raise InputError(f"row {row_number}: no report has the id {report_id!r}")
        parent_ids[id_by_spelling[citing_id]].append(id_by_spelling[cited_id])
    return report_ids.map(lambda report_id: "; ".join(parent_ids.get(report_id, ())))


def _find_citation_columns(headers: Sequence[str]) -> list[str] | None:
    matches = [[header for header in headers if word in header] for word in ("citing", "cited")]
    if list(map(len, matches)) != [1, 1] or matches[0] == matches[1]:
        return None
    return [*matches[0], *matches[1]]


def _split_stance(cells: pd.DataFrame, neutral: Sequence[str]) -> dict[str, "pd.Series[str]"]:
    """Return the columns `observed`, `states` and `relevant` that `stance` stands for."""
    if "cites" not in cells:
        raise InputError(
            "--column stance needs citations, to tell observations from relays; add --citations, "
            "or use --column observed=HEADER if every row is an observation"
        )
    stances = cells["stance"]
    is_neutral = stances.str.casefold().isin([word.casefold() for word in neutral])
    is_relay = cells["cites"].map(split_list).astype(bool)
    is_irrelevant = is_neutral & ~is_relay
    # An irrelevant observation needs an outcome, which no figure uses.
    return {
        "observed": stances.mask(is_relay, "").mask(is_irrelevant, "no"),
        "states": stances.mask(is_neutral | ~is_relay, ""),
        "relevant": is_irrelevant.map({True: "no", False: ""}),
    }
