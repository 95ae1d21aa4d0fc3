import pytest

from relayloop import sim
from tests.sim.scenario_builders import (
    build_chain_scenario,
    build_relayer_group,
    compute_final_beliefs,
)


@pytest.mark.parametrize(
    ("belief", "expected"),
    [
        ({"rule": "exact"}, 1),
        ({"rule": "tally"}, 5),
        ({"rule": "naive"}, 7),  # also the observation that they cite, and its own relay
        ({"rule": "neglect", "degree": 0.25}, 2),
    ],
)
def test_belief_after_five_relays_of_one_observation(belief, expected):
    scenario = build_chain_scenario(build_relayer_group(5), build_relayer_group(belief=belief))
    assert compute_final_beliefs(sim.run(scenario))["log_odds"]["g1"] == pytest.approx(expected)
