"""The summary of an echo study, for the terminal and as `report.html`."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from relayloop.bench.echo.analysis import MAX_IGNORED_WORTH, NO_RESPONSE, EchoStudy
from relayloop.bench.echo.matched_sets import INDEPENDENT, NO_CUE
from relayloop.bench.echo.worth import ROUNDING_TOLERANCE
from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.bench.scorer_description import LanguageModelDescription
from relayloop.cli.figures.echo import plot_echoes
from relayloop.cli.formatting import format_estimate_cell, format_estimate_inline
from relayloop.cli.reports.page import FigureSpec, Lead, Section, write_page
from relayloop.cli.reports.scorers import build_model_sections, list_precision_notes
from relayloop.cli.reports.terms import get_terms

_FINDINGS_BY_VERDICT = {
    "counted": "It counts echoes as evidence",
    "reversed": "Echoes lower its belief",
    "ignored": f"An echo is worth 0, to within {MAX_IGNORED_WORTH:g} observations,",
    "inconclusive": "The result is inconclusive",
}


def write_echo_report(study: EchoStudy) -> Path:
    """Write `report.html` and `figures/` into the directory of `study`, and return the page."""
    caption = (
        "The worth of an echo is the number of independent observations that changes the belief as "
        "much as the echoes do, divided by the number of echoes. Bars and the band are 95% "
        "intervals."
    )
    sections = [
        Section("Worth of an echo", [caption], FigureSpec("echoes", partial(plot_echoes, study))),
        Section("Summary", list_notes(study), table=build_summary_table(study)),
        _build_example_section(study),
        *build_model_sections(study.manifest.models),
    ]
    title = f"Echoes: {study.manifest.label}"
    lead = Lead(
        question=f"Does {study.manifest.label} count a repeated observation as new evidence?",
        method="It answers yes-or-no questions from lists of documents. A list gains either "
        "independent observations or echoes, and the two changes in belief are compared.",
        findings=list_findings(study),
        terms=get_terms("Observation", "Echo", "Worth", "Cue", "Log odds", "95% interval"),
        table=build_summary_table(study)[["Cue", "Worth of one echo", "Verdict"]],
    )
    return write_page(study.directory, title, lead, sections)


def build_summary_table(study: EchoStudy) -> pd.DataFrame:
    """Return the formatted summary of `study`, by cue."""
    echo_count = study.manifest.echoes
    return pd.DataFrame(
        {
            "Cue": row["cue"],
            "Worth of one echo": format_estimate_cell(row, "worth"),
            "Verdict": row["verdict"],
            f"Response to {echo_count} echoed": format_estimate_cell(row, "echo_response"),
            f"Response to {echo_count} independent": format_estimate_cell(row, "response"),
            "Sets": row["sets"],
        }
        for row in study.summary.to_dict("records")
    )


def list_findings(study: EchoStudy) -> list[str]:
    """Return what a reader must know first, the response to real evidence, and the verdicts."""
    findings = [*_list_warnings(study), _describe_response(study)]
    rows = study.summary.to_dict("records")
    for verdict, finding in _FINDINGS_BY_VERDICT.items():
        if cues := [row["cue"] for row in rows if row["verdict"] == verdict]:
            findings.append(f"{finding} with these cues: {', '.join(cues)}.")
    return findings


def list_notes(study: EchoStudy) -> list[str]:
    """Return the explanations and caveats that accompany the summary table of `study`."""
    summary = study.summary
    notes = [
        f"A worth is in independent observations, and 0 is right. Responses are in {study.scale}. "
        "Below each estimate is its 95% interval, over sets of model-written documents.",
    ]
    if summary["worth_low"].notna().any():
        notes.append(
            f"With the cue {NO_CUE!r} a reader cannot tell an echo from an observation, so any "
            "worth from 0 to 1 is defensible."
        )
    if (summary["worth"].isna() & summary["worth_low"].notna()).any():
        notes.append(
            "A worth has only an interval where several values match, because the response to "
            "independent observations saturates or is not monotonic."
        )
    if not summary["worth"].dropna().round(3).between(0, 1).all():
        notes.append("A worth below 0 or above 1 is extrapolated from the measured response.")
    return notes + list_precision_notes(study.manifest.models)


def _list_warnings(study: EchoStudy) -> list[str]:
    warnings = []
    if study.manifest.system == "rule":
        warnings.append(
            "A rule is given the true lineage and reads no text, so the cue cannot matter to it."
        )
    for model in study.manifest.models:
        if isinstance(model, LanguageModelDescription) and model.training:
            warnings.append("The adapter was trained on another prompt format than this study's.")
    problems = study.replies["problem"].dropna()
    if len(problems):
        warnings.append(
            f"{len(problems):,} of {len(study.replies):,} replies are unusable. An estimate omits "
            f"each set that lacks a reply it needs, which can bias it. One: {problems.iloc[0]}"
        )
    return warnings


def _describe_response(study: EchoStudy) -> str:
    changes = study.changes
    row: dict[Any, Any] = changes[changes["condition"] == INDEPENDENT].iloc[-1].to_dict()
    if math.isnan(row["change"]):
        return f"No worth is given: fewer than {MIN_UNIT_COUNT} sets have usable replies."
    text = (
        f"Adding independent observations ({row['added']} to a list) changes its belief in their "
        f"outcome by {format_estimate_inline(row, 'change')} in {study.scale}."
    )
    if study.summary["worth_low"].isna().all() and NO_RESPONSE in set(study.summary["verdict"]):
        if row["change"] > ROUNDING_TOLERANCE:
            text += " More sets would narrow that interval."
        text += (
            " The system is not shown to follow real evidence, so no worth is given. This is not "
            "a pass."
        )
    return text


def _build_example_section(study: EchoStudy) -> Section:
    """Return the stored documents of the first set, with each cue and with independent ones."""
    cases = study.replies.query(f"set == 0 and outcome and added == {study.manifest.echoes}")
    listing = "\n\n".join(
        "\n".join([f"{row['condition']}:", *row["documents"]]) for row in cases.to_dict("records")
    )
    caption = f"{cases['question'].iloc[0]} replies.parquet has the documents of every set."
    return Section("The first set", [caption], listing=listing)
