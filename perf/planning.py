"""Measure the widths that `plan_sample_size` obtains, and the coverage of `find_crossings`.

Run `python -m perf.planning sizes`, `reruns` or `crossings`. Each is seeded.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from relayloop import sim
from relayloop.bench.metrics.bootstrap import MetricSums, compute_estimates
from relayloop.bench.metrics.definitions import Metric
from relayloop.sim.results.manifest import SimulationManifest

POSITIONS = np.linspace(0, 1, 21)
TRUE_CROSSING = 0.501
"""Just past a swept value, where an interval between swept values has the least margin."""
UNBOUNDED = (-np.inf, np.inf)
BOUNDS = {"exponential": (0, np.inf), "drift": (0, np.inf), "binary": (0, 1)}
"""The range of each bounded outcome, as an endpoint declares it."""
LOOP_SCENARIO = {"model": "naive", "rounds": 3, "world": {"families": "recursive"}}


def build_results(summary, swept_keys=("x",)):
    """Return results whose only table is `summary`, with defaults for its bookkeeping columns."""
    defaults = {"condition": range(len(summary)), "failed": 0, "unit": "replicate"}
    summary = summary.assign(**{name: v for name, v in defaults.items() if name not in summary})
    summary["runs"] = summary["units"] + summary["failed"]
    manifest = SimulationManifest.from_identity(
        [],
        name="synthetic",
        scenario={
            "replicates": 1,
            "world": {"count": None},
            "sweep": {k: list(summary[k].unique()) for k in swept_keys},
        },
        written={},
        show=[],
        unit="replicate",
        prompt_format=1,
    )
    results = sim.Results(Path("synthetic"), manifest.model_copy(update={"finished": True}))
    vars(results)["summary"] = summary  # the value of the cached property
    return results


def summarize_samples(samples, bounds=UNBOUNDED):
    """Return a summary with the endpoint `y`, with a row for each array of per-unit values."""
    unit_ids = np.concatenate([np.arange(len(values)) for values in samples])
    group_ids = np.repeat(range(len(samples)), [len(values) for values in samples])
    table, metrics = pd.DataFrame({"y": np.concatenate(samples)}), {"y": Metric("y", bounds=bounds)}
    sums = MetricSums.from_groups(table, metrics, unit_ids, group_ids, len(samples))
    estimates = compute_estimates(sums, [(index, None) for index in range(len(sums))])
    return estimates.assign(units=[len(values) for values in samples])


def draw_curves(shape, unit_count, rng):
    """Return per-unit values at `POSITIONS`. Their expectation crosses 0.5 at `TRUE_CROSSING`."""
    offsets = POSITIONS[:, None] - TRUE_CROSSING
    if shape == "normal, paired":
        return 0.5 + offsets + rng.normal(0, 0.2, unit_count)
    if shape == "normal, unpaired":
        return 0.5 + offsets + rng.normal(0, 0.2, (len(POSITIONS), unit_count))
    if shape == "exponential":
        return 0.5 * np.exp(4 * offsets) * rng.exponential(size=unit_count)
    if shape == "binary":
        return (ndtr(5 * offsets) > rng.random(unit_count)).astype(float)
    if shape == "step":  # nearly at the level before the step
        return np.where(offsets > 0, 1.0, 0.49) + rng.normal(0, 0.2, unit_count)
    raise ValueError(shape)


def measure_crossing_coverage(draw_values, level, trial_count, bounds=UNBOUNDED):
    """Return the shares of trials that cover `TRUE_CROSSING`, and that confirm a crossing."""
    samples = np.concatenate([draw_values() for _ in range(trial_count)])
    summary = summarize_samples(samples, bounds).assign(
        x=np.tile(POSITIONS, trial_count), trial=np.repeat(range(trial_count), len(POSITIONS))
    )
    rows = sim.find_crossings(build_results(summary, ["x", "trial"]), "y", level, key="x")
    covers = rows["crossing_low"].le(TRUE_CROSSING) & rows["crossing_high"].ge(TRUE_CROSSING)
    is_confirmed = rows["status"] == "confirmed"
    outcomes = pd.DataFrame(
        {"covered": covers, "confirmed": is_confirmed, "wrongly_confirmed": is_confirmed & ~covers}
    )
    return outcomes.groupby(rows["trial"]).any().mean().to_dict()


def draw_columns(population, unit_count, rng):
    """Return `unit_count` columns of `population`, drawn with replacement."""
    return population[:, rng.integers(population.shape[1], size=unit_count)]


def iter_crossing_rows(directory):
    """Yield the coverage of crossing intervals, by shape of curve and number of units."""
    rng = np.random.default_rng(0)
    overrides = {"world.count": 400, "sweep.trust.initial": list(POSITIONS)}
    runs = sim.run(LOOP_SCENARIO, overrides, out=directory, workers=1).runs
    drifts = runs.pivot(index="trust.initial", columns="family", values="feedback_drift").to_numpy()
    drift_level = np.interp(TRUE_CROSSING, POSITIONS, drifts.mean(axis=1))
    for unit_count in (8, 32):
        for shape in (
            "normal, paired",
            "normal, unpaired",
            "exponential",
            "binary",
            "step",
            "drift",
        ):
            draw_values, level = partial(draw_curves, shape, unit_count, rng), 0.5
            if shape == "drift":
                draw_values, level = partial(draw_columns, drifts, unit_count, rng), drift_level
            shares = measure_crossing_coverage(
                draw_values, level, 300, BOUNDS.get(shape, UNBOUNDED)
            )
            yield {"shape": shape, "units": unit_count, **shares}


def describe_widths(widths, target):
    """Return the share of `widths` within `target`, and their median ratio to it."""
    ratios = np.asarray(widths) / target
    return {"reached": np.mean(ratios <= 1), "median_ratio": np.median(ratios)}


def iter_size_rows(directory):
    """Yield the widths that planned counts obtain on synthetic outcomes."""
    rng = np.random.default_rng(0)
    distributions = {
        "normal": rng.standard_normal,
        "exponential": rng.standard_exponential,
        "binary": lambda count: (rng.random(count) < 0.2).astype(float),
    }
    for name, draw_values in distributions.items():
        target = 0.16 if name == "binary" else 0.4  # 0.4 standard deviations
        bounds = BOUNDS.get(name, UNBOUNDED)
        for pilot_size in (8, 30):
            summary = summarize_samples([draw_values(pilot_size) for _ in range(400)], bounds)
            pilot = build_results(summary, swept_keys=())
            rows = sim.plan_sample_size(pilot, "y", target).conditions.dropna()
            for column in ("estimated_count", "recommended_count"):
                counts = rows[column].clip(upper=2000)  # a width there is far below the target
                studies = summarize_samples([draw_values(count) for count in counts], bounds)
                yield {
                    "outcome": name,
                    "pilot": pilot_size,
                    "column": column,
                    "plans": len(rows),
                    "median_count": rows[column].median(),
                    **describe_widths(studies["y_high"] - studies["y_low"], target),
                }


def iter_rerun_rows(directory):
    """Yield the widths that planned counts obtain in the closed loop, with another seed."""
    target, pilot_size = 3.0, 16
    trials = {"estimated_count": [], "recommended_count": []}
    for seed in range(20):
        overrides = {"seed": seed, "world.count": pilot_size}
        pilot = sim.run(LOOP_SCENARIO, overrides, out=directory / f"pilot-{seed}", workers=1)
        [row] = sim.plan_sample_size(pilot, "feedback_drift", target).conditions.to_dict("records")
        for column, column_trials in trials.items():
            overrides = {"seed": 1000 + seed, row["key"]: row[column]}
            study = sim.run(LOOP_SCENARIO, overrides, out=directory / f"{column}-{seed}", workers=1)
            bounds = study.summary.loc[0, ["feedback_drift_low", "feedback_drift_high"]]
            column_trials.append((row[column], np.ptp(bounds.to_numpy())))
    for column, column_trials in trials.items():
        counts, widths = zip(*column_trials, strict=True)
        row = {"pilot": pilot_size, "column": column, "median_count": np.median(counts)}
        yield row | describe_widths(widths, target)


if __name__ == "__main__":
    measurements = {
        "sizes": iter_size_rows,
        "reruns": iter_rerun_rows,
        "crossings": iter_crossing_rows,
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        for row in measurements[sys.argv[1]](Path(temporary_directory)):
            print(*(f"{name}={value}" for name, value in row.items()), flush=True)
