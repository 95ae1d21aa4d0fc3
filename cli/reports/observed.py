"""The part of a simulation's report that compares it with experiments."""

from functools import partial

import pandas as pd

from relayloop.cli.figures.observed import label_observed_rows, plot_observed
from relayloop.cli.formatting import format_estimate_cell, truncate_text
from relayloop.cli.reports.page import FigureSpec, Section
from relayloop.sim.results.reader import Results

_CAPTION = (
    "A figure is fitted if the scenario's parameters were estimated from some of the people behind "
    "it, and predicted if from none of them. The scenario states which, so the marks do not follow "
    "a change of its keys. Bars are 95% intervals: over people if observed, and over runs, at "
    "fixed parameters, if simulated."
)


def build_observed_table(results: Results) -> pd.DataFrame:
    """Return each observed figure beside the simulated one, as text. It may have no row."""
    rows = [
        {
            "Endpoint": row["endpoint"],
            "Condition": row["label"],
            "Source": truncate_text(row["source"]),
            "Status": row["status"],
            "Observed": format_estimate_cell(row, "observed"),
            "Simulated": format_estimate_cell(row, "simulated"),
        }
        for row in label_observed_rows(results).to_dict("records")
    ]
    return pd.DataFrame(rows).loc[:, lambda table: table.ne("").any()]


def list_observed_sections(results: Results) -> list[Section]:
    """Return the section on the scenario's observed figures, if it has any."""
    table = build_observed_table(results)
    if table.empty:
        return []
    figure = FigureSpec("observed", partial(plot_observed, results))
    return [Section("Beside the experiment", [_CAPTION], figure, table)]
