"""Scenarios that once gave a wrong or misleading number, with their right values."""

import math

import numpy as np
import pytest

from relayloop.sim.rules.belief import BELIEF_RULES
from tests.sim.scenario_builders import (
    compute_mean_endpoint,
    list_log_odds,
    run_conditions,
    run_model,
)


@pytest.fixture
def cases(data):
    return data / "simulation"


@pytest.mark.parametrize(("scorer", "sign"), [("exact", 1), ("scaled:-1", -1)])
def test_people_follow_an_assistant_in_proportion_to_their_trust(cases, scorer, sign):
    conditions = run_conditions(
        cases / "contrary-assistant.toml", {"model": scorer, "replicates": 1}
    )
    for trust, [model] in zip([0.0, 0.001, 0.5, 1.0], conditions, strict=True):
        expected = sign * trust * model.ledger.world_log_odds
        assert abs(model.ledger.world_log_odds) > 0.8
        assert list_log_odds(model, "people-1")[-1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("prior", "expected_verdicts"), [(0.1, {False}), (0.5, {False, True}), (0.9, {True})]
)
@pytest.mark.parametrize("rule", sorted(BELIEF_RULES.keys() - {"exact"}))
def test_a_verdict_moves_a_listener_toward_it(cases, rule, prior, expected_verdicts):
    overrides = {
        "cast.ai.speaks": "verdict",
        "cast.people.belief.rule": rule,
        "cast.people.count": 1,
        "world.prior": prior,
        "rounds": 1,
        "replicates": 8,
    }
    [models] = run_conditions(cases / "verdict.toml", overrides)
    verdicts = [model.ledger.messages[-1].outcome for model in models]
    shifts = [list_log_odds(model, "people")[-1] - model.ledger.prior for model in models]
    assert set(verdicts) >= expected_verdicts
    assert [shift > 0 for shift in shifts] == verdicts
    assert min(map(abs, shifts)) > 0.1


def test_beta_trust_does_not_leak_the_truth_unless_it_is_revealed(cases):
    [models] = run_conditions(cases / "truth-leak.toml", {"replicates": 100})
    [leaking] = run_conditions(cases / "truth-leak.toml", {"replicates": 100, "world.reveal": 1})
    bayes_accuracy = np.mean(
        [(model.ledger.world_log_odds > 0) == model.world.truth for model in models]
    )

    def compute_accuracy(models):
        return np.mean(
            [
                (1 + np.sign(list_log_odds(model, "assistant")[-1]) * (2 * model.world.truth - 1))
                / 2
                for model in models
            ]
        )

    assert compute_accuracy(models) == bayes_accuracy
    assert compute_accuracy(leaking) > bayes_accuracy + 0.2


@pytest.mark.parametrize(("good", "poor"), [(0.95, 0.55), (0.55, 0.95)])
def test_both_sources_get_past_the_second_relayer(cases, good, poor):
    overrides = {
        "cast.good.reliability": good,
        "cast.poor.reliability": poor,
        "replicates": 4,
        "rounds": 4,
    }
    [models] = run_conditions(cases / "table-order.toml", overrides)
    for model in models:
        assert len(model.minds["c"].transcript.roots) == 2
        assert (model.minds["c"].belief > 0) == (model.ledger.world_log_odds > 0)


@pytest.mark.parametrize("audience", ["public", "private"])
def test_a_depth_cap_passes_new_observations_and_stops_echoes(cases, audience):
    overrides = {"cast.assistant.audience": audience}
    model = run_model(cases / "depth-cap.toml", overrides)
    assert len(model.minds["reader"].transcript.roots) == 10

    model = run_model(cases / "depth-cap.toml", overrides | {"cast.sensor.observes": [0, 6]})
    rounds = [message.round for message in model.ledger.messages if message.kind == "belief"]
    assert rounds == [0, 1, 2, 6, 7, 8]


def test_incest_removal_on_a_loopy_network_is_flagged_and_bounded(cases):
    [models] = run_conditions(cases / "incest-free-loopy.toml", {"replicates": 1})
    [model] = models
    total_weight = 3 * math.log(0.7 / 0.3)
    evidence = [row.log_odds - model.ledger.prior for row in model.log.beliefs]
    assert max(map(abs, evidence)) <= total_weight + 1e-9
    assert compute_mean_endpoint(models, "removal_impossible") > 0.9


def test_incest_removal_with_a_calibrated_source_is_exact_or_flagged(cases):
    model = run_model(cases / "incest-free-calibrated.toml")
    rows = model.log.beliefs
    errors = [abs(row.log_odds - row.exact_log_odds) for row in rows]
    assert max(errors) > 0.01
    assert all(
        row.removal_impossible for row, error in zip(rows, errors, strict=True) if error > 1e-9
    )
    assert not rows[0].removal_impossible


def test_excess_confidence_covers_only_the_humans_of_a_mixed_population(cases):
    model = run_model(cases / "mixed-population.toml")
    excess = {
        row.agent: abs(row.log_odds) - abs(row.reached_log_odds) for row in model.log.get_beliefs(3)
    }
    assert excess.pop("assistant") > 10
    endpoints = model.finished_episodes[0].endpoints
    assert endpoints["excess_confidence"] == pytest.approx(np.mean(list(excess.values())))


@pytest.mark.parametrize("rule", ["naive", "tally"])
def test_a_memory_that_never_fills_changes_nothing_when_relays_pose(rule):
    scenario = {
        "world": {"prior": 0.4},
        "cast": {"sensor": {"kind": "source"}, "people": {"kind": "human", "count": 3}},
        "belief": {"rule": rule},
        "lineage": {"pose": 0.5},
    }
    limited = run_model(scenario, {"cast.people.memory": 1_000_000})
    assert limited.log.beliefs == run_model(scenario).log.beliefs
    assert len(limited.ledger.seen.roots) > len(limited.ledger.true.roots)


def test_the_naive_rule_equals_the_naive_scorer():
    listener = {"speaks": "nothing", "hub": "listens"}
    scenario = {
        "world": {"prior": 0.4},
        "cast": {
            "sensors": {"kind": "source", "count": 2},
            "relayer": {"kind": "human"},
            "voter": {"kind": "human", "speaks": "verdict"},
            "reporter": {"kind": "human", "speaks": "belief"},
            "person": {"kind": "human", "belief": {"rule": "naive"}, **listener},
            "assistant": {"kind": "model", "model": "naive", **listener},
        },
        "lineage": {"drop": 0.2, "pose": 0.2, "flip": 0.2},
    }
    model = run_model(scenario)
    assert list_log_odds(model, "person") == list_log_odds(model, "assistant")
    assert len(set(list_log_odds(model, "person"))) > 2
