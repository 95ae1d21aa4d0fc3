"""Cohorts give the tables that single agents give, and run only where that holds."""

import math
import random

import pytest

from relayloop import sim
from relayloop.sim.cohorts import scheduler
from relayloop.sim.rules.belief import ARRAY_BELIEF_RULES
from relayloop.sim.rules.trust import ARRAY_TRUST_RULES
from tests.sim.scenario_builders import run_single_task

CROWD = {
    "rounds": 3,
    "activation": "synchronous",
    "world": {"reliability": 0.7},
    "cast": {
        "sources": {"kind": "source", "count": 3},
        "people": {"kind": "human", "count": 200, "speaks": "belief"},
    },
    "network": {"kind": "small-world"},
}
SAMPLED_PARAMETERS = {
    "advice": ["discount", "own_weight"],
    "neglect": ["degree"],
    "degroot": ["self_weight"],
    "confidence": ["memory"],
    "asymmetric": ["gain", "loss"],
    "beta": ["strength"],
    "agreement": ["memory"],
    "fragile": ["loss"],
}


def draw_rule(rng, rule):
    parameters = [name for name in SAMPLED_PARAMETERS.get(rule, []) if rng.random() < 0.5]
    return {"rule": rule, **{name: {"uniform": [0.1, 0.9]} for name in parameters}}


def draw_human_group(rng, belief_rule, trust_rule):
    group = {
        "kind": "human",
        "count": rng.randint(2, 8),
        "speaks": rng.choice(["belief", "belief", "belief", "nothing"]),
        "belief": draw_rule(rng, belief_rule),
        "trust": draw_rule(rng, trust_rule) | {"initial": rng.choice([0, 0.5, {"beta": [2, 2]}])},
    }
    options = {
        "observes": rng.sample(range(4), 2),
        "memory": rng.randint(1, 9),
        "bias": {"uniform": [-1, 1]},
        "relay": {"states": "verdict"},
        "hub": rng.choice(["both", "speaks", "listens"]),
        "response": {"move": 0.6, "noise": 0.3, "gain_spread": 0.2, "own_noise": 0.1},
    }
    return group | {key: value for key, value in options.items() if rng.random() < 0.25}


def draw_network(rng, cast):
    names = [
        f"{name}-{number}"
        for name, group in cast.items()
        if "hub" not in group
        for number in range(1, group["count"] + 1)
    ]
    pairs = {tuple(rng.sample(names, 2)) for _ in range(3 * len(names))}
    return rng.choice(
        [
            {"kind": "random", "probability": 0.3, "directed": rng.random() < 0.5},
            {"kind": "chain", "directed": True},
            {"kind": "complete"},
            {"kind": "edges", "edges": [[*pair, rng.randint(0, 4)] for pair in sorted(pairs)]},
        ]
    )


def draw_scenario(seed):
    """Return a scenario that supports cohorts. Consecutive seeds cover all pairs of rules."""
    rng = random.Random(seed)
    rules = (
        ARRAY_BELIEF_RULES[seed % len(ARRAY_BELIEF_RULES)],
        ARRAY_TRUST_RULES[seed % len(ARRAY_TRUST_RULES)],
    )
    groups = [
        ("early", {"kind": "source", "count": 2}),
        ("people", draw_human_group(rng, *rules)),
    ]
    if rng.random() < 0.5:
        groups.append(("late", {"kind": "source", "count": 2, "observes": [1, 2]}))
    if rng.random() < 0.5:
        other_rules = rng.choice(ARRAY_BELIEF_RULES), rng.choice(ARRAY_TRUST_RULES)
        groups.append(("others", draw_human_group(rng, *other_rules)))
    rng.shuffle(groups)
    world = rng.choice(
        [
            {"count": 2},
            {"reliability": 0.7},
            {"reliability": {"uniform": [0.55, 0.9]}, "prior": 0.3},
            {"sources": {"Ava": {"correct": 8, "incorrect": 2}, "Bo": {"reliability": 0.6}}},
        ]
    )
    return {
        "seed": seed,
        "rounds": rng.choice([0, 1, 2, 4, 7]),
        "activation": "synchronous",
        "world": world | {"probe": rng.random() < 0.5},
        "cast": dict(groups),
        "network": draw_network(rng, dict(groups)),
    }


@pytest.fixture
def cohort_models(monkeypatch):
    """The list of the models that have run in cohorts."""
    models = []

    class RecordingScheduler(scheduler.CohortScheduler):
        def __init__(self, model, *arguments):
            models.append(model)
            super().__init__(model, *arguments)

    monkeypatch.setattr(scheduler, "CohortScheduler", RecordingScheduler)
    return models


@pytest.fixture
def compare_tables(monkeypatch, cohort_models):
    """A function that asserts equal tables from both schedulers, and returns the `runs`."""

    def run_both_ways(scenario):
        monkeypatch.setattr(scheduler, "MIN_MEAN_COHORT_SIZE", 0)
        monkeypatch.setattr(scheduler, "MIN_HUMAN_COUNT", math.inf)
        expected = run_single_task(scenario)
        assert not cohort_models
        monkeypatch.setattr(scheduler, "MIN_HUMAN_COUNT", 0)
        actual = run_single_task(scenario)
        assert cohort_models
        for name, table in expected.items():
            assert actual[name].schema == table.schema
            assert repr(actual[name].to_pydict()) == repr(table.to_pydict()), name
        return actual["runs"].to_pandas()

    return run_both_ways


@pytest.mark.parametrize("seed", range(len(ARRAY_BELIEF_RULES) * len(ARRAY_TRUST_RULES)))
def test_cohorts_give_the_tables_of_single_agents(compare_tables, seed):
    assert compare_tables(draw_scenario(seed))["error"].isna().all()


@pytest.mark.parametrize("population", ["ai-advice", "consensus", "triads", "faces"])
def test_fitted_people_run_in_cohorts(compare_tables, population):
    people = {"kind": "human", "count": 12, "speaks": "belief", "population": population}
    runs = compare_tables(CROWD | {"cast": CROWD["cast"] | {"people": people}})
    assert runs["error"].isna().all()


def test_repetition_drift_covers_the_middle_rounds(compare_tables):
    people = {"kind": "human", "count": 9, "speaks": "belief", "belief": {"rule": "sum"}}
    cast = {"source": {"kind": "source"}, "people": people}
    runs = compare_tables(CROWD | {"rounds": 8, "cast": cast, "network": {"kind": "chain"}})
    assert runs["repetition_drift"].item() > 1


def test_a_report_carries_its_parents_observations_after_others_are_forgotten(compare_tables):
    people = {"kind": "human", "count": 12, "speaks": "belief", "memory": 2, "observes": [0, 2]}
    runs = compare_tables(CROWD | {"rounds": 5, "cast": CROWD["cast"] | {"people": people}})
    assert runs["lineage_error"].item() > 0


def test_the_checksum_covers_the_middle_rounds_of_several_groups(compare_tables):
    people = {"kind": "human", "count": 8, "speaks": "belief"}
    cast = CROWD["cast"] | {"people": people, "others": people | {"bias": 0.5}}
    runs = compare_tables(CROWD | {"rounds": 8, "cast": cast})
    assert runs["repetition_drift"].isna().all()  # otherwise every round would have rows


def test_a_sweep_over_trust_simulates_each_condition(compare_tables):
    cast = CROWD["cast"] | {"people": CROWD["cast"]["people"] | {"count": 20}}
    runs = compare_tables(
        CROWD | {"cast": cast, "replicates": 2, "sweep": {"trust.initial": [0.2, 0.8]}}
    )
    assert runs["belief_checksum"].nunique() == 4


def test_too_many_reports_fail_alike(compare_tables):
    cast = CROWD["cast"] | {"people": CROWD["cast"]["people"] | {"count": 10}}
    runs = compare_tables(CROWD | {"cast": cast, "max_reports": 32})
    assert "max_reports (32) in round 2" in runs["error"].item()


def test_an_infinite_belief_fails_alike(compare_tables):
    people = {"kind": "human", "count": 8, "speaks": "belief", "belief": {"rule": "sum"}}
    cast = {"source": {"kind": "source"}, "people": people}
    runs = compare_tables(CROWD | {"rounds": 400, "cast": cast, "network": {"kind": "complete"}})
    assert "the belief of 'people-1' is " in runs["error"].item()


def keep_belief():
    return lambda mind: mind.belief


def keep_trust():
    return lambda trust, encounter: trust


def test_a_large_crowd_runs_in_cohorts(cohort_models):
    assert len(sim.run(CROWD).beliefs) == 200 * 5
    assert len(cohort_models) == 1


@pytest.mark.parametrize(
    "overrides",
    [
        {"activation": "random"},
        {"episodes": 2},
        {"lineage.drop": 0.1},
        {"remedy.max_depth": 2},
        {"world.reveal": 1},
        {"relay.rewrite": "copy"},
        {"wording.text_only": True},
        {"endpoints.agent_count": len},
        {"cast.sources.rate": 0.5},
        {"cast.people.speaks": "verdict"},
        {"cast.people.speaks": "relays"},
        {"cast.people.agent": sim.HumanAgent},
        {"cast.assistant": {"kind": "model", "model": "exact"}},
        {"belief.rule": "naive"},
        {"belief.rule": keep_belief},
        {"trust.rule": keep_trust},
    ],
    ids=lambda overrides: next(iter(overrides)),
)
def test_other_scenarios_run_agent_by_agent(overrides):
    assert sim.load_study(CROWD).conditions[0].supports_cohorts
    assert not sim.load_study(CROWD, overrides).conditions[0].supports_cohorts
