"""Figures of the evidence weighting study."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from relayloop.bench.scorer import CENSORED
from relayloop.bench.targets import logit
from relayloop.bench.weighting.analysis import Weighting
from relayloop.bench.weighting.grid import FORMATS, OBSERVATION_COUNTS, RELIABILITIES
from relayloop.cli.figures.canvas import (
    TargetAxes,
    add_shared_legend,
    create_panels,
    list_row_positions,
    use_style,
)
from relayloop.cli.figures.palette import LINE_STYLES, SERIES_COLORS
from relayloop.cli.figures.scales import set_symlog_scale

_RELIABILITY_STYLES = {
    reliability: {
        "color": SERIES_COLORS[index],
        "marker": LINE_STYLES[index].marker,
        "label": f"reliability {reliability:.2f}",
    }
    for index, reliability in enumerate(RELIABILITIES)
}
_RELIABILITY_SPACING = 0.22
"""The vertical distance between the slopes in one readout's row."""


@use_style
def plot_weighting(study: Weighting, ax: TargetAxes = None) -> list[Axes]:
    """Plot each reply's log odds against the exact log odds. Censored replies are crosses.

    Parameters
    ----------
    study
        The result of `sim.weighting` or `bench.read_weighting`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A row of panels for each readout, with a column for each format.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    axes, rows_by_panel = _create_readout_grid(study.grid, "log_odds", "Reported log odds", ax)
    for panel, rows in rows_by_panel.items():
        _draw_replies(panel, rows, study.cutoff)
    add_shared_legend(axes)
    return axes


@use_style
def plot_slopes(study: Weighting, ax: TargetAxes = None) -> list[Axes]:
    """Plot the fitted slopes with their 95% intervals. The ideal slope is 1.

    Parameters
    ----------
    study
        The result of `sim.weighting` or `bench.read_weighting`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each format.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    readouts = list(study.summary["readout"].unique())
    height = 1.0 + 0.5 * len(readouts)
    axes = create_panels(
        len(FORMATS), ax, max_columns=len(FORMATS), row_height=height, sharey=True, sharex=True
    )
    for panel, format_name in zip(axes, FORMATS, strict=True):
        table = study.summary[study.summary["format"] == format_name]
        for index, (rows, style) in enumerate(_split_by_reliability(table)):
            positions = -rows["readout"].map(readouts.index) - _RELIABILITY_SPACING * (index - 1)
            panel.hlines(positions, rows["slope_low"], rows["slope_high"], color=style["color"])
            panel.plot(rows["slope"], positions, linestyle="", **style)
        panel.axvline(1, color="black", linestyle="--", linewidth=0.8)
        panel.axvline(0, color="0.8", linewidth=0.8, zorder=0)
        panel.set_yticks(list_row_positions(len(readouts)), readouts)
        panel.set(
            title=format_name, xlabel="Slope (ratio of log odds)", ylim=(0.5 - len(readouts), 0.5)
        )
    add_shared_legend(axes)
    return axes


@use_style
def plot_errors(study: Weighting, ax: TargetAxes = None) -> list[Axes]:
    """Plot the error in probability against the number of reports. Positive is overconfident.

    Parameters
    ----------
    study
        The result of `sim.weighting` or `bench.read_weighting`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A row of panels for each readout, with a column for each format.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    axes, rows_by_panel = _create_readout_grid(
        study.errors, "probability_error", "Signed error (probability)", ax
    )
    for panel, rows in rows_by_panel.items():
        _draw_errors(panel, rows)
    add_shared_legend(axes)
    return axes


def _create_readout_grid(
    table: pd.DataFrame, value_column: str, ylabel: str, ax: TargetAxes
) -> tuple[list[Axes], dict[Axes, pd.DataFrame]]:
    """Create a row of panels for each readout, with a column for each format.

    Return all panels, and the rows of `table` for each panel that has a value in `value_column`.
    """
    cells = [
        (readout, format_name, rows[rows["format"] == format_name])
        for readout, rows in table.groupby("readout", sort=False)
        for format_name in FORMATS
    ]
    axes = create_panels(len(cells), ax, max_columns=len(FORMATS))
    rows_by_panel = {}
    for panel, (readout, format_name, rows) in zip(axes, cells, strict=True):
        is_first_column = format_name == FORMATS[0]
        panel.set(title=f"{readout}, {format_name}", ylabel=ylabel if is_first_column else None)
        if rows[value_column].isna().all():
            panel.text(0.5, 0.5, "no usable reply", ha="center", transform=panel.transAxes)
            panel.set(xticks=[], yticks=[])
        else:
            rows_by_panel[panel] = rows
    return axes, rows_by_panel


def _split_by_reliability(table: pd.DataFrame) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Return the rows of `table` and the plot options for each reliability."""
    return [
        (table[table["reliability"] == reliability], style)
        for reliability, style in _RELIABILITY_STYLES.items()
    ]


def _draw_replies(panel: Axes, table: pd.DataFrame, cutoff: float) -> None:
    for rows, style in reversed(_split_by_reliability(table)):
        is_censored = rows["status"] == CENSORED
        x, y = rows["exact_log_odds"], rows["log_odds"]
        panel.plot(x[~is_censored], y[~is_censored], ls="", ms=2.5, alpha=0.6, **style)
        panel.plot(x[is_censored], y[is_censored], "x", color=style["color"])
    diagonal = np.linspace(table["exact_log_odds"].min(), table["exact_log_odds"].max(), 201)
    panel.plot(diagonal, diagonal, "k--", linewidth=0.8, label="exact")
    cutoff_log_odds = logit(cutoff)
    panel.axhline(cutoff_log_odds, color="0.7", linewidth=0.8, label=f"cut-off {cutoff:g}")
    panel.axvline(cutoff_log_odds, color="0.7", linewidth=0.8)
    set_symlog_scale(panel, "x")
    set_symlog_scale(panel, "y")
    x_limit = 1.5 * max(diagonal[-1], abs(cutoff_log_odds))
    y_limit = max(x_limit, 1.5 * table["log_odds"].abs().max())
    panel.set(xlim=(-x_limit, x_limit), ylim=(-y_limit, y_limit))
    panel.set_xlabel("Exact log odds (logarithmic above 1)")


def _draw_errors(panel: Axes, table: pd.DataFrame) -> None:
    for rows, style in _split_by_reliability(table):
        bounds = rows["probability_error_low"], rows["probability_error_high"]
        panel.fill_between(rows["reports"], *bounds, color=style["color"], alpha=0.15, linewidth=0)
        panel.plot(rows["reports"], rows["probability_error"], **style)
    panel.axhline(0, color="black", linestyle="--", linewidth=0.8)
    bottom, top = panel.get_ylim()
    panel.set(xscale="log", xlabel="Reports", ylim=(min(bottom, -0.05), max(top, 0.05)))
    panel.set_xticks(OBSERVATION_COUNTS, map(str, OBSERVATION_COUNTS))
    panel.minorticks_off()
