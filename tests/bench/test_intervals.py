import numpy as np
import pandas as pd
import pytest
from scipy import stats

from perf.coverage import (
    TARGET_COVERAGE,
    iter_stored_populations,
    iter_synthetic_populations,
    measure_coverage,
)
from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT, MetricSums, compute_estimates
from relayloop.bench.metrics.definitions import NON_NEGATIVE, UNIT_INTERVAL, Metric
from relayloop.bench.metrics.intervals import Jackknife

SIGNED = Metric("Signed")
MAGNITUDE = Metric("Magnitude", bounds=NON_NEGATIVE)
RMS = Metric("RMS", is_rms=True, bounds=NON_NEGATIVE)
SHARE = Metric("Share", bounds=UNIT_INTERVAL)


def build_sums(metric, values, first_unit=0):
    units = first_unit + np.arange(len(values))
    return MetricSums.from_groups(pd.DataFrame({"x": values}), {"x": metric}, units, 0, 1)[0]


def estimate_interval(metric, values, baseline=None, first_baseline_unit=0):
    sums = [build_sums(metric, values)]
    if baseline is not None:
        sums.append(build_sums(metric, baseline, first_baseline_unit))
    estimates = compute_estimates(sums, [(0, None if baseline is None else 1)])
    return estimates.loc[0, ["x_low", "x_high"]].tolist()


@pytest.mark.parametrize("iter_populations", [iter_stored_populations, iter_synthetic_populations])
def test_intervals_reach_the_target_coverage_at_a_moderate_width(iter_populations):
    results = pd.DataFrame(
        {
            population.name: measure_coverage(population, MIN_UNIT_COUNT, 2000)
            for population in iter_populations()
        }
    ).T
    assert len(results) > 20
    assert results[~(results["coverage"] >= TARGET_COVERAGE)].to_dict("index") == {}
    assert results["t"].min() < 0.9
    assert results["width"].median() < 2


@pytest.mark.parametrize("is_rms", [False, True])
def test_influences_match_leaving_out_each_unit(is_rms):
    sums = np.random.default_rng(0).exponential(size=(9, 2, 1))

    def pool_sums(rows):
        return (rows[:, 0].sum() / rows[:, 1].sum()) ** (0.5 if is_rms else 1)

    expected = [pool_sums(sums) - pool_sums(np.delete(sums, unit, axis=0)) for unit in range(9)]
    jackknife = Jackknife.from_sums(sums, np.array([is_rms]), np.array(NON_NEGATIVE)[:, None])
    assert jackknife.value == pytest.approx([pool_sums(sums)])
    assert jackknife.influences[:, 0] == pytest.approx(np.sqrt(8 / 9) * np.array(expected))


@pytest.mark.parametrize("is_paired", [True, False])
def test_a_difference_converges_to_the_t_interval(is_paired):
    rng = np.random.default_rng(1)
    baseline = rng.exponential(size=50_000)
    values = baseline + rng.exponential(0.2, size=50_000)
    test = stats.ttest_rel if is_paired else stats.ttest_ind
    low, high = test(values, baseline).confidence_interval()
    actual = estimate_interval(MAGNITUDE, values, baseline, 0 if is_paired else 50_000)
    assert actual == pytest.approx([low, high], abs=0.02 * (high - low))


@pytest.mark.parametrize("metric", [SIGNED, MAGNITUDE, SHARE])
def test_an_interval_is_in_range_and_contains_the_t_interval(metric):
    rng = np.random.default_rng(2)
    for _ in range(50):
        values = rng.beta(*rng.uniform(0.1, 3, 2), rng.integers(8, 40))
        t_low, t_high = np.clip(stats.ttest_1samp(values, 0).confidence_interval(), *metric.bounds)
        low, high = estimate_interval(metric, values)
        assert metric.bounds[0] <= low <= t_low + 1e-12
        assert t_high - 1e-12 <= high <= metric.bounds[1]


@pytest.mark.parametrize("metric", [SIGNED, RMS, SHARE])
def test_swapping_the_sides_negates_the_interval(metric):
    values, baseline = np.random.default_rng(3).beta(0.5, 2, (2, 12))
    low, high = estimate_interval(metric, values, baseline[:10])
    assert estimate_interval(metric, baseline[:10], values) == pytest.approx([-high, -low])


@pytest.mark.parametrize("unit_count", [8, 13, 30])
def test_the_exact_binomial_coverage_reaches_the_target_at_every_rate(unit_count):
    counts = np.arange(unit_count + 1)
    outcomes = 1.0 * (np.arange(unit_count) < counts[:, None])
    low, high = np.transpose([estimate_interval(SHARE, row) for row in outcomes])
    rates = np.linspace(0, 1, 2001)[:, None]
    probabilities = stats.binom.pmf(counts, unit_count, rates)
    assert probabilities.sum(axis=1, where=(low <= rates) & (rates <= high)).min() >= 0.95


def test_equal_binary_outcomes_get_the_wilson_bound():
    # scipy uses a normal quantile, so choose the level at which it equals the t quantile.
    level = 2 * stats.norm.cdf(stats.t.ppf(0.975, 9)) - 1
    bound = stats.binomtest(0, 10).proportion_ci(level, method="wilson").high
    assert estimate_interval(SHARE, [0.0] * 10) == pytest.approx([0, bound])
    assert estimate_interval(SHARE, [1.0] * 10) == pytest.approx([1 - bound, 1])
    concordant = [0.0, 1.0] * 5
    assert estimate_interval(SHARE, concordant, concordant) == pytest.approx([-bound, bound])


@pytest.mark.parametrize("metric", [SIGNED, MAGNITUDE, RMS])
def test_an_unbounded_metric_that_is_always_zero_has_no_width(metric):
    assert estimate_interval(metric, [0.0] * 8) == [0, 0]
    assert estimate_interval(metric, [0.0] * 8, [0.0] * 8) == [0, 0]


@pytest.mark.filterwarnings("error")
def test_units_are_counted_for_each_metric_and_side():
    values = np.arange(float(MIN_UNIT_COUNT))
    table = pd.DataFrame({"full": values, "short": [np.nan, *values[1:]], "absent": np.nan})
    metrics = dict.fromkeys(table, SHARE) | {"full": SIGNED, "short": RMS}
    tables = [table, table[1:], table[:0]]
    sums = [MetricSums.from_table(rows.reset_index(), metrics, "index") for rows in tables]
    estimates = compute_estimates(sums, [(0, None), (0, 1), (1, 0), (2, None), (0, 2)])
    assert estimates["full_low"].notna().tolist() == [True, False, False, False, False]
    assert estimates["short"].notna().tolist() == [True, True, True, False, False]
    assert estimates.filter(regex="short_|absent").isna().all(axis=None)
