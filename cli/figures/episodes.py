"""The figure of endpoints and trust by episode."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from relayloop.cli.figures.canvas import TargetAxes, add_shared_legend, create_panels, use_style
from relayloop.cli.figures.conditions import (
    build_condition_labels,
    check_endpoints,
    note_omitted_conditions,
    select_even_indices,
    select_first_runs,
)
from relayloop.cli.figures.palette import LINE_STYLES, list_series_colors
from relayloop.cli.figures.scales import configure_value_axis
from relayloop.cli.formatting import shorten_labels
from relayloop.sim.results.reader import Results

_MAX_SERIES = len(LINE_STYLES)


@use_style
def plot_episodes(
    results: Results, endpoints: list[str] | None = None, ax: TargetAxes = None
) -> list[Axes]:
    """Plot endpoints with their 95% intervals, and the mean trust, against the episode.

    Parameters
    ----------
    results
        A simulation study. Up to 12 evenly spaced conditions are drawn.
    endpoints
        The endpoints' names. By default those of the scenario's `show`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each endpoint, and one for trust if the study records any.

    Raises
    ------
    InputError
        If an endpoint is unknown, or `ax` holds the wrong number of axes.
    """
    endpoints = endpoints or results.manifest.show
    check_endpoints(results, endpoints)
    has_trust = results.count_rows("trust") > 0
    panel_count = len(endpoints) + 1 if has_trust else len(endpoints)
    axes = create_panels(panel_count, ax, max_columns=2, width=9)
    labels = shorten_labels(build_condition_labels(results), 60)
    conditions = select_even_indices(len(results.summary), _MAX_SERIES)
    table = results.episodes[results.episodes["condition"].isin(conditions)]
    colors = list_series_colors(len(conditions))
    for condition, color, line_style in zip(conditions, colors, LINE_STYLES, strict=False):
        style = {"color": color, "linestyle": line_style.linestyle, "linewidth": 1.3}
        rows = table[table["condition"] == condition]
        for panel, name in zip(axes, endpoints, strict=False):
            bounds = rows[f"{name}_low"], rows[f"{name}_high"]
            panel.fill_between(rows["episode"], *bounds, color=color, alpha=0.12, linewidth=0)
            panel.plot(rows["episode"], rows[name], label=labels[condition], **style)
        if has_trust:
            axes[-1].plot(_compute_mean_trust(results, condition), **style)
    for panel, name in zip(axes, endpoints, strict=False):
        configure_value_axis(panel, "y", table[name], results.metrics[name].unit)
        panel.set_title(results.metrics[name].title)
    if has_trust:
        axes[-1].set(title="Mean trust", ylabel="0 to 1", ylim=(0, 1.03))
    for panel in axes:
        panel.set_xlabel("Episode")
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    add_shared_legend(axes)
    note_omitted_conditions(axes, results, conditions)
    return axes


def _compute_mean_trust(results: Results, condition: int) -> "pd.Series[float]":
    runs = select_first_runs(results, "trust", condition)
    return results.compute_means("trust", ["trust"], runs, by="episode")["trust"]
