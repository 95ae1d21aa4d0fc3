"""A scenario's `[[observed]]` figures beside the simulated ones."""

import pandas as pd
from matplotlib.axes import Axes

from relayloop.cli.figures.canvas import (
    TargetAxes,
    add_note,
    add_shared_legend,
    create_panels,
    list_row_positions,
    use_style,
)
from relayloop.cli.figures.conditions import build_condition_labels
from relayloop.cli.figures.palette import AGENT_COLORS, SERIES_COLORS
from relayloop.cli.figures.scales import hide_rounding_noise
from relayloop.cli.formatting import shorten_labels, truncate_text
from relayloop.common.errors import InputError
from relayloop.sim.results.observed import compare_with_observed
from relayloop.sim.results.reader import Results

MAX_OBSERVED_ROWS = 24

_ROW_HEIGHT = 0.4
_AXIS_HEIGHT = 0.7
_MARKER_OFFSET = 0.14


def label_observed_rows(results: Results) -> pd.DataFrame:
    """Return `compare_with_observed`, with each condition's `label`."""
    rows = compare_with_observed(results)
    labels = shorten_labels(build_condition_labels(results))
    return rows.assign(label=[labels[index] for index in rows["condition"]])


@use_style
def plot_observed(results: Results, ax: TargetAxes = None) -> list[Axes]:
    """Plot each observed figure and the simulated one, with their 95% intervals.

    Parameters
    ----------
    results
        A simulation study whose scenario has `[[observed]]` tables. Up to 24 pairs are drawn.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each endpoint. Each row says whether it was fitted or predicted.

    Raises
    ------
    InputError
        If no observed figure matches a condition, or `ax` holds the wrong number of axes.
    """
    all_rows = label_observed_rows(results)
    rows = all_rows.head(MAX_OBSERVED_ROWS)
    if rows.empty:
        raise InputError(f"{results.directory}: no [[observed]] table matches a condition")
    groups = list(rows.groupby("endpoint", sort=False))
    row_height = _AXIS_HEIGHT + _ROW_HEIGHT * max(len(group) for _, group in groups)
    axes = create_panels(len(groups), ax, max_columns=1, row_height=row_height, width=7)
    series = {
        "observed": (AGENT_COLORS["human"], "o", _MARKER_OFFSET),
        "simulated": (SERIES_COLORS[0], "s", -_MARKER_OFFSET),
    }
    for panel, (endpoint, group) in zip(axes, groups, strict=True):
        positions = list_row_positions(len(group))
        for column, (color, marker, offset) in series.items():
            y = [position + offset for position in positions]
            panel.hlines(y, group[f"{column}_low"], group[f"{column}_high"], color=color)
            panel.plot(group[column], y, marker, color=color, label=column.capitalize())
        labels = [
            f"{label}\n{truncate_text(source)}: {status}".strip()
            for label, source, status in group[["label", "source", "status"]].to_numpy()
        ]
        panel.set_yticks(positions, labels)
        panel.set(xlabel=results.metrics[str(endpoint)].title, ylim=(positions[-1] - 0.5, 0.5))
        hide_rounding_noise(panel, "x", results.metrics[str(endpoint)].unit)
    add_shared_legend(axes)
    if len(rows) < len(all_rows):
        add_note(axes, f"The first {len(rows)} of {len(all_rows):,} comparisons are drawn.")
    return axes
