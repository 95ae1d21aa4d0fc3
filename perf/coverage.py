"""Measure how often the 95% intervals contain the true value: `python -m perf.coverage`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from relayloop.bench.metrics.bootstrap import (
    DEFAULT_REPLICATE_COUNT,
    MetricSums,
    compute_estimates,
    compute_percentile_interval,
    draw_counts,
)
from relayloop.bench.metrics.definitions import (
    LOOP_METRICS,
    METRICS,
    NON_NEGATIVE,
    UNIT_INTERVAL,
    FloatArray,
    Metric,
)

TARGET_COVERAGE = 0.92
_SEED = 2027
_UNIT_COUNTS = (8, 12, 20, 50, 200)
_TRIAL_COUNT = 4000
_POPULATION_SIZE = 100_000
_EVALUATIONS_DIRECTORY = Path(__file__).parents[1] / "docs/evaluations"
# lqet-1 and task-only-1 are omitted, because they served to develop the method.
_EVALUATIONS = ("lqet", "lqet-2", "task-only", "task-only-2", "all-views", "reader")
_EVALUATION_PAIRS = (("lqet", "task-only"), ("lqet-2", "task-only-2"), ("lqet", "all-views"))
_SIGNED = Metric("Signed")
_MAGNITUDE = Metric("Magnitude", bounds=NON_NEGATIVE)
_RMS = Metric("RMS", is_rms=True, bounds=NON_NEGATIVE)
_SHARE = Metric("Share", bounds=UNIT_INTERVAL)


@dataclass(frozen=True)
class Population:
    """A finite population of units, from which each trial samples with replacement."""

    name: str
    metric: Metric
    sides: list[FloatArray]
    """The sums, of shape (units, 2), of one condition, or of a condition and its baseline."""
    is_paired: bool = True

    def select_units(self, indices: np.ndarray) -> list[MetricSums]:
        """Return the sums of each side for `indices`, of shape (units, trials).

        Each trial is a metric of its own, so that one call estimates all trials.
        """
        unit_count, trial_count = indices.shape
        metrics = dict.fromkeys(map(str, range(trial_count)), self.metric)
        units = np.arange(unit_count)
        samples = []
        for side in self.sides:
            samples.append(MetricSums(metrics, side[indices].transpose(0, 2, 1).copy(), units))
            if not self.is_paired:
                indices, units = np.roll(indices, 1, axis=1), units + unit_count
        return samples


def iter_stored_populations() -> Iterator[Population]:
    """Yield each loop metric of the stored evaluations, and of pairs of them."""
    metrics = {name: METRICS[name] for name in LOOP_METRICS}
    sums = {}
    for name in _EVALUATIONS:
        runs = pd.read_parquet(_EVALUATIONS_DIRECTORY / name / "loop.parquet")
        sums[name] = MetricSums.from_table(runs.sort_values("run"), metrics, "family")
    for names in [*((name,) for name in _EVALUATIONS), *_EVALUATION_PAIRS]:
        for index, (metric_name, metric) in enumerate(metrics.items()):
            sides = [sums[name].sums[:, :, index] for name in names]
            yield Population(f"{' - '.join(names)}: {metric_name}", metric, sides)


def _build_population(
    name: str,
    metric: Metric,
    *values: FloatArray,
    weights: FloatArray | float = 1.0,
    is_paired: bool = True,
) -> Population:
    terms = [side**2 if metric.is_rms else side for side in values]
    sides = [np.column_stack(np.broadcast_arrays(side * weights, weights)) for side in terms]
    return Population(name, metric, sides, is_paired)


def iter_synthetic_populations() -> Iterator[Population]:
    """Yield symmetric, skewed and binary populations, and differences between such populations."""
    rng = np.random.default_rng(_SEED)
    normal, other_normal = rng.normal(size=(2, _POPULATION_SIZE))
    exponential, other_exponential = rng.exponential(size=(2, _POPULATION_SIZE))
    uniform, other_uniform = rng.random((2, _POPULATION_SIZE))
    lognormal = np.exp(normal)
    build = _build_population
    yield build("normal", _SIGNED, normal)
    yield build("exponential", _MAGNITUDE, exponential)
    yield build("exponential, bounds not declared", _SIGNED, exponential)
    yield build("lognormal(1)", _MAGNITUDE, lognormal)
    yield build("RMS of normal", _RMS, normal)
    yield build("RMS of exponential", _RMS, exponential)
    yield build("slope, normal errors", _SIGNED, 1 + other_normal / normal, weights=normal**2)
    yield build("slope, exponential ratios", _SIGNED, exponential, weights=normal**2)
    yield build("share, beta(0.5, 5)", _SHARE, rng.beta(0.5, 5, _POPULATION_SIZE))
    yield build("share of 9 runs, rate 0.05", _SHARE, rng.binomial(9, 0.05, _POPULATION_SIZE) / 9)
    for rate in (0.002, 0.02, 0.1, 0.3, 0.5, 0.95):
        yield build(f"binary, rate {rate}", _SHARE, 1.0 * (uniform < rate))
    yield build("paired exponential", _MAGNITUDE, exponential, other_exponential / 2)
    yield build("paired lognormal(1)", _MAGNITUDE, lognormal, np.exp(other_normal) / 2)
    yield build("paired RMS", _RMS, normal + other_normal, normal)
    yield build("unpaired exponential", _MAGNITUDE, exponential, exponential / 2, is_paired=False)
    for rate in (0.02, 0.2):
        sides = 1.0 * (uniform < 0.5 + rate), 1.0 * (uniform < 0.5)
        yield build(f"paired binary, {rate} discordant", _SHARE, *sides)
    sides = 1.0 * (uniform < 0.3), 1.0 * (other_uniform < 0.05)
    yield build("unpaired binary, 0.3 - 0.05", _SHARE, *sides, is_paired=False)


def iter_extreme_populations() -> Iterator[Population]:
    """Yield populations whose mean depends on values that a small sample often lacks."""
    rng = np.random.default_rng(_SEED)
    normal = rng.normal(size=_POPULATION_SIZE)
    is_rare = rng.random(_POPULATION_SIZE) < 0.1
    build = _build_population
    yield build("lognormal(1), bounds not declared", _SIGNED, np.exp(normal))
    yield build("lognormal(1.5)", _MAGNITUDE, np.exp(1.5 * normal))
    yield build("RMS of lognormal(1)", _RMS, np.exp(normal))
    yield build("magnitude, 0 in 90% of units", _MAGNITUDE, is_rare * np.abs(normal))
    yield build(
        "share near 0.9, but 0.1 in 10%", _SHARE, np.where(is_rare, 0.1, 0.9) + normal / 100
    )


def _subtract_sides(values: list[FloatArray]) -> FloatArray:
    return values[0] - values[1] if len(values) == 2 else values[0]


def _compute_bootstrap_interval(samples: list[MetricSums], *, is_paired: bool) -> FloatArray:
    rng = np.random.default_rng(_SEED)
    replicates = []
    for sums in samples:
        if not replicates or not is_paired:
            counts = draw_counts([len(sums.units)], DEFAULT_REPLICATE_COUNT, rng)
        replicates.append(sums.pool_units(counts))
    return compute_percentile_interval(_subtract_sides(replicates))


def _compute_t_margin(samples: list[MetricSums], population: Population) -> FloatArray:
    """Return half the width of the plain t interval, by the delta method for ratios and roots."""
    linearised = []
    for sums in samples:
        numerators, denominators = sums.sums[:, 0], sums.sums[:, 1]
        ratio = numerators.sum(axis=0) / denominators.sum(axis=0)
        values = (numerators - ratio * denominators) / denominators.mean(axis=0)
        if population.metric.is_rms:
            values /= 2 * np.sqrt(np.where(ratio > 0, ratio, 1))
        linearised.append(values)
    if population.is_paired:
        linearised = [_subtract_sides(linearised)]
    unit_count = len(linearised[0])
    variance = sum(values.var(axis=0, ddof=1) for values in linearised) / unit_count
    return stats.t.ppf(0.975, unit_count - 1) * np.sqrt(variance)


def measure_coverage(
    population: Population, unit_count: int, trial_count: int, *, with_bootstrap: bool = False
) -> dict[str, float]:
    """Sample `unit_count` units of `population` in each of `trial_count` seeded trials.

    Returns
    -------
    dict
        `coverage` is that of relayloop's intervals, among the trials that have one. `t` is that of
        the plain t interval, and `bootstrap`, if `with_bootstrap`, that of the percentile
        bootstrap. `width` is the median width of relayloop's interval over that of the t interval.
    """
    all_indices = np.arange(len(population.sides[0]))
    truth = _subtract_sides(
        [sums.pool_units() for sums in population.select_units(all_indices[:, None])]
    )
    rng = np.random.default_rng([_SEED, unit_count])
    samples = population.select_units(rng.choice(all_indices, (unit_count, trial_count)))
    estimates = compute_estimates(samples, [(0, 1 if len(samples) == 2 else None)])
    value, low, high = estimates.to_numpy().reshape(trial_count, 3).T
    has_interval = ~np.isnan(low)

    def compute_covered_share(low: FloatArray, high: FloatArray) -> float:
        tolerance = 1e-12  # for a population without variance
        return np.mean((low - tolerance <= truth) & (truth <= high + tolerance), where=has_interval)

    t_margin = _compute_t_margin(samples, population)
    has_width = has_interval & (t_margin > 1e-12)
    width_ratios = (high - low)[has_width] / (2 * t_margin[has_width])
    result = {
        "coverage": compute_covered_share(low, high),
        "t": compute_covered_share(value - t_margin, value + t_margin),
        "width": np.median(width_ratios) if has_width.any() else np.nan,
    }
    if with_bootstrap:
        interval = _compute_bootstrap_interval(samples, is_paired=population.is_paired)
        result["bootstrap"] = compute_covered_share(*interval)
    return result


def main() -> None:
    """Print the coverage and the relative width for each population and number of units."""
    print(f"{_TRIAL_COUNT:,} trials. Columns end in the number of units. Coverage is in percent.")
    groups = {
        "Stored loop runs": iter_stored_populations(),
        "Synthetic": iter_synthetic_populations(),
        "Extreme": iter_extreme_populations(),
    }
    for title, populations in groups.items():
        rows = {}
        for population in populations:
            results = {
                count: measure_coverage(
                    population, count, _TRIAL_COUNT, with_bootstrap=count == _UNIT_COUNTS[0]
                )
                for count in _UNIT_COUNTS
            }
            smallest = results[_UNIT_COUNTS[0]]
            row = {f"{key} {_UNIT_COUNTS[0]}": f"{smallest[key]:.1%}" for key in ("bootstrap", "t")}
            for count, result in results.items():
                marker = "*" if result["coverage"] < TARGET_COVERAGE else ""
                row[f"relayloop {count}"] = f"{marker}{result['coverage']:.1%}"
            row |= {f"width {count}": f"{result['width']:.2f}" for count, result in results.items()}
            rows[population.name] = row
        print(f"\n{title} (* is below {TARGET_COVERAGE:.0%})")
        print(pd.DataFrame.from_dict(rows, orient="index").to_string())


if __name__ == "__main__":
    main()
