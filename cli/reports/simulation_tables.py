"""The tables of a simulation study, for the terminal and the report."""

from collections.abc import Sequence

import pandas as pd

from relayloop.cli.figures.conditions import (
    NO_MODEL,
    list_varied_keys,
)
from relayloop.cli.figures.contrasts import (
    build_contrast_labels,
)
from relayloop.cli.formatting import (
    format_estimate_cell,
    format_levels,
    format_number,
    format_range,
    shorten_labels,
    truncate_text,
)
from relayloop.sim.results.reader import Results

MAX_TABLE_ROWS = 60
DRIFT_COMPANIONS = dict.fromkeys(
    ("feedback_drift", "repetition_drift"), ("update_slope", "initial_mae")
)
"""The endpoints that accompany each drift, since a model that ignores all evidence has none."""

_MAX_MODEL_ROWS = 8


def build_summary_table(results: Results) -> pd.DataFrame:
    """Return the first conditions of `results`, with each shown endpoint above its interval."""
    rows = results.summary.head(MAX_TABLE_ROWS)
    table = _format_key_columns(results, rows)
    if results.summary["failed"].any():
        table["Failed runs"] = rows["failed"]
    return table.join(_format_endpoint_columns(results, rows))


def build_group_table(results: Results) -> pd.DataFrame:
    """Return the first rows of `results.groups`, in the form of the summary table."""
    rows = results.groups.head(MAX_TABLE_ROWS)
    table = _format_key_columns(results, results.summary.loc[rows["condition"]])
    table["Group"] = list(map(format_group, rows["group"], rows["model"]))
    return table.join(_format_endpoint_columns(results, rows))


def build_contrast_table(results: Results, contrasts: pd.DataFrame) -> pd.DataFrame:
    """Return the first of `contrasts`, in the form of the summary table."""
    rows = contrasts.head(MAX_TABLE_ROWS)
    table = pd.DataFrame({"Difference": build_contrast_labels(results, rows)})
    if rows["dropped_units"].any():
        table[f"Dropped {get_unit_plural(results)}"] = rows["dropped_units"]
    return table.join(_format_endpoint_columns(results, rows))


def build_model_table(results: Results, endpoint: str) -> pd.DataFrame | None:
    """Return each model's range of estimates of `endpoint`, if the study compares a few models."""
    summary = results.summary
    headline = results.manifest.headline
    is_comparing_models = "model" in list_varied_keys(results) and not (headline and headline.group)
    if not (is_comparing_models and 1 < summary["model"].nunique() <= _MAX_MODEL_ROWS):
        return None
    by_model = summary.groupby("model", sort=False)
    title = "Model" if summary["model"].is_unique else "Model, over its conditions"
    table = {title: shorten_labels(summary["model"].unique())}
    for name in (endpoint, *DRIFT_COMPANIONS.get(endpoint, ())):
        lowest, highest = (
            by_model[name].agg(extreme).map(format_number) for extreme in ("min", "max")
        )
        table[results.metrics[name].title] = list(map(format_range, lowest, highest))
    return pd.DataFrame(table)


def has_several_groups(results: Results, within: Sequence[str] = ()) -> bool:
    """Return whether two rows of `results.groups` share a condition and the columns `within`."""
    return bool(results.groups.duplicated(["condition", *within]).any())


def format_group(group: str, model: object) -> str:
    """Return the name of `group`, followed by its `model` if it has one with another name."""
    if isinstance(model, str) and model != group:
        return f"{truncate_text(group)} ({truncate_text(model)})"
    return truncate_text(group)


def get_unit_plural(results: Results) -> str:
    """Return `families` or `replicates`, whichever are the independent units of `results`."""
    return "families" if results.manifest.unit == "family" else "replicates"


def _format_key_columns(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Format the varied keys of the summary `rows`."""
    keys = list_varied_keys(results)
    if keys == ["model"] and set(rows["model"]) == {NO_MODEL}:
        return pd.DataFrame({"scenario": [results.manifest.name] * len(rows)})
    table = pd.DataFrame({key: format_levels(rows[key], 60) for key in keys})
    return table.rename(columns=lambda key: key.replace(".", ". "))  # lets headers wrap


def _format_endpoint_columns(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Format the shown endpoints of `rows`, under their titles."""
    return pd.DataFrame(
        {
            results.metrics[name].title: format_estimate_cell(row, name)
            for name in results.manifest.show
        }
        for row in rows.to_dict("records")
    )
