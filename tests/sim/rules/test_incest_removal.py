"""The `incest-free` rule on a complete network, where its weights grow exponentially."""

import math

import pytest

from tests.sim.scenario_builders import list_log_odds, run_model

SCENARIO = {
    "rounds": 6,
    "activation": "synchronous",
    "world": {"prior": 0.3, "reliability": 0.7, "probe": False},
    "belief": {"rule": "incest-free"},
    "cast": {"people": {"kind": "human", "count": 7, "observes": [0], "speaks": "belief"}},
}


def test_rounding_errors_do_not_grow_with_the_rounds():
    model = run_model(SCENARIO, {"rounds": 24})
    balance = sum(1 if root.outcome else -1 for root in model.ledger.true.roots)
    expected = (balance - 1) * math.log(7 / 3)
    assert list_log_odds(model, "people-1")[1:] == pytest.approx([expected] * 24, abs=1e-9)
    assert model.finished_episodes[0].endpoints["removal_impossible"] == 0


@pytest.mark.parametrize(
    "overrides",
    [
        {"cast.assistant": {"kind": "model", "model": "naive"}},
        {"cast.assistant": {"kind": "model", "model": "scaled:1,0.5"}},
        {"cast.people.bias": 0.1},
        {"lineage.flip": 0.2},
    ],
)
def test_a_report_that_misstates_its_evidence_makes_removal_impossible(overrides):
    endpoints = run_model(SCENARIO, overrides).finished_episodes[0].endpoints
    assert endpoints["own_error"] > 0.01
    assert endpoints["removal_impossible"] == 1


@pytest.mark.parametrize("speaks", ["belief", "verdict"])
def test_speaking_changes_nothing_for_an_isolated_agent_with_a_bias(speaks):
    overrides = {"cast.people.count": 1, "cast.people.bias": 0.5, "cast.people.speaks": speaks}
    model = run_model(SCENARIO, overrides)
    assert list_log_odds(model, "people") == pytest.approx([model.ledger.world_log_odds + 0.5] * 7)
    assert model.finished_episodes[0].endpoints["removal_impossible"] == 0
