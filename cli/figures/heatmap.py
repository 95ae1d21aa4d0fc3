"""The figure of one endpoint over two varied keys."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.image import AxesImage
from matplotlib.ticker import StrMethodFormatter

from relayloop.cli.figures.canvas import (
    MAX_VECTOR_POINTS,
    TargetAxes,
    add_note,
    create_panels,
    get_figure,
    use_style,
)
from relayloop.cli.figures.conditions import (
    NUMERIC_KINDS,
    check_endpoints,
    check_varied_key,
    get_agent_labels,
    is_grid_key,
    is_numeric_key,
    list_series_keys,
    list_varied_keys,
    note_omitted_conditions,
    select_even_indices,
)
from relayloop.cli.figures.scales import TICK_FORMAT, has_outliers, widen_flat_range
from relayloop.cli.formatting import format_levels, format_number, shorten_labels, truncate_text
from relayloop.common.errors import InputError
from relayloop.sim.results.reader import Results

_COLORMAP = "cividis"
_MAX_PANELS = 6
_MAX_TICKS = 16
_MAX_UNROTATED_CHARACTERS = 24
_MAX_ANNOTATED_GRID_SIZE = 6
_MAX_DARK_LEVEL = 0.55
"""Up to this position in the colour map, a cell is dark enough for white text."""


@use_style
def plot_heatmap(
    results: Results,
    x: str | None = None,
    y: str | None = None,
    endpoint: str | None = None,
    ax: TargetAxes = None,
) -> list[Axes]:
    """Plot one endpoint over two varied keys, averaged over any others.

    Parameters
    ----------
    results
        A simulation study.
    x, y
        The varied keys on the two axes. By default those with the most values.
    endpoint
        The endpoint's name. By default the first of the scenario's `show`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each of up to 6 models, or a single panel if `model` is on an axis.

    Raises
    ------
    InputError
        If fewer than two keys are varied, `x` or `y` is not varied, `endpoint` is unknown, or `ax`
        holds the wrong number of axes.
    """
    x, y = _resolve_axis_keys(results, x, y)
    endpoint = endpoint or results.manifest.show[0]
    check_endpoints(results, [endpoint])
    metric = results.metrics[endpoint]
    is_scattered = (
        not is_grid_key(results, x) and is_numeric_key(results, x) and is_numeric_key(results, y)
    )
    draw_values = _draw_points if is_scattered else _draw_cells
    groups = _group_by_panel(results, x, y)
    axes = create_panels(len(groups), ax, row_height=3.0)
    model_labels = shorten_labels([model for model, _ in groups], 28)
    for panel, (_, rows), model in zip(axes, groups, model_labels, strict=True):
        vmin, vmax = rows[endpoint].agg(["min", "max"]).fillna(0)
        norm = Normalize(*widen_flat_range(vmin, vmax, metric.unit) or (vmin, vmax))
        unit = metric.unit
        if has_outliers(rows[endpoint]):
            norm = SymLogNorm(linthresh=1, linscale=1, vmin=vmin, vmax=vmax)
            unit += " (logarithmic above 1)"
        mappable = draw_values(panel, rows, x, y, endpoint, norm)
        colorbar = get_figure(axes).colorbar(mappable, ax=panel)
        colorbar.set_label(unit)
        colorbar.formatter = StrMethodFormatter(TICK_FORMAT)
        title = f"{metric.title}\n{model}" if model else metric.title
        panel.set(title=title, xlabel=truncate_text(x), ylabel=truncate_text(y))
    if not is_scattered:
        _note_hidden_levels(axes, results, x, y)
    note_omitted_conditions(axes, results, [index for _, rows in groups for index in rows.index])
    return axes


def _select_default_axis_keys(results: Results) -> list[str]:
    """Return the two varied keys with the most values. `model` is one only if it has to be."""
    keys = sorted(
        list_varied_keys(results),
        key=lambda key: (key == "model", -results.summary[key].nunique()),
    )
    return keys[:2]


def _resolve_axis_keys(results: Results, x: str | None, y: str | None) -> tuple[str, str]:
    """Validate `x` and `y`, and replace a missing one with a default key."""
    for key in (x, y):
        if key:
            check_varied_key(results, key)
    default_keys = _select_default_axis_keys(results)
    if len(default_keys) < 2:
        raise InputError(
            f"a heat map needs two varied keys, got {default_keys}; use plot_endpoints for one"
        )
    x = x or next(key for key in default_keys if key != y)
    y = y or next(key for key in default_keys if key != x)
    return x, y


def _group_by_panel(results: Results, x: str, y: str) -> list[tuple[str, pd.DataFrame]]:
    """Return each panel's model and summary rows. The model is "" if there is only one panel."""
    if "model" in (x, y) or "model" not in list_varied_keys(results):
        return [("", results.summary)]
    groups = results.summary.groupby(get_agent_labels(results), sort=False)
    return [(str(model), rows) for model, rows in groups][:_MAX_PANELS]


def _note_hidden_levels(axes: list[Axes], results: Results, x: str, y: str) -> None:
    """Name the keys that cells average over, and those with more levels than tick labels."""
    if averaged_keys := [key for key in list_series_keys(results) if key not in (x, y)]:
        add_note(axes, f"Cells are means over {', '.join(averaged_keys)}.")
    for key in (x, y):
        if (level_count := results.summary[key].nunique(dropna=False)) > _MAX_TICKS:
            add_note(axes, f"{_MAX_TICKS} of the {level_count:,} levels of {key} are labelled.")


def _draw_points(
    panel: Axes, rows: pd.DataFrame, x: str, y: str, endpoint: str, norm: Normalize
) -> PathCollection:
    rasterized = len(rows) > MAX_VECTOR_POINTS
    return panel.scatter(
        rows[x], rows[y], c=rows[endpoint], norm=norm, cmap=_COLORMAP, rasterized=rasterized
    )


def _draw_cells(
    panel: Axes, rows: pd.DataFrame, x: str, y: str, endpoint: str, norm: Normalize
) -> AxesImage:
    x_codes, x_levels = _factorize_values(rows[x])
    y_codes, y_levels = _factorize_values(rows[y])
    means = rows[endpoint].groupby([y_codes, x_codes]).mean().unstack().to_numpy()
    _set_level_ticks(panel.xaxis, x_levels)
    _set_level_ticks(panel.yaxis, y_levels)
    label_lengths = [len(label.get_text()) for label in panel.get_xticklabels()]
    if len(label_lengths) * max(label_lengths) > _MAX_UNROTATED_CHARACTERS:
        panel.tick_params("x", labelrotation=90)
    if max(means.shape) <= _MAX_ANNOTATED_GRID_SIZE:
        for (row, column), mean in np.ndenumerate(means):
            color = "black" if np.isnan(mean) or norm(mean) > _MAX_DARK_LEVEL else "white"
            text = format_number(mean, 2)
            panel.text(column, row, text, ha="center", va="center", color=color, fontsize=8)
    return panel.imshow(means, norm=norm, cmap=_COLORMAP, origin="lower", aspect="auto")


def _factorize_values(values: "pd.Series[Any]") -> tuple[Any, "pd.Index[Any]"]:
    """Return each value's index among the distinct values, and those values. Numbers are sorted."""
    return pd.factorize(values, sort=values.dtype.kind in NUMERIC_KINDS, use_na_sentinel=False)


def _set_level_ticks(axis: Axis, levels: "pd.Index[Any]") -> None:
    ticks = select_even_indices(len(levels), _MAX_TICKS)
    axis.set_ticks(ticks, format_levels(levels[ticks], 18))
