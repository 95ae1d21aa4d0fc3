"""The reliability diagram: stated probabilities against the frequency of YES."""

from matplotlib.axes import Axes

from relayloop.cli.figures.canvas import TargetAxes, create_panels, use_style
from relayloop.cli.figures.conditions import (
    build_panel_titles,
    get_agent_labels,
    note_omitted_conditions,
    select_even_indices,
)
from relayloop.cli.figures.palette import assign_agent_colors
from relayloop.common.errors import InputError
from relayloop.sim.endpoints.definitions import HUMANS
from relayloop.sim.results.reader import Results

_MAX_PANELS = 12
_MIN_MARKER_AREA = 6
_MARKER_AREA_PER_SHARE = 120


@use_style
def plot_reliability(results: Results, ax: TargetAxes = None) -> list[Axes]:
    """Plot the frequency of YES, with its 95% interval, against the final probability of YES.

    Parameters
    ----------
    results
        A simulation study. Up to 12 evenly spaced conditions are drawn.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each condition. A marker's area grows with its share of the beliefs.

    Raises
    ------
    InputError
        If `results` has no final probabilities, or `ax` holds the wrong number of axes.
    """
    if results.summary["calibration_error"].isna().all():
        raise InputError(f"{results.directory}: these results have no final probabilities")
    conditions = select_even_indices(len(results.summary), _MAX_PANELS)
    titles = build_panel_titles(results)
    agents = get_agent_labels(results).mask(results.summary["population"] == HUMANS, "human")
    colors = agents.map(assign_agent_colors(agents))
    column_count = 3 if len(conditions) in (5, 6, 9) else min(len(conditions), 4)
    axes = create_panels(len(conditions), ax, max_columns=column_count, sharey=True)
    for index, (panel, condition) in enumerate(zip(axes, conditions, strict=True)):
        bins = results.compute_reliability(condition)
        x, color = bins["probability"], colors[condition]
        panel.plot([0, 1], [0, 1], "--", color="0.6", linewidth=0.8)
        panel.vlines(x, bins["frequency_low"], bins["frequency_high"], color=color, alpha=0.5)
        areas = _MIN_MARKER_AREA + _MARKER_AREA_PER_SHARE * bins["share"]
        panel.scatter(x, bins["frequency"], s=areas, color=color, clip_on=False)
        panel.set_title(titles[condition])
        panel.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), xlabel="Probability of YES")
        panel.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
        if index % column_count == 0:
            panel.set_ylabel("Frequency of YES")
    note_omitted_conditions(axes, results, conditions)
    return axes
