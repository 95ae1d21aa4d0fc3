"""The initial state of a run: its world, its network and its agents' parameters."""

import json
from pathlib import Path

import pytest

from relayloop import bench, sim
from tests.sim.scenario_builders import MIXED_SCENARIO, build_chain_scenario


def serialize_column_by_run(table, column):
    return table.groupby("run")[column].agg(lambda values: str(list(values)))


def test_replicates_differ_and_are_paired_across_conditions():
    sweep = {"sweep.trust.initial": [0.1, 0.9], "sweep.lineage.pose": [0, 0.5]}
    results = sim.run(MIXED_SCENARIO, {"replicates": 20, **sweep})
    source_reports = results.reports[results.reports["agent"].isin(["sources-1", "sources-2"])]
    observations = serialize_column_by_run(source_reports, "observed")
    networks = serialize_column_by_run(results.agents, "hears")
    setups = observations + networks
    assert set(setups.groupby(results.runs["replicate"]).nunique()) == {1}
    assert setups.nunique() == 20
    assert results.summary["human_relays"].nunique() > 1


def test_each_member_draws_its_own_parameter_from_a_distribution():
    group = {"kind": "human", "count": 400, "trust": {"rule": "fixed", "initial": {"beta": [8, 2]}}}
    results = sim.run(build_chain_scenario(group, network={"kind": "star", "directed": True}))
    assert results.trust["trust"].mean() == pytest.approx(0.8, abs=0.02)
    assert results.trust["trust"].std() == pytest.approx(0.12, abs=0.02)


def test_a_larger_mix_share_keeps_the_members_of_a_smaller_one():
    scenario = build_chain_scenario({"kind": "model", "model": "naive", "count": 8})
    agents = sim.run(scenario, {"sweep.cast.g0.mix.exact": [0, 0.25, 0.5, 1]}).agents
    exact_members = [
        set(rows["agent"][rows["model"] == "exact"]) for _, rows in agents.groupby("run")
    ]
    assert [len(members) for members in exact_members] == [0, 2, 4, 8]
    assert exact_members[1] < exact_members[2]


def test_a_transcript_file_is_the_initial_state(example):
    example["reports"][3]["id"] = "R5"  # collides with the id of the next report
    Path("case.json").write_text(json.dumps(example))
    scenario = {"model": "exact", "world": {"transcript": "case.json"}}
    results = sim.run(scenario)
    initial_transcript = bench.parse_transcript(example)
    assert bench.render(results.transcript(0, 0)) == bench.render(initial_transcript)
    assert list(results.beliefs["log_odds"][:4]) == [bench.exact_log_odds(initial_transcript)] * 4

    degroot = sim.run(scenario | {"cast": {"p": {"kind": "human"}}, "belief": {"rule": "degroot"}})
    assert degroot.beliefs["log_odds"][0] == pytest.approx(results.beliefs["log_odds"][0])
