"""Estimates with intervals, and the bootstrap of appendix C.5, computed from per-unit sums.

A unit is what is sampled independently, such as a family with all of its runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relayloop.bench.metrics.definitions import FloatArray, Metric
from relayloop.bench.metrics.intervals import EstimateStatistics, Jackknife, compute_interval

BOOTSTRAP_SEED = 20260829
DEFAULT_REPLICATE_COUNT = 2000
MIN_UNIT_COUNT = 8
"""The number of units that a metric needs for an interval."""
ESTIMATE_SUFFIXES = ("", "_low", "_high")
"""The column suffixes of a point estimate and of the two ends of its interval."""
_INTERVAL_QUANTILES = (0.025, 0.975)
# These two limits bound the memory use.
_MAX_COUNT_MATRIX_CELLS = 2**20
_MAX_CACHED_CELLS = 2**24

IntArray = NDArray[np.int64]
IndexPair = tuple[int, int | None]
"""The index of a `MetricSums`, and the index of the baseline to subtract from it, if any."""


@dataclass(frozen=True)
class MetricSums:
    """The numerators and denominators of several metrics, summed within each unit."""

    metrics: Mapping[str, Metric]
    sums: FloatArray
    """Shape (units, 2, metrics). The middle axis is the numerator, then the denominator."""
    units: IntArray
    """The id of each unit. Two `MetricSums` are paired by these ids."""

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, metrics: Mapping[str, Metric], unit_column: str
    ) -> Self:
        """Sum the `metrics` of `table` by `unit_column`. Unit ids follow first appearance."""
        unit_ids, _ = pd.factorize(table[unit_column])
        return cls.from_groups(table, metrics, unit_ids, group_ids=0, group_count=1)[0]

    @classmethod
    def from_groups(
        cls,
        table: pd.DataFrame,
        metrics: Mapping[str, Metric],
        unit_ids: IntArray,
        group_ids: IntArray | int,
        group_count: int,
    ) -> list[Self]:
        """Sum the metrics of several groups of rows in one pass.

        Parameters
        ----------
        table
            A column for each metric and for its weight.
        metrics
            The metrics by column name.
        unit_ids
            The non-negative id of each row's unit.
        group_ids
            The index of each row's group, or one index for all rows.
        group_count
            The number of groups, including any that have no rows.

        Returns
        -------
        list of MetricSums
            One for each group, with its units in ascending order.
        """
        stride = int(unit_ids.max(initial=0)) + 1
        # A key encodes the pair (group, unit), so sorted keys are contiguous by group.
        keys, key_indices = np.unique(np.int64(stride) * group_ids + unit_ids, return_inverse=True)
        sums = np.empty((len(keys), 2, len(metrics)))
        for metric_index, (name, metric) in enumerate(metrics.items()):
            numerators, denominators = metric.compute_terms(table, name)
            sums[:, 0, metric_index] = np.bincount(key_indices, numerators, len(keys))
            sums[:, 1, metric_index] = np.bincount(key_indices, denominators, len(keys))
        boundaries = np.searchsorted(keys, stride * np.arange(1, group_count))
        groups = zip(np.split(sums, boundaries), np.split(keys % stride, boundaries), strict=True)
        return [cls(metrics, group_sums, group_units) for group_sums, group_units in groups]

    def pool_units(self, counts: FloatArray | None = None) -> FloatArray:
        """Return each metric pooled over the units, or NaN where it has no values.

        With `counts` of shape (replicates, units), return one row of metrics for each replicate.
        """
        if counts is None:
            totals = self.sums.sum(axis=0)
        else:
            totals = np.tensordot(counts, self.sums, axes=1)
        with np.errstate(invalid="ignore"):
            means: FloatArray = totals[..., 0, :] / totals[..., 1, :]
        return np.sqrt(means, out=means, where=[metric.is_rms for metric in self.metrics.values()])

    def reindex_units(self, units: IntArray) -> Self:
        """Return the sums of `units` in that order, with zeros for any unit that is absent."""
        if np.array_equal(units, self.units):
            return self
        # An absent unit has the index -1, which selects the appended row of zeros.
        padded_sums = np.concatenate([self.sums, np.zeros((1, *self.sums.shape[1:]))])
        indices = pd.Index(self.units).get_indexer(pd.Index(units))
        return type(self)(self.metrics, padded_sums[indices], units)


def draw_counts(
    stratum_sizes: Sequence[int], replicate_count: int, rng: np.random.Generator
) -> FloatArray:
    """Resample units with replacement within each stratum.

    Parameters
    ----------
    stratum_sizes
        The number of units in each stratum. The units of a stratum are consecutive.
    replicate_count
        The number of bootstrap replicates.
    rng
        The source of the draws.

    Returns
    -------
    numpy.ndarray
        Shape (replicates, units): the number of times that each unit is drawn.
    """
    # The size and the first index of each unit's stratum.
    sizes = np.repeat(stratum_sizes, stratum_sizes)
    starts = np.repeat(np.cumsum(stratum_sizes) - stratum_sizes, stratum_sizes)
    unit_count = len(sizes)
    drawn_units = starts + (rng.random((replicate_count, unit_count)) * sizes).astype(int)
    flat_indices = drawn_units + unit_count * np.arange(replicate_count)[:, None]
    counts = np.bincount(flat_indices.ravel(), minlength=flat_indices.size)
    return counts.reshape(flat_indices.shape).astype(float)


def _resample_metrics(
    metric_sums: Sequence[MetricSums],
    stratum_sizes: Sequence[int],
    replicate_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Return shape (`metric_sums`, replicates, metrics). All use the same resampled units."""
    batch_size = max(1, _MAX_COUNT_MATRIX_CELLS // sum(stratum_sizes))
    values = np.empty((len(metric_sums), replicate_count, len(metric_sums[0].metrics)))
    for start in range(0, replicate_count, batch_size):
        counts = draw_counts(stratum_sizes, min(batch_size, replicate_count - start), rng)
        for index, sums in enumerate(metric_sums):
            values[index, start : start + batch_size] = sums.pool_units(counts)
    return values


def bootstrap_crossed_effects(
    baseline: Sequence[MetricSums],
    method: Sequence[MetricSums],
    stratum_sizes: Sequence[int],
    replicate_count: int,
    seed: int = BOOTSTRAP_SEED,
) -> FloatArray:
    """Resample the paired training seeds and, independently, the families.

    Parameters
    ----------
    baseline, method
        The sums for each training seed, in the same order of seeds and over the same families.
    stratum_sizes
        The number of families in each stratum.
    replicate_count
        The number of bootstrap replicates.
    seed
        The seed of the resampling.

    Returns
    -------
    numpy.ndarray
        Shape (replicates, metrics): the mean over training seeds of `method` minus `baseline`.
    """
    rng = np.random.default_rng(seed)
    seed_count = len(baseline)
    seed_weights = draw_counts([seed_count], replicate_count, rng) / seed_count
    values = _resample_metrics([*baseline, *method], stratum_sizes, replicate_count, rng)
    differences = values[seed_count:] - values[:seed_count]
    effects: FloatArray = np.einsum("rs,srm->rm", seed_weights, differences)
    return effects


def compute_percentile_interval(replicates: FloatArray) -> FloatArray:
    """Return the 2.5th and 97.5th percentiles of each column of `replicates`, ignoring NaN.

    The result has shape (2, columns), and interpolates linearly between order statistics.
    """
    sorted_values = np.sort(replicates.T)  # NaN sorts last
    last_valid_indices = np.maximum((~np.isnan(sorted_values)).sum(axis=1) - 1, 0)
    ranks = np.outer(_INTERVAL_QUANTILES, last_valid_indices)
    column_indices = range(len(sorted_values))
    below = sorted_values[column_indices, np.floor(ranks).astype(int)]
    above = sorted_values[column_indices, np.ceil(ranks).astype(int)]
    percentiles: FloatArray = below + (above - below) * (ranks % 1)
    return percentiles


def compute_estimates(
    metric_sums: Sequence[MetricSums], comparisons: Sequence[IndexPair]
) -> pd.DataFrame:
    """Estimate metrics, or differences between them, with the 95% intervals of `compute_interval`.

    Units that both sides of a comparison have are paired. The others are independent.

    Parameters
    ----------
    metric_sums
        The sums of the same metrics for each condition.
    comparisons
        Pairs of indices into `metric_sums`. The estimate is the first minus the second, or the
        first alone if the second is None.

    Returns
    -------
    pandas.DataFrame
        A row for each comparison, with the columns NAME, NAME_low and NAME_high for each metric.
        The interval is NaN if either side has fewer than `MIN_UNIT_COUNT` units. A unit counts for
        a metric only if its denominator is not 0.
    """
    metrics = metric_sums[0].metrics
    is_rms = np.array([metric.is_rms for metric in metrics.values()])
    bounds = np.array([metric.bounds for metric in metrics.values()], dtype=float).T
    is_difference = np.array([baseline is not None for _, baseline in comparisons])[:, None]
    span = bounds[1] - bounds[0]
    # A metric without values, or without variance, gives 0 / 0.
    with np.errstate(all="ignore"):
        statistics = _compute_statistics(metric_sums, comparisons, is_rms, bounds)
        interval = compute_interval(
            statistics,
            minimum=np.where(is_difference, -span, bounds[0]),
            maximum=np.where(is_difference, span, bounds[1]),
        )
    low, high = np.where(statistics.unit_count >= MIN_UNIT_COUNT, interval, np.nan)
    estimates = np.stack([statistics.value, low, high], axis=-1)
    columns = [name + suffix for name in metrics for suffix in ESTIMATE_SUFFIXES]
    return pd.DataFrame(estimates.reshape(len(comparisons), len(columns)), columns=columns)


def _compute_statistics(
    metric_sums: Sequence[MetricSums],
    comparisons: Sequence[IndexPair],
    is_rms: NDArray[np.bool_],
    bounds: FloatArray,
) -> EstimateStatistics:
    """Return the statistics of `comparisons`, each of shape (comparisons, metrics)."""
    max_cell_count = max(1, *(sums.sums.size for sums in metric_sums))

    @lru_cache(maxsize=max(2, _MAX_CACHED_CELLS // max_cell_count))
    def get_jackknife(index: int) -> Jackknife:
        return Jackknife.from_sums(metric_sums[index].sums, is_rms, bounds)

    statistics = np.empty((len(EstimateStatistics._fields), len(comparisons), len(is_rms)))
    # In this order, consecutive comparisons share a cached jackknife.
    for row in sorted(range(len(comparisons)), key=lambda row: comparisons[row][0]):
        index, baseline_index = comparisons[row]
        if baseline_index is None:
            statistics[:, row] = get_jackknife(index).compute_statistics()
            continue
        sides = metric_sums[index], metric_sums[baseline_index]
        if np.array_equal(sides[0].units, sides[1].units):
            jackknife, baseline = get_jackknife(index), get_jackknife(baseline_index)
        else:
            units = np.union1d(sides[0].units, sides[1].units)
            jackknife, baseline = (
                Jackknife.from_sums(side.reindex_units(units).sums, is_rms, bounds)
                for side in sides
            )
        statistics[:, row] = jackknife.compute_difference_statistics(baseline)
    return EstimateStatistics(*statistics)
