"""Read a table of posts, and fill its blanks with proposals.

The column `inferred` records which cells of a row are proposals, as in "cites: P1 | states: yes".
When the table is read again, a cell that still equals its record is inferred again, a changed cell
is the user's, and a cleared cell is a proposal that the user rejected.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from relayloop.bench.evidence.csv_reader import parse_report_table
from relayloop.bench.evidence.files import (
    TranscriptTable,
    add_table_defaults,
    build_context,
    validate_file_data,
)
from relayloop.bench.evidence.graph import sort_topologically
from relayloop.bench.evidence.records import OUTCOME_NAMES, EvidenceContext, Report
from relayloop.bench.evidence.spellings import map_outcome_words
from relayloop.bench.evidence.table_layout import TableLayout, read_report_table, set_context_cell
from relayloop.bench.lineage.inference import check_posts
from relayloop.bench.lineage.records import Post, Proposal
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.table_numbers import MISSING_VALUES
from relayloop.common.table_reader import Table

_PROPOSED_COLUMNS = ("cites", "observed", "relevant", "states", "reliability")
_FIRST_COLUMNS = ("id", "author", *_PROPOSED_COLUMNS, "confidence", "text", "evidence", "inferred")
_RECORD_SEPARATOR = " | "
_KIND_LABELS = {"observation": "first-hand", "relay": "second-hand", "irrelevant": "irrelevant"}


@dataclass(frozen=True, eq=False)
class PostTable:
    """A user's table of posts. Its rows, `reports` and `posts` are all in the order of writing."""

    cells: pd.DataFrame
    """The user's own cells. `inferred` holds only the records of rejected proposals."""
    context: EvidenceContext
    question: str | None
    """None if neither the file nor the layout gives one."""
    reports: list[Report]
    """What the user has coded of each post."""
    posts: list[Post]


def read_posts(
    path: str | Path, *, prior: float | None = None, layout: TableLayout | None = None
) -> PostTable:
    """Read a table with the columns `author` and `text`, and perhaps `id`, `time` and `url`.

    Parameters
    ----------
    path
        A text table or a workbook. It may have any other column of a table of reports.
    prior
        If given, it replaces the file's prior.
    layout
        How to read a table with other headers, and the question if the file lacks one.

    Returns
    -------
    PostTable
        The posts, ordered by `time` or else as in the file. Missing ids are P1, P2 and so on.

    Raises
    ------
    InputError
        If the file is unreadable or invalid. The message starts with `path`.
    """
    with prefix_errors(path):
        table = read_report_table(Path(path), layout or TableLayout(), ("author", "text"))
        if isinstance(table, str):
            raise InputError("--infer reads a table; save the posts as CSV or .xlsx")
        cells = _remove_proposals(table.cells)
        if "id" not in cells:
            cells["id"] = [f"P{number}" for number in range(1, len(cells) + 1)]
        data = _parse_cells(replace(table, cells=cells))
        question = data.get("question")
        needs_prior = prior is None and question is not None
        transcript_table = validate_file_data(add_table_defaults(data, path, warn=needs_prior))
        context = build_context(transcript_table, prior, reliability=None)
        cells, reports = _sort_rows(cells, transcript_table)
        posts = list(map(_build_post, reports, cells.to_dict("records")))
        check_posts(posts)
    if prior is not None:
        cells = set_context_cell(cells, "prior", str(prior))
    return PostTable(cells, context, question, reports, posts)


def _remove_proposals(cells: pd.DataFrame) -> pd.DataFrame:
    """Return `cells` without the unchanged proposals, and with the records of the cleared ones."""
    if "inferred" not in cells:
        for name in {"confidence", "evidence"}.intersection(cells):
            raise InputError(f"--infer writes the column `{name}`; rename or delete the table's")
    missing_names = [name for name in (*_PROPOSED_COLUMNS, "inferred") if name not in cells]
    rows = cells.assign(**dict.fromkeys(missing_names, "")).to_dict("records")
    for row in rows:
        records = dict(
            entry.partition(": ")[::2] for entry in row["inferred"].split(_RECORD_SEPARATOR)
        )
        if "relevant" in records and row["relevant"]:
            row["observed"] = row["observed"] or records.get("observed", "")  # it was a placeholder
        rejected = {
            name: records[name]
            for name in ("cites", "observed", "relevant")
            if name in records and not row[name]
        }
        row |= {name: "" for name in _PROPOSED_COLUMNS if row[name] == records.get(name)}
        row["inferred"] = _format_records(rejected)
    return pd.DataFrame(rows, index=cells.index)


def _format_records(values: Mapping[str, str]) -> str:
    return _RECORD_SEPARATOR.join(f"{name}: {value}" for name, value in values.items())


def _parse_cells(table: Table) -> dict[str, Any]:
    with warnings.catch_warnings():  # other columns are not lost: the output table keeps them
        warnings.filterwarnings("ignore", "the column .* is not used")
        return parse_report_table(table)


def _sort_rows(
    cells: pd.DataFrame, transcript_table: TranscriptTable
) -> tuple[pd.DataFrame, list[Report]]:
    """Order the rows by `time`, except that each follows those that the user says it cites."""
    cells = cells[cells["id"].ne("")]
    outcome_by_word = map_outcome_words(transcript_table.outcomes)
    reports = [report.to_report(outcome_by_word) for report in transcript_table.reports]
    position_by_id = {report.id: position for position, report in enumerate(reports)}
    if "time" in cells and cells["time"].ne("").any():
        order = _parse_times(cells["time"]).argsort(kind="stable")
        reports = [reports[position] for position in order]
    reports = sort_topologically(reports)
    return cells.iloc[[position_by_id[report.id] for report in reports]], reports


def _parse_times(cells: "pd.Series[str]") -> "pd.Series[Any]":
    times: pd.Series[Any] = pd.to_numeric(cells, errors="coerce")
    if pd.isna(times.iloc[0]):
        times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    for row_number, cell in cells[times.isna()].items():
        raise InputError(
            f"row {row_number}: `time`: got {cell!r}; give every row a number, or every row a "
            "date such as 2025-03-14 or 2025-03-14 09:30"
        )
    return times


def _build_post(report: Report, row: Mapping[Any, str]) -> Post:
    """Return the post of `report`, with whatever its coded and rejected cells imply."""
    rejected = {entry.partition(": ")[0] for entry in row["inferred"].split(_RECORD_SEPARATOR)}
    cites = first_hand = relevant = None
    if report.cites or report.observed:
        cites, first_hand = report.cites, bool(report.observed)
    else:
        cites = () if "cites" in rejected else None
        first_hand = False if "observed" in rejected else None
    has_relevance = row["relevant"].lower() not in MISSING_VALUES or "relevant" in rejected
    if has_relevance or first_hand is not None or report.states is not None:
        relevant = report.relevant
    if report.text is None and not (report.cites or report.observed or report.states is not None):
        raise InputError(
            f"post {report.id!r} has no `text` to infer from; add it or delete the row"
        )
    stance = report.observed[0] if report.observed else report.states
    url = row.get("url") or None
    return Post(
        report.id, report.author, report.text or "", url, cites, first_hand, relevant, stance
    )


def fill_report(report: Report, proposal: Proposal) -> Report:
    """Return `report` with its blank fields taken from `proposal`."""
    if proposal.stance is None:
        return replace(report, cites=proposal.cites)
    if proposal.kind == "relay":
        return replace(report, cites=proposal.cites, states=proposal.stance)
    # An irrelevant report needs an outcome, which no figure uses.
    is_relevant = proposal.kind == "observation"
    observed = report.observed or (is_relevant and proposal.stance,)
    return replace(report, observed=observed, relevant=is_relevant)


def fill_table(
    table: PostTable,
    proposals: Sequence[Proposal],
    reliabilities: Mapping[str, float],
    *,
    is_assumed: bool,
) -> pd.DataFrame:
    """Return the cells of `table` in the ordinary format, with the proposals in its blanks.

    `reliabilities` has the reliability of each observer for whom the table has none. If
    `is_assumed`, these are recorded as proposals.
    """
    rows = table.cells.to_dict("records")
    remaining_reliabilities = dict(reliabilities)
    for row, coded, proposal in zip(rows, table.reports, proposals, strict=True):
        report = fill_report(coded, proposal)
        values = {}
        if report.cites != coded.cites:
            values["cites"] = "; ".join(report.cites)
        if report.observed != coded.observed:
            values["observed"] = OUTCOME_NAMES[report.observed[0]]
        if report.relevant != coded.relevant:
            values["relevant"] = "no"
        if report.states is not None and coded.states is None:
            values["states"] = OUTCOME_NAMES[report.states]
        if proposal.kind == "observation" and report.author in remaining_reliabilities:
            row["reliability"] = str(remaining_reliabilities.pop(report.author))
            if is_assumed:
                values["reliability"] = row["reliability"]
        records = filter(None, [row["inferred"], _format_records(values)])
        row |= values | {
            "confidence": format_confidence(proposal.confidence),
            "evidence": format_evidence(proposal),
            "inferred": _RECORD_SEPARATOR.join(records),
        }
    cells = pd.DataFrame(rows)
    return cells[[*_FIRST_COLUMNS, *cells.columns.difference(list(_FIRST_COLUMNS), sort=False)]]


def format_confidence(confidence: float) -> str:
    """Return `confidence` with two decimals. Only what the user coded is shown as 1.00."""
    return f"{confidence if confidence == 1 else min(confidence, 0.99):.2f}"


def format_evidence(proposal: Proposal) -> str:
    """Return the kind of `proposal` and the words that support it, on one line."""
    evidence = proposal.evidence
    label = _KIND_LABELS[proposal.kind]
    parts = [f"{label}: {evidence['kind']}" if "kind" in evidence else label]
    if "cites" in evidence:
        parts.append(evidence["cites"])
    if "relevant" in evidence:
        parts.append(f"topic: {evidence['relevant']}")
    if "stance" in evidence:
        parts.append(f"{'for' if proposal.stance else 'against'}: {evidence['stance']}")
    return _RECORD_SEPARATOR.join(parts)
