"""The t interval over seeds and the no-evidence scorer in comparisons of stored evaluations."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from relayloop import bench
from relayloop.bench.metrics.comparison import (
    KL_MARGIN,
    PRIMARY_ENDPOINTS,
    compute_t_interval,
    read_comparison,
)
from relayloop.cli.figures import plot_components, plot_generalisation
from relayloop.cli.figures.canvas import draw_offscreen
from relayloop.cli.reports import write_comparison
from relayloop.cli.reports.benchmark import build_comparison_tables, list_comparison_notes

ROOT = Path(__file__).parents[2]


def list_stored_seeds(objective):
    return [ROOT / "docs/evaluations" / (objective + suffix) for suffix in ("", "-1", "-2")]


def read_page_as_one_line(name):
    return " ".join((ROOT / name).read_text("utf-8").replace("\N{MINUS SIGN}", "-").split())


def compute_reference_t_interval(key):
    """Return scipy's paired t interval from the `metrics.csv` files of the stored evaluations."""
    lqet, task_only = (
        [
            pd.read_csv(directory / "metrics.csv").set_index(["set", "metric"])["value"][key]
            for directory in list_stored_seeds(objective)
        ]
        for objective in ("lqet", "task-only")
    )
    return tuple(stats.ttest_rel(lqet, task_only).confidence_interval())


@pytest.fixture(scope="module")
def comparison():
    return bench.compare(list_stored_seeds("task-only"), list_stored_seeds("lqet"))


@pytest.mark.parametrize("seed_count", [2, 3, 10])
def test_the_t_interval_equals_that_of_scipy_and_covers_95_percent(seed_count):
    samples = np.random.default_rng(seed_count).normal(0.3, 2, (2000, seed_count))
    low, high = np.transpose([compute_t_interval(sample) for sample in samples])
    expected = stats.ttest_1samp(samples, 0, axis=1).confidence_interval()
    np.testing.assert_allclose([low, high], expected)
    assert np.mean((low <= 0.3) & (high >= 0.3)) == pytest.approx(0.95, abs=0.015)


def test_the_stored_seeds_have_the_paired_t_interval_of_scipy(comparison):
    effects = comparison.effects.set_index(["set", "metric"])
    for key in PRIMARY_ENDPOINTS:
        low, high = compute_reference_t_interval(key)
        assert list(effects.loc[key, ["t_low", "t_high"]]) == pytest.approx([low, high])
        margin = KL_MARGIN if key[1] == "supervised_kl" else 0
        assert comparison.t_criteria[key[1]] == (high < margin)


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_published_verdicts_match_the_stored_evaluations(comparison, page):
    text = read_page_as_one_line(page).replace("**", "")
    for passed, interval_name in [
        (comparison.passed, "the paper's crossed bootstrap"),
        (comparison.t_passed, "a t interval over"),
    ]:
        for source in (text, comparison.verdict):
            assert (f"meets the conjunctive criterion by {interval_name}" in source) == passed
            assert (f"not meet the conjunctive criterion by {interval_name}" in source) != passed
    if not comparison.t_criteria["supervised_kl"]:
        _, high = compute_reference_t_interval(("shifts", "supervised_kl"))
        assert f"KL ends at {high:+.3f}" in text


def test_the_results_page_gives_both_intervals_and_the_no_evidence_scorer(comparison):
    text = read_page_as_one_line("docs/results.md")
    effects = comparison.effects.set_index(["set", "metric"])
    for key in (*PRIMARY_ENDPOINTS, ("loop", "feedback_drift"), ("loop", "update_slope")):
        decimals = 4 if key[1] == "supervised_kl" else 3
        cells = "[{low:+.{0}f}, {high:+.{0}f}] | [{t_low:+.{0}f}, {t_high:+.{0}f}]"
        assert cells.format(decimals, **effects.loc[key]) in text
    for metric in ("update_rmse", "supervised_kl"):
        cells = "{baseline:.3f} → {method:.3f} | **{no_evidence:.3f}**"
        assert cells.format(**effects.loc["prior", metric]) in text


def test_one_seed_has_no_t_interval():
    baseline, method = (list_stored_seeds(name)[:1] for name in ("task-only", "lqet"))
    single = bench.compare(baseline, method, replicates=10)
    assert single.effects[["t_low", "t_high"]].isna().all(axis=None)
    assert (single.t_criteria, single.t_passed) == (None, None)
    assert "A t interval needs at least 2 seeds" in single.verdict
    assert "95% t interval over seeds" not in build_comparison_tables(single)["primary"].cells


def test_the_figures_show_the_no_evidence_scorer_and_the_t_interval(comparison):
    effects = comparison.effects.set_index(["set", "metric"])
    with draw_offscreen():
        _, rmse_panel, _ = plot_generalisation(comparison)
        effect_panel, _ = plot_components(comparison)
    [markers] = [line for line in rmse_panel.lines if line.get_label().startswith("no evidence")]
    assert list(markers.get_xdata())[-1] == effects["no_evidence"]["prior", "update_rmse"]
    [bars] = [bars for bars in effect_panel.collections if bars.get_label().startswith("t int")]
    row = effects.loc[PRIMARY_ENDPOINTS[0]]
    expected = [100 * row[bound] / row["baseline"] for bound in ("t_low", "t_high")]
    assert list(bars.get_segments()[0][:, 0]) == pytest.approx(expected)


def test_a_written_comparison_has_both_verdicts_and_opens_without_the_new_columns(
    comparison, monkeypatch
):
    monkeypatch.setattr("relayloop.cli.reports.comparison._FIGURES", ())  # slow to render
    directory = write_comparison(comparison, "out").parent
    html = (directory / "report.html").read_text("utf-8")
    assert "ignores evidence beats lqet on Update RMSE in the prior set" in html
    manifest = json.loads((directory / "manifest.json").read_text("utf-8"))
    assert manifest["criteria"] == comparison.criteria
    assert manifest.pop("t_criteria") == comparison.t_criteria
    shifts = pd.read_csv(directory / "tables/shifts.csv").dropna()
    assert list(shifts["Set"]) == ["prior", "prior"]
    assert set(shifts["Worse than no evidence"]) == {"task-only, lqet"}

    del manifest["csv_sizes"]
    (directory / "manifest.json").write_text(json.dumps(manifest), "utf-8")
    for path in directory.glob("*.csv"):
        table = pd.read_csv(path)
        table.drop(columns=table.filter(regex="^t_|no_evidence").columns).to_csv(path, index=False)
    older = read_comparison(directory)
    assert older.verdict == comparison.verdict
    columns = ["t_low", "t_high"]
    pd.testing.assert_frame_equal(older.effects[columns], comparison.effects[columns])
    assert "Run `bench compare` again" in list_comparison_notes(older)[0]
    assert set(build_comparison_tables(older)["shifts"].cells["No evidence"]) == {"n/a"}
