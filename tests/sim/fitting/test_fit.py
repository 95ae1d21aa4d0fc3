"""The fit against independent calculations, and against people whom the simulator produced."""

import math
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from pydantic import Field
from scipy.special import expit, logit

from perf.fitting import PLANTED, draw_judgments
from relayloop import sim
from relayloop.common.errors import InputError
from relayloop.sim.fitting.estimation import LinearModel, Objective, maximize_likelihood
from relayloop.sim.fitting.parameters import RuleModel
from relayloop.sim.fitting.replay import RuleReplay
from relayloop.sim.fitting.scale import ResponseScale
from relayloop.sim.fitting.uncertainty import describe_parameters
from tests.sim.scenario_builders import run_model

EVERYONE_MOVES = {
    "response.move": 1,
    "response.move_slope": 0,
    "response.move_spread": 0,
    "response.gain_spread": 0,
}


def create_bounded_rule(radius: Annotated[float, Field(ge=0, le=1)] = 0.8, weight=0.2):
    def compute_belief(mind):
        belief = mind.belief
        for message in mind.new:
            if abs(expit(message.log_odds) - expit(mind.belief)) < radius:
                belief += weight * (message.log_odds - mind.belief)
        return belief

    return compute_belief


def create_failing_rule(weight=1.0):
    return lambda mind: math.log(-weight)


def create_objective(table, rule="advice", values=None):
    judgments = sim.read_judgments(table)
    return Objective(RuleModel(rule, None, values or {}, judgments.has_verdicts), judgments)


def estimate_parameters(table, rule, values=None):
    objective = create_objective(table, rule, values)
    return describe_parameters(objective, maximize_likelihood(objective), seed=0)


def assert_recovered(parameters, planted):
    """Check each value against twice its 95% interval, which a correct fit almost never misses."""
    for key, value in planted.items():
        estimate, lower, upper, status = parameters.loc[key].iloc[:4]
        assert status == "estimated", key
        assert abs(estimate - value) < upper - lower < max(value, 0.5), key


def simulate_judgments(keys, person_count, episode_count, *, is_adviser_exact=False):
    """Return the tidy table of simulated people who each observe, and hear one shared adviser."""
    speaker = {
        "kind": "source",
        "agent": "relayloop.sim.fitting.experiments:ScriptedSpeaker",
        "parameters": {"script": [0.55], "noise": 0.6},
        "hub": "speaks",
    }
    if is_adviser_exact:
        speaker = {"kind": "model", "model": "exact", "observes": [0], "reliability": 0.9}
    people = {"kind": "human", "count": person_count, "observes": [0], "speaks": "nothing"}
    scenario = {
        "episodes": episode_count,
        "rounds": 1,
        "world": {"reliability": 0.75, "probe": False},
        "cast": {"adviser": speaker, "people": people},
    }
    model = run_model(scenario, {f"cast.people.{key}": value for key, value in keys.items()})
    rows = []
    for record in model.finished_episodes:
        messages = {message.speaker: message.log_odds for message in record.messages}
        rows += [
            {
                "person": belief.agent,
                "evidence": expit(messages[belief.agent]),
                "before": expit(messages[belief.agent] + belief.bias),
                "advice": expit(messages["adviser"]),
                "after": expit(belief.log_odds),
                "truth": int(record.truth),
            }
            for belief in record.beliefs
            if belief.round == 0 and belief.scorer is None
        ]
    return pd.DataFrame(rows).sort_values("person", kind="stable")


def test_the_likelihood_equals_a_monte_carlo_integral():
    table = draw_judgments(4, 11, seed=1)
    objective = create_objective(table)
    values = objective.model.start_values | PLANTED
    rng = np.random.default_rng(0)
    gains = rng.lognormal(-0.125, 0.5, (40_000, 1))
    traits = rng.normal(logit(0.2), 1.5, (40_000, 1))
    expected = []
    for _, rows in table.groupby("person"):
        before, advice, after = rows[["before", "advice", "after"]].to_numpy().T
        target = 0.7 * logit(before) + 0.6 * logit(advice)
        location = logit(before) + gains * (target - logit(before))
        lower, upper = (
            expit((logit(np.clip(after + offset, 0, 1)) - location) / 0.3)
            for offset in (-0.005, 0.005)
        )
        moves = expit(traits + 5 * abs(expit(target) - before))
        likelihoods = (moves * (upper - lower) + (1 - moves) * (after == before)).prod(axis=1)
        expected.append(np.log(likelihoods.mean()))
    assert objective.compute_log_likelihoods(values) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("rule", ["advice", "refit"])
def test_the_gradient_equals_finite_differences_of_the_likelihood(rule):
    table = draw_judgments(5, 12, seed=2).assign(evidence=0.6)
    # A discount would put a kink at the initial own_weight of 1.
    objective = create_objective(table, rule, {"belief.discount": 0} if rule == "advice" else {})
    parameters, values = objective.model.free_parameters, objective.model.start_values
    _, scores = LinearModel(objective, parameters, values).compute_scores(np.zeros(len(parameters)))
    for parameter, score in zip(parameters, scores.T, strict=True):
        lower, upper = (
            objective.compute_log_likelihoods(values | {parameter.key: parameter.start + step})
            for step in (-1e-5, 1e-5)
        )
        assert score == pytest.approx((upper - lower) / 2e-5, rel=1e-4, abs=1e-4), parameter.key


@pytest.mark.parametrize("rule", ["advice", "neglect", "naive", "beta", "fragile", "confidence"])
def test_a_replay_gives_the_simulators_beliefs(rule):
    model = RuleModel(rule, None, {}, has_verdicts=False)
    keys = {f"{key}.rule": table.plugin_name for key, table in model.tables.items()}
    is_adviser_exact = rule in ("neglect", "naive")  # they read what it cites, and not its score
    table = simulate_judgments(keys, 2, episode_count=8, is_adviser_exact=is_adviser_exact)
    replay = RuleReplay(model, sim.read_judgments(table))
    assert expit(replay.compute_predictions(model.start_values)) == pytest.approx(table["after"])


def test_a_replay_gives_the_simulators_learned_bias():
    keys = {"learning.rule": "refit", "trust.rule": "fixed"}
    table = simulate_judgments(keys, person_count=2, episode_count=8)
    model = RuleModel("refit", None, {}, has_verdicts=False)
    predictions = RuleReplay(model, sim.read_judgments(table)).compute_predictions(
        model.start_values
    )
    assert expit(predictions) == pytest.approx(table["before"])
    assert table["before"].nunique() > 8


def test_a_fit_recovers_the_simulators_people_and_predicts_held_out_ones():
    table = simulate_judgments({"trust.rule": "fixed", **PLANTED}, 90, episode_count=20)
    fit = sim.fit(table, "advice")
    assert_recovered(
        fit.parameters, {key: PLANTED[key] for key in PLANTED if key != "response.move"}
    )
    assert fit.parameters["estimate"]["response.move"] == pytest.approx(0.2, abs=0.08)
    assert fit.parameters["status"]["belief.discount"] == "no effect"
    assert "belief.discount" not in fit.group_keys
    scores = fit.scores
    assert scores["rmse"]["advice"] < scores["rmse"]["nobody moves"]
    assert (scores["log_likelihood_gain_low"][["linear", "exact"]] > 0).all()
    assert scores["unmoved"]["advice"] == pytest.approx(scores["unmoved"]["observed"], abs=0.12)
    held_out = table[table["person"].isin(fit.predictions["person"])].round(2)
    expected_rmse = ((held_out["after"] - held_out["before"]) ** 2).mean() ** 0.5
    assert scores["rmse"]["nobody moves"] == pytest.approx(expected_rmse)


def test_held_out_answers_do_not_change_the_predictions():
    table = draw_judgments(12, 10, seed=3)
    first = sim.fit(table, "exact").predictions
    table.loc[table["person"].astype(str).isin(first["person"]), "after"] = 0.99
    assert list(sim.fit(table, "exact").predictions["mean"]) == pytest.approx(
        first["mean"], abs=1e-4
    )


def test_a_trust_rules_parameter_is_recovered():
    keys = {"trust.rule": "fragile", "trust.gain": 0.3, "trust.loss": 0.4, "response.noise": 0.1}
    table = simulate_judgments(keys, person_count=10, episode_count=25)
    parameters = estimate_parameters(table, "fragile", EVERYONE_MOVES)
    assert_recovered(parameters, {"trust.gain": 0.3, "trust.loss": 0.4, "trust.initial": 0.5})


def test_a_users_threshold_is_recovered_although_it_has_no_slope():
    table = draw_judgments(20, 15, seed=4)
    own, advice = logit(table["before"]), logit(table["advice"])
    is_near = (table["advice"] - table["before"]).abs() < 0.305
    noise = np.random.default_rng(0).logistic(0, 0.1, len(table))
    table["after"] = expit(own + 0.6 * is_near * (advice - own) + noise)
    parameters = estimate_parameters(table, f"{__file__}:create_bounded_rule", EVERYONE_MOVES)
    assert_recovered(parameters, {"belief.radius": 0.305, "belief.weight": 0.6})


def test_parameters_that_only_act_as_a_product_are_not_identified():
    table = draw_judgments(20, 10, seed=5)
    table["advice"] = np.where(table["advice"] > 0.5, "yes", "no")
    parameters = estimate_parameters(table, "advice")
    assert parameters["status"]["belief.own_weight"] == "estimated"
    assert parameters["status"]["trust.initial"] == "not identified"
    assert parameters["confounded_with"]["trust.initial"] == "speaker.reliability"
    parameters = estimate_parameters(table, "advice", {"speaker.reliability": 0.95})
    assert parameters["status"]["trust.initial"] == "estimated"


@pytest.mark.parametrize(
    ("person_count", "rule", "values", "message"),
    [
        (8, "advice", {}, "at least 9 people, got 8"),
        (9, "advise", {}, "did you mean 'advice'"),
        (9, "advice", {"belief.discont": 0}, "did you mean 'discount'"),
        (9, "advice", {"response.offset": 0}, "unknown parameter of this fit"),
        (9, "advice", {"response.noise": 0}, "response.noise must be from 0.001 to 5, got 0"),
        (9, "advice", {"trust.initial": {"beta": [1, 1]}}, "must be a number"),
        (9, "refit", {}, "predicts `before` from `evidence`"),
        (9, f"{__file__}:create_failing_rule", {}, "failed at .*weight = 1: ValueError"),
    ],
)
def test_an_invalid_fit_is_refused(person_count, rule, values, message):
    with pytest.raises(InputError, match=message):
        sim.fit(draw_judgments(person_count, 30, seed=0), rule, values)


def test_too_few_changed_answers_are_refused():
    with pytest.raises(InputError, match=r"differs from `before` in \d+ judgments, .* needs 40"):
        sim.fit(draw_judgments(9, 4, seed=5), "advice")


@pytest.mark.parametrize(("answers", "step_count"), [([0, 1], 1), ([0.3, 0.5], 10), ([0.37], 100)])
def test_the_scale_is_the_coarsest_that_has_every_answer(answers, step_count):
    assert ResponseScale.from_answers(np.array(answers, float)).step_count == step_count
