"""The benchmark evaluation, and comparisons between stored evaluations."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relayloop import bench, sim
from relayloop.bench import InputError, logit
from tests.earlier_releases import remove_file_records


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return sim.evaluate("exact", quick=True, out=tmp_path_factory.mktemp("evaluation") / "exact")


@pytest.fixture(scope="module")
def naive(tmp_path_factory):
    return sim.evaluate("naive", quick=True, out=tmp_path_factory.mktemp("evaluation") / "naive")


def get_metric_values(evaluation):
    return evaluation.metrics.set_index(["set", "metric"])["value"]


def compute_base_weights(families):
    sources = [family.context.sources[family.base.source] for family in families]
    return np.array([abs(logit(source.reliability)) for source in sources])


def write_adapter_evaluation(evaluation, objective, seed, error_scale):
    """Copy `evaluation` as that of a trained adapter, with its errors times `error_scale`."""
    directory = Path(shutil.copytree(evaluation.directory, f"{objective}-{seed}"))
    remove_file_records(directory)
    for path in (directory / "scores.parquet").iterdir():
        scores = pd.read_parquet(path)
        errors = scores["log_odds"] - scores["exact_log_odds"]
        scores["log_odds"] = scores["exact_log_odds"] + error_scale * errors
        scores.to_parquet(path)
    manifest = evaluation.manifest.model_dump() | {
        "study": directory.name,
        "stamped": False,
        "model": {
            "kind": "transformers",
            "name": "base",
            "labels": ["Yes", "No"],
            "training": {"objective": objective, "seed": seed},
        },
    }
    (directory / "manifest.json").write_text(json.dumps(manifest))
    return directory


def test_the_exact_scorer_has_zero_error_and_unit_slopes(exact):
    values = get_metric_values(exact).drop(["human_relays", "outside_training"], level="metric")
    is_slope = values.index.get_level_values("metric").str.endswith("slope")
    assert list(values[is_slope]) == pytest.approx([1] * 8)
    assert list(values[~is_slope]) == pytest.approx([0] * (~is_slope).sum(), abs=1e-12)


def test_the_naive_scorer_adds_the_base_weight_once_for_each_relay(naive):
    values = get_metric_values(naive)
    families = bench.draw_families("depth", 8)
    weights = compute_base_weights(families)
    relay_counts = np.array([len(family.relays) for family in families])
    assert values["depth", "relay_drift"] == pytest.approx(np.mean(weights * relay_counts))
    assert values["depth", "copy_drift"] == pytest.approx(np.mean(weights))
    # Only one of the three updates has an error: the mixed report of h11 repeats the base root.
    assert values["depth", "update_rmse"] == pytest.approx(np.sqrt(np.mean(weights**2) / 3))
    mean_weight = compute_base_weights(bench.draw_families("recursive", 8)).mean()
    for depth in (1, 2, 4, 8):
        assert values["recursive", f"drift_{depth}"] == pytest.approx(depth * mean_weight)


def test_an_interrupted_evaluation_resumes_to_the_same_scores(tiny):
    def interrupt_after_three_tasks(stage, completed, total):
        if completed == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sim.evaluate(tiny(), quick=True, out="resumed", progress=interrupt_after_three_tasks)
    progress_calls = []
    resumed = sim.evaluate(
        tiny(), quick=True, out="resumed", progress=lambda *call: progress_calls.append(call)
    )
    assert progress_calls[0] == ("Scoring sets", 3, 7)
    uninterrupted = sim.evaluate(tiny(), quick=True, out="uninterrupted")
    assert len(uninterrupted.scores) == 6 * 8 * 14 + 8 * 13  # sets * families * views
    pd.testing.assert_frame_equal(resumed.scores, uninterrupted.scores, atol=1e-4)


@pytest.mark.usefixtures("short_evaluations")
def test_weights_modified_in_place_create_a_new_study(tiny):
    weights_path = shutil.copytree(tiny(), Path("model")) / "model.safetensors"
    sim.evaluate("model", quick=True, out="out")
    weights_path.write_bytes(weights_path.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="holds another study"):
        sim.evaluate("model", quick=True, out="out")


def test_the_beyond_set_changes_no_other_metric_and_is_not_compared(exact, naive, relayloop):
    arguments = ["--model", "naive", "--quick", "--beyond", "--out", "extended"]
    assert "beyond" in relayloop("bench", "evaluate", *arguments).stdout
    metrics = bench.read_evaluation("extended").metrics
    standard_metrics = metrics[metrics["set"] != "beyond"].reset_index(drop=True)
    assert len(standard_metrics) < len(metrics)
    assert standard_metrics.equals(naive.metrics)
    for baseline, method in [("extended", exact.directory), (exact.directory, "extended")]:
        effects = bench.compare([baseline], [method], replicates=10).effects
        assert set(effects["set"]) == set(standard_metrics["set"])


def test_fresh_sets_are_disjoint_from_the_standard_sets_and_not_comparable(exact, naive):
    fresh = sim.evaluate("naive", quick=True, fresh=True)
    assert set(fresh.scores["family"]).isdisjoint(naive.scores["family"])
    with pytest.raises(InputError, match="different families"):
        bench.compare([fresh.directory], [exact.directory])


def test_a_comparison_with_one_seed_states_its_verdict(exact, naive):
    improvement = bench.compare([naive.directory], [exact.directory], replicates=500)
    assert improvement.passed
    assert "With one seed" in improvement.verdict
    regression = bench.compare([exact.directory], [naive.directory], replicates=500)
    assert "fails on update_rmse and drift_8" in regression.verdict


def test_seeds_are_paired_and_one_worse_seed_fails_the_criterion(naive):
    baseline = [
        write_adapter_evaluation(naive, "task-only", seed, error_scale)
        for seed, error_scale in enumerate([1, 2, 0.1])
    ]
    method = [write_adapter_evaluation(naive, "lqet", seed, error_scale=0.2) for seed in (2, 1, 0)]
    comparison = bench.compare(baseline, method, replicates=500)
    drift = get_metric_values(naive)["recursive", "drift_8"]
    by_seed = comparison.by_seed[comparison.by_seed["metric"] == "drift_8"]
    assert list(by_seed["effect"] / drift) == pytest.approx([-0.8, -1.8, 0.1])
    mean_effect = comparison.effects.set_index("metric")["effect"]["drift_8"]
    assert mean_effect == pytest.approx(-2.5 / 3 * drift)
    assert comparison.names == ("task-only", "lqet")
    assert not comparison.passed
    assert bench.compare(baseline[:2], method[1:], replicates=500).passed
    for baseline_directories, method_directories, message in [
        (baseline[:2], method[:2], "do not pair"),
        (baseline[:1] * 2, method[:2], "same evaluation twice"),
        (baseline, method[:2], "for each seed"),
    ]:
        with pytest.raises(InputError, match=message):
            bench.compare(baseline_directories, method_directories)
