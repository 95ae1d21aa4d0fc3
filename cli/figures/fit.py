"""Held-out people's answers beside a fitted rule's predictions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from relayloop.cli.figures.canvas import (
    TargetAxes,
    add_note,
    add_shared_legend,
    create_panels,
    use_style,
)
from relayloop.cli.figures.palette import AGENT_COLORS, SERIES_COLORS
from relayloop.cli.formatting import format_list, shorten_labels
from relayloop.sim.fitting.fit import Fit
from relayloop.sim.fitting.scoring import estimate_mean

_BIN_COUNT = 9
_MAX_CONDITION_PANELS = 6
_OBSERVED_COLOR = AGENT_COLORS["human"]
_PREDICTED_COLOR = SERIES_COLORS[0]


@use_style
def plot_fit(fit: Fit, ax: TargetAxes = None) -> list[Axes]:
    """Plot held-out people's answers, with 95% intervals, and what the rule predicted for them.

    Parameters
    ----------
    fit
        The result of `sim.fit`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        The mean change, the share unmoved and the share who switch sides, against the predicted
        change. For a learning rule, the mean answer over time in each of up to 6 conditions.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    rows = fit.predictions
    if fit.model.kind == "learning":
        conditions = list(rows.groupby("condition"))
        titles = shorten_labels(str(condition) for condition, _ in conditions)
        axes = create_panels(min(len(conditions), _MAX_CONDITION_PANELS), ax, sharey=True)
        for panel, title, (_, selected) in zip(axes, titles, conditions, strict=False):
            _draw_bins(panel, selected, selected["index"] + 1, "answer", "mean")
            panel.set(title=title, xlabel="Trial")
        axes[0].set_ylabel("Mean answer before advice")
        if omitted_titles := titles[len(axes) :]:
            add_note(axes, f"Conditions not drawn: {format_list(omitted_titles)}.")
    else:
        rows = rows.assign(
            change=rows["answer"] - rows["before"], shift=rows["mean"] - rows["before"]
        )
        panels = {
            "Mean change in probability": ("change", "shift"),
            "Share unmoved": ("is_unmoved", "unmoved"),
            "Share who switch sides": ("is_switched", "switched"),
        }
        axes = create_panels(len(panels), ax)
        for panel, (label, columns) in zip(axes, panels.items(), strict=True):
            _draw_bins(panel, rows, rows["shift"], *columns)
            panel.set(xlabel="Predicted mean change", ylabel=label)
    handles = {
        "Held-out people": Line2D([], [], color=_OBSERVED_COLOR, marker="o", linestyle=""),
        "Predicted": Line2D([], [], color=_PREDICTED_COLOR),
    }
    add_shared_legend(axes, handles)
    return axes


def _draw_bins(
    panel: Axes, rows: pd.DataFrame, x_values: Iterable[float], observed: str, predicted: str
) -> None:
    """Draw the means of two columns in bins of about equal size. Equal `x_values` share a bin."""
    x = pd.Series(x_values, index=rows.index)
    bins = np.floor(x.rank() / (len(x) + 1) * _BIN_COUNT)
    estimates = [
        estimate_mean(group[observed].astype(float), group["person"])
        for _, group in rows.groupby(bins)
    ]
    means, lower, upper = np.clip(estimates, -1 if observed == "change" else 0, 1).T
    centres = x.groupby(bins).mean()
    panel.plot(centres, rows[predicted].groupby(bins).mean(), ".-", color=_PREDICTED_COLOR)
    panel.vlines(centres, lower, upper, color=_OBSERVED_COLOR, alpha=0.6)
    panel.plot(centres, means, "o", color=_OBSERVED_COLOR)
