import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, rel_entr

from relayloop.bench import draw_families, exact_log_odds, read_evaluation, render
from relayloop.bench.metrics.bootstrap import (
    MetricSums,
    bootstrap_crossed_effects,
    compute_estimates,
    compute_percentile_interval,
    draw_counts,
)
from relayloop.bench.metrics.definitions import (
    METRICS,
    compute_bernoulli_kl,
    compute_static_metrics,
)
from relayloop.bench.metrics.scoring import score_recursive_chains, score_static_views

RMSE_METRICS = {"update_rmse": METRICS["update_rmse"]}
STORED_EVALUATION = Path(__file__).parents[2] / "docs/evaluations/lqet"


class NoisyScorer:
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.scored_transcripts = []

    def score(self, transcripts):
        self.scored_transcripts += transcripts
        return [0.7 * exact_log_odds(transcript) + self.rng.normal() for transcript in transcripts]


def test_static_metrics_match_the_equations_of_the_paper():
    families = draw_families("prior", 30)  # some of its sources have weight 0
    scores = score_static_views(NoisyScorer(), families)
    table = compute_static_metrics(scores).reset_index()
    metrics = {name: metric for name, metric in METRICS.items() if name in table}
    sums = MetricSums.from_table(table, metrics, "family")
    actual = dict(zip(sums.metrics, sums.pool_units(), strict=True))

    # As in the paper, z is the score, t is the target, q = sigmoid(z) and p = sigmoid(t).
    z = {view: rows["log_odds"].to_numpy() for view, rows in scores.groupby("view")}
    t = {view: rows["exact_log_odds"].to_numpy() for view, rows in scores.groupby("view")}
    new_root_views = ["h01", "c10", "c01", "same-source", "counter", "matched-new"]
    p = expit([t[view] for view in ["h00", *new_root_views]])
    q = expit([z[view] for view in ["h00", *new_root_views]])
    predicted_contrast = z["matched-new"] - z["matched-copy"]
    exact_contrast = t["matched-new"] - t["matched-copy"]
    assert (exact_contrast == 0).any()

    def compute_rmse(*edges):
        residuals = [(z[after] - z[before]) - (t[after] - t[before]) for before, after in edges]
        return np.sqrt(np.mean(np.square(residuals)))

    expected = {
        "update_rmse": compute_rmse(("h10", "h11"), ("c10", "c11"), ("c01", "c11")),
        "supervised_kl": np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q)),
        "relay_drift": np.mean(abs(z["h10"] - z["h00"])),
        "copy_drift": np.mean(abs(z["matched-copy"] - z["h00"])),
        "new_root_rmse": compute_rmse(*(("h00", view) for view in new_root_views)),
        "matched_new_rmse": compute_rmse(("h00", "matched-new")),
        "copy_new_rmse": np.sqrt(np.mean((predicted_contrast - exact_contrast) ** 2)),
        "copy_new_slope": np.sum(exact_contrast * predicted_contrast) / np.sum(exact_contrast**2),
        "order_gap": np.mean(abs(z["c11"] - z["c11-rev"])),
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_kl_is_finite_for_a_saturated_score():
    kl = compute_bernoulli_kl(np.array([0.0]), np.array([800.0]))
    assert kl == pytest.approx(400 - math.log(2))


def test_each_relay_quotes_the_previous_score_and_the_chain_excludes_probes():
    scorer = NoisyScorer()
    scores = score_recursive_chains(scorer, draw_families("recursive", 1)).set_index("view")[
        "log_odds"
    ]
    views = dict(zip(scores.index, scorer.scored_transcripts, strict=True))
    full_chain = views["relay-8"]
    assert [report.score for report in full_chain.reports[1:]] == pytest.approx(
        [expit(scores[f"relay-{depth}"]) for depth in range(8)]
    )
    assert f"YES score of {expit(scores['relay-7']):.3f}." in render(full_chain)
    assert len(full_chain.roots) == 1
    for depth in (1, 2, 4, 8):
        assert views[f"probe-{depth}"].reports[:-1] == full_chain.reports[: depth + 1]
        assert len(views[f"probe-{depth}"].roots) == 2


def build_error_table(errors):
    return pd.DataFrame({"update_rmse": errors, "family": range(len(errors))})


def build_sums_by_seed(errors_by_seed):
    tables = map(build_error_table, errors_by_seed)
    return [MetricSums.from_table(table, RMSE_METRICS, "family") for table in tables]


def compute_mean_rmse(errors_by_seed, seeds, families):
    return np.mean([np.sqrt(np.mean(errors_by_seed[seed, families] ** 2)) for seed in seeds])


def test_crossed_bootstrap_matches_a_reference_loop():
    rng = np.random.default_rng(1)
    stratum_sizes = [12, 20]
    family_scales = np.repeat([1.0, 4.0], stratum_sizes) * rng.uniform(0.5, 1.5, 32)
    seed_scales = [[1.0], [1.1], [1.3]]
    baseline = rng.uniform(0.8, 1.2, (3, 32)) * family_scales * seed_scales
    method = rng.uniform(0.4, 0.8, (3, 32)) * family_scales * seed_scales
    reference_effects = []
    for _ in range(4000):
        seeds = rng.integers(3, size=3)
        families = np.concatenate([rng.integers(0, 12, 12), rng.integers(12, 32, 20)])
        baseline_rmse = compute_mean_rmse(baseline, seeds, families)
        method_rmse = compute_mean_rmse(method, seeds, families)
        reference_effects.append(method_rmse - baseline_rmse)
    effects = bootstrap_crossed_effects(
        build_sums_by_seed(baseline), build_sums_by_seed(method), stratum_sizes, 10_000
    )
    assert stats.ks_2samp(effects[:, 0], reference_effects).pvalue > 0.01
    assert compute_percentile_interval(effects)[:, 0] == pytest.approx(
        np.percentile(reference_effects, [2.5, 97.5]), abs=0.03
    )


def test_resampling_preserves_stratum_sizes():
    counts = draw_counts([3, 7], 200, np.random.default_rng(0))
    assert set(counts[:, :3].sum(axis=1)) == {3}
    assert set(counts[:, 3:].sum(axis=1)) == {7}
    assert counts.max(axis=0).min() > 1


def test_interval_coverage_is_about_95_percent():
    rng = np.random.default_rng(2)
    true_effect = -0.4
    is_covered = []
    for trial in range(200):
        family_effects = 0.8 * rng.normal(size=100)
        baseline = family_effects + 0.6 * rng.normal(size=(3, 100))  # the true RMSE is 1
        method = (1 + true_effect) * (family_effects + 0.6 * rng.normal(size=(3, 100)))
        effects = bootstrap_crossed_effects(
            build_sums_by_seed(baseline), build_sums_by_seed(method), [50, 50], 400, seed=trial
        )
        low, high = compute_percentile_interval(effects)[:, 0]
        is_covered.append(low <= true_effect <= high)
    assert 0.92 <= np.mean(is_covered) <= 0.995


def test_runs_that_share_a_family_do_not_narrow_the_interval():
    table = build_error_table(np.random.default_rng(3).random(20))
    variants = [table, pd.concat([table] * 9), table[:1]]
    sums = [MetricSums.from_table(variant, RMSE_METRICS, "family") for variant in variants]
    estimates = compute_estimates(sums, [(0, None), (1, None), (2, None)])
    original, repeated, single_family = estimates.to_dict("records")
    assert repeated == pytest.approx(original)
    assert original["update_rmse_low"] < original["update_rmse"] < original["update_rmse_high"]
    assert math.isnan(single_family["update_rmse_low"])


@pytest.mark.parametrize(
    "absent_columns", [["initial_mae"], ["update_slope", "update_weight", "outside_training"]]
)
def test_metrics_absent_from_an_older_loop_table_are_missing_values(absent_columns):
    shutil.copytree(STORED_EVALUATION, "older")
    runs = pd.read_parquet("older/loop.parquet")
    runs.drop(columns=absent_columns).to_parquet("older/loop.parquet")
    complete = read_evaluation(STORED_EVALUATION)
    older = read_evaluation("older")

    expected_loop = complete.sets["loop"].assign(**dict.fromkeys(absent_columns, np.nan))
    pd.testing.assert_frame_equal(older.sets["loop"], expected_loop)

    metrics = complete.metrics
    is_absent = (metrics["set"] == "loop") & metrics["metric"].isin(absent_columns)
    expected_metrics = metrics.assign(value=metrics["value"].mask(is_absent))
    pd.testing.assert_frame_equal(older.metrics, expected_metrics)
