"""Write a comparison's directory: its numbers, its tables, its figures and its report."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from relayloop.bench.metrics.comparison import (
    KL_MARGIN,
    PRIMARY_ENDPOINTS,
    Comparison,
    ComparisonManifest,
)
from relayloop.bench.metrics.definitions import METRICS
from relayloop.cli.figures.comparison import plot_components, plot_generalisation, plot_selectivity
from relayloop.cli.formatting import collapse_whitespace, format_number
from relayloop.cli.reports.benchmark import (
    build_comparison_tables,
    define_benchmark_terms,
    define_table_terms,
    list_comparison_notes,
)
from relayloop.cli.reports.page import FigureSpec, Lead, Section, write_page
from relayloop.cli.reports.scorers import list_precision_notes
from relayloop.cli.reports.terms import get_terms
from relayloop.common.atomic_write import write_text
from relayloop.common.csv_writer import write_csv
from relayloop.common.stored_tables import record_csv_sizes
from relayloop.common.study_directory import (
    acquire_output_directory,
    choose_output_directory,
    mark_finished,
)

_FIGURES = (
    ("Depth and shift", "generalisation", plot_generalisation),
    ("Selectivity and feedback", "selectivity", plot_selectivity),
    ("Components", "components", plot_components),
)
"""The section title, the file stem and the function of each figure."""
_CRITERION_TERMS = {
    "Conjunctive criterion": "Update RMSE and drift must fall, and the KL may rise by at most "
    f"{KL_MARGIN:g}, in every seed and over the whole interval.",
    "Crossed bootstrap": "An interval from resampling both the test families and the seeds.",
}
_MARKDOWN_SYNTAX = re.compile(r"[\\|<>*_`&$]|\](?=\()")
"""A special character, or the closing bracket of a link's text."""


def write_comparison(
    comparison: Comparison,
    out: str | Path | None = None,
    *,
    default_directory: Path = Path("results", "comparison"),
) -> Path:
    """Write a comparison's effects, its tables as CSV, Markdown and LaTeX, and its report.

    Parameters
    ----------
    comparison
        The result of `bench.compare`.
    out
        The output directory.
    default_directory
        The output directory if `out` is None. A hash is appended if it holds another study.

    Returns
    -------
    Path
        The `report.html` in the output directory.

    Raises
    ------
    InputError
        If `out` holds another study or other files.
    """
    manifest = ComparisonManifest.from_identity(
        [[evaluation.study for evaluation in comparison.evaluations], comparison.replicates],
        names=comparison.names,
        replicates=comparison.replicates,
        criteria=comparison.criteria,
        t_criteria=comparison.t_criteria,
        verdict=comparison.verdict,
        evaluations=comparison.evaluations,
    )
    directory = Path(out) if out else choose_output_directory(default_directory, manifest)
    with acquire_output_directory(directory, manifest):
        write_csv(comparison.effects, directory / "effects.csv")
        write_csv(comparison.by_seed, directory / "by-seed.csv")
        (directory / "tables").mkdir(exist_ok=True)
        for name, table in build_comparison_tables(comparison).items():
            _write_table_files(table.cells, directory / "tables" / name)
        report_path = write_comparison_report(comparison, directory)
        manifest = record_csv_sizes(directory, manifest, manifest.infer_table_files(directory))
        mark_finished(directory, manifest)
    return report_path


def write_comparison_report(comparison: Comparison, directory: Path) -> Path:
    """Write `report.html` and `figures/` for `comparison` into `directory`. Return the page."""
    baseline, method = comparison.names
    primary_section, *other_sections = [
        Section(table.title, table=table.cells)
        for table in build_comparison_tables(comparison).values()
    ]
    figure_sections = [
        Section(title, figure=FigureSpec(name, partial(plot, comparison)))
        for title, name, plot in _FIGURES
    ]
    manifests = {baseline: comparison.evaluations[0], method: comparison.evaluations[-1]}
    lead = Lead(
        question=f"Does {method} follow new evidence and ignore repetition better than {baseline}?",
        method="Both give probabilities for the same generated yes-or-no questions, before and "
        "after a relay or a new observation is added. Each answer is compared with the exact "
        "belief.",
        findings=[
            *_describe_primary_effects(comparison),
            comparison.verdict,
            *list_comparison_notes(comparison),
            *list_precision_notes(evaluation.model for evaluation in comparison.evaluations),
        ],
        terms=define_benchmark_terms(manifests)
        | _CRITERION_TERMS
        | get_terms("Seed", "95% interval"),
    )
    caption = (
        f"Effects are {method} minus {baseline}. Lower is better, except that the ideal slope is "
        f"1. {_describe_intervals(comparison)}"
    )
    sections = [
        replace(primary_section, paragraphs=[caption]),
        *figure_sections,
        *other_sections,
        Section("Other words", terms=define_table_terms()),
    ]
    return write_page(directory, f"{method} against {baseline}", lead, sections)


def _describe_primary_effects(comparison: Comparison) -> list[str]:
    baseline, method = comparison.names
    effects = comparison.effects.set_index(["set", "metric"]).loc[list(PRIMARY_ENDPOINTS)]
    format_value = partial(format_number, decimals=4)
    format_effect = partial(format_number, decimals=4, signed=True)
    sentences = []
    for row in effects.reset_index().to_dict("records"):
        intervals = f"95% interval {format_effect(row['low'])} to {format_effect(row['high'])}"
        if comparison.seed_count > 1:
            intervals += (
                f"; t interval {format_effect(row['t_low'])} to {format_effect(row['t_high'])}"
            )
        sentences.append(
            f"{METRICS[row['metric']].title} is {format_value(row['method'])} for {method} and "
            f"{format_value(row['baseline'])} for {baseline}, a difference of "
            f"{format_effect(row['effect'])} ({intervals})."
        )
    return sentences


def _describe_intervals(comparison: Comparison) -> str:
    text = (
        f"The 95% interval is the paper's crossed bootstrap, with {comparison.replicates:,} paired "
        "replicates."
    )
    if comparison.seed_count > 1:
        text += (
            " With few seeds it understates the variation between training runs. The t interval "
            f"is Student's, at 95%, over the effects of the {comparison.seed_count} seeds on "
            "these test families."
        )
    return text


def _write_table_files(table: pd.DataFrame, stem: Path) -> None:
    """Write `table` as `STEM.csv`, `STEM.md` and `STEM.tex`."""
    write_csv(table, stem.with_suffix(".csv"))
    rows = [list(table.columns), ["---"] * len(table.columns), *table.to_numpy().tolist()]
    write_text(stem.with_suffix(".md"), "".join(map(_format_markdown_row, rows)))
    latex = table.rename(columns=collapse_whitespace).to_latex(index=False, escape=True)
    write_text(stem.with_suffix(".tex"), latex)


def _format_markdown_row(cells: Iterable[object]) -> str:
    texts = (_MARKDOWN_SYNTAX.sub(r"\\\g<0>", collapse_whitespace(str(cell))) for cell in cells)
    return f"| {' | '.join(texts)} |\n"
