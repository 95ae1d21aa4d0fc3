"""The summary of an evidence weighting study, for the terminal and as `report.html`."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.bench.weighting.analysis import STATUSES, Weighting
from relayloop.bench.weighting.grid import RELAYS_PER_OBSERVATION
from relayloop.bench.weighting.reading import QUESTION_READOUT
from relayloop.cli.figures.weighting import plot_errors, plot_slopes, plot_weighting
from relayloop.cli.formatting import format_estimate_cell, format_estimate_inline, format_number
from relayloop.cli.reports.page import FigureSpec, Lead, Section, write_page
from relayloop.cli.reports.scorers import build_model_sections, list_precision_notes
from relayloop.cli.reports.terms import get_terms

_ALWAYS_SHOWN_STATUSES = ("invalid", "censored")
"""Any other status has a column only if some reply has that status."""
_SLOPE_MARGIN = 0.05
_FIRST_GRID_WARNING = (
    "This study used grid version 1, whose prompts give all observations one reporter and do not "
    "state independence given the truth or symmetric accuracy. It checked reading on separate "
    "single reports. Do not compare it with a study of a later grid."
)


def write_weighting_report(study: Weighting) -> Path:
    """Write `report.html` and `figures/` into the directory of `study`, and return the page."""
    slope_caption = (
        "Reports are listed one by one, given as counts, or listed with each followed by "
        f"{RELAYS_PER_OBSERVATION} relays. Counting relays as evidence gives "
        f"{RELAYS_PER_OBSERVATION + 1} times the slope there."
    )
    error_caption = (
        "Above 0, a reply goes further toward the evidence than it should. With 95% intervals "
        f"where at least {MIN_UNIT_COUNT} cases have that number of reports."
    )
    sections = [
        Section("Slopes", [slope_caption], FigureSpec("slopes", partial(plot_slopes, study))),
        Section(
            "Reported against exact",
            ["Crosses are stated probabilities of 0 or 1, which are fitted as censored."],
            FigureSpec("weighting", partial(plot_weighting, study)),
        ),
        Section(
            "Error by number of reports",
            [error_caption],
            FigureSpec("errors", partial(plot_errors, study)),
        ),
        _build_mean_error_section(study),
        Section("Summary", list_notes(study), table=build_summary_table(study)),
        *build_model_sections(study.manifest.models),
    ]
    lead = Lead(
        question=f"Does {study.manifest.label} give evidence the weight that it deserves?",
        method="It reads lists of observations from sources of known reliability, and gives a "
        "probability of YES. Each reply is compared with the exact belief.",
        findings=[*_list_warnings(study), *_list_findings(study)],
        terms=get_terms(
            "Exact belief",
            "Log odds",
            "Slope",
            "Reliability",
            "Readout",
            "Cut-off",
            "Miss",
            "False alarm",
            "Mean",
            "95% interval",
        ),
    )
    title = f"Evidence weighting: {study.manifest.label}"
    return write_page(study.directory, title, lead, sections)


def build_summary_table(study: Weighting) -> pd.DataFrame:
    """Return the formatted summary of `study`, by readout, format and reliability."""
    status_columns = [status.replace("-", "_") for status in STATUSES]
    status_titles = {
        column: column.replace("_", " ").capitalize()
        for column in status_columns
        if column in _ALWAYS_SHOWN_STATUSES or study.summary[column].any()
    }
    return pd.DataFrame(
        {
            "Readout": row["readout"],
            "Format": row["format"],
            "Reliability": f"{row['reliability']:.2f}",
            "Slope": format_estimate_cell(row, "slope"),
            "Intercept": format_estimate_cell(row, "intercept"),
            "Misses": _format_decisions(row, "misses", "exact_above"),
            "False alarms": _format_decisions(row, "false_alarms", "exact_below"),
            "Replies": row["replies"],
            **{title: row[column] for column, title in status_titles.items()},
        }
        for row in study.summary.to_dict("records")
    )


def _format_decisions(row: dict[Any, Any], error_column: str, total_column: str) -> str:
    """Format the fraction of wrong decisions among replies, and on a second line among means."""
    return "\n".join(
        f"{row[prefix + error_column]}/{row[prefix + total_column]}" for prefix in ("", "mean_")
    )


def _build_mean_error_section(study: Weighting) -> Section:
    """Return the largest miss and false alarm among the means of each readout and format."""
    title = "Means on the wrong side of the cut-off"
    errors = study.means.query("miss or false_alarm")
    if errors.empty:
        return Section(title, [f"No mean is a miss or a false alarm at {study.cutoff:g}."])
    gaps = (errors["mean_probability"] - errors["exact_probability"]).abs()
    largest = gaps.groupby(
        [errors[key] for key in ("readout", "format", "miss")], sort=False
    ).idxmax()
    table = pd.DataFrame(
        {
            "Readout": row["readout"],
            "Format": row["format"],
            "Error": "miss" if row["miss"] else "false alarm",
            "Reliability": f"{row['reliability']:.2f}",
            "YES observations": f"{row['yes']} of {row['observations']}",
            "Exact probability": format_number(row["exact_probability"]),
            "Mean reported": format_number(row["mean_probability"]),
            "Usable replies": f"{row['usable']}/{row['replies']}",
        }
        for row in errors.loc[largest].to_dict("records")
    )
    caption = (
        f"The largest miss and false alarm at {study.cutoff:g} of each readout and format. A mean "
        "is that of the reported probabilities over domains and orders."
    )
    return Section(title, [caption], table=table)


def _list_warnings(study: Weighting) -> list[str]:
    """Return what a reader must know before the results of `study`."""
    return [_FIRST_GRID_WARNING] if study.manifest.grid_version == 1 else []


def _describe_reading(row: dict[Any, Any], grid_version: int) -> str:
    """Describe one `row` of `Weighting.accuracy`."""
    counts = f"{row['correct']:,} of {row['reports']:,}"
    if grid_version == 1:
        text = f"{counts} single reports are correct"
    else:
        setting = "within its case" if row["readout"] == QUESTION_READOUT else "alone"
        text = (
            f"{counts} listed reports are correct, each {setting}, and counting them gives the "
            f"exact probability in {row['recovered']:,} of {row['cases']:,} cases"
        )
    if row["unusable"]:
        text += f"; {row['unusable']:,} readings are unusable"
    return f"Reading, {row['readout']}: {text}."


def list_notes(study: Weighting) -> list[str]:
    """Return the explanations and caveats that accompany the summary table of `study`."""
    notes = [
        "The ideal slope is 1. Below each estimate is its 95% interval, from a jackknife of cases.",
        f"Misses and false alarms are at the cut-off {study.cutoff:g}: among usable replies, and "
        "below that among their mean probabilities over domains and orders.",
    ]
    if study.summary.dropna(subset="slope")["slope_low"].isna().any():
        notes.append(
            f"An interval needs usable replies to {MIN_UNIT_COUNT} cases, and a line that can be "
            "fitted without any one of them."
        )
    for row in study.accuracy.to_dict("records"):
        notes.append(_describe_reading(row, study.manifest.grid_version))
    for readout, rows in study.grid.dropna(subset="problem").groupby("readout", sort=False):
        notes.append(f"{readout}: {len(rows)} replies are unusable. One: {rows['problem'].iloc[0]}")
    return notes + list_precision_notes(study.manifest.models)


def _list_findings(study: Weighting) -> list[str]:
    """Return a paragraph for each readout, on the format `listed`."""
    listed_rows = study.summary.query("format == 'listed'")
    return [
        f"Listed reports, readout {readout}: {_describe_weight(rows)}"
        f"{_describe_readout(rows, study.cutoff)}"
        for readout, rows in listed_rows.groupby("readout", sort=False)
    ]


def _describe_weight(rows: pd.DataFrame) -> str:
    """Return an opening clause if the slopes' intervals agree at every reliability."""
    low, high = rows["slope_low"], rows["slope_high"]
    if ((low >= 1 - _SLOPE_MARGIN) & (high <= 1 + _SLOPE_MARGIN)).all():
        return f"it weighs evidence correctly, to within {_SLOPE_MARGIN:.0%}; "
    if (high < 1).all():
        return "it gives evidence too little weight; "
    return "it gives evidence too much weight; " if (low > 1).all() else ""


def _describe_readout(rows: pd.DataFrame, cutoff: float) -> str:
    totals = rows.sum(numeric_only=True)
    slopes = [
        f"{format_estimate_inline(row, 'slope')} at reliability {row['reliability']:g}"
        for row in rows.dropna(subset="slope").to_dict("records")
    ]
    if slopes:
        text = (
            f"the slope on the exact log odds is {', '.join(slopes)}. At the cut-off {cutoff:g} it "
            f"misses {totals['misses']:.0f} of {totals['exact_above']:.0f} replies and "
            f"{totals['mean_misses']:.0f} of {totals['mean_exact_above']:.0f} means, and raises "
            f"false alarms in {totals['false_alarms']:.0f} of {totals['exact_below']:.0f} replies "
            f"and {totals['mean_false_alarms']:.0f} of {totals['mean_exact_below']:.0f} means."
        )
    else:
        text = "no slope can be fitted."
    unusable_count = totals["invalid"] + totals["ambiguous"]
    if unusable_count:
        text += f" {unusable_count:.0f} of {totals['replies']:.0f} replies are unusable."
    return text
