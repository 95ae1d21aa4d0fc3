"""The `advice` rule against the classical models of opinion dynamics that it reduces to."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from relayloop import sim
from tests.sim.scenario_builders import list_log_odds, run_model

NAMES = ["a", "b", "c", "d"]
EDGE_WEIGHTS = np.array([[0, 2, 0, 1], [1, 0, 0, 0], [3, 1, 0, 3], [0, 0, 5, 0]], dtype=float)
"""Row i has the weights of the speakers that agent i hears."""
RELATIVE_WEIGHTS = EDGE_WEIGHTS / EDGE_WEIGHTS.max(axis=1, keepdims=True)
PRIOR_LOG_ODDS = math.log(0.3 / 0.7)
OBSERVATION_WEIGHT = math.log(4)


def write_transcript(*reports):
    transcript = {
        "question": "Is the valve open?",
        "prior": 0.3,
        "sources": {"Gauge": {"reliability": 0.8}},
        "reports": [{"id": f"R{index}", **report} for index, report in enumerate(reports)],
    }
    Path("case.json").write_text(json.dumps(transcript))
    return {"transcript": "case.json", "probe": False}


def build_opinion_scenario(trusts, biases, own_weight):
    edges = [
        [NAMES[speaker], NAMES[listener], EDGE_WEIGHTS[listener, speaker]]
        for listener, speaker in np.argwhere(EDGE_WEIGHTS)
    ]
    return {
        "rounds": 60,
        "activation": "synchronous",
        "world": write_transcript({"author": "Gauge", "observed": "yes"}),
        "belief": {"discount": 1, "own_weight": own_weight},
        "trust": {"rule": "fixed"},
        "cast": {
            name: {"kind": "human", "speaks": "belief", "bias": bias, "trust": {"initial": trust}}
            for name, trust, bias in zip(NAMES, trusts, biases, strict=True)
        },
        "network": {"kind": "edges", "edges": edges},
    }


@pytest.mark.parametrize("own_weight", [1.0, 2.5])
def test_beliefs_reach_the_friedkin_johnsen_fixed_point(own_weight):
    trusts = np.array([0.9, 0.2, 0.6, 1.0])
    biases = np.array([1.0, -2.0, 0.5, 0.0])
    model = run_model(build_opinion_scenario(trusts, biases, own_weight))
    influence = trusts[:, None] * RELATIVE_WEIGHTS
    totals = own_weight + influence.sum(axis=1)
    anchors = PRIOR_LOG_ODDS + OBSERVATION_WEIGHT + biases
    expected = np.linalg.solve(
        np.eye(4) - influence / totals[:, None], own_weight / totals * anchors
    )
    assert [model.minds[name].belief for name in NAMES] == pytest.approx(expected)


def test_without_own_weight_beliefs_reach_the_degroot_consensus():
    model = sim.FeedbackModel(build_opinion_scenario([1.0] * 4, [0.0] * 4, own_weight=0))
    initial_opinions = [2.0, -1.0, 0.5, 3.0]
    for name, log_odds in zip(NAMES, initial_opinions, strict=True):
        model.members[name].report_belief(log_odds)
    model.run_model()
    transition = EDGE_WEIGHTS / EDGE_WEIGHTS.sum(axis=1, keepdims=True)
    eigenvalues, eigenvectors = np.linalg.eig(transition.T)
    stationary = eigenvectors[:, eigenvalues.real.argmax()].real
    expected = np.average(initial_opinions, weights=stationary)
    assert [model.minds[name].belief for name in NAMES] == pytest.approx([expected] * 4, abs=1e-4)


@pytest.mark.parametrize(
    ("speaker", "lineage"),
    [
        ({"speaks": "belief"}, {}),
        ({"speaks": "verdict"}, {}),
        ({"speaks": "verdict", "observes": [0]}, {}),
        ({"speaks": "belief"}, {"drop": 1}),
    ],
    ids=["score", "verdict", "verdict-of-known-reliability", "uncited-score"],
)
def test_the_influence_of_a_speaker_is_nil_at_trust_0_and_grows_with_trust(speaker, lineage):
    scenario = {
        "rounds": 1,
        "world": {"prior": 0.4, "reliability": 0.8, "probe": False},
        "cast": {
            "sensor": {"kind": "source", "reliability": 0.95},
            "assistant": {"kind": "model", "model": "exact", **speaker},
            "person": {"kind": "human", "speaks": "nothing", "observes": [0]},
        },
        "network": {"kind": "chain", "directed": True},
        "trust": {"rule": "fixed"},
        "lineage": lineage,
    }
    own_belief = run_model(scenario, {"cast.assistant.speaks": "nothing"}).minds["person"].belief
    influences = []
    for trust in (0.0, 0.01, 0.3, 0.7, 1.0):
        model = run_model(scenario, {"trust.initial": trust})
        statement = model.ledger.messages[-1]
        shift = model.minds["person"].belief - own_belief
        influences.append(shift if statement.outcome else -shift)
    assert influences[0] == pytest.approx(0, abs=1e-12)
    assert min(np.diff(influences)) > 1e-5


@pytest.mark.parametrize(
    ("report", "compute_evidence"),
    [
        ({"states": "no"}, lambda trust: -math.log((1 + trust) / (1 - trust))),
        ({"states": "yes", "score": 0.9}, lambda trust: math.log(9) - PRIOR_LOG_ODDS),
    ],
    ids=["verdict", "score"],
)
@pytest.mark.parametrize("trust", [0.0, 0.3, 0.8])
def test_hearsay_in_a_transcript_is_weighted_by_trust(report, compute_evidence, trust):
    scenario = {
        "rounds": 1,
        "world": write_transcript({"author": "Rumour", **report}),
        "cast": {"person": {"kind": "human"}},
        "trust": {"initial": trust},
    }
    expected = PRIOR_LOG_ODDS + trust * compute_evidence(trust)
    assert list_log_odds(run_model(scenario), "person") == pytest.approx([expected] * 2)


@pytest.mark.parametrize(("discount", "expected"), [(0, 4), (0.5, 2), (1, 1)])
def test_discount_goes_from_adding_to_averaging_the_echoes_of_one_observation(discount, expected):
    relayers = [f"relayers-{number}" for number in range(1, 5)]
    scenario = {
        "rounds": 2,
        "world": {"reliability": 0.8, "probe": False},
        "trust": {"rule": "fixed", "initial": 1.0},
        "belief": {"discount": discount},
        "cast": {
            "sensor": {"kind": "source"},
            "relayers": {"kind": "human", "count": 4},
            "reader": {"kind": "human", "speaks": "nothing"},
        },
        "network": {
            "kind": "edges",
            "edges": [edge for name in relayers for edge in (["sensor", name], [name, "reader"])],
        },
    }
    model = run_model(scenario)
    assert model.minds["reader"].belief == pytest.approx(expected * model.ledger.world_log_odds)


def test_views_that_derive_from_no_observation_are_averaged_at_discount_1():
    scenario = {
        "rounds": 40,
        "activation": "synchronous",
        "world": {"prior": 0.5, "probe": False},
        "trust": {"rule": "fixed"},
        "belief": {"discount": 1},
        "cast": {
            "sensor": {"kind": "source"},
            "people": {"kind": "human", "count": 2, "speaks": "belief", "bias": 0.05},
        },
        "network": {"kind": "edges", "edges": [["people-1", "people-2"], ["people-2", "people-1"]]},
    }
    assert run_model(scenario).minds["people-1"].belief == pytest.approx(0.05)
