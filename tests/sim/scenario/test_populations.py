"""The named populations, the response model, and the scenarios that restage experiments."""

import inspect
import math
from typing import get_args

import pytest

from relayloop import sim
from relayloop.common.errors import InputError
from relayloop.sim.rules.advice import create_advice_rule
from relayloop.sim.scenario.populations import POPULATIONS
from relayloop.sim.scenario.schema import PopulationName
from tests.sim.scenario_builders import (
    build_chain_scenario,
    compute_mean_endpoint,
    list_log_odds,
    run_conditions,
    run_model,
)


def resolve_group(group, **keys):
    study = sim.load_study(build_chain_scenario({"kind": "human", **group}, **keys))
    return study.conditions[0].compiled.to_resolved_table()["cast"]["g0"]


@pytest.mark.parametrize("name", get_args(PopulationName))
def test_a_population_behaves_as_its_keys_written_out(name):
    scenario = build_chain_scenario({"kind": "human", "count": 4}, episodes=2)
    written = {f"cast.g0.{key}": value for key, value in POPULATIONS[name].keys.items()}
    named, explicit, plain = (
        run_model(scenario, overrides).finished_episodes[-1].beliefs
        for overrides in ({"cast.g0.population": name}, written, {})
    )
    assert named == explicit != plain


def test_written_keys_override_a_populations():
    group = {"population": "ai-advice", "belief": {"own_weight": 2}, "response": {"noise": 0}}
    resolved = resolve_group(group, trust={"initial": 0.9}, belief={"own_weight": 3})
    keys = POPULATIONS["ai-advice"].keys
    assert resolved["trust"] == {"rule": "fixed", "initial": 0.9}
    assert resolved["belief"] == {
        "rule": "advice",
        "own_weight": 2,
        "discount": keys["belief.discount"],
    }
    assert (resolved["response"]["noise"], resolved["response"]["move"]) == (
        0,
        keys["response.move"],
    )
    other_rule = resolve_group({"population": "ai-advice", "belief": {"rule": "exact"}})
    assert other_rule["belief"] == {"rule": "exact"}


def test_the_defaults_of_advice_are_the_consensus_populations_and_are_stored():
    keys = POPULATIONS["consensus"].keys
    expected = {
        name: keys[f"belief.{name}"] for name in inspect.signature(create_advice_rule).parameters
    }
    assert resolve_group({})["belief"] == {"rule": "advice", **expected}


def test_a_study_without_fitted_keys_stores_none_and_so_keeps_its_hash():
    resolved = resolve_group({"belief": {"rule": "exact"}})
    assert not {"population", "response"} & resolved.keys()


def test_a_person_who_never_moves_still_counts_its_own_observations():
    person = {"kind": "human", "observes": [0, 2], "bias": 0.3, "response": {"move": 0}}
    model = run_model(build_chain_scenario(person, rounds=3))
    first, second = (
        message.log_likelihood_ratio
        for message in model.ledger.messages
        if (message.speaker, message.kind) == ("g0", "observation")
    )
    assert abs(first) == pytest.approx(math.log(4))
    expected = [0.3 + first] * 2 + [0.3 + first + second] * 2
    assert list_log_odds(model, "g0") == pytest.approx(expected)


def test_a_person_moves_only_in_a_turn_with_new_reports():
    person = {"kind": "human", "speaks": "nothing", "response": {"noise": 1}}
    first, *later = list_log_odds(run_model(build_chain_scenario(person, rounds=3)), "g0")
    assert first != 0
    assert later == [first] * 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"cast.g0.population": "students"}, "population: should be 'ai-advice'"),
        ({"cast.source.population": "triads"}, "does not apply to a group of kind 'source'"),
        ({"cast.g0.response.mov": 0.5}, "did you mean 'move'"),
    ],
)
def test_invalid_keys_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        sim.load_study(build_chain_scenario({"kind": "human"}), overrides)


@pytest.mark.parametrize(
    ("key", "message"), [("endpoint", "observed.endpoint"), ("condition", "label")]
)
def test_an_observed_figure_must_name_an_endpoint_and_a_condition(key, message):
    figure = {"endpoint": "brier", "value": 0.1, "status": "fitted", "source": "a study", key: "x"}
    with pytest.raises(InputError, match=f"unknown {message}"):
        sim.load_study(build_chain_scenario({"kind": "human"}, observed=[figure]))


def test_simulated_people_keep_their_belief_as_often_as_real_ones():
    [models] = run_conditions("experiment-advice", {"replicates": 400})
    assert compute_mean_endpoint(models, "unmoved") == pytest.approx(0.625, abs=0.06)


def test_one_source_moves_people_nearly_as_far_as_four_unless_they_discount_it():
    for discount, (lower, upper) in {0.1: (0.85, 0.99), 1: (0, 0.75)}.items():
        overrides = {"replicates": 80, "cast.person.belief.discount": discount}
        four, one = (
            compute_mean_endpoint(models, "update")
            for models in run_conditions("experiment-consensus", overrides)
        )
        assert lower < one / four < upper
