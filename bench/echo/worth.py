"""The worth of an echo: the number of independent observations that has the same effect.

Dividing the effect of echoes by that of independent observations is right only for a linear
response. Here the echoes are located on the system's own response curve, which may have any
increasing shape. `python -m perf.echo_coverage` measures the coverage of the intervals.
"""

import math
from typing import NamedTuple

import numpy as np

from relayloop.bench.metrics.bootstrap import MetricSums, compute_estimates
from relayloop.bench.metrics.definitions import FloatArray, Metric

ROUNDING_TOLERANCE = 1e-9
"""A smaller change in log odds or probability is treated as floating-point error."""

_TAIL_WORTHS = np.geomspace(1.05, 1000, 60)
_CANDIDATE_WORTHS = np.concatenate([-_TAIL_WORTHS, np.arange(-50, 101) / 50, 1 + _TAIL_WORTHS])


class Estimate(NamedTuple):
    """A value and its 95% interval. Each is NaN if it is not known."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def estimate_change(
    values: FloatArray, baseline: FloatArray, bounds: tuple[float, float]
) -> Estimate:
    """Estimate the mean of `values` minus `baseline`. Both have one value in `bounds` per set."""
    [row] = _estimate_differences(values[:, None], baseline[:, None], bounds)
    return Estimate(*map(float, row))


def estimate_worth(echoed: FloatArray, curves: FloatArray, bounds: tuple[float, float]) -> Estimate:
    """Find the worth w at which k echoes have the mean effect of k * w independent observations.

    The interval spans every w at which the paired difference is compatible with 0, as in Fieller's
    method. So it is wide where the curve is flat.

    Parameters
    ----------
    echoed
        Shape (sets,): the belief with k echoes.
    curves
        Shape (sets, k + 1): the beliefs with 0 to k added independent observations.
    bounds
        The minimum and maximum of a belief.

    Returns
    -------
    Estimate
        All NaN unless k independent observations raise the belief, with an interval above 0.
        `value` alone is NaN if several worths match, as for a system that has saturated.
    """
    if not estimate_change(curves[:, -1], curves[:, 0], bounds).low > ROUNDING_TOLERANCE:
        return Estimate()
    measured_worths = np.arange(curves.shape[1]) / (curves.shape[1] - 1)
    worths = np.union1d(_CANDIDATE_WORTHS, measured_worths)
    expected = _interpolate_curves(curves, measured_worths, worths)
    observed = np.broadcast_to(echoed[:, None], expected.shape)
    estimates = _estimate_differences(observed, expected, bounds)
    estimates[np.abs(estimates) < ROUNDING_TOLERANCE] = 0
    difference, low, high = estimates.T
    first_match = _find_first_zero(worths, difference)
    last_match = _find_first_zero(worths[::-1], -difference[::-1])
    is_unique = abs(last_match - first_match) < ROUNDING_TOLERANCE
    return Estimate(
        first_match if is_unique else math.nan,
        _find_first_zero(worths, low),
        _find_first_zero(worths[::-1], -high[::-1]),
    )


def _interpolate_curves(
    curves: FloatArray, measured_worths: FloatArray, worths: FloatArray
) -> FloatArray:
    """Return each set's belief at `worths`. Beyond 0 and 1, a curve keeps its mean slope."""
    inside = np.array([np.interp(worths, measured_worths, curve) for curve in curves])
    outside = np.outer(curves[:, -1] - curves[:, 0], worths - np.clip(worths, 0, 1))
    return np.asarray(inside + outside)


def _find_first_zero(worths: FloatArray, values: FloatArray) -> float:
    """Return the first worth at which the piecewise linear `values` are at most 0.

    It is infinite if that lies beyond either end of `worths`.
    """
    indices = np.flatnonzero(values <= 0)
    if len(indices) == 0:
        return math.copysign(math.inf, worths[-1])
    index = indices[0]
    if index == 0:
        return math.copysign(math.inf, worths[0])
    segment = [index, index - 1]
    return float(np.interp(0, values[segment], worths[segment]))


def _estimate_differences(
    values: FloatArray, baselines: FloatArray, bounds: tuple[float, float]
) -> FloatArray:
    """Return shape (columns, 3): each column's mean difference over the sets, and its interval."""
    set_count, column_count = values.shape
    metrics = dict.fromkeys(map(str, range(column_count)), Metric("Belief", bounds=bounds))
    sums = [
        MetricSums(metrics, np.stack([side, np.ones(side.shape)], axis=1), np.arange(set_count))
        for side in (values, baselines)
    ]
    return compute_estimates(sums, [(0, 1)]).to_numpy(copy=True).reshape(column_count, 3)
