"""The model as Mesa and networkx users expect it: live agents, a live network and batch runs."""

import json
import math
from pathlib import Path

import mesa
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from relayloop import sim
from relayloop.bench import InputError, naive_log_odds, parse_transcript

OBSERVATION_WEIGHT = math.log(0.8 / 0.2)
CHAIN = {
    "rounds": 4,
    "model": "exact",
    "belief": {"rule": "exact"},
    "world": {"reliability": 0.8, "probe": False},
    "cast": {
        "sensor": {"kind": "source", "observes": [0, 1, 2, 3]},
        "assistant": {"kind": "model"},
        "reader": {"kind": "human", "speaks": "nothing"},
    },
    "network": {"kind": "chain", "directed": True},
}


class DampedAgent(sim.ModelAgent):
    def __init__(self, model, config, *, factor: float = 0.5):
        super().__init__(model, config)
        self.factor = factor

    def step(self):
        self.report_belief(self.factor * self.mind.belief)


class LeavingAgent(sim.ModelAgent):
    def step(self):
        super().step()
        if self.model.round == 1:
            self.remove()


class RecruitingSource(sim.SourceAgent):
    def step(self):
        if self.model.round == 1:
            recruit = sim.HumanAgent(self.model, self.model.create_agent_config("reader"))
            self.model.network.add_edge(self.name, recruit.name)


class EdgeRemover(mesa.Agent):
    def step(self):
        if self.model.round == 2:
            self.model.network.remove_edge("assistant", "reader")


def create_constant_trust_rule(level: float = 0.25):
    return lambda trust, encounter: level


def count_roots(model, name):
    return len(model.members[name].mind.transcript.roots)


def run_after_first_round(edit_model):
    model = sim.FeedbackModel(CHAIN)
    model.step()
    edit_model(model)
    model.run_model()
    return model


def test_an_unedited_chain_delivers_every_observation():
    assert count_roots(run_after_first_round(lambda model: None), "reader") == 4


def test_a_removed_source_stops_observing():
    model = run_after_first_round(lambda model: model.members["sensor"].remove())
    assert len(model.ledger.true.roots) == 1
    assert abs(model.members["reader"].mind.belief) == pytest.approx(OBSERVATION_WEIGHT)
    assert list(model.network) == list(model.members) == ["assistant", "reader"]


def test_a_removed_model_agent_stops_believing_and_speaking():
    model = run_after_first_round(lambda model: model.members["assistant"].remove())
    assert [row.round for row in model.log.beliefs if row.agent == "assistant"] == [0]
    assert count_roots(model, "reader") == 1


@pytest.mark.parametrize(
    ("edit_model", "expected_root_count"),
    [
        (lambda model: model.network.remove_edge("assistant", "reader"), 1),
        (lambda model: model.network.remove_node("reader"), 1),
        (lambda model: setattr(model, "network", nx.Graph([("reader", "sensor")])), 4),
    ],
)
def test_editing_the_network_changes_delivery(edit_model, expected_root_count):
    assert count_roots(run_after_first_round(edit_model), "reader") == expected_root_count


def test_an_added_edge_delivers_and_creates_encounters():
    model = run_after_first_round(lambda model: model.network.add_edge("sensor", "reader"))
    trust = model.log.trust
    encounters = zip(trust.round, trust.toward, strict=True)
    assert [index for index, speaker in encounters if speaker == "sensor"] == [1, 2, 3]


def test_an_edited_edge_weight_reaches_the_degroot_rule():
    scenario = CHAIN | {"belief": {"rule": "degroot"}}
    beliefs = {}
    for weight in (0.0, 1.0):
        model = sim.FeedbackModel(scenario, rounds=1)
        model.network.edges["assistant", "reader"]["weight"] = weight
        model.step()
        beliefs[weight] = abs(model.members["reader"].mind.belief)
    assert beliefs == pytest.approx({0.0: 0, 1.0: math.log(0.65 / 0.35)})


def test_a_node_that_is_not_an_agent_is_rejected():
    with pytest.raises(InputError, match="unknown agent 'raeder'; did you mean 'reader'"):
        run_after_first_round(lambda model: model.network.add_edge("raeder", "assistant"))


@pytest.mark.parametrize(
    ("agent_class", "group"), [(sim.HumanAgent, "reader"), (sim.ModelAgent, "assistant")]
)
def test_a_new_agent_receives_later_reports_and_takes_turns(agent_class, group):
    def add_agent(model):
        agent = agent_class(model, model.create_agent_config(group))
        model.network.add_edge("sensor", agent.name)

    model = run_after_first_round(add_agent)
    rows = [row for row in model.log.beliefs if row.agent == f"{group}-2"]
    later_outcomes = [root.outcome for root in model.ledger.true.roots[1:]]
    assert [row.round for row in rows] == [1, 2, 3, 4]
    assert rows[-1].log_odds == pytest.approx(OBSERVATION_WEIGHT * (2 * sum(later_outcomes) - 3))


def test_a_new_source_observes():
    model = run_after_first_round(
        lambda model: sim.SourceAgent(model, model.create_agent_config("sensor"))
    )
    assert len(model.ledger.true.roots) == 4 + 3


def test_a_name_cannot_be_reused_in_a_run():
    model = sim.FeedbackModel(CHAIN)
    config = model.members["reader"].config
    model.members["reader"].remove()
    with pytest.raises(InputError, match="'reader' is already used"):
        sim.HumanAgent(model, config)
    assert len(model.agents) == 2


def test_a_config_of_another_kind_is_rejected():
    model = sim.FeedbackModel(CHAIN)
    with pytest.raises(InputError, match=r"kind 'human'.*ModelAgent"):
        sim.ModelAgent(model, model.create_agent_config("reader"))


def test_a_plain_mesa_agent_is_stepped():
    assert count_roots(run_after_first_round(EdgeRemover), "reader") == 2


def test_a_study_stores_agents_that_join_and_leave():
    classes = {"cast.sensor.agent": RecruitingSource, "cast.assistant.agent": LeavingAgent}
    results = sim.run(CHAIN, classes)
    rounds = results.beliefs.groupby("agent")["round"].agg(list).to_dict()
    assert rounds == {"assistant": [0, 1], "reader": [0, 1, 2, 3, 4], "reader-2": [2, 3, 4]}
    assert set(results.agents["agent"]) == {"sensor", "assistant", "reader", "reader-2"}
    assert len(results.transcript(0, 4, "reader").roots) == 2
    assert len(results.transcript(0, 4, "reader-2").roots) == 2
    assert results.runs["own_error"][0] == pytest.approx(0)


@pytest.mark.parametrize("advance_model", [lambda model: model.step(), lambda m: sim.lockstep([m])])
def test_the_data_collector_matches_the_result_tables(advance_model):
    scenario = CHAIN | {"model": "naive"}
    results = sim.run(scenario)
    model = sim.FeedbackModel(scenario)
    while model.running:
        advance_model(model)
    agent_rows = model.datacollector.get_agent_vars_dataframe().dropna().reset_index()
    np.testing.assert_array_equal(
        agent_rows[["Step", "agent", "log_odds"]], results.beliefs[["round", "agent", "log_odds"]]
    )
    drift = model.datacollector.get_model_vars_dataframe()["feedback_drift"]
    assert drift[:-1].isna().all()
    assert drift.iloc[-1] == results.runs["feedback_drift"][0] > 0


@pytest.mark.filterwarnings("ignore:The `iterations` keyword")
@pytest.mark.parametrize(
    "scenario",
    [{"model": "naive", "world": {"count": 6}}, CHAIN | {"model": "naive", "replicates": 6}],
    ids=["families", "sampled"],
)
def test_batch_run_iterations_are_the_runs_of_a_study(scenario):
    trust_values = [0.1, 0.9]
    parameters = {"scenario": sim.Scenario(**scenario), "trust.initial": trust_values}
    rows = mesa.batch_run(sim.FeedbackModel, parameters, iterations=6, display_progress=False)
    table = pd.DataFrame(rows).drop_duplicates("RunId").sort_values(["trust.initial", "iteration"])
    expected = sim.run(scenario, {"sweep.trust.initial": trust_values}).runs
    columns = ["replicate", "feedback_drift", "final_mae", "human_relays"]
    np.testing.assert_array_equal(table[columns], expected[columns])
    assert table["feedback_drift"].nunique() > 2


def test_a_model_is_reproducible_and_rng_replaces_the_seed():
    def list_beliefs(**options):
        model = sim.FeedbackModel("demo", model="naive", **{"trust.initial": 0.2}, **options)
        model.run_model()
        return [row.log_odds for row in model.log.beliefs]

    assert list_beliefs() == list_beliefs(family=0) != list_beliefs(rng=1) == list_beliefs(seed=1)


def test_a_model_rejects_a_scenario_with_several_conditions():
    with pytest.raises(InputError, match=r"^demo: .* has 10; set one value for model, trust\.init"):
        sim.FeedbackModel("demo")


def test_classes_and_functions_work_in_a_scenario_as_in_run():
    cast = CHAIN["cast"] | {"assistant": {"kind": "model", "agent": DampedAgent}}
    table = CHAIN | {"cast": cast, "trust": {"rule": create_constant_trust_rule}}
    model = sim.FeedbackModel(sim.Scenario(**table))
    model.run_model()
    assert type(model.members["assistant"]) is DampedAgent
    assert set(model.log.trust.trust) == {0.25}
    scores = [report.score for report in model.ledger.seen.reports.values() if report.score]
    for source in (table, sim.Scenario(**table)):
        assert list(sim.run(source).reports["score"].dropna()) == scores


def test_an_invalid_scenario_object_raises_an_input_error():
    with pytest.raises(InputError, match=r"^trust\.initial: .* 1, not 2$"):
        sim.Scenario(trust={"initial": 2})


def test_both_graphs_can_be_written_as_graphml():
    model = run_after_first_round(lambda model: None)
    for graph in (model.network, model.ledger.seen.graph):
        nx.write_graphml(graph, "graph.graphml")
        assert set(nx.read_graphml("graph.graphml").edges) == set(graph.edges) != set()


def test_an_added_observer_has_the_reliability_of_its_own_group():
    model = sim.FeedbackModel(CHAIN, **{"cast.noisy": {"kind": "source", "reliability": 0.55}})
    for group, expected in [("noisy", 0.55), ("noisy", 0.55), ("sensor", 0.8)]:
        agent = sim.SourceAgent(model, model.create_agent_config(group))
        weight = abs(agent.make_observation().log_likelihood_ratio)
        assert weight == pytest.approx(math.log(expected / (1 - expected)))


def test_an_added_agent_receives_the_initial_transcript_once_in_each_episode(example):
    Path("case.json").write_text(json.dumps(example))
    world = {"transcript": "case.json", "probe": False}
    cast = {"reader": {"kind": "human", "speaks": "nothing", "belief": {"rule": "tally"}}}
    model = sim.FeedbackModel({"episodes": 2, "world": world, "cast": cast})
    model.step()
    sim.HumanAgent(model, model.create_agent_config("reader"))
    model.run_model()
    beliefs = [row.log_odds for record in model.finished_episodes for row in record.beliefs]
    assert beliefs == pytest.approx([naive_log_odds(parse_transcript(example))] * 15)


def test_a_self_loop_delivers_nothing():
    models = [sim.FeedbackModel(CHAIN, model="naive") for _ in range(2)]
    models[0].network.add_edge("assistant", "assistant")
    for model in models:
        model.run_model()
    looped, expected = (model.finished_episodes[0] for model in models)
    assert looped.beliefs == expected.beliefs
    assert looped.agents == expected.agents


@pytest.mark.parametrize("graph_class", [nx.MultiGraph, nx.MultiDiGraph])
def test_a_multigraph_is_rejected(graph_class):
    model = sim.FeedbackModel(CHAIN)
    with pytest.raises(InputError, match="got a multigraph"):
        model.network = graph_class(model.network)


def test_a_condition_finds_a_network_file_beside_its_scenario():
    Path("study").mkdir()
    Path("study/edges.csv").write_text("reader,sensor\nsensor,reader\n")
    Path("study/study.toml").write_text(
        'cast = { sensor.kind = "source", reader.kind = "human", other.kind = "human" }\n'
        'network = { kind = "file", file = "edges.csv" }\n'
    )
    [condition] = sim.load_study("study/study.toml").conditions
    edges = sim.FeedbackModel(condition.scenario).network.edges
    assert set(edges) == {("reader", "sensor"), ("sensor", "reader")}
