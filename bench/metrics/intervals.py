"""95% intervals from a jackknife over units, widened for skew and for rare outcomes.

`python -m perf.coverage` measures their coverage.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from relayloop.bench.metrics.definitions import FloatArray

_UPPER_PROBABILITY = 0.975
# The coefficients of `_compute_tail_shift`. They were chosen by simulation on other populations
# than those of `perf.coverage`, except the last: 3 covers only 91% of LQET's drift at 8 units.
_BASE_COEFFICIENT = 0.75
_IMBALANCE_COEFFICIENT = 7.0
_VARIATION_COEFFICIENT = 4.0


class EstimateStatistics(NamedTuple):
    """What the interval of an estimate depends on. The last axis of each array is the metric."""

    value: FloatArray
    variance: FloatArray
    third_moment: FloatArray
    """The sum of the cubed influences."""
    unit_count: FloatArray
    """The number of units with a denominator above 0. A difference has the smaller count."""
    effective_count: FloatArray
    """Kish's effective number of units, which is lower if their denominators differ."""
    discrete_share: FloatArray
    """The share of units that are at a bound of the metric, or equal on both sides."""


@dataclass(frozen=True)
class Jackknife:
    """Pooled metrics, and each unit's influence on them. The last axis is always the metric."""

    value: FloatArray
    influences: FloatArray
    """`value` minus the value without each unit, scaled so that the squares sum to the variance."""
    unit_values: FloatArray
    """Each unit's own value, or NaN if its denominator is 0."""
    unit_count: NDArray[np.int64]
    effective_count: FloatArray
    bound_share: FloatArray
    """The share of units whose own value is a bound of the metric."""

    @classmethod
    def from_sums(cls, sums: FloatArray, is_rms: NDArray[np.bool_], bounds: FloatArray) -> Self:
        """Leave out each unit of `sums` in turn.

        Parameters
        ----------
        sums
            Shape (units, 2, metrics): the numerators and the denominators.
        is_rms
            Whether each metric is the square root of its ratio.
        bounds
            Shape (2, metrics): the minimum and the maximum of each metric.
        """
        numerators, denominators = sums[:, 0], sums[:, 1]
        total, total_weight = sums.sum(axis=0)
        unit_count = np.count_nonzero(denominators, axis=0)
        value = total / total_weight
        unit_values = numerators / denominators
        influences = (numerators - value * denominators) / (total_weight - denominators)
        if is_rms.any():
            # sqrt(a) - sqrt(b) = (a - b) / (sqrt(a) + sqrt(b)), which avoids cancellation.
            without_unit = np.maximum(value[is_rms] - influences[:, is_rms], 0)
            value[is_rms] = np.sqrt(value[is_rms])
            unit_values[:, is_rms] = np.sqrt(unit_values[:, is_rms])
            root_sums = value[is_rms] + np.sqrt(without_unit)
            influences[:, is_rms] /= np.where(root_sums > 0, root_sums, 1)
        influences *= np.sqrt((unit_count - 1) / unit_count)
        effective_count = total_weight**2 / np.einsum("um,um->m", denominators, denominators)
        is_at_bound = (unit_values <= bounds[0]) | (unit_values >= bounds[1])
        bound_share = is_at_bound.sum(axis=0) / unit_count
        return cls(value, influences, unit_values, unit_count, effective_count, bound_share)

    def compute_statistics(self) -> EstimateStatistics:
        """Return the statistics of `value`."""
        return EstimateStatistics(
            self.value,
            *_sum_powers(self.influences),
            self.unit_count.astype(float),
            self.effective_count,
            self.bound_share,
        )

    def compute_difference_statistics(self, baseline: Self) -> EstimateStatistics:
        """Return the statistics of `value` minus that of `baseline`, which has the same units."""
        unit_count = np.minimum(self.unit_count, baseline.unit_count).astype(float)
        equal_share = (self.unit_values == baseline.unit_values).sum(axis=0) / unit_count
        return EstimateStatistics(
            self.value - baseline.value,
            *_sum_powers(self.influences - baseline.influences),
            unit_count,
            np.minimum(self.effective_count, baseline.effective_count),
            np.maximum(equal_share, np.maximum(self.bound_share, baseline.bound_share)),
        )


def _sum_powers(influences: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the sums over units of the squares and of the cubes of `influences`."""
    squares = influences * influences
    return squares.sum(axis=0), np.einsum("um,um->m", squares, influences)


def compute_interval(
    statistics: EstimateStatistics, minimum: FloatArray, maximum: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the two ends of each 95% interval.

    It contains the part of the jackknife t interval that is in range, and converges to it.

    Parameters
    ----------
    statistics
        The statistics of the estimates.
    minimum, maximum
        The range of each estimate, which may be infinite.
    """
    from scipy.special import stdtrit  # slow to import

    value = statistics.value
    t_quantile = np.asarray(stdtrit(statistics.unit_count - 1, _UPPER_PROBABILITY), np.float64)
    room_below = np.maximum(value - minimum, 0)
    room_above = np.maximum(maximum - value, 0)
    low = value - _compute_margin(statistics, t_quantile, -1, room_below, room_above)
    high = value + _compute_margin(statistics, t_quantile, 1, room_above, room_below)
    # A `value` that rounding has put out of range stays inside its interval.
    return np.maximum(low, np.minimum(minimum, value)), np.minimum(high, np.maximum(maximum, value))


def _compute_margin(
    statistics: EstimateStatistics,
    t_quantile: FloatArray,
    direction: int,
    distance: FloatArray,
    opposite_distance: FloatArray,
) -> FloatArray:
    """Return the distance from the estimate to the end of its interval in `direction`, 1 or -1.

    A sample that misses a tail underestimates the variance as well as the mean. So, as in Wilson's
    interval, the variance is that at the end of the interval. The margin m solves
    m^2 = t^2 (variance + m shift) (1 - m / distance), where `distance` is that to the bound in
    `direction`. For binary values, shift = distance / n, and this is Wilson's equation.
    """
    variance = statistics.variance
    binary_shift = distance / statistics.effective_count
    shift = np.minimum(_compute_tail_shift(statistics, direction, opposite_distance), binary_shift)
    is_bounded = np.isfinite(distance + opposite_distance)
    shift = np.where(is_bounded, shift + statistics.discrete_share * (binary_shift - shift), shift)
    quadratic = t_quantile**-2 + shift / distance
    linear = shift - variance / distance
    margin = (linear + np.sqrt(linear**2 + 4 * quadratic * variance)) / (2 * quadratic)
    # `margin` is NaN where `distance` is 0, and `fmax` ignores NaN.
    return np.asarray(np.fmax(margin, t_quantile * np.sqrt(variance)))


def _compute_tail_shift(
    statistics: EstimateStatistics, direction: int, opposite_distance: FloatArray
) -> FloatArray:
    """Return how far one more unit, from the tail in `direction`, would move the estimate.

    A sample can miss a tail entirely, so the shift is positive even without skew. It grows with
    skew in `direction`, with unequal denominators, and with the spread relative to
    `opposite_distance`, the distance to the bound on the other side. Each term is of order 1 / n or
    less, so it vanishes relative to the standard error.
    """
    variance, unit_count = statistics.variance, statistics.unit_count
    imbalance = np.sqrt(np.maximum(1 - statistics.effective_count / unit_count, 0))
    base_shift = np.sqrt(variance) * (
        _BASE_COEFFICIENT / np.sqrt(unit_count) + _IMBALANCE_COEFFICIENT * imbalance / unit_count
    )
    # Either ratio can be 0 / 0, and `fmax` ignores NaN.
    skew_shift = np.fmax(direction * statistics.third_moment / variance, 0)
    variation_shift = _VARIATION_COEFFICIENT * variance / opposite_distance
    return np.asarray(np.fmax(base_shift + skew_shift, variation_shift))
