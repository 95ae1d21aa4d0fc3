"""The table and the figure that `relayloop train` produces when it finishes."""

from pathlib import Path

import pandas as pd

from relayloop.cli.figures.canvas import draw_offscreen, save
from relayloop.cli.figures.losses import plot_losses, read_losses
from relayloop.cli.formatting import format_number


def build_validation_table(adapter_directory: Path) -> pd.DataFrame:
    """Return the formatted validation losses of the adapter in `adapter_directory`."""
    table = read_losses(adapter_directory, "validation").map(lambda loss: format_number(loss, 5))
    return table.add_suffix(" loss").reset_index(names="Validation at update")


@draw_offscreen()
def write_loss_curves(adapter_directory: Path) -> Path:
    """Write `losses.pdf` and `losses.png` into `adapter_directory`, and return the PNG file."""
    return save(plot_losses(adapter_directory), adapter_directory / "losses")
