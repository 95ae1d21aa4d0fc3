"""Analytical results, reproduced by the simulator."""

import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from relayloop import sim
from relayloop.bench import Report
from relayloop.sim.rules.incest import compute_removal_weights
from tests.sim.scenario_builders import list_log_odds, run_model

DIAMOND = [[1, 2], [1, 3], [2, 4], [3, 4]]


def build_belief_exchange_scenario(agent_count, edges, belief, **keys):
    """Return a scenario in which humans p-1, p-2 and so on observe once and report beliefs."""
    people = {
        "kind": "human",
        "count": agent_count,
        "observes": [0],
        "speaks": "belief",
        "belief": belief,
    }
    return {
        "world": {"reliability": {"uniform": [0.55, 0.9]}, "probe": False},
        "cast": {"p": people},
        "network": {"kind": "edges", "edges": edges},
        **keys,
    }


def compute_probabilities(results, round_index):
    return expit(results.beliefs[results.beliefs["round"] == round_index]["log_odds"].to_numpy())


@pytest.mark.parametrize("reliability", [0.6, 0.7])
def test_the_rate_of_correct_cascades_matches_the_closed_form(reliability):
    replicates = 2500
    results = sim.run(
        "cascade",
        {"world.reliability": reliability, "replicates": replicates, "cast.learners.count": 12},
    )
    expected = reliability * (reliability + 1) / (2 * (1 - reliability + reliability**2))
    max_standard_error = math.sqrt(0.25 / replicates)
    rate = results.summary["correct_cascade"][0]
    assert rate == pytest.approx(expected, abs=3 * max_standard_error)


def test_degroot_consensus_weights_are_the_left_unit_eigenvector():
    scenario = build_belief_exchange_scenario(
        agent_count=3,
        edges=[[2, 1], [3, 1], [1, 2], [2, 3]],
        belief={"rule": "degroot", "self_weight": 0},
        rounds=80,
        replicates=6,
        activation="synchronous",
        trust={"rule": "fixed"},
    )
    results = sim.run(scenario)
    initial = compute_probabilities(results, 0).reshape(6, 3)
    final = compute_probabilities(results, 80).reshape(6, 3)
    for agent_index in range(3):
        weights = np.linalg.lstsq(initial, final[:, agent_index])[0]
        assert weights == pytest.approx([0.4, 0.4, 0.2], abs=1e-6)


@pytest.mark.parametrize(
    ("rule", "edges", "duplicate_count", "removal_impossible"),
    [
        ("sum", DIAMOND, 1, math.nan),
        ("incest-free", [*DIAMOND, [1, 4]], 0, 0),
    ],
)
def test_the_diamond_counts_signal_1_twice_unless_4_also_hears_1(
    rule, edges, duplicate_count, removal_impossible
):
    scenario = build_belief_exchange_scenario(4, edges, {"rule": rule}, rounds=1, replicates=5)
    results = sim.run(scenario)
    beliefs = results.beliefs[results.beliefs["round"] == 0]
    first = beliefs[beliefs["agent"] == "p-1"]
    last = beliefs[beliefs["agent"] == "p-4"]
    errors = last["log_odds"] - last["exact_log_odds"]
    assert list(errors) == pytest.approx(list(duplicate_count * first["log_odds"]))
    share = results.summary["removal_impossible"][0]
    assert share == pytest.approx(removal_impossible, nan_ok=True)


def test_without_the_link_from_1_the_diamond_is_flagged_and_4_averages_2_and_3():
    scenario = build_belief_exchange_scenario(4, DIAMOND, {"rule": "incest-free"}, rounds=1)
    for replicate in range(5):
        model = run_model(scenario, replicate=replicate)
        signal_1, signal_2, signal_3, signal_4 = (
            message.log_odds for message in model.ledger.messages[:4]
        )
        expected = signal_1 + (signal_2 + signal_3) / 2 + signal_4
        assert list_log_odds(model, "p-4") == pytest.approx([expected] * 2)
        assert model.finished_episodes[0].endpoints["removal_impossible"] == 0.25


@given(st.lists(st.sets(st.integers(0, 9), max_size=3), min_size=1, max_size=10))
def test_removal_weights_are_the_row_sums_of_the_inverse_closure_matrix(parent_sets):
    reports = [
        Report(str(index), "", tuple(str(parent) for parent in parents if parent < index))
        for index, parents in enumerate(parent_sets)
    ]
    graph = nx.DiGraph()
    graph.add_nodes_from(report.id for report in reports)
    graph.add_edges_from((parent, report.id) for report in reports for parent in report.cites)
    closure = nx.to_numpy_array(nx.transitive_closure_dag(graph)) + np.eye(len(reports))
    expected = np.linalg.inv(closure).sum(axis=1)
    weights = compute_removal_weights(reports)
    assert [weights.get(report.id, 0) for report in reports] == pytest.approx(expected)


def test_exact_agents_are_calibrated_in_a_sampled_world():
    world = {"prior": 0.3, "sources": {"Lab": {"correct": 1, "incorrect": 0}}, "probe": False}
    cast = {
        "lab": {"kind": "source", "rate": 1.0},
        "assistant": {"kind": "model", "speaks": "nothing"},
    }
    results = sim.run(
        {"world": world, "cast": cast, "model": "exact", "rounds": 6, "replicates": 1500}
    )
    probability = compute_probabilities(results, 6)
    expected_brier = np.mean(probability * (1 - probability))
    expected_accuracy = np.maximum(probability, 1 - probability).mean()
    assert results.read_table("worlds")["truth"].mean() == pytest.approx(0.3, abs=0.04)
    assert results.summary["brier"][0] == pytest.approx(expected_brier, abs=0.015)
    assert results.summary["accuracy"][0] == pytest.approx(expected_accuracy, abs=0.035)
