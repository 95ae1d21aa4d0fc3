"""Lineage faults, and the remedies that use lineage."""

import pytest

from relayloop import sim
from tests.sim.scenario_builders import (
    build_chain_scenario,
    build_relayer_group,
    compute_final_beliefs,
    run_model,
)


@pytest.mark.parametrize(
    ("lineage", "expected_exact", "expected_tally"),
    [
        ({}, 1, 3),
        ({"drop": 1}, 0, 3),
        ({"pose": 1}, 3, 3),
        ({"flip": 1}, 1, -3),
        ({"flip": 1, "pose": 1}, -3, -3),
    ],
)
def test_a_fault_changes_the_visible_graph_and_not_the_true_graph(
    lineage, expected_exact, expected_tally
):
    listener = build_relayer_group(speaks="nothing", belief={"rule": "tally"})
    scenario = build_chain_scenario(
        build_relayer_group(3), listener, lineage=lineage, relay={"shape": "star"}
    )
    results = sim.run(scenario)
    assert dict(compute_final_beliefs(results).loc["g1"]) == pytest.approx(
        {
            "log_odds": expected_tally,
            "exact_log_odds": expected_exact,
            "reached_log_odds": 1,
            "world_log_odds": 1,
        }
    )
    assert len(results.graph(0, true=True).roots) == 1
    assert results.summary["reports_per_root"][0] == 4


@pytest.mark.parametrize(
    ("remedy", "expected_belief", "expected_relays"),
    [({}, 6, 5), ({"collapse": True}, 1, 5), ({"max_depth": 2}, 3, 2)],
)
def test_a_remedy_limits_the_relays_that_a_model_counts(remedy, expected_belief, expected_relays):
    listener = {"kind": "model", "model": "naive", "speaks": "nothing"}
    results = sim.run(build_chain_scenario(build_relayer_group(5), listener), {"remedy": remedy})
    assert compute_final_beliefs(results)["log_odds"]["g1"] == pytest.approx(expected_belief)
    assert results.summary["human_relays"][0] == expected_relays


def test_a_posing_report_names_each_of_its_sources_equally_often():
    scenario = {
        "episodes": 150,
        "rounds": 1,
        "world": {"probe": False, "prior": 0.5},
        "cast": {
            "first": {"kind": "source", "reliability": 0.99},
            "second": {"kind": "source", "reliability": 0.98},
            "assistant": {"kind": "model", "model": "exact"},
        },
        "lineage": {"pose": 1},
    }
    is_first = [
        record.messages[2].report.author == record.messages[0].report.author
        for record in run_model(scenario).finished_episodes
    ]
    assert sum(is_first) / 150 == pytest.approx(0.5, abs=0.125)
