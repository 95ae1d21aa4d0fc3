"""The large network of `perf` gives the results of its plain Mesa model."""

from pathlib import Path

import pytest

from perf import scale, scale_mesa
from relayloop import sim


@pytest.mark.parametrize("agent_count", [40, 300], ids=["agent by agent", "in cohorts"])
def test_the_scale_scenario_equals_its_mesa_peer(tmp_path, agent_count):
    overrides = {"cast.people.count": agent_count, "cast.sources.count": 5, "rounds": 6}
    results = sim.run(Path(scale.__file__).with_suffix(".toml"), overrides)
    scale.write_peer_inputs(results, tmp_path)
    scale_mesa.main(tmp_path)
    assert scale.compare_peer_tables(results, tmp_path) < 1e-9
