"""The figure of a training run's losses."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from relayloop.cli.figures.canvas import TargetAxes, add_shared_legend, create_panels, use_style
from relayloop.cli.figures.palette import SERIES_COLORS
from relayloop.train.history import HISTORY_FILE

_UNITS = {
    "score": "log odds (smooth L1)",
    "task": "nats",
    "invariance": "squared log odds (Huber)",
    "update": "squared log odds (Huber)",
    "order": "squared log odds (Huber)",
}
"""The unit of each loss component, in the order of the panels."""
_SMOOTHING_WINDOWS_PER_RUN = 40


def read_losses(adapter_directory: str | Path, split: str) -> pd.DataFrame:
    """Return an adapter's loss components by step, for the `split` "train" or "validation"."""
    history = pd.read_csv(Path(adapter_directory, HISTORY_FILE))
    rows = history[history["split"] == split].set_index("step")
    return rows.filter(list(_UNITS))


@use_style
def plot_losses(adapter_directory: str | Path, ax: TargetAxes = None) -> list[Axes]:
    """Plot each unweighted loss component against the update.

    The validation losses include all of LQET's components, whatever the training objective.

    Parameters
    ----------
    adapter_directory
        The output directory of `train`.
    ax
        The axes to draw into, one for each panel. By default a new figure.

    Returns
    -------
    list of Axes
        A panel for each component.

    Raises
    ------
    InputError
        If `ax` holds the wrong number of axes.
    """
    training = read_losses(adapter_directory, "train")
    validation = read_losses(adapter_directory, "validation")
    window = max(1, len(training) // _SMOOTHING_WINDOWS_PER_RUN)
    component_count = len(training.columns)
    axes = create_panels(component_count, ax, max_columns=4 if component_count <= 4 else 3)
    for panel, component in zip(axes, training.columns, strict=True):
        smoothed = training[component].rolling(window, min_periods=1).mean()
        panel.plot(smoothed, color=SERIES_COLORS[0], label=f"training, mean of {window} updates")
        panel.plot(validation[component], "o", color=SERIES_COLORS[2], label="validation")
        panel.set(title=f"{component} loss", xlabel="Update", ylabel=_UNITS[component])
        panel.set_ylim(bottom=None if component == "task" else 0)
    add_shared_legend(axes)
    return axes
