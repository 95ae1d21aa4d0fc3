"""Print results to standard output and errors to standard error. Text is never parsed as markup."""

import sys
from typing import Any, NoReturn

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from relayloop.bench.scorer import Scorer
from relayloop.bench.scorer_description import PrecisionNoise
from relayloop.cli.formatting import remove_control_characters
from relayloop.common.study_directory import StudyDirectory
from relayloop.models.readouts.readout import Readout

_MAX_COLUMN_PADDING = 3


def print_lines(*lines: str) -> None:
    """Print each of `lines`, without control characters."""
    for line in lines:
        print(remove_control_characters(line))


def print_table(frame: pd.DataFrame) -> None:
    """Print `frame` in full, even on a narrow terminal. Headers wrap to the width of the cells."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    rows = [list(map(remove_control_characters, row)) for row in frame.itertuples(index=False)]
    table_width = 0
    for index, header in enumerate(map(remove_control_characters, frame.columns)):
        cell_lines = [line for row in rows for line in row[index].split("\n")]
        width = max(map(len, [*header.split(), *cell_lines]), default=0)
        table.add_column(Text(header), width=width, justify="left" if index == 0 else "right")
        table_width += width + _MAX_COLUMN_PADDING
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=table_width).print(table, "")


def exit_with_error(error: Exception, status: int) -> NoReturn:
    """Print the message of `error`, and exit with `status`."""
    print(f"error: {remove_control_characters(error)}", file=sys.stderr)
    sys.exit(status)


def exit_if_unfinished(results: StudyDirectory[Any]) -> None:
    """Exit with status 0 if other shards of `results` are incomplete."""
    if not results.finished:
        print_lines(f"This shard is done. The last one to finish sums up {results.directory}.")
        sys.exit(0)


def warn_of_precision_noise(scorer: Scorer) -> None:
    """Print the precision noise of `scorer`, if it is a local model in a reduced precision."""
    if noise := _measure_precision_noise(scorer):
        from relayloop.cli.reports.scorers import describe_precision_noise

        print(describe_precision_noise(noise), file=sys.stderr)


def _measure_precision_noise(scorer: Scorer) -> PrecisionNoise | None:
    # Importing `LocalModel` imports torch, which takes seconds. A local model has already done so.
    if not isinstance(scorer, Readout) or "torch" not in sys.modules:
        return None
    from relayloop.models.local.local_model import LocalModel

    if isinstance(scorer.model, LocalModel) and scorer.model.precision_noise:
        return PrecisionNoise(**scorer.model.precision_noise)
    return None
