"""Agents that are linked to everyone, on top of another network."""

import pytest

from relayloop import sim
from tests.sim.scenario_builders import list_log_odds, run_model

PEOPLE = [f"people-{number}" for number in range(1, 9)]


@pytest.mark.parametrize("kind", ["chain", "star", "small-world", "scale-free"])
@pytest.mark.parametrize(
    ("hub", "speaks", "listens"),
    [("both", True, True), ("speaks", True, False), ("listens", False, True)],
)
def test_a_hub_adds_its_edges_and_leaves_the_network_unchanged(kind, hub, speaks, listens):
    scenario = {
        "model": "exact",
        "cast": {
            "assistant": {"kind": "model", "hub": hub},
            "people": {"kind": "human", "count": 8, "observes": [0]},
        },
        "network": {"kind": kind},
    }
    without_hub = sim.FeedbackModel(scenario, collect_data=False, **{"cast.assistant.count": 0})
    expected = set(without_hub.network.edges)
    if speaks:
        expected |= {("assistant", person) for person in PEOPLE}
    if listens:
        expected |= {(person, "assistant") for person in PEOPLE}
    assert set(sim.FeedbackModel(scenario, collect_data=False).network.edges) == expected


def test_the_unit_of_the_edge_weights_does_not_change_the_influence_of_a_hub():
    def compute_beliefs(weight):
        scenario = {
            "model": "exact",
            "cast": {
                "assistant": {"kind": "model", "hub": "speaks", "observes": [0]},
                "people": {"kind": "human", "count": 2, "observes": [0]},
            },
            "network": {"kind": "edges", "edges": [["people-1", "people-2", weight]]},
        }
        return list_log_odds(run_model(scenario), "people-2")

    assert compute_beliefs(100) == pytest.approx(compute_beliefs(1))
