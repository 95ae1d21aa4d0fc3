"""The formatted tables of evaluations and comparisons, after those of the paper."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from relayloop.bench.families.supports import SHIFT_SUPPORTS
from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.bench.metrics.comparison import (
    AGENT_COLUMNS,
    COMPONENT_ENDPOINTS,
    PRIMARY_ENDPOINTS,
    SELECTIVITY_METRICS,
    Comparison,
)
from relayloop.bench.metrics.definitions import DEPTHS, LOOP_METRICS, METRICS
from relayloop.bench.metrics.evaluation import (
    POOLED_SET,
    STATIC_SETS,
    Evaluation,
    EvaluationManifest,
)
from relayloop.cli.formatting import NOT_AVAILABLE, format_number
from relayloop.cli.reports.terms import ENDPOINT_TERMS, define_scorer, get_terms

_MAIN_METRICS = ("update_rmse", "supervised_kl")
_DRIFT_METRICS = tuple(f"drift_{depth}" for depth in DEPTHS)
_STATIC_METRICS = (*_MAIN_METRICS, "relay_drift", "copy_new_rmse", "copy_new_slope", "order_gap")
_RECURSIVE_METRICS = (*_DRIFT_METRICS, "probe_rmse_8")
_EVALUATION_METRICS = (*_STATIC_METRICS, *_RECURSIVE_METRICS, *LOOP_METRICS)
_NO_EVIDENCE_DEFINITION = (
    '"No evidence" is a scorer that ignores every report and returns the prior. Its drifts, order '
    "gap and slopes are 0 by construction, so only errors are ranked against it."
)
_TABLE_TERMS = {
    "iid": "Test questions that are drawn like the training questions.",
    "shifts": "Test sets that each differ from the training questions in one way, pooled.",
    "recursive": "Test questions with a chain of up to 8 relays.",
    "loop": "A simulation in which people relay the scorer's own statements back to it.",
    "Relay drift, copy drift": "How far one relay, or one copy, moves the belief. 0 is ideal.",
    "Copy-vs-new": "The gap between the responses to a copy and to a matched new observation. Its "
    "RMSE is ideally 0, and its slope on the exact gap 1.",
    "Order gap": "How far the order of the same reports moves the belief. 0 is ideal.",
    "Probe": "One new observation that follows the relays.",
}


class TitledTable(NamedTuple):
    """A formatted table and its title."""

    title: str
    cells: pd.DataFrame


def define_benchmark_terms(manifests: Mapping[str, EvaluationManifest]) -> dict[str, str]:
    """Define the primary endpoints, the scorers of `manifests` by name, and the general terms."""
    scorers = {
        name: define_scorer(manifest.model)
        for name, manifest in manifests.items()
        if manifest.model
    }
    return (
        _define_metrics(metric for _, metric in PRIMARY_ENDPOINTS)
        | scorers
        | get_terms("Observation", "Relay", "Exact belief", "Log odds", "Family")
    )


def define_table_terms() -> dict[str, str]:
    """Define the test sets and the other metrics in the benchmark's tables."""
    return _TABLE_TERMS | _define_metrics(LOOP_METRICS)


def _define_metrics(metrics: Iterable[str]) -> dict[str, str]:
    return {METRICS[metric].title: ENDPOINT_TERMS[metric].definition for metric in metrics}


def build_evaluation_tables(evaluation: Evaluation) -> list[pd.DataFrame]:
    """Return the tables of the static sets, the relay depths, the loop and a reader's accuracy."""
    static_sets = [name for name in STATIC_SETS if name in evaluation.sets]
    tables = [
        _build_metric_table(evaluation, static_sets, _STATIC_METRICS),
        _build_metric_table(evaluation, ["recursive"], _RECURSIVE_METRICS),
        _build_metric_table(evaluation, ["loop"], LOOP_METRICS),
    ]
    reading = evaluation.reading
    if reading is not None:
        tables.append(reading.assign(accuracy=reading["accuracy"].map("{:.2%}".format)))
    return tables


def list_flag_notes(evaluation: Evaluation) -> list[str]:
    """Return a sentence for each flag in the scores of `evaluation`, with its count."""
    scores = evaluation.scores
    if "flag" not in scores:
        return []
    return [
        f"{count:,} of {len(scores):,} replies are {flag}."
        for flag, count in scores["flag"].value_counts().items()
    ]


def list_evaluation_notes(evaluation: Evaluation) -> list[str]:
    """Define the no-evidence scorer, and list the errors on which it beats `evaluation`."""
    rows = _select_worse_rows(evaluation.metrics, "worse_than_no_evidence")
    differences = {
        set_name: evaluation.estimate_no_evidence_differences(set_name)
        for set_name in rows["set"].unique()
    }
    notes = [_NO_EVIDENCE_DEFINITION]
    if not rows.empty:
        notes.append(f"A scorer that ignores evidence beats {evaluation.manifest.label} on:")
    for row in rows.to_dict("records"):
        metric = row["metric"]
        estimates = differences[row["set"]]
        if row["families"] < MIN_UNIT_COUNT:
            interval = f"an interval needs {MIN_UNIT_COUNT} families, got {row['families']}"
        else:
            bounds = _format_interval(
                estimates[f"{metric}_low"], estimates[f"{metric}_high"], metric
            )
            interval = f"95% interval {bounds}"
        notes.append(
            f"  {row['set']}, {METRICS[metric].title}: {_format_ranking(row, 'value')}, a "
            f"difference of {_format_metric(estimates[metric], metric)} ({interval})"
        )
    return notes


def list_comparison_notes(comparison: Comparison) -> list[str]:
    """Name fresh test sets, and state where the no-evidence scorer beats either method."""
    notes = []
    if comparison.evaluations[0].is_fresh:
        notes.append("The test sets are the fresh, disjoint draw of the paper's appendix G.")
    if comparison.effects["no_evidence"].isna().all():
        return [*notes, "Run `bench compare` again to add the scorer that ignores evidence."]
    for column, name in zip(AGENT_COLUMNS, comparison.names, strict=True):
        flag_column = f"{column}_worse_than_no_evidence"
        seed_counts = comparison.by_seed.groupby(["set", "metric"])[flag_column].sum()
        findings = []
        for row in _select_worse_rows(comparison.effects, flag_column).to_dict("records"):
            ranking = _format_ranking(row, column)
            if comparison.seed_count > 1:
                worse_count = seed_counts[row["set"], row["metric"]]
                ranking += f", in {worse_count} of {comparison.seed_count} seeds"
            findings.append(f"{METRICS[row['metric']].title} in the {row['set']} set ({ranking})")
        if findings:
            notes.append(f"A scorer that ignores evidence beats {name} on {'; '.join(findings)}.")
    return [*notes, _NO_EVIDENCE_DEFINITION]


def build_comparison_tables(comparison: Comparison) -> dict[str, TitledTable]:
    """Return the tables of `comparison`, by the stem of their files in `tables/`."""

    def build_table(title: str, rows: pd.DataFrame, keys: Iterable[tuple[str, str]]) -> TitledTable:
        """Format the `rows` of each (set, metric) in `keys`."""
        formatted_rows = []
        for set_name, metric in keys:
            selected = rows[(rows["set"] == set_name) & (rows["metric"] == metric)]
            for row in selected.to_dict("records"):
                formatted_rows.append(_format_effect_row(row, comparison.names))
        cells = pd.DataFrame(formatted_rows)
        return TitledTable(title, cells.dropna(axis="columns", how="all").fillna(""))

    effects = comparison.effects
    iid_keys = [("iid", metric) for metric in _MAIN_METRICS]
    shift_keys = [(shift, metric) for metric in _MAIN_METRICS for shift in SHIFT_SUPPORTS]
    depth_keys = [("recursive", metric) for metric in _DRIFT_METRICS]
    selectivity_keys = [(POOLED_SET, metric) for metric in SELECTIVITY_METRICS]
    loop_keys = [("loop", metric) for metric in LOOP_METRICS]
    range_keys = [(set_name, "outside_training") for set_name in effects["set"].unique()]
    return {
        "primary": build_table("Primary endpoints", effects, PRIMARY_ENDPOINTS),
        "seeds": build_table("Primary endpoints by seed", comparison.by_seed, PRIMARY_ENDPOINTS),
        "iid": build_table("IID test set", effects, iid_keys),
        "shifts": build_table("Controlled shifts", effects, shift_keys),
        "depths": build_table("Drift by relay depth", effects, depth_keys),
        "selectivity": build_table("Provenance selectivity", effects, selectivity_keys),
        "loop": build_table("Closed loop", effects, loop_keys),
        "loop-seeds": build_table("Closed loop by seed", comparison.by_seed, loop_keys),
        "components": build_table("Component endpoints", effects, COMPONENT_ENDPOINTS),
        "ranges": build_table("Prompts outside the training ranges", effects, range_keys),
    }


def _format_metric(value: float, metric: str, *, signed: bool = False) -> str:
    decimals = 5 if metric == "supervised_kl" else 4
    return format_number(value, decimals, signed=signed)


def _format_interval(low: float, high: float, metric: str) -> str:
    bounds = (_format_metric(bound, metric, signed=True) for bound in (low, high))
    return f"[{', '.join(bounds)}]"


def _select_worse_rows(table: pd.DataFrame, flag_column: str) -> pd.DataFrame:
    """Return the rows whose `flag_column` is True, of the metrics in an evaluation's tables."""
    return table[table[flag_column] & table["metric"].isin(_EVALUATION_METRICS)]


def _format_ranking(row: Mapping[Any, Any], column: str) -> str:
    values = (_format_metric(row[key], row["metric"]) for key in ("no_evidence", column))
    return " against ".join(values)


def _build_metric_table(
    evaluation: Evaluation, set_names: Sequence[str], metrics: Sequence[str]
) -> pd.DataFrame:
    """Tabulate `metrics` and `outside_training` by set and scorer, without any empty column."""
    values = evaluation.metrics.set_index(["set", "metric"])
    rows = []
    for set_name in set_names:
        for column, row_title in (("value", set_name), ("no_evidence", "  no evidence")):
            cells = {
                METRICS[metric].title: _format_metric(values[column][set_name, metric], metric)
                for metric in (*metrics, "outside_training")
            }
            rows.append({"Set": row_title, **cells})
    table = pd.DataFrame(rows)
    return table.loc[:, (table != NOT_AVAILABLE).any()]


def _format_effect_row(row: Mapping[Any, Any], names: tuple[str, str]) -> dict[str, Any]:
    """Format a `row` of `Comparison.effects` or `.by_seed`, whose two methods have `names`.

    A cell is None if it does not apply to the row.
    """
    metric = row["metric"]
    baseline_name, method_name = names
    cells = {"Set": row["set"], "Endpoint": METRICS[metric].title}
    if "seed" in row:
        cells["Seed"] = row["seed"]
    cells[baseline_name] = _format_metric(row["baseline"], metric)
    cells[method_name] = _format_metric(row["method"], metric)
    cells["Effect"] = _format_metric(row["effect"], metric, signed=True)
    if "low" in row:
        cells["95% interval"] = _format_interval(row["low"], row["high"], metric)
        if not pd.isna(row["t_low"]):
            t_interval = _format_interval(row["t_low"], row["t_high"], metric)
            cells["95% t interval over seeds"] = t_interval
    worse_names = [
        name
        for column, name in zip(AGENT_COLUMNS, names, strict=True)
        if row[f"{column}_worse_than_no_evidence"]
    ]
    cells["No evidence"] = _format_metric(row["no_evidence"], metric)
    cells["Worse than no evidence"] = ", ".join(worse_names) or None
    return cells
