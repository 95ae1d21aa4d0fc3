"""One endpoint's estimates and 95% intervals, from a study's stored summary or contrasts."""

import math
from functools import lru_cache
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from relayloop.bench.metrics.bootstrap import ESTIMATE_SUFFIXES, MIN_UNIT_COUNT
from relayloop.bench.metrics.intervals import EstimateStatistics, compute_interval
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.sim.results.reader import Results

ROUNDING_TOLERANCE = 1e-9
"""The largest difference between two values of an endpoint that counts as rounding error."""
_UPPER_QUANTILE = 0.975


def check_endpoint(results: Results, endpoint: str) -> None:
    """Raise `InputError` unless some condition of `results` has a value of `endpoint`."""
    summary = results.summary
    names = [name for name in summary.columns if f"{name}_low" in summary]
    if endpoint not in names:
        raise make_unknown_name_error("endpoint", endpoint, names)
    if summary[endpoint].isna().all():
        raise InputError(
            f"{results.directory}: no condition has a value of the endpoint {endpoint!r}; "
            "choose one that has values in summary.csv"
        )


@lru_cache(maxsize=4096)
def compute_reference_width(unit_count: int) -> float:
    """Return the width of the 95% interval of a mean of symmetric units with variance 1.

    >>> round(compute_reference_width(1_000_000), 5)
    0.00392
    """
    count, zero = np.array([float(unit_count)]), np.zeros(1)
    statistics = EstimateStatistics(
        value=zero,
        variance=1 / count,
        third_moment=zero,
        unit_count=count,
        effective_count=count,
        discrete_share=zero,
    )
    with np.errstate(invalid="ignore"):  # the range is infinite
        low, high = compute_interval(statistics, zero - np.inf, zero + np.inf)
    return float(high[0] - low[0])


def has_percentile_intervals(results: Results) -> bool:
    """Return whether a release before 0.4.0 wrote `results`, with too narrow intervals."""
    return "unit" not in results.summary


def select_estimates(
    results: Results, table: pd.DataFrame, endpoint: str, unit_counts: ArrayLike
) -> pd.DataFrame:
    """Return the columns `value`, `low` and `high` of `endpoint` for each row of `table`.

    `table` is the summary or the contrasts of `results`. A row whose element of `unit_counts` is
    below `MIN_UNIT_COUNT` has no interval. Percentile intervals are widened.
    """
    columns = [endpoint + suffix for suffix in ESTIMATE_SUFFIXES]
    value, low, high = table.reindex(columns=columns).to_numpy(dtype=float).T
    counts = np.asarray(unit_counts, dtype=int)
    if has_percentile_intervals(results):
        scale = np.array([_compute_widening(max(int(count), MIN_UNIT_COUNT)) for count in counts])
        low, high = value + scale * (low - value), value + scale * (high - value)
    low, high = np.where(counts >= MIN_UNIT_COUNT, [low, high], np.nan)
    return pd.DataFrame({"value": value, "low": low, "high": high}, index=table.index)


def _compute_widening(unit_count: int) -> float:
    """Return the ratio of the reference width to that of a percentile bootstrap interval."""
    bootstrap_error = math.sqrt(unit_count - 1) / unit_count
    percentile_width = 2 * NormalDist().inv_cdf(_UPPER_QUANTILE) * bootstrap_error
    return compute_reference_width(unit_count) / percentile_width
