"""Learning between episodes, against a recursion derived by hand and against least squares."""

import math

import numpy as np
import pytest

from relayloop import sim
from relayloop.bench import InputError
from tests.sim.scenario_builders import list_log_odds, run_model

RATE = 0.3


def build_learning_scenario(teachers, learner, **keys):
    return {
        "episodes": 8,
        "rounds": 1,
        "world": {"prior": 0.4, "reliability": {"uniform": [0.6, 0.9]}, "probe": False},
        "cast": {
            "teachers": {"kind": "human", "observes": [0], "speaks": "belief", **teachers},
            "learner": {
                "speaks": "nothing",
                "hub": "listens",
                "learning": {"rule": "refit", "rate": RATE},
                **learner,
            },
        },
        "network": {"kind": "random", "probability": 0},
        **keys,
    }


def list_adjustments(model):
    return [(record.agents[-1].bias, record.agents[-1].slope) for record in model.finished_episodes]


def create_truth_following_rule(step: float = 1.0):
    def update_adjustment(adjustment, experience):
        [statement] = experience.statements
        assert statement.speaker == "teachers"
        change = step * (experience.episode + 1)
        return sim.Adjustment(adjustment.bias + (change if experience.truth else -change))

    return update_adjustment


def create_invalid_rule(bias: str = "0", slope: float = 1.0):
    return lambda adjustment, experience: sim.Adjustment(float(bias), slope)


@pytest.mark.parametrize("trust", [0.0, 0.6])
def test_a_human_bias_moves_toward_the_gap_to_the_adviser_at_rate_times_trust(trust):
    learner = {"kind": "human", "observes": [0], "bias": -0.2}
    scenario = build_learning_scenario({"bias": 0.8}, learner, belief={"own_weight": 1})
    model = run_model(scenario, {"trust": {"rule": "fixed", "initial": trust}})
    bias = -0.2
    for record in model.finished_episodes:
        adviser, own = (message.log_likelihood_ratio for message in record.messages[:2])
        assert record.agents[-1].bias == pytest.approx(bias)
        expected_belief = math.log(0.4 / 0.6) + own + bias + trust * (adviser + 0.8)
        assert record.beliefs[-1].log_odds == pytest.approx(expected_belief)
        bias += RATE * trust * (adviser + 0.8 - own - bias)


def test_a_refitted_model_equals_weighted_least_squares():
    learner = {"kind": "model", "model": "scaled:2", "bias": 0.5}
    model = run_model(build_learning_scenario({"count": 3, "bias": 0.8}, learner))
    # Two points on the initial line have the moments of standard normal data.
    x, y, weights = [-1.0, 1.0], [-0.5, 1.5], np.array([0.5, 0.5])
    for record, adjustment in zip(model.finished_episodes, list_adjustments(model), strict=True):
        slope, bias = np.polyfit(x, y, 1, w=np.sqrt(weights))
        *_, row = (row for row in record.beliefs if row.agent == "learner")
        scorer_log_odds = 2 * row.world_log_odds
        assert adjustment == pytest.approx((bias, slope))
        assert row.log_odds == pytest.approx(bias + slope * scorer_log_odds)
        x += [scorer_log_odds] * 3
        y += [message.log_odds for message in record.messages if message.kind == "belief"]
        weights = np.append((1 - RATE) * weights, [RATE / 3] * 3)


def test_a_private_model_is_refitted_to_what_its_listeners_post():
    learner = {"kind": "model", "model": "exact", "audience": "private", "hub": "both"}
    teachers = {"count": 3, "bias": 0.8, "trust": {"rule": "fixed", "initial": 0.0}}
    scenario = build_learning_scenario(teachers, learner, activation="synchronous", episodes=2)
    model = run_model(scenario, {"cast.learner.learning.rate": 1.0, "cast.learner.observes": [0]})
    record = model.finished_episodes[0]
    assert {row.listener for row in record.beliefs} == {None, *list(model.members)[:3]}
    stated = [message.log_odds for message in record.messages if message.kind == "belief"]
    bias, slope = list_adjustments(model)[1]
    assert bias + slope * record.beliefs[-1].world_log_odds == pytest.approx(np.mean(stated))


def test_a_custom_rule_receives_each_finished_episode():
    learning = {"rule": create_truth_following_rule, "step": 0.25}
    model = run_model(build_learning_scenario({}, {"kind": "human", "learning": learning}))
    signs = [1 if record.truth else -1 for record in model.finished_episodes[:-1]]
    expected = np.cumsum([0, *(0.25 * np.arange(1, 8) * signs)])
    assert [bias for bias, _ in list_adjustments(model)] == pytest.approx(expected)
    own_biases = [record.endpoints["own_bias"] for record in model.finished_episodes]
    assert own_biases == pytest.approx(expected / 2)  # the mean with the unbiased teacher


@pytest.mark.parametrize(
    ("parameters", "message"), [({"bias": "nan"}, "finite"), ({"slope": 2}, "slope must stay 1")]
)
def test_an_invalid_adjustment_is_rejected(parameters, message):
    learner = {"kind": "human", "learning": {"rule": create_invalid_rule, **parameters}}
    with pytest.raises(InputError, match=message):
        run_model(build_learning_scenario({}, learner))


def test_switch_replaces_the_scorer_from_its_episode_on():
    learner = {
        "kind": "model",
        "model": "exact",
        "learning": {"rule": "none"},
        "switch": {"episode": 3, "model": "scaled:-1"},
    }
    model = run_model(build_learning_scenario({}, learner))
    for episode, record in enumerate(model.finished_episodes):
        expected_scorer, sign = ("exact", 1) if episode < 3 else ("scaled:-1", -1)
        assert record.agents[-1].model == expected_scorer
        expected = sign * record.beliefs[-1].world_log_odds
        assert list_log_odds(model, "learner", episode)[-1] == pytest.approx(expected)
