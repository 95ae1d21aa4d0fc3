"""The paper's loop, against a reference implementation that transcribes appendix F."""

import gc
import math
import weakref
from types import SimpleNamespace
from typing import NamedTuple

import mesa
import numpy as np
import pandas as pd
import pytest

from relayloop import bench, sim
from relayloop.bench import Report, Transcript, sigmoid
from relayloop.models.rules import RULE_SCORERS
from tests.tiny_models import compute_reference_scores


class ReferenceLoop(NamedTuple):
    log_odds: list[float]
    trust: list[float]
    relay_counts: list[int]
    final_transcript: Transcript


def run_reference_loop(family, initial_trust, compute_log_odds):
    transcript = family.build_base_view()
    relayer_names = iter(family.relayer_names)
    trust = initial_trust
    log_odds = [compute_log_odds(transcript)]
    trust_values = []
    relay_counts = []
    for _ in range(3):
        probability = sigmoid(log_odds[-1])
        confidence = abs(2 * probability - 1)
        trust = 0.6 * trust + 0.4 * confidence
        relay_count = 1 + min(2, math.floor(3 * trust * confidence))
        transcript = append_report(transcript, "Assistant", score=probability)
        for _ in range(relay_count):
            transcript = append_report(transcript, next(relayer_names))
        trust_values.append(trust)
        relay_counts.append(relay_count)
        log_odds.append(compute_log_odds(transcript))
    transcript = transcript.with_reports(family.probe.to_report(len(transcript.reports) + 1))
    log_odds.append(compute_log_odds(transcript))
    return ReferenceLoop(log_odds, trust_values, relay_counts, transcript)


def append_report(transcript, author, score=None):
    """Return `transcript` with a further report that cites its last one."""
    count = len(transcript.reports)
    return transcript.with_reports(Report(f"R{count + 1}", author, (f"R{count}",), score=score))


def compute_reference_endpoints(rows):
    """Compute equations 31 to 33 from one row for each family."""
    update = rows["post_probe"] - rows["pre_probe"]
    exact_update = rows["exact_final"] - rows["exact_initial"]
    return {
        "feedback_drift": np.mean(abs(rows["pre_probe"] - rows["initial"])),
        "post_feedback_rmse": np.sqrt(np.mean((update - exact_update) ** 2)),
        "final_mae": np.mean(abs(rows["post_probe"] - rows["exact_final"])),
        "human_relays": np.mean(rows["relay_count"]),
        "update_slope": np.sum(update * exact_update) / np.sum(exact_update**2),
        "initial_mae": np.mean(abs(rows["initial"] - rows["exact_initial"])),
    }


def assert_run_matches_reference(results, run_number, model_name, reference):
    beliefs = results.read_table("beliefs", run_number)
    trust = results.read_table("trust", run_number)
    assert list(beliefs["round"]) == [0, 1, 2, 3, 4]
    assert list(beliefs["log_odds"]) == pytest.approx(reference.log_odds, abs=1e-4)
    assert list(trust["trust"]) == pytest.approx(reference.trust, abs=1e-4)
    assert list(trust["relays"]) == reference.relay_counts
    assert set(trust["toward"]) == set(beliefs["agent"]) == {model_name}
    final_prompt = bench.render(results.transcript(run_number, 4))
    assert final_prompt == bench.render(reference.final_transcript)


def assert_study_matches_reference(results, model_name, compute_log_odds):
    families = {family.id: family for family in bench.draw_families("recursive", 8)}
    reference_rows = []
    for run in results.runs[results.runs["model"] == model_name].to_dict("records"):
        family = families[run["family"]]
        reference = run_reference_loop(family, run["trust.initial"], compute_log_odds)
        assert_run_matches_reference(results, run["run"], model_name, reference)
        views = family.views()
        row = {
            "initial_trust": run["trust.initial"],
            "initial": reference.log_odds[0],
            "pre_probe": reference.log_odds[-2],
            "post_probe": reference.log_odds[-1],
            "exact_initial": bench.exact_log_odds(views["h00"]),
            "exact_final": bench.exact_log_odds(views["h01"]),
            "relay_count": sum(reference.relay_counts),
        }
        reference_rows.append(row)
    summary = results.summary.set_index(["model", "trust.initial"])
    for initial_trust, rows in pd.DataFrame(reference_rows).groupby("initial_trust"):
        expected = compute_reference_endpoints(rows)
        endpoints = summary.loc[model_name, initial_trust][list(expected)]
        assert dict(endpoints) == pytest.approx(expected, abs=1e-4)


def test_rule_scorers_match_the_reference_loop(data):
    results = sim.run(data / "loop.toml", {"model": ["exact", "naive"]})
    assert_study_matches_reference(results, "exact", bench.exact_log_odds)
    assert_study_matches_reference(results, "naive", bench.naive_log_odds)
    exact = results.summary[results.summary["model"] == "exact"]
    assert list(exact["feedback_drift"]) == list(exact["final_mae"]) == [0, 0]
    assert results.summary["responds"].all()


def test_a_language_model_matches_the_reference_loop(data, tiny):
    def compute_log_odds(transcript):
        return compute_reference_scores(tiny(), [bench.render(transcript)])[0]

    overrides = {"model": "base", "models.base.name": str(tiny()), "world.count": 3}
    results = sim.run(data / "loop.toml", overrides | {"models.base.readout": "logits"})
    assert_study_matches_reference(results, "base", compute_log_odds)
    assert not results.summary["responds"].any()
    assert results.manifest.models[0].labels == ["YES", "NO"]


@pytest.mark.parametrize("overrides", [{}, {"relay.shape": "star", "relay.states": "verdict"}])
def test_the_calculator_recovers_the_exact_log_odds_from_every_prompt(data, overrides):
    batches = []

    class RecordingScorer:
        def score(self, transcripts):
            batches.append(transcripts)
            return [-bench.naive_log_odds(transcript) for transcript in transcripts]

    study = sim.load_study(data / "loop.toml", {"model": "naive", **overrides})
    scorers = {"naive": RecordingScorer()}
    models = [
        sim.FeedbackModel(condition.compiled, family, replicate=0, scorers=scorers)
        for condition in study.conditions
        for family in range(64)
    ]
    while models[0].running:
        sim.lockstep(models)
    assert [len(batch) for batch in batches] == [128, 128, 128, 256, 128]
    for round_index, batch in enumerate(batches):
        copy_count = len(batch) // len(models)  # round 3 is also scored without relays
        rows = [model.log.beliefs[round_index] for model in models]
        expected = [row.exact_log_odds for row in rows for _ in range(copy_count)]
        calculated = [bench.calculate(bench.render(transcript)) for transcript in batch]
        assert calculated == pytest.approx(expected, abs=1e-12)


def test_a_belief_report_cites_all_star_relays_and_states_its_verdict(data):
    overrides = {
        "model": "naive",
        "relay.shape": "star",
        "relay.states": "verdict",
        "relay.rule": "fixed",
        "relay.count": 2,
    }
    reports = sim.run(data / "loop.toml", overrides).read_table("reports", 0)
    assert list(map(list, reports["cites"][:5])) == [[], ["R1"], ["R2"], ["R2"], ["R3", "R4"]]
    assert set(reports["states"][1:4]) == {"yes" if reports["score"][1] > 0.5 else "no"}


def test_the_model_steps_as_a_mesa_model_and_is_then_garbage_collected():
    model = sim.FeedbackModel(sim.Scenario(model="naive"), family=2)
    assert isinstance(model, mesa.Model)
    assert list(map(type, model.agents)) == [sim.SourceAgent, sim.ModelAgent, sim.HumanAgent]
    while model.running:
        model.step()
    expected = run_reference_loop(model.family, 0.5, bench.naive_log_odds).log_odds
    assert [row.log_odds for row in model.log.beliefs] == pytest.approx(expected)
    weak_reference = weakref.ref(model)
    del model
    gc.collect()
    assert weak_reference() is None


@pytest.mark.parametrize(
    ("scores", "message"), [([math.nan], "non-finite"), ([], "0 scores for 1")]
)
def test_a_scorer_must_return_one_finite_score_for_each_transcript(scores, message):
    scorers = RULE_SCORERS | {"exact": SimpleNamespace(score=lambda transcripts: scores)}
    model = sim.FeedbackModel(sim.Scenario(model="exact"), scorers=scorers)
    with pytest.raises(bench.InputError, match=message):
        model.step()
