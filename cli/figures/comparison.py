"""Figures of a comparison between two methods, after figures 2 to 4 of the paper."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from relayloop.bench.families.family import UPDATE_EDGES
from relayloop.bench.families.supports import SHIFT_SUPPORTS
from relayloop.bench.metrics.comparison import (
    AGENT_COLUMNS,
    COMPONENT_ENDPOINTS,
    SELECTIVITY_METRICS,
    Comparison,
)
from relayloop.bench.metrics.definitions import DEPTHS, LOOP_METRICS, METRICS
from relayloop.bench.metrics.evaluation import POOLED_SET
from relayloop.cli.figures.canvas import (
    MAX_FIGURE_WIDTH,
    TargetAxes,
    add_shared_legend,
    create_panels,
    list_row_positions,
    use_style,
)
from relayloop.cli.figures.palette import assign_agent_colors
from relayloop.cli.figures.scales import (
    ZERO_TOLERANCE,
    choose_linear_or_log_scale,
    hide_rounding_noise,
)
from relayloop.cli.formatting import shorten_labels, truncate_text

_VALUE_COLUMNS = [*AGENT_COLUMNS, "no_evidence"]
_MARKER_SIZES = {"baseline": 7, "method": 4}
"""They differ so that both markers are visible at equal values."""


@use_style
def plot_generalisation(comparison: Comparison, ax: TargetAxes = None) -> list[Axes]:
    """Plot the drift by relay depth, with a thin line for each seed, and the errors by shift.

    Parameters
    ----------
    comparison
        The result of `bench.compare`.
    ax
        Three axes to draw into. By default a new figure.

    Returns
    -------
    list of Axes
        The panels of the drift, the update RMSE and the supervised KL divergence.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    axes = create_panels(3, ax, row_height=2.8)
    depth_panel, *shift_panels = axes
    _draw_drift_by_depth(depth_panel, comparison)
    for panel, metric in zip(shift_panels, ("update_rmse", "supervised_kl"), strict=True):
        rows = _select_rows(
            comparison.effects, [(name, metric) for name in ("iid", *SHIFT_SUPPORTS)]
        )
        _draw_paired_points(panel, comparison, rows, list(rows["set"]))
        panel.set(title=METRICS[metric].title, xlabel=METRICS[metric].unit)
        choose_linear_or_log_scale(panel, "x", rows[_VALUE_COLUMNS], METRICS[metric].unit)
    add_shared_legend(axes)
    return axes


@use_style
def plot_selectivity(comparison: Comparison, ax: TargetAxes = None) -> list[Axes]:
    """Plot the errors on the matched controls, and the loop's errors with a line for each seed.

    Parameters
    ----------
    comparison
        The result of `bench.compare`.
    ax
        Four axes to draw into. By default a new figure.

    Returns
    -------
    list of Axes
        The panel of the controls, followed by a panel for each of three loop metrics.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    axes = create_panels(4, ax, max_columns=4, row_height=2.8, width_ratios=[2, 1, 1, 1])
    control_panel, *loop_panels = axes
    error_metrics = [metric for metric in SELECTIVITY_METRICS if metric != "copy_new_slope"]
    rows = _select_rows(comparison.effects, [(POOLED_SET, metric) for metric in error_metrics])
    titles = [METRICS[metric].title for metric in rows["metric"]]
    _draw_paired_points(control_panel, comparison, rows, titles)
    control_panel.set(title="Matched controls", xlabel="log odds")
    choose_linear_or_log_scale(control_panel, "x", rows[_VALUE_COLUMNS])
    for panel, metric in zip(loop_panels, LOOP_METRICS, strict=False):
        _draw_loop_metric(panel, comparison, metric)
    add_shared_legend(axes)
    return axes


@use_style
def plot_components(comparison: Comparison, ax: TargetAxes = None) -> list[Axes]:
    """Plot the effects as percentages of the baseline, and the update RMSE on each edge.

    Parameters
    ----------
    comparison
        The result of `bench.compare`.
    ax
        Two axes to draw into. By default a new figure.

    Returns
    -------
    list of Axes
        The panel of the effects and the panel of the edges.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    axes = create_panels(2, ax, width=MAX_FIGURE_WIDTH)
    effect_panel, edge_panel = axes
    _draw_relative_effects(effect_panel, comparison)
    keys = [(POOLED_SET, f"{start}_{end}_rmse") for start, end in UPDATE_EDGES]
    labels = [f"{start} to {end}" for start, end in UPDATE_EDGES]
    _draw_paired_points(edge_panel, comparison, _select_rows(comparison.effects, keys), labels)
    edge_panel.set(title="Update RMSE by edge", xlabel="log odds")
    hide_rounding_noise(edge_panel, "x")
    edge_panel.set_xlim(0, 1.05 * edge_panel.get_xlim()[1])
    add_shared_legend(axes)
    return axes


def _get_column_colors(comparison: Comparison) -> dict[str, str]:
    """Return the colours of the columns `baseline` and `method`."""
    colors = assign_agent_colors(comparison.names)
    return {
        column: colors[name] for column, name in zip(AGENT_COLUMNS, comparison.names, strict=True)
    }


def _select_rows(table: pd.DataFrame, keys: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Return the rows of `table` for each (set, metric) in `keys`, in that order."""
    return pd.DataFrame(keys, columns=["set", "metric"]).merge(table)


def _draw_paired_points(
    panel: Axes, comparison: Comparison, rows: pd.DataFrame, labels: Sequence[str]
) -> None:
    """Draw the baseline's and the method's value of each of `rows`, and the no-evidence value."""
    positions = list_row_positions(len(rows))
    colors = _get_column_colors(comparison)
    panel.hlines(positions, rows["baseline"], rows["method"], color="0.75")
    for column, name in zip(AGENT_COLUMNS, shorten_labels(comparison.names), strict=True):
        panel.plot(
            rows[column],
            positions,
            "o",
            color=colors[column],
            markersize=_MARKER_SIZES[column],
            label=name,
        )
    _draw_no_evidence(panel, rows["no_evidence"], positions)
    panel.set_yticks(positions, labels)
    panel.margins(y=0.15)


def _draw_no_evidence(panel: Axes, x: ArrayLike, y: ArrayLike) -> None:
    """Mark the no-evidence scorer's values, unless an earlier release stored none."""
    if np.isfinite(x).all() and np.isfinite(y).all():
        label = "no evidence (returns the prior)"
        panel.plot(x, y, "x", color="black", markersize=5, label=label, clip_on=False, zorder=4)


def _draw_drift_by_depth(panel: Axes, comparison: Comparison) -> None:
    keys = [("recursive", f"drift_{depth}") for depth in DEPTHS]
    seed_rows = _select_rows(comparison.by_seed, keys)
    mean_rows = _select_rows(comparison.effects, keys)
    for column, color in _get_column_colors(comparison).items():
        for _, rows in seed_rows.groupby("seed"):
            panel.plot(DEPTHS, rows[column], color=color, linewidth=0.6, alpha=0.6)
        panel.plot(DEPTHS, mean_rows[column], "o-", color=color)
    _draw_no_evidence(panel, DEPTHS, mean_rows["no_evidence"])
    panel.set(
        title="Drift along a relay chain", xlabel="Relay depth", ylabel="log odds", xticks=DEPTHS
    )
    choose_linear_or_log_scale(panel, "y", seed_rows[_VALUE_COLUMNS])


def _draw_loop_metric(panel: Axes, comparison: Comparison, metric: str) -> None:
    seed_rows = _select_rows(comparison.by_seed, [("loop", metric)])
    seed_values = seed_rows[list(AGENT_COLUMNS)]
    colors = list(_get_column_colors(comparison).values())
    panel.plot(seed_values.to_numpy().T, color="0.7", linewidth=0.8)
    panel.scatter([0, 1], seed_values.mean(), c=colors, zorder=3, clip_on=False)
    _draw_no_evidence(panel, 0.5, seed_rows["no_evidence"].iloc[0])
    hide_rounding_noise(panel, "y")
    panel.set(title=METRICS[metric].title, ylabel="log odds", xlim=(-0.4, 1.4), ylim=(0, None))
    panel.set_xticks([0, 1], shorten_labels(comparison.names, 12))


def _draw_relative_effects(panel: Axes, comparison: Comparison) -> None:
    rows = _select_rows(comparison.effects, COMPONENT_ENDPOINTS)
    positions = list_row_positions(len(COMPONENT_ENDPOINTS))
    nonzero_baselines = rows["baseline"].where(rows["baseline"] > ZERO_TOLERANCE)
    effects = rows[["effect", "low", "high", "t_low", "t_high"]]
    percentages = effects.div(nonzero_baselines, axis=0) * 100
    panel.axvline(0, color="0.7", linewidth=0.8)
    panel.hlines(
        positions, percentages["low"], percentages["high"], color="black", label="crossed bootstrap"
    )
    if comparison.seed_count > 1:
        panel.hlines(
            np.array(positions) - 0.15,
            percentages["t_low"],
            percentages["t_high"],
            color="0.55",
            label=f"t interval over {comparison.seed_count} seeds",
        )
    panel.plot(percentages["effect"], positions, "o", color="black", markersize=4)
    panel.set_yticks(positions, [METRICS[metric].title for _, metric in COMPONENT_ENDPOINTS])
    unit = f"% of the {truncate_text(comparison.names[0])} mean"
    panel.set(title="Effect, with its 95% interval", xlabel=unit)
    hide_rounding_noise(panel, "x")
    panel.margins(y=0.15)
