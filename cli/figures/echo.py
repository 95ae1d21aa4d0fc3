"""The figure of the echo study."""

import numpy as np
from matplotlib.axes import Axes

from relayloop.bench.echo.analysis import EchoStudy
from relayloop.bench.echo.matched_sets import CUES, INDEPENDENT, NO_CUE
from relayloop.cli.figures.canvas import (
    TargetAxes,
    add_shared_legend,
    create_panels,
    list_row_positions,
    use_style,
)
from relayloop.cli.figures.palette import LINE_STYLES, SERIES_COLORS

_WORTH_LIMITS = (-2.0, 3.0)
"""The widest range of the worth axis. A longer interval runs off the panel."""
_MARGIN = 0.15
_MIN_CHANGE_LIMIT = 0.05


@use_style
def plot_echoes(study: EchoStudy, ax: TargetAxes = None) -> list[Axes]:
    """Plot the worth of an echo by cue, and the changes in belief from which it is computed.

    Parameters
    ----------
    study
        The result of `measure_echoes` or `bench.read_echo_study`.
    ax
        The two axes to draw into. By default a new figure.

    Returns
    -------
    list of Axes
        The panel of worths, and the panel of changes.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    axes = create_panels(2, ax, row_height=2.8, width=8.5)
    _draw_worths(axes[0], study)
    _draw_changes(axes[1], study)
    add_shared_legend(axes)
    return axes


def _draw_worths(panel: Axes, study: EchoStudy) -> None:
    summary = study.summary
    bounds = summary[["worth_low", "worth_high"]].to_numpy().clip(*_WORTH_LIMITS)
    positions = list_row_positions(len(CUES))
    for index, row in enumerate(summary.to_dict("records")):
        color, position = SERIES_COLORS[index], positions[index]
        if np.isnan(row["worth_low"]):
            panel.text(0.5, position, row["verdict"], ha="center", va="center")
            continue
        low, high = row["worth_low"], row["worth_high"]
        panel.hlines(
            position, max(low, _WORTH_LIMITS[0] - 1), min(high, _WORTH_LIMITS[1] + 1), color
        )
        panel.plot(row["worth"], position, marker=LINE_STYLES[index].marker, color=color)
    panel.axvline(0, color="black", linestyle="--", linewidth=0.8, zorder=0)
    panel.axvline(1, color="0.8", linewidth=0.8, zorder=0)
    panel.set_yticks(positions, [f"{cue}\n(not judged)" if cue == NO_CUE else cue for cue in CUES])
    panel.set(
        title="Worth of one echo, by cue",
        xlabel="Independent observations (0 is right)",
        xlim=(np.nanmin([0, *bounds.flat]) - _MARGIN, np.nanmax([1, *bounds.flat]) + _MARGIN),
        ylim=(0.5 - len(CUES), 0.5),
    )


def _draw_changes(panel: Axes, study: EchoStudy) -> None:
    changes = study.changes.set_index("condition")
    echo_count = study.manifest.echoes
    curve = changes.loc[[INDEPENDENT]]
    bounds = curve["change_low"], curve["change_high"]
    panel.fill_between(curve["added"], *bounds, color="0.88", linewidth=0, zorder=-1)
    panel.plot(curve["added"], curve["change"], "k.-", label="independent observations")
    for index, row in enumerate(changes.loc[list(CUES)].to_dict("records")):
        position = echo_count * (1.15 + 0.07 * index)
        color, marker = SERIES_COLORS[index], LINE_STYLES[index].marker
        panel.vlines(position, row["change_low"], row["change_high"], color)
        panel.plot(position, row["change"], marker, color=color, label=CUES[index])
    panel.axhline(0, color="black", linestyle="--", linewidth=0.8, zorder=0)
    counts = range(echo_count + 1)
    panel.set_xticks([*counts, echo_count * 1.29], [*map(str, counts), "echoes"])
    bottom, top = panel.get_ylim()
    panel.set(
        title=f"Response to independent observations, and to {echo_count} echoes",
        xlabel="Independent observations added",
        ylabel=f"Change in belief ({study.scale})",
        ylim=(min(bottom, -_MIN_CHANGE_LIMIT), max(top, _MIN_CHANGE_LIMIT)),
    )
