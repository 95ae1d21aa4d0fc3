"""Pool runs into cells, such as conditions or groups, and estimate their endpoints."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relayloop.bench.metrics.bootstrap import (
    ESTIMATE_SUFFIXES,
    IndexPair,
    IntArray,
    MetricSums,
    compute_estimates,
)
from relayloop.bench.metrics.definitions import Metric
from relayloop.sim.endpoints.definitions import CALIBRATION_ERROR
from relayloop.sim.results.calibration import (
    CalibrationSums,
    estimate_calibration,
    sum_calibration,
)


class AssignedRows(NamedTuple):
    """An Arrow table, with the unit and the cell of each row."""

    rows: Any
    unit_ids: IntArray
    cell_ids: IntArray


class Cell(NamedTuple):
    """The sums of one cell's finished runs, by unit."""

    sums: MetricSums
    calibration: CalibrationSums
    failed_units: IntArray
    """The units in which any run of the cell's condition failed."""

    def drop_units(self, units: IntArray) -> "Cell":
        """Return this cell without `units`."""
        sums, lower, upper = (
            sums.reindex_units(np.setdiff1d(sums.units, units))
            for sums in (self.sums, *self.calibration)
        )
        return Cell(sums, CalibrationSums(lower, upper), self.failed_units)


def sum_cells(
    values: AssignedRows,
    forecasts: AssignedRows,
    metrics: Mapping[str, Metric],
    failed_units: Sequence[IntArray],
) -> list[Cell]:
    """Return a cell for each entry of `failed_units`.

    `values` has a column for each of `metrics` but the calibration error, which is computed from
    `forecasts`.
    """
    run_metrics = {name: metric for name, metric in metrics.items() if name != CALIBRATION_ERROR}
    weights = [metric.weight_column for metric in metrics.values() if metric.weight_column]
    table = values.rows.select([*run_metrics, *weights]).to_pandas()
    cell_count = len(failed_units)
    sums = MetricSums.from_groups(table, run_metrics, values.unit_ids, values.cell_ids, cell_count)
    calibrations = sum_calibration(*forecasts, cell_count)
    return list(map(Cell, sums, calibrations, failed_units))


def estimate_cells(cells: Sequence[Cell], metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Return a row for each of `cells`, with its `units` and the estimates of `metrics`."""
    estimates = _estimate_comparisons(
        cells, [(index, None) for index in range(len(cells))], metrics
    )
    return pd.DataFrame({"units": [len(cell.sums.units) for cell in cells]}).join(estimates)


def estimate_differences(
    cells: Sequence[Cell], pairs: Sequence[tuple[int, int]], metrics: Mapping[str, Metric]
) -> pd.DataFrame:
    """Return a row for each of the `pairs` of indices into `cells`: the first minus the second.

    A unit in which a run failed on either side is dropped from both, and counted in
    `dropped_units`. `paired_units` counts the remaining units that both sides have.
    """
    cells = list(cells)
    comparisons: list[IndexPair] = []
    counts = []
    for pair in pairs:
        first, second = (cells[index] for index in pair)
        dropped = np.union1d(first.failed_units, second.failed_units)
        if len(dropped):
            first, second = first.drop_units(dropped), second.drop_units(dropped)
            pair = len(cells), len(cells) + 1
            cells += [first, second]
        comparisons.append(pair)
        paired = np.intersect1d(first.sums.units, second.sums.units, assume_unique=True)
        counts.append((len(paired), len(dropped)))
    table = pd.DataFrame(counts, columns=["paired_units", "dropped_units"], dtype=int)
    return table.join(_estimate_comparisons(cells, comparisons, metrics))


def _estimate_comparisons(
    cells: Sequence[Cell], comparisons: list[IndexPair], metrics: Mapping[str, Metric]
) -> pd.DataFrame:
    columns = [name + suffix for name in metrics for suffix in ESTIMATE_SUFFIXES]
    if not comparisons:
        return pd.DataFrame(columns=columns, dtype=float)
    estimates = compute_estimates([cell.sums for cell in cells], comparisons)
    calibration = estimate_calibration([cell.calibration for cell in cells], comparisons)
    return estimates.join(calibration)[columns]
