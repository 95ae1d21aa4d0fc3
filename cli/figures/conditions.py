"""Label, colour and select the conditions of a simulation study."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from relayloop.cli.figures.canvas import add_note
from relayloop.cli.figures.palette import assign_agent_colors
from relayloop.cli.formatting import format_levels, format_list, shorten_labels
from relayloop.common.errors import make_unknown_name_error
from relayloop.sim.results.reader import Results
from relayloop.sim.scenario.design import LABEL_KEY

_MAX_TITLE_LINES = 3
_MAX_TITLE_LENGTH = 28

NO_MODEL = "none"
"""The value of the summary's `model` column for a condition that has no model agent."""
NUMERIC_KINDS = "fi"
"""The values of `dtype.kind` for floats and integers."""

_MAX_ROWS_PER_CONDITION = 500_000
"""The limit on the rows that are read from one table. Later runs are omitted from the figures."""


def list_varied_keys(results: Results) -> list[str]:
    """Return the keys that differ between the conditions of `results`, or else `["model"]`.

    If listed conditions have distinct labels, `label` stands for all keys that they set.
    """
    manifest = results.manifest
    keys = [key for key, values in manifest.sweep.items() if len(values) > 1]
    if _has_condition_labels(results):
        keys = [key for key in keys if key == LABEL_KEY or key in (manifest.factors or ())]
    return keys or ["model"]


def _has_condition_labels(results: Results) -> bool:
    factors = results.manifest.factors or {}
    label_count = len(results.manifest.sweep.get(LABEL_KEY, ()))
    return "sample" not in factors and factors.get("conditions") == label_count


def list_series_keys(results: Results, axis_key: str | None = None) -> list[str]:
    """Return the varied keys that distinguish a figure's series: all but `model` and `axis_key`."""
    return [key for key in list_varied_keys(results) if key not in ("model", axis_key)]


def check_varied_key(results: Results, key: str) -> None:
    """Raise `InputError` unless `key` is a varied key of `results`."""
    varied_keys = list_varied_keys(results)
    if key not in varied_keys:
        raise make_unknown_name_error("varied key", key, varied_keys)


def check_endpoints(results: Results, names: Iterable[str]) -> None:
    """Raise `InputError` if any of `names` is not an endpoint of `results`."""
    for name in names:
        if name not in results.metrics:
            raise make_unknown_name_error("endpoint", name, results.metrics)


def build_condition_labels(
    results: Results, keys: Sequence[str] | None = None, *, in_prose: bool = False
) -> list[str]:
    """Return a label for each condition with its values of `keys`, by default the varied keys.

    Different values have different labels. With `in_prose`, a key is not abbreviated, and an
    equals sign follows it.
    """
    if keys is None:
        keys = list_varied_keys(results)
    if not keys:
        return [""] * len(results.summary)
    columns = [_format_assignments(results, key, in_prose=in_prose) for key in keys]
    separator = " with " if in_prose and len(keys) == 2 else ", "
    return [separator.join(assignments) for assignments in zip(*columns, strict=True)]


def build_panel_titles(results: Results) -> list[str]:
    """Return a different title for each condition, with one varied key on each line."""
    columns = [
        shorten_labels(_format_assignments(results, key), _MAX_TITLE_LENGTH)
        for key in list_varied_keys(results)
    ]
    if len(columns) > _MAX_TITLE_LINES:
        numbers = [f"condition {index}" for index in results.summary.index]
        columns = [numbers, *columns[: _MAX_TITLE_LINES - 1]]
    return ["\n".join(lines) for lines in zip(*columns, strict=True)]


def note_omitted_conditions(axes: Sequence[Axes], results: Results, drawn: Iterable[int]) -> None:
    """Count the conditions that are not `drawn` below the figure, and name each missing level."""
    drawn_conditions = set(drawn)
    if len(drawn_conditions) == len(results.summary):
        return
    text = (
        f"{len(drawn_conditions):,} of {len(results.summary):,} conditions are drawn; summary.csv "
        "has all."
    )
    omitted_levels = []
    for key in list_varied_keys(results):
        labels = _format_assignments(results, key)
        drawn_levels = {labels[condition] for condition in drawn_conditions}
        omitted_levels += [level for level in dict.fromkeys(labels) if level not in drawn_levels]
    if omitted_levels:
        text += f" Not drawn: {format_list(omitted_levels)}."
    add_note(axes, text)


def get_agent_labels(results: Results) -> "pd.Series[str]":
    """Return, for each condition, the name of its model, or `human` if it has no model."""
    return results.summary["model"].replace(NO_MODEL, "human")


def get_agent_colors(results: Results) -> dict[str, str]:
    """Return the colour of each value of `get_agent_labels`."""
    return assign_agent_colors(get_agent_labels(results))


def is_numeric_key(results: Results, key: str) -> bool:
    """Return whether `key` suits a numeric axis: it is always a number, with 3 or more values."""
    column = results.summary[key]
    return column.dtype.kind in NUMERIC_KINDS and column.nunique() > 2 and not column.isna().any()


def is_grid_key(results: Results, key: str) -> bool:
    """Return whether `key` varies independently of the other keys.

    It does not if a sample or a list of conditions varies it together with others.
    """
    factors = results.manifest.factors
    if _has_condition_labels(results):
        return True
    return factors is None or key in factors or len(list_varied_keys(results)) == 1


def select_first_runs(results: Results, table_name: str, condition: int) -> range:
    """Return the first runs of `condition`, with about `_MAX_ROWS_PER_CONDITION` rows at most."""
    runs = results.get_condition_runs(condition)
    rows_per_run = results.count_rows(table_name, runs) / len(runs)
    max_run_count = int(_MAX_ROWS_PER_CONDITION / max(rows_per_run, 1))
    return runs[: max(1, max_run_count)]


def select_even_indices(length: int, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced indices from 0 to `length` - 1.

    >>> select_even_indices(10, 4)
    [0, 3, 6, 9]
    """
    return [int(index) for index in np.linspace(0, length - 1, min(length, max_count)).round()]


def select_distinct_labels(labels: "pd.Series[str]", max_count: int) -> list[str]:
    """Return up to `max_count` of the distinct `labels`, evenly spaced by first appearance."""
    distinct_labels = labels.unique()
    return list(distinct_labels[select_even_indices(len(distinct_labels), max_count)])


def _format_assignments(results: Results, key: str, *, in_prose: bool = False) -> list[str]:
    """Return each condition's value of `key`, after the key's name unless the value is a name."""
    levels = format_levels(results.summary[key])
    if key == "model":
        return ["this scenario" if level == NO_MODEL else level for level in levels]
    if key == LABEL_KEY:
        return [f"“{level}”" for level in levels] if in_prose else levels
    prefix = f"{key} = " if in_prose else f"{_abbreviate_key(results, key)} "
    return [prefix + level for level in levels]


def _abbreviate_key(results: Results, key: str) -> str:
    """Return the last two parts of `key`, or all of it if another varied key ends alike."""
    suffix = ".".join(key.split(".")[-2:])
    is_ambiguous = any(other != key and other.endswith(suffix) for other in results.manifest.sweep)
    return key if is_ambiguous else suffix
