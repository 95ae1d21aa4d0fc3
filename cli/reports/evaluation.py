"""The `report.html` of one scorer's evaluation on the benchmark."""

from pathlib import Path

from relayloop.bench.metrics.comparison import PRIMARY_ENDPOINTS
from relayloop.bench.metrics.definitions import METRICS
from relayloop.bench.metrics.evaluation import Evaluation
from relayloop.cli.formatting import format_number
from relayloop.cli.reports.benchmark import (
    build_evaluation_tables,
    define_benchmark_terms,
    define_table_terms,
    list_evaluation_notes,
    list_flag_notes,
)
from relayloop.cli.reports.page import Lead, Section, write_page
from relayloop.cli.reports.scorers import build_model_sections, list_precision_notes

_TABLE_TITLES = ("Single transcripts", "Chains of relays", "Closed loop", "Reading")


def write_evaluation_report(evaluation: Evaluation) -> Path:
    """Write `report.html` into the directory of `evaluation`, and return the page."""
    manifest = evaluation.manifest
    lead = Lead(
        question=f"Does {manifest.label} follow new evidence, and ignore mere repetition?",
        method="It gives a probability for generated yes-or-no questions, before and after a relay "
        "or a new observation is added. Each answer is compared with the exact belief.",
        findings=[
            *_list_findings(evaluation),
            *list_flag_notes(evaluation),
            *list_precision_notes([manifest.model]),
        ],
        terms=define_benchmark_terms({manifest.label: manifest}),
    )
    sections = [
        Section(title, table=table)
        for title, table in zip(_TABLE_TITLES, build_evaluation_tables(evaluation), strict=False)
    ]
    sections.append(Section("Against no evidence", list_evaluation_notes(evaluation)))
    sections += build_model_sections([manifest.model] if manifest.model else [])
    sections.append(Section("Other words", terms=define_table_terms()))
    return write_page(evaluation.directory, f"Benchmark: {manifest.label}", lead, sections)


def _list_findings(evaluation: Evaluation) -> list[str]:
    rows = evaluation.metrics.set_index(["set", "metric"]).loc[list(PRIMARY_ENDPOINTS)]
    findings = [
        f"{METRICS[row['metric']].title} is {format_number(row['value'], 4)} "
        f"over {row['families']:,} families, where a scorer that ignores all evidence has "
        f"{format_number(row['no_evidence'], 4)}."
        for row in rows.reset_index().to_dict("records")
    ]
    return [
        *findings,
        "Ignoring evidence gives no drift, so judge the drift together with the other two. These "
        "estimates have no interval; `bench compare` tests a difference.",
    ]
