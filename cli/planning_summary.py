"""The terminal output of `relayloop plan` and `relayloop crossings`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from relayloop.bench.families.splits import MAX_FAMILIES
from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.cli import terminal
from relayloop.cli.figures.conditions import NO_MODEL, build_condition_labels
from relayloop.cli.figures.contrasts import build_contrast_labels
from relayloop.cli.formatting import NOT_AVAILABLE, format_key_value, format_number, truncate_text
from relayloop.cli.reports.simulation_findings import list_inert_key_notes, list_inert_model_notes
from relayloop.sim.results.reader import Results
from relayloop.sim.studies.sample_size import SampleSizePlan, has_one_family
from relayloop.sim.studies.stored_estimates import has_percentile_intervals
from relayloop.sim.studies.study import MAX_RUNS

_MAX_PLAN_ROWS = 12
_TOO_FEW_UNITS_NOTE = f"an interval needs {MIN_UNIT_COUNT} families or replicates with a value."
_PLAN_STATUS_NOTES = {
    "no_variance": "all pilot units agree, so there is no count. The value may be constant, or the "
    "pilot may have missed a rare outcome.",
    "too_few_units": _TOO_FEW_UNITS_NOTE,
    "undefined": "the endpoint has no value there.",
}
_CROSSING_STATUS_NOTES = {
    "confirmed": "the endpoint is on opposite sides of the level at the interval's two bounds.",
    "possible": "the data neither establish nor exclude a crossing in the interval.",
    "above": "the endpoint is above the level at every swept value.",
    "below": "the endpoint is below the level at every swept value.",
    "too_few_units": _TOO_FEW_UNITS_NOTE,
    "undefined": "the endpoint has a value at fewer than 2 swept values.",
}


def print_json_lines(*tables: pd.DataFrame) -> None:
    """Print each row of `tables` as JSON. A missing or infinite number is null."""
    for table in tables:
        if not table.empty:
            print(table.to_json(orient="records", lines=True, double_precision=15), end="")


def print_plan(pilot: Results, plan: SampleSizePlan, endpoint: str, width: float) -> None:
    """Print the rows of `plan` with the largest counts, its caveats, and the keys to set."""
    terminal.print_lines(*list_inert_key_notes(pilot), *list_inert_model_notes(pilot))
    terminal.print_lines(f"Sample size for a 95% interval of {endpoint} of width {width:g}", "")
    labels = build_condition_labels(pilot)
    if labels == [NO_MODEL]:
        labels = [pilot.manifest.name]
    _print_plan_table("Condition", plan.conditions, labels)
    rows = plan.conditions
    if not plan.contrasts.empty:
        _print_plan_table("Contrast", plan.contrasts, build_contrast_labels(pilot, plan.contrasts))
        rows = pd.concat([rows, plan.contrasts])
    if plan.condition_overrides or plan.contrast_overrides:
        terminal.print_lines(
            "Estimated: takes the pilot's variance as exact, and so often misses the width.",
            "Recommended: allows for the error of that variance, which a larger pilot reduces.",
        )
    if has_one_family(pilot) and (rows["key"] == "replicates").any():
        terminal.print_lines("More replicates of one family describe only that family.")
    terminal.print_lines(
        *_iter_status_notes(rows, _PLAN_STATUS_NOTES),
        *_iter_study_notes(pilot),
        *_iter_settings(pilot, "conditions", plan.conditions, plan.condition_overrides),
        *_iter_settings(pilot, "contrasts", plan.contrasts, plan.contrast_overrides),
    )


def print_crossings(results: Results, crossings: pd.DataFrame, endpoint: str, level: float) -> None:
    """Print `crossings`, with an explanation of each status that occurs."""
    key = crossings["key"].iloc[0]
    swept_values = results.summary[key]
    swept_range = " to ".join(map(format_key_value, (swept_values.min(), swept_values.max())))
    terminal.print_lines(*list_inert_key_notes(results), *list_inert_model_notes(results))
    terminal.print_lines(f"Where {endpoint} crosses {level:g}, for {key} from {swept_range}", "")
    other_keys = [name for name in results.manifest.sweep if name in crossings]
    table = crossings[other_keys].map(lambda value: truncate_text(format_key_value(value)))
    cells = pd.DataFrame(map(_format_crossing, crossings.to_dict("records")))
    terminal.print_table(table.join(cells))
    terminal.print_lines(*_iter_status_notes(crossings, _CROSSING_STATUS_NOTES))
    if crossings["crossing"].notna().any():
        terminal.print_lines(
            "A crossing is interpolated between swept values; a step may be anywhere between them."
        )
    if crossings[["crossing_low", "crossing_high"]].abs().eq(math.inf).any(axis=None):
        terminal.print_lines("An infinite bound means that the interval leaves the swept range.")
    terminal.print_lines(*_iter_study_notes(results))


def _print_plan_table(title: str, rows: pd.DataFrame, labels: list[str]) -> None:
    shown = rows.assign(label=labels)
    if len(rows) > _MAX_PLAN_ROWS:
        shown = shown.sort_values("recommended_count", ascending=False, kind="stable")
        terminal.print_lines(
            f"The {_MAX_PLAN_ROWS} largest counts of {len(rows):,} {title.lower()}s "
            "(--json prints all):"
        )
    records = shown.head(_MAX_PLAN_ROWS).to_dict("records")
    terminal.print_table(pd.DataFrame(_format_plan_row(title, row) for row in records))


def _format_plan_row(title: str, row: Mapping[Any, Any]) -> dict[str, str]:
    is_planned = row["status"] == "planned"
    return {
        title: truncate_text(row["label"], 80),
        "Pilot units": f"{row['pilot_units']:,}",
        "Pilot width": format_number(row["pilot_width"]),
        "Estimated": f"{row['estimated_count']:,}" if is_planned else NOT_AVAILABLE,
        "Recommended": f"{row['recommended_count']:,}" if is_planned else row["status"],
    }


def _format_crossing(row: Mapping[Any, Any]) -> dict[str, str]:
    def format_position(position: float) -> str:
        return NOT_AVAILABLE if math.isnan(position) else format_key_value(position)

    interval = NOT_AVAILABLE
    if not math.isnan(row["crossing_low"]):
        interval = " to ".join(map(format_position, (row["crossing_low"], row["crossing_high"])))
    cells = {
        "Status": row["status"],
        "Direction": NOT_AVAILABLE if pd.isna(row["direction"]) else row["direction"],
        "Crossing": format_position(row["crossing"]),
        "95% interval": interval,
        "Endpoint range": " to ".join(map(format_number, (row["min_value"], row["max_value"]))),
    }
    if "mean_update_slope" in row:
        cells["Update slope"] = format_number(row["mean_update_slope"])
        cells["Initial MAE"] = format_number(row["mean_initial_mae"])
    return cells


def _iter_status_notes(rows: pd.DataFrame, notes: Mapping[str, str]) -> Iterator[str]:
    statuses = set(rows["status"])
    return (f"{status}: {note}" for status, note in notes.items() if status in statuses)


def _iter_study_notes(results: Results) -> Iterator[str]:
    summary = results.summary
    if failed_count := summary["failed"].sum():
        yield (
            f"{failed_count:,} of {summary['runs'].sum():,} runs failed and are left out, which "
            "may bias these figures."
        )
    if has_percentile_intervals(results):
        yield (
            "An earlier release stored these intervals. They were widened for the number of units, "
            "but not for skew."
        )


def _iter_settings(
    pilot: Results, title: str, rows: pd.DataFrame, overrides: Mapping[str, int]
) -> Iterator[str]:
    """Yield the options that apply `overrides`, and a warning if they exceed a study's limits."""
    if not overrides:
        return
    options = " ".join(f"--set {key}={count}" for key, count in overrides.items())
    planned_count = (rows["status"] == "planned").sum()
    yield f"For the {title} ({planned_count:,} of {len(rows):,} have a count): {options}"
    growth = (rows["key"].map(overrides) / rows["pilot_count"]).max()
    run_count = growth * pilot.summary["runs"].sum()
    if run_count > MAX_RUNS or overrides.get("world.count", 0) > MAX_FAMILIES:
        yield (
            f"That exceeds a study's limit of {MAX_FAMILIES:,} families or {MAX_RUNS:,} runs; "
            "raise --width or split the study."
        )
