"""Which reports reach each agent of a network, and which of them it remembers and cites."""

import tempfile

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relayloop import bench, sim
from relayloop.bench import Transcript
from tests.sim.scenario_builders import (
    MIXED_SCENARIO,
    build_chain_scenario,
    build_relayer_group,
    compute_final_beliefs,
)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    activation=st.sampled_from(["sequential", "synchronous", "random"]),
    memory=st.none() | st.integers(1, 4),
    fault_rate=st.sampled_from([0.0, 0.25]),
    collapse=st.booleans(),
)
def test_rebuilt_transcripts_reproduce_the_recorded_beliefs(
    seed, activation, memory, fault_rate, collapse
):
    overrides = {
        "seed": seed,
        "activation": activation,
        "cast.assistants.memory": memory,
        "remedy.collapse": collapse,
        "lineage": dict.fromkeys(["drop", "pose", "flip"], fault_rate),
    }
    with tempfile.TemporaryDirectory() as output_directory:
        results = sim.run(MIXED_SCENARIO, overrides, out=output_directory)
        scorer_by_agent = results.agents.set_index("agent")["model"]
        true_graph = results.graph(0, true=True)
        world_log_odds = results.beliefs["world_log_odds"].iloc[-1]
        assert world_log_odds == pytest.approx(bench.exact_log_odds(true_graph))
        for row in results.beliefs[results.beliefs["round"].isin([1, 4])].itertuples():
            transcript = results.transcript(0, row.round, row.agent)
            assert row.exact_log_odds == pytest.approx(bench.calculate(bench.render(transcript)))
            if scorer_by_agent[row.agent] == "naive":
                assert row.log_odds == pytest.approx(bench.naive_log_odds(transcript))
            if not row.agent.startswith("assistants"):
                reached = Transcript(true_graph.provenance, transcript.report_ids)
                assert row.reached_log_odds == pytest.approx(bench.exact_log_odds(reached))


@pytest.mark.parametrize("memory", [None, 2])
def test_a_belief_report_descends_from_every_report_in_its_transcript(memory):
    overrides = {"cast.assistants.memory": memory, "lineage.drop": 0.2, "network.probability": 1.0}
    results = sim.run(MIXED_SCENARIO, overrides)
    graph = results.graph(0, true=True).graph
    belief_reports = results.reports[results.reports["score"].notna()]
    assert len(belief_reports) == 9
    for row in belief_reports.itertuples():
        report_ids = {report.id for report in results.transcript(0, row.round, row.agent).reports}
        assert report_ids <= nx.ancestors(graph, row.id)


@pytest.mark.parametrize(
    ("activation", "expected"), [("sequential", [1, 1, 1]), ("synchronous", [1, 1, 0])]
)
def test_a_belief_uses_only_the_reports_delivered_so_far(activation, expected):
    groups = [build_relayer_group(belief={"rule": "exact"}) for _ in range(3)]
    beliefs = compute_final_beliefs(sim.run(build_chain_scenario(*groups, activation=activation)))
    assert list(beliefs["log_odds"]) == list(beliefs["reached_log_odds"]) == pytest.approx(expected)
    assert list(beliefs["world_log_odds"]) == pytest.approx([1, 1, 1])


def test_limited_memory_keeps_only_the_latest_reports():
    listener = build_relayer_group(memory=2, speaks="nothing", belief={"rule": "tally"})
    results = sim.run(build_chain_scenario(build_relayer_group(5), listener))
    assert compute_final_beliefs(results)["log_odds"]["g1"] == pytest.approx(2)
