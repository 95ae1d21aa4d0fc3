"""Properties that hold in random scenarios, under every registered rule."""

from contextlib import contextmanager
from copy import deepcopy
from itertools import count, permutations
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import expit

from relayloop.sim.rules.belief import BELIEF_RULES
from relayloop.sim.rules.learning import LEARNING_RULES
from relayloop.sim.rules.relay import RELAY_RULES
from relayloop.sim.rules.trust import TRUST_RULES
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup import episode_setup
from relayloop.sim.world import World, create_sampled_world
from tests.sim.scenario_builders import run_model

ACTIVATIONS = ("sequential", "synchronous", "random")

for_each_belief_rule = pytest.mark.parametrize("belief_rule", BELIEF_RULES)
with_few_examples = settings(max_examples=5, phases=[Phase.generate])
seeds = st.integers(0, 2**32)


def sample_scenario(seed, belief_rule, activations=ACTIVATIONS):
    """Return a scenario of six agents, in which `ann` and `bob` follow `belief_rule`.

    One seed selects all of it, since hypothesis would spend a few examples on the simplest values.
    """
    rng = np.random.default_rng([seed, list(BELIEF_RULES).index(belief_rule)])

    def choose_option(*values):
        return values[rng.integers(len(values))]

    def sample_believer():
        return {
            "observes": choose_option([], [0], [1]),
            "reliability": rng.uniform(0.55, 0.9),
            "memory": choose_option(None, None, 2, 5),
            "hub": choose_option("none", "none", "none", "both", "speaks", "listens"),
            "bias": choose_option(0.0, rng.normal()),
            "learning": {"rule": choose_option(*LEARNING_RULES)},
        }

    def sample_human(rule):
        return sample_believer() | {
            "kind": "human",
            "speaks": choose_option("relays", "relays", "belief", "belief", "verdict"),
            "belief": {"rule": rule},
            "trust": {"rule": choose_option(*TRUST_RULES), "initial": rng.uniform()},
            "relay": {"rule": choose_option(*RELAY_RULES), "shape": choose_option("chain", "star")},
        }

    cast = {
        "gauge": {"kind": "source", "reliability": rng.uniform(0.55, 0.9)},
        "meter": {"kind": "source", "reliability": rng.uniform(0.55, 0.9), "rate": 0.7},
        "ann": sample_human(belief_rule),
        "bob": sample_human(belief_rule),
        "cyd": sample_human(choose_option(*BELIEF_RULES)),
        "assistant": sample_believer()
        | {
            "kind": "model",
            "model": choose_option("exact", "naive", "scaled:-1"),
            "speaks": choose_option("belief", "belief", "verdict"),
            "audience": choose_option("public", "private"),
        },
    }
    names = [name for name, group in cast.items() if group.get("hub", "none") == "none"]
    pairs = [pair for pair in permutations(names, 2) if rng.random() < 0.6]
    edges = [[*pair, choose_option(1.0, 2.5)] for pair in pairs or [names[:2]]]
    return {
        "seed": seed,
        "rounds": choose_option(2, 3),
        "episodes": choose_option(1, 2, 3),
        "activation": choose_option(*activations),
        "world": {
            "prior": choose_option(0.5, rng.uniform(0.1, 0.9)),
            "probe": choose_option(False, True),
        },
        "cast": cast,
        "network": {"kind": "edges", "edges": edges},
        "lineage": {name: choose_option(0.0, 0.3) for name in ("drop", "pose", "flip")},
        "remedy": {
            "max_depth": choose_option(None, None, 2),
            "collapse": choose_option(False, False, True),
        },
    }


def collect_beliefs(model, sign=1):
    return {
        (episode, row.round, row.agent, row.listener): sign * row.log_odds
        for episode, record in enumerate(model.finished_episodes)
        for row in record.beliefs
    }


@contextmanager
def invert_truth(episode):
    """Invert the truth of `episode` in the next run."""
    episodes = count()

    def create_world(*arguments):
        world = create_sampled_world(*arguments)
        if next(episodes) == episode:
            world.truth = not world.truth
        return world

    with patch.object(episode_setup, "create_sampled_world", create_world):
        yield


def draw_independent_outcome(world, source_name, *purpose):
    return world.rng.draw_uniform("observation", *purpose) < 0.5


def draw_mirrored_uniform(rng, *purpose, draw_uniform=RunRng.draw_uniform):
    draw = draw_uniform(rng, *purpose)
    return 1 - draw if purpose[0] in ("truth", "tie") else draw


@for_each_belief_rule
@with_few_examples
@given(seed=seeds)
def test_the_truth_reaches_the_beliefs_of_its_episode_only_through_observations(belief_rule, seed):
    scenario = sample_scenario(seed, belief_rule)
    with patch.object(World, "draw_outcome", draw_independent_outcome):
        original = run_model(scenario)
        with invert_truth(scenario["episodes"] - 1):
            inverted = run_model(original.compiled)
    assert inverted.world.truth != original.world.truth
    assert collect_beliefs(inverted) == collect_beliefs(original)


def test_no_agent_has_a_better_brier_score_than_bayes_on_all_observations():
    people = {
        f"{belief_rule}-reader": {
            "kind": "human",
            "speaks": "nothing",
            "hub": "listens",
            "belief": {"rule": belief_rule},
        }
        for belief_rule in BELIEF_RULES
    }
    editors = {
        f"{trust_rule}-editor": {"kind": "human", "trust": {"rule": trust_rule}}
        for trust_rule in TRUST_RULES
    }
    scenario = {
        "rounds": 2,
        "episodes": 60,
        "world": {"reliability": 0.6, "probe": False},
        "trust": {"rule": "beta", "initial": 0.6},
        "relay": {"rule": "threshold"},
        "cast": {"sensors": {"kind": "source", "count": 3, "observes": [1], "hub": "speaks"}}
        | editors
        | people,
        "network": {"kind": "random", "probability": 0},
    }
    model = run_model(scenario)
    regrets = np.array(
        [
            [
                (expit(row.log_odds) - record.truth) ** 2
                - (expit(row.world_log_odds) - record.truth) ** 2
                for row in record.beliefs
                if row.round == 2
            ]
            for record in model.finished_episodes
        ]
    )
    standard_errors = regrets.std(axis=0) / np.sqrt(len(regrets))
    assert min(regrets.mean(axis=0) + 3 * standard_errors) >= -1e-12


@for_each_belief_rule
@with_few_examples
@given(seed=seeds)
def test_the_order_of_the_cast_changes_no_synchronous_belief(belief_rule, seed):
    scenario = sample_scenario(seed, belief_rule, activations=["synchronous"])
    names = np.random.default_rng(seed).permutation(list(scenario["cast"])).tolist()
    reordered = scenario | {"cast": {name: scenario["cast"][name] for name in names}}
    expected = collect_beliefs(run_model(scenario))
    assert collect_beliefs(run_model(reordered)) == pytest.approx(expected, abs=1e-9)


@for_each_belief_rule
@with_few_examples
@given(seed=seeds)
def test_swapping_yes_and_no_mirrors_the_beliefs(belief_rule, seed):
    scenario = sample_scenario(seed, belief_rule)
    mirrored = deepcopy(scenario)
    mirrored["world"]["prior"] = 1 - scenario["world"]["prior"]
    for group in mirrored["cast"].values():
        if "bias" in group:
            group["bias"] = -group["bias"]
    expected = collect_beliefs(run_model(scenario), sign=-1)
    with patch.object(RunRng, "draw_uniform", draw_mirrored_uniform):
        assert collect_beliefs(run_model(mirrored)) == pytest.approx(expected, abs=1e-7)


@for_each_belief_rule
@with_few_examples
@given(seed=seeds)
def test_limits_that_are_never_exceeded_change_nothing(belief_rule, seed):
    scenario = sample_scenario(seed, belief_rule)
    believers = [name for name, group in scenario["cast"].items() if "memory" in group]
    no_limits = {f"cast.{name}.memory": None for name in believers} | {"remedy.max_depth": None}
    unlimited = run_model(scenario, no_limits)
    records = unlimited.finished_episodes
    rows = [row for record in records for row in record.beliefs]
    messages = [message for record in records for message in record.messages]
    limits = {
        f"cast.{name}.memory": max([1, *(row.memory_size for row in rows if row.agent == name)])
        for name in believers
    }
    limits["max_reports"] = max(len(record.messages) for record in records)
    # A lineage fault resets the depth after the cap is applied, which hides up to one level.
    limits["remedy.max_depth"] = max(message.depth for message in messages) + 1
    assert collect_beliefs(run_model(scenario, limits)) == collect_beliefs(unlimited)


@for_each_belief_rule
@with_few_examples
@given(seed=seeds)
def test_episode_0_equals_the_run_with_one_episode(belief_rule, seed):
    scenario = sample_scenario(seed, belief_rule)
    [expected] = run_model(scenario, {"episodes": 1}).finished_episodes
    first, _ = run_model(scenario, {"episodes": 2}).finished_episodes
    assert (first.beliefs, first.trust) == (expected.beliefs, expected.trust)
    assert first.messages == expected.messages


@settings(with_few_examples, max_examples=25)
@given(seed=seeds)
def test_incest_removal_is_exact_unless_it_is_flagged(seed):
    scenario = sample_scenario(seed, "incest-free")
    rows = [
        row
        for record in run_model(scenario).finished_episodes
        for row in record.beliefs
        if row.removal_impossible is False
    ]
    expected = [row.exact_log_odds + row.bias for row in rows]
    assert [row.log_odds for row in rows] == pytest.approx(expected, abs=1e-7)
