"""Read, validate and serialize transcript files."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from relayloop.bench.evidence.csv_reader import parse_report_table
from relayloop.bench.evidence.graph import sort_topologically
from relayloop.bench.evidence.provenance import MAX_REPORTS
from relayloop.bench.evidence.records import (
    OUTCOME_NAMES,
    Calibration,
    EvidenceContext,
    KnownReliability,
    Report,
    Source,
)
from relayloop.bench.evidence.spellings import (
    BOOLEAN_WORDS,
    map_outcome_words,
    match_ids,
    normalize_name,
)
from relayloop.bench.evidence.table_layout import TableLayout, read_report_table
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.templates import TEMPLATES
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.garbage_collection import pause_garbage_collection
from relayloop.common.input_files import parse_json
from relayloop.common.validation import (
    CaseInsensitive,
    Integer,
    Probability,
    Schema,
    UnitInterval,
    validate_data,
)

_TABLE_DEFAULTS = {"question": "Is the claim true?", "prior": 0.5}


def _wrap_in_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, (list, tuple)) else [value]


def _format_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return value


NonEmptyString = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), Field(coerce_numbers_to_str=True)
]
"""A non-empty string without surrounding white space. A number is converted to a string."""
_NameList = Annotated[tuple[NonEmptyString, ...], BeforeValidator(_wrap_in_list)]
_Outcome = Annotated[NonEmptyString, BeforeValidator(_format_boolean)]
_OutcomeList = Annotated[tuple[_Outcome, ...], BeforeValidator(_wrap_in_list)]
_MeasurementCount = Annotated[Integer, Field(ge=0, le=10**15)]


class SourceTable(Schema):
    """A source's calibration record, or its known reliability."""

    correct: _MeasurementCount | None = None
    """The number of earlier measurements that were correct."""
    incorrect: _MeasurementCount | None = None
    """The number that were incorrect."""
    reliability: Probability | None = None
    """The known probability of being correct, instead of a calibration record."""

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        self.to_source()
        return self

    def to_source(self) -> Source:
        """Return the source. Raise `InputError` unless the keys define exactly one type of it."""
        match self.correct, self.incorrect, self.reliability:
            case int(correct), int(incorrect), None:
                return Calibration(correct, incorrect)
            case None, None, float(reliability):
                return KnownReliability(reliability)
        raise InputError("give either `correct` and `incorrect`, or `reliability`")


class ReportTable(Schema):
    """A report in a transcript file. The keys are the fields of `Report`."""

    id: NonEmptyString
    author: NonEmptyString
    cites: _NameList = ()
    observed: _OutcomeList = ()
    relevant: bool = True
    states: _Outcome | None = None
    score: UnitInterval | None = None
    text: str | None = None

    def to_report(self, outcome_by_word: dict[str, bool]) -> Report:
        """Return the report. Raise `InputError` for an outcome that `outcome_by_word` lacks."""
        return Report(
            self.id,
            self.author,
            tuple(dict.fromkeys(self.cites)),
            tuple([self._parse_outcome(word, outcome_by_word) for word in self.observed]),
            self.relevant,
            None if self.states is None else self._parse_outcome(self.states, outcome_by_word),
            self.score,
            self.text or None,
        )

    def _parse_outcome(self, word: str, outcome_by_word: dict[str, bool]) -> bool:
        if word.casefold() not in outcome_by_word:
            cause = make_unknown_name_error("outcome", word, outcome_by_word)
            raise InputError(f"report {self.id!r}: {cause}")
        return outcome_by_word[word.casefold()]


class TranscriptTable(Schema):
    """A transcript file: its format version, its reports and the fields of `EvidenceContext`."""

    format: Literal[1] = 1
    question: NonEmptyString
    prior: Probability
    sources: dict[str, SourceTable]
    reports: Annotated[list[ReportTable], Field(max_length=MAX_REPORTS)]
    outcomes: tuple[NonEmptyString, NonEmptyString] = ("YES", "NO")
    check: NonEmptyString = "check"
    template: Annotated[str, CaseInsensitive] = "direct"


def parse_transcript(
    data: object, *, prior: float | None = None, reliability: float | None = None
) -> Transcript:
    """Validate the dictionary form of a transcript.

    Parameters
    ----------
    data
        The parsed JSON of a transcript file. Its reports may be in any order.
    prior
        If given, it replaces the prior in `data`.
    reliability
        If given, the known reliability of each observer who is not among the sources in `data`.

    Returns
    -------
    Transcript
        A transcript of all the reports.

    Raises
    ------
    InputError
        If a key or a report is invalid, or the citations form a cycle.
    """
    return _build_transcript(validate_data(TranscriptTable, data), prior, reliability)


def _build_transcript(
    table: TranscriptTable, prior: float | None, reliability: float | None
) -> Transcript:
    outcome_by_word = map_outcome_words(table.outcomes)
    context = build_context(table, prior, reliability)
    reports = [report.to_report(outcome_by_word) for report in table.reports]
    return Transcript.from_reports(context, sort_topologically(reports))


def build_context(
    table: TranscriptTable, prior: float | None, reliability: float | None
) -> EvidenceContext:
    """Return the context of `table`, with `prior` and `reliability` as in `parse_transcript`."""
    if table.template not in TEMPLATES:
        raise make_unknown_name_error("template", table.template, TEMPLATES)
    return EvidenceContext(
        question=table.question,
        sources=_build_sources(table, reliability),
        prior=table.prior if prior is None else prior,
        outcomes=table.outcomes,
        check=table.check,
        template=table.template,
    )


def _build_sources(table: TranscriptTable, default_reliability: float | None) -> dict[str, Source]:
    sources = {name.strip(): source.to_source() for name, source in table.sources.items()}
    if len(sources) < len(table.sources):
        raise InputError("sources: two names differ only by spaces; keep one")
    if default_reliability is not None:
        for report in table.reports:
            if report.observed and report.relevant and report.author not in sources:
                sources[report.author] = KnownReliability(default_reliability)
    return sources


def read_transcript(
    path: str | Path,
    *,
    prior: float | None = None,
    reliability: float | None = None,
    layout: TableLayout | None = None,
) -> Transcript:
    """Read a transcript from a JSON file, or from a table of reports in text or in a workbook.

    Authors and cited ids match in any letter case. A table with unchecked proposals from
    `audit --infer` gives a warning, since a transcript holds no uncertainty.

    Parameters
    ----------
    path
        The file. It is read as JSON if its suffix is .json or it starts with "{".
    prior
        If given, it replaces the file's prior. Otherwise a table with no prior gets 0.5, with a
        warning.
    reliability
        If given, the known reliability of each observer who is not among the file's sources.
    layout
        How to read a table with other headers, or with its citations in a second table.

    Returns
    -------
    Transcript
        A transcript of all the reports.

    Raises
    ------
    InputError
        If the file is unreadable or invalid. The message starts with `path`.
    """
    transcript, inferred_count = read_transcript_file(Path(path), prior, reliability, layout)
    if inferred_count:
        message = f"{path} has {inferred_count:,} inferred rows, which are taken as certain"
        warnings.warn(message, stacklevel=2)
    return transcript


@pause_garbage_collection()
def read_transcript_file(
    path: Path, prior: float | None, reliability: float | None, layout: TableLayout | None
) -> tuple[Transcript, int]:
    """Return the result of `read_transcript`, and the number of rows that hold proposals."""
    with prefix_errors(path):
        data, inferred_count = _read_data(path, layout or TableLayout(), prior is not None)
        return _build_transcript(validate_file_data(data), prior, reliability), inferred_count


def _read_data(path: Path, layout: TableLayout, has_prior: bool) -> tuple[Any, int]:
    """Return the dictionary form of the file at `path`, and its number of inferred rows."""
    table = read_report_table(path, layout, ("id", "author"))
    if isinstance(table, str):
        if layout != TableLayout():
            raise InputError("is JSON, and the options for a table's layout do not apply to it")
        return parse_json(table), 0
    inferred_count = int(table.cells["inferred"].ne("").sum()) if "inferred" in table.cells else 0
    return add_table_defaults(parse_report_table(table), path, warn=not has_prior), inferred_count


def add_table_defaults(data: dict[str, Any], path: str | Path, *, warn: bool) -> dict[str, Any]:
    """Return `data` with a default question and prior. If `warn`, a default prior warns."""
    if warn and "prior" not in data:
        message = f"{path} gives no `prior`, so it is taken as {_TABLE_DEFAULTS['prior']}"
        warnings.warn(message, stacklevel=3)
    return _TABLE_DEFAULTS | data


def validate_file_data(data: object) -> TranscriptTable:
    """Validate the dictionary form of a user's file, and unify its spellings of names and ids."""
    table = validate_data(TranscriptTable, data)
    _check_boolean_outcomes(table)
    return _unify_cited_ids(_unify_sources(table))


def _check_boolean_outcomes(table: TranscriptTable) -> None:
    """Reject an `observed` that seems to say whether there was an observation, not its outcome.

    It does if every report has a boolean there, and either all the citing reports have false or a
    report states the opposite outcome.
    """
    boolean_words = BOOLEAN_WORDS - {word.casefold() for word in table.outcomes}
    outcome_by_word = map_outcome_words(table.outcomes)
    citing_outcomes = {}
    contradicting_ids = []
    for report in table.reports:
        if len(report.observed) != 1 or report.observed[0].casefold() not in boolean_words:
            return
        outcome = outcome_by_word.get(report.observed[0].casefold())
        if report.cites:
            citing_outcomes[report.id] = outcome
        if report.states and outcome_by_word.get(report.states.casefold(), outcome) != outcome:
            contradicting_ids.append(report.id)
    ambiguous_ids = contradicting_ids
    if not any(citing_outcomes.values()):
        ambiguous_ids = [*citing_outcomes, *contradicting_ids]
    if ambiguous_ids:
        raise InputError(
            f"report {ambiguous_ids[0]!r}: `observed` is ambiguous, as an outcome or as whether "
            "there was an observation; write yes or no for an outcome, and nothing for a relay"
        )


def _unify_sources(table: TranscriptTable) -> TranscriptTable:
    """Give each observer the first spelling of its name among the sources.

    Sources whose names are spelled alike stay distinct if their records differ.
    """
    first_name_by_key: dict[str, str] = {}
    sources = {}
    for name, source in table.sources.items():
        first_name = first_name_by_key.setdefault(normalize_name(name), name)
        if name == first_name or source != table.sources[first_name]:
            sources[name] = source
    source_names = {name.strip() for name in sources}
    reports = list(table.reports)
    for index, report in enumerate(reports):
        if report.observed and report.author not in source_names:
            author = first_name_by_key.setdefault(normalize_name(report.author), report.author)
            reports[index] = report.model_copy(update={"author": author.strip()})
    return table.model_copy(update={"sources": sources, "reports": reports})


def _unify_cited_ids(table: TranscriptTable) -> TranscriptTable:
    """Replace each cited id that is another spelling of a report's id, such as "1.0" for "1"."""
    report_ids = {report.id for report in table.reports}
    cited_ids = (parent for report in table.reports for parent in report.cites)
    unknown_ids = {parent for parent in cited_ids if parent not in report_ids}
    if not unknown_ids:
        return table
    id_by_spelling = match_ids(unknown_ids, report_ids)
    reports = [
        report.model_copy(
            update={"cites": tuple(id_by_spelling.get(parent, parent) for parent in report.cites)}
        )
        for report in table.reports
    ]
    return table.model_copy(update={"reports": reports})


def _serialize_report(report: Report) -> dict[str, Any]:
    """Return the fields of `report` that differ from their defaults, as a file has them."""
    fields: dict[str, Any] = {"id": report.id, "author": report.author}
    if report.cites:
        fields["cites"] = list(report.cites)
    if report.observed:
        fields["observed"] = [OUTCOME_NAMES[outcome] for outcome in report.observed]
    if not report.relevant:
        fields["relevant"] = False
    if report.states is not None:
        fields["states"] = OUTCOME_NAMES[report.states]
    if report.score is not None:
        fields["score"] = report.score
    if report.text is not None:
        fields["text"] = report.text
    return fields


def serialize_transcript(transcript: Transcript) -> dict[str, Any]:
    """Convert a transcript to the dictionary that `parse_transcript` reads.

    Parameters
    ----------
    transcript
        Any transcript.

    Returns
    -------
    dict
        JSON-serializable data. A report's fields are omitted where they have their default values.
    """
    reports = list(map(_serialize_report, transcript.reports))
    return {"format": 1, **asdict(transcript.context), "reports": reports}
