"""The explanations and caveats that accompany the summary of a simulation study."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.cli.figures.conditions import (
    NO_MODEL,
)
from relayloop.cli.formatting import (
    format_range,
    shorten_labels,
)
from relayloop.cli.reports.scorers import list_precision_notes
from relayloop.cli.reports.simulation_tables import (
    MAX_TABLE_ROWS,
    get_unit_plural,
    has_several_groups,
)
from relayloop.sim.endpoints.definitions import CROWD_ENDPOINTS, HUMANS, LOOP_ENDPOINTS, MODELS
from relayloop.sim.results.reader import Results
from relayloop.sim.studies.stored_estimates import has_percentile_intervals
from relayloop.sim.studies.summary import MIN_RESPONSIVE_SLOPE

_DRIFT_TOLERANCE = 1e-4


def list_notes(results: Results) -> list[str]:
    """Return the explanations and caveats that accompany the summary table of `results`."""
    summary = results.summary
    notes = [_describe_intervals(results)]
    if len(summary) > MAX_TABLE_ROWS:
        notes.append(
            f"These are the first {MAX_TABLE_ROWS} of {len(summary):,} conditions; "
            "summary.csv has all."
        )
    notes += _iter_population_notes(results)
    notes += _iter_reference_notes(results)
    if results.manifest.has_episodes:
        notes.append("Values pool all episodes; episodes.csv has each one.")
    impossible_share = summary["removal_impossible"].max()
    if impossible_share > 0:
        notes.append(
            f"Exact incest removal was impossible for up to {impossible_share:.0%} of the agents "
            "in a condition. They averaged the beliefs that they received instead."
        )
    for model, rows in summary.groupby(pd.Series(shorten_labels(summary["model"])), sort=False):
        name = "The crowd" if model == NO_MODEL else str(model)
        notes += _iter_model_caveats(name, rows)
    notes += _iter_accuracy_notes(results)
    return notes + list_precision_notes(results.manifest.models)


def list_failure_notes(results: Results) -> list[str]:
    """Return a note on the failed runs of `results`, or an empty list if none failed."""
    summary = results.summary
    failed_run_count = summary["failed"].sum()
    if not failed_run_count:
        return []
    affected_condition_count = (summary["failed"] > 0).sum()
    notes = [
        f"{failed_run_count:,} of {summary['runs'].sum():,} runs failed and are left out, which "
        f"may bias the figures of {affected_condition_count:,} of {len(summary):,} conditions. "
        f"The first error: {results.failures['error'].iloc[0]}"
    ]
    max_dropped_count = results.contrasts["dropped_units"].max()
    if max_dropped_count > 0:
        notes.append(
            f"Each difference leaves out the {get_unit_plural(results)} that failed in either "
            f"condition, up to {max_dropped_count:,}. The rest are a selection, and their "
            "difference need not hold for all."
        )
    return notes


def is_drift_from_repetition(results: Results, endpoint: str) -> bool:
    """Return whether `endpoint` measures what repetition alone does, in every condition."""
    if endpoint != "feedback_drift":
        return endpoint == "repetition_drift"
    drifts = results.summary.dropna(subset="feedback_drift")
    return not drifts.empty and np.allclose(
        drifts["feedback_drift"], drifts["repetition_drift"], atol=_DRIFT_TOLERANCE
    )


def _describe_intervals(results: Results) -> str:
    min_count = results.summary["units"].min()
    max_count = results.summary["units"].max()
    units = get_unit_plural(results)
    counts = format_range(f"{min_count:,}", f"{max_count:,}")
    key = "world.count" if results.manifest.unit == "family" else "replicates"
    requirement = f"An interval needs at least {MIN_UNIT_COUNT} {units}"
    if results.summary.filter(like="_low").isna().all(axis=None):
        return f"{requirement}, and this study has {counts}; raise `{key}`."
    description = f"Below each value is its 95% interval, over {counts} {units}."
    if has_percentile_intervals(results):
        return (
            f"{description} An earlier release stored these intervals, which are too narrow with "
            f"few {units}; run the study again before you publish them."
        )
    return f"{description} {requirement}." if min_count < MIN_UNIT_COUNT else description


def _iter_population_notes(results: Results) -> Iterator[str]:
    """Yield notes on which agents the shown endpoints cover, if there is any choice."""
    if results.groups["kind"].nunique() > 1:
        for population, endpoints in ((HUMANS, CROWD_ENDPOINTS), (MODELS, LOOP_ENDPOINTS)):
            if names := [name for name in results.manifest.show if name in endpoints]:
                yield f"Of the {population} alone: {', '.join(names)}."
    if has_several_groups(results, within=["group"]):
        yield (
            "The summary averages agents with different models, so it can change merely because "
            "agents are swapped. groups.csv has each model apart."
        )
    elif has_several_groups(results):
        yield "groups.csv has each group apart."


def _iter_reference_notes(results: Results) -> Iterator[str]:
    """Yield notes on what the exact belief and the drift leave out or include."""
    summary = results.summary
    manifest = results.manifest
    drop_rates = manifest.sweep.get("lineage.drop", [manifest.scenario["lineage"]["drop"]])
    if summary["correct_cascade"].notna().any() or any(drop_rates):
        yield (
            "The exact belief discards verdicts and hearsay, so here it is not the full posterior. "
            "An agent that uses them well still has an error against it."
        )
    if (
        {"feedback_drift", "repetition_drift"} <= set(manifest.show)
        and summary["feedback_drift"].notna().any()
        and not is_drift_from_repetition(results, "feedback_drift")
    ):
        yield (
            "Feedback drift includes the misweighting of new observations. Repetition drift does "
            "not, and is n/a where repeats arrive together with new observations."
        )


def _iter_accuracy_notes(results: Results) -> Iterator[str]:
    """Yield each language model's error with and without relays, and its share out of range."""
    columns = ["own_error", "relay_free_error", "outside_training"]
    # Format 1 has no groups.
    table = results.groups if len(results.groups) else results.summary
    by_model = table.groupby("model", sort=False)[columns].mean()
    for model, (_, means) in zip(shorten_labels(by_model.index), by_model.iterrows(), strict=True):
        sentences = []
        if pd.notna(means["relay_free_error"]):
            sentences.append(
                f"its final error is {means['own_error']:.2f} log odds, and "
                f"{means['relay_free_error']:.2f} on the same evidence without relays"
            )
        if pd.notna(means["outside_training"]):
            share = means["outside_training"]
            sentences.append(f"{share:.1%} of its prompts lie outside its adapter's ranges")
        if sentences:
            yield f"{model}, over all conditions: {'; '.join(sentences)}."


def _iter_model_caveats(name: str, rows: pd.DataFrame) -> Iterator[str]:
    """Yield the caveats that apply to the summary `rows` of the model `name`."""
    is_unresponsive = ~rows["responds"].astype("boolean")
    has_low_slope = rows["update_slope"] < MIN_RESPONSIVE_SLOPE
    if count := (is_unresponsive & has_low_slope).sum():
        yield (
            f"{name} does not clearly respond to new evidence in {count} of {len(rows)} "
            "conditions; low drift would prove nothing."
        )
    if count := (is_unresponsive & ~has_low_slope).sum():
        yield (
            f"{name}: the update slope's interval reaches 0 in {count} of {len(rows)} conditions; "
            "a larger study must confirm that it responds to new evidence."
        )
    flagged_share = rows["flagged"].mean()
    if flagged_share > 0:
        yield f"{name}: {flagged_share:.1%} of replies have a `flag` in beliefs.parquet."
