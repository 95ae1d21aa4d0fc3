"""The no-evidence scorer, whose metrics are computed from stored evaluations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relayloop import bench, sim
from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.cli.reports.benchmark import list_evaluation_notes

STORED_EVALUATIONS = Path(__file__).parents[2] / "docs/evaluations"
SCORER_SOURCE = """
import math

class PriorScorer:
    def score(self, transcripts):
        return [math.log(t.context.prior / (1 - t.context.prior)) for t in transcripts]
"""


def test_the_computed_metrics_equal_an_evaluation_of_a_scorer_that_returns_the_prior():
    options = {"seed": 3, "fresh": True, "beyond": True}
    Path("prior_scorer.py").write_text(SCORER_SOURCE)
    simulated = sim.evaluate("prior_scorer:PriorScorer", quick=True, workers=1, **options).metrics
    directory = sim.evaluate("naive", quick=True, workers=1, **options).directory
    computed = pd.read_csv(directory / "metrics.csv")["no_evidence"]
    expected = simulated["value"].mask(simulated["metric"] == "human_relays")
    assert list(computed) == pytest.approx(list(expected), abs=1e-12, nan_ok=True)
    assert not simulated["worse_than_no_evidence"].any()


def test_a_format_1_evaluation_is_ranked_against_the_no_evidence_scorer():
    evaluation = bench.read_evaluation(STORED_EVALUATIONS / "task-only")
    assert evaluation.manifest.format == 1
    # A constant score misses each update by the whole exact update.
    targets = [
        {name: bench.exact_log_odds(view) for name, view in family.views().items()}
        for family in bench.draw_families("prior")
    ]
    edges = [("h10", "h11"), ("c10", "c11"), ("c01", "c11")]
    expected = np.sqrt(np.mean([(t[end] - t[start]) ** 2 for t in targets for start, end in edges]))
    metrics = evaluation.metrics.set_index(["set", "metric"])
    row = metrics.loc["prior", "update_rmse"]
    assert row["no_evidence"] == pytest.approx(expected)
    assert row["worse_than_no_evidence"]
    assert not metrics["worse_than_no_evidence"]["iid", "update_rmse"]
    drift = metrics.loc["recursive", "drift_8"]
    assert drift["value"] > drift["no_evidence"] == 0
    assert not drift["worse_than_no_evidence"]
    assert list(evaluation.no_evidence_sets["loop"]["update_weight"]) == pytest.approx(
        list(evaluation.sets["loop"]["update_weight"])
    )
    notes = "\n".join(list_evaluation_notes(evaluation))
    difference = row["value"] - expected
    assert (
        f"prior, Update RMSE: {expected:.4f} against {row['value']:.4f}, a difference of "
        f"{difference:.4f} (95% interval [+"
    ) in notes


def test_the_evaluate_command_says_where_the_no_evidence_scorer_is_better(relayloop):
    exact_output = relayloop("bench", "evaluate", "--quick", "--model", "exact").stdout
    assert exact_output.count("\n  no evidence ") == 9  # 7 static sets, recursive and loop
    assert "beats" not in exact_output
    naive_output = relayloop("bench", "evaluate", "--quick", "--model", "naive").stdout
    assert "A scorer that ignores evidence beats naive on:" in naive_output
    assert "loop, Final MAE: " in naive_output
    assert "n/a]" not in naive_output


def test_a_note_without_an_interval_gives_the_required_family_count(monkeypatch):
    family_count = MIN_UNIT_COUNT - 1
    monkeypatch.setattr("relayloop.sim.benchmarks.evaluation._QUICK_FAMILY_COUNT", family_count)
    notes = "\n".join(list_evaluation_notes(sim.evaluate("naive", quick=True)))
    assert f"an interval needs {MIN_UNIT_COUNT} families, got {family_count}" in notes
