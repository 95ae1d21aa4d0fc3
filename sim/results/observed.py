"""Pair the figures in a scenario's `[[observed]]` tables with the simulated endpoints."""

import math

import pandas as pd

from relayloop.sim.results.reader import Results
from relayloop.sim.scenario.design import LABEL_KEY

_SUFFIXES = ("", "_low", "_high")
_COLUMNS = [
    "endpoint",
    "condition",
    "status",
    "source",
    *(name + suffix for name in ("observed", "simulated") for suffix in _SUFFIXES),
]


def compare_with_observed(results: Results) -> pd.DataFrame:
    """Return a row for each observed figure and each condition that it names.

    Parameters
    ----------
    results
        A simulation study.

    Returns
    -------
    pandas.DataFrame
        `endpoint`, the index of the `condition`, `status`, `source`, and `observed` and `simulated`
        with `_low` and `_high`. It is empty if the scenario has no `[[observed]]` table.
    """
    summary = results.summary
    scenario = results.manifest.scenario
    labels = (
        summary[LABEL_KEY] if LABEL_KEY in summary else [scenario.get(LABEL_KEY)] * len(summary)
    )
    rows = []
    for figure in scenario.get("observed", ()):
        endpoint = figure["endpoint"]
        observed = [figure["value"], *(figure["interval"] or [math.nan, math.nan])]
        for index, label in enumerate(labels):
            if figure["condition"] in (None, label):
                simulated = [summary[endpoint + suffix][index] for suffix in _SUFFIXES]
                rows.append(
                    [endpoint, index, figure["status"], figure["source"], *observed, *simulated]
                )
    return pd.DataFrame(rows, columns=_COLUMNS)
