"""Calibration: how far stated probabilities are from the frequency of YES, over many runs."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset as ds

from relayloop.bench.metrics.bootstrap import IntArray, MetricSums, compute_estimates
from relayloop.bench.metrics.definitions import UNIT_INTERVAL, FloatArray, Metric
from relayloop.sim.endpoints.definitions import CALIBRATION_ERROR, HUMANS

BIN_COUNT = 10

# These terms are signed, so the metric has no bounds.
_METRICS = {CALIBRATION_ERROR: Metric("Calibration error")}


class CalibrationSums(NamedTuple):
    """Two estimates of the expected calibration error, whose expectations enclose it.

    Both sum each bin's probability minus truth, times a sign for the bin.
    """

    lower: MetricSums
    """Each unit takes the signs from the earlier units, so noise adds nothing on average."""
    upper: MetricSums
    """The signs come from all units. This is the usual estimate, which noise inflates."""


class _Forecasts(NamedTuple):
    row_indices: IntArray
    probabilities: FloatArray
    truths: FloatArray
    bins: IntArray


def build_population_filter(population: str) -> Any:
    """Return the expression that selects the rows of `group_runs` in `population`."""
    is_human = ds.field("kind") == "human"
    return is_human if population == HUMANS else ~is_human


def read_population_forecasts(
    group_runs: Any, population: str, runs: range, unit_ids: IntArray
) -> tuple[Any, IntArray]:
    """Return the rows with the final probabilities of `population`, and the unit of each row.

    Parameters
    ----------
    group_runs
        The dataset of that table.
    population
        `HUMANS` or `MODELS`.
    runs, unit_ids
        The run numbers to read, and the unit of each.
    """
    row_filter = (
        (ds.field("run") >= runs.start)
        & (ds.field("run") < runs.stop)
        & ds.field("probabilities").is_valid()
        & build_population_filter(population)
    )
    rows = group_runs.to_table(["run", "episode", "probabilities", "truth"], filter=row_filter)
    rows = rows.sort_by([("run", "ascending"), ("episode", "ascending")])
    return rows, unit_ids[rows["run"].to_numpy() - runs.start]


def _flatten_forecasts(rows: Any) -> _Forecasts:
    """Return each probability in the Arrow table `rows` of `group_runs`, with its truth and bin."""
    lists = rows["probabilities"].combine_chunks()
    row_indices = np.asarray(pc.list_parent_indices(lists), dtype=np.int64)
    probabilities = np.asarray(pc.list_flatten(lists), dtype=float)
    truths = np.asarray(rows["truth"], dtype=float)[row_indices]
    bins = np.minimum(probabilities * BIN_COUNT, BIN_COUNT - 1).astype(np.int64)
    return _Forecasts(row_indices, probabilities, truths, bins)


def sum_calibration(
    rows: Any, unit_ids: IntArray, cell_ids: IntArray, cell_count: int
) -> list[CalibrationSums]:
    """Return the sums of each cell.

    Parameters
    ----------
    rows
        An Arrow table with the columns `probabilities` and `truth`.
    unit_ids, cell_ids
        The unit and the cell of each row.
    cell_count
        The number of cells, including any that have no rows.
    """
    forecasts = _flatten_forecasts(rows)
    stride = int(unit_ids.max(initial=0)) + 1
    keys, key_by_row = np.unique(stride * cell_ids + unit_ids, return_inverse=True)
    key_indices = key_by_row[forecasts.row_indices]
    counts = np.bincount(key_indices, minlength=len(keys))
    residuals = np.bincount(
        key_indices * BIN_COUNT + forecasts.bins,
        forecasts.probabilities - forecasts.truths,
        len(keys) * BIN_COUNT,
    ).reshape(-1, BIN_COUNT)
    boundaries = np.searchsorted(keys, stride * np.arange(1, cell_count))
    parts = (np.split(values, boundaries) for values in (residuals, counts, keys % stride))
    return [_sum_cell(*cell) for cell in zip(*parts, strict=True)]


def _sum_cell(residuals: FloatArray, counts: IntArray, units: IntArray) -> CalibrationSums:
    def create_sums(totals: FloatArray) -> MetricSums:
        terms = (np.sign(totals) * residuals).sum(axis=1)
        return MetricSums(_METRICS, np.stack([terms, counts], axis=1)[..., None], units)

    earlier_totals = np.zeros_like(residuals)
    earlier_totals[1:] = residuals[:-1].cumsum(axis=0)
    return CalibrationSums(create_sums(earlier_totals), create_sums(residuals.sum(axis=0)))


def estimate_calibration(
    cells: list[CalibrationSums], comparisons: list[tuple[int, int | None]]
) -> pd.DataFrame:
    """Return the calibration error of each of `comparisons`, as `compute_estimates` would.

    The value is the usual estimate. Each end of the interval uses the estimates that are biased
    toward that end, so the interval of a calibrated agent reaches 0.
    """
    sums = [estimate for cell in cells for estimate in cell]
    # The sides of the value, the low end and the high end. Side 1 is `upper`.
    sides = [(1, 1), (0, 1), (1, 0)]
    pairs = [
        (2 * index + side, None if baseline is None else 2 * baseline + baseline_side)
        for index, baseline in comparisons
        for side, baseline_side in sides
    ]
    estimates = compute_estimates(sums, pairs)
    values, lows, highs = (
        estimates[column].to_numpy()[offset :: len(sides)]
        for offset, column in enumerate(estimates.columns)
    )
    limits = np.array([1.0 if baseline is None else np.inf for _, baseline in comparisons])
    columns = [values, np.maximum(lows, 1 - limits), np.minimum(highs, limits)]
    return pd.DataFrame(dict(zip(estimates.columns, columns, strict=True)))


def compute_reliability(rows: Any, unit_ids: IntArray) -> pd.DataFrame:
    """Return a row for each bin of probability in `rows`, whose units are `unit_ids`.

    The columns are `bin`, its `share` of all beliefs, their mean `probability`, and the `frequency`
    of YES with its interval.
    """
    forecasts = _flatten_forecasts(rows)
    table = pd.DataFrame({"probability": forecasts.probabilities, "frequency": forecasts.truths})
    metrics = {"frequency": Metric("Frequency of YES", "share of beliefs", bounds=UNIT_INTERVAL)}
    units = unit_ids[forecasts.row_indices]
    sums = MetricSums.from_groups(table, metrics, units, forecasts.bins, BIN_COUNT)
    estimates = compute_estimates(sums, [(index, None) for index in range(BIN_COUNT)])
    probabilities = table["probability"].groupby(forecasts.bins)
    bins = pd.DataFrame(
        {"share": probabilities.size() / len(table), "probability": probabilities.mean()}
    )
    return bins.join(estimates).rename_axis("bin").reset_index()
