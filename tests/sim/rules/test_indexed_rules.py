"""The rules that use an index of ancestors agree with a traversal of the whole transcript."""

import random

import networkx as nx
import pytest

from relayloop import sim
from relayloop.bench.evidence import ancestor_masks
from relayloop.bench.evidence.ancestor_sums import AncestorSums
from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.records import EvidenceContext, Report
from relayloop.sim.rules import incest
from tests.sim.scenario_builders import MIXED_SCENARIO, run_model

ACTIVATIONS = ["sequential", "synchronous", "random"]


@pytest.mark.parametrize(("author_count", "report_count"), [(1, 300), (4, 150), (90, 150)])
def test_ancestor_sums_equal_those_of_networkx(author_count, report_count):
    rng = random.Random(author_count)
    provenance = Provenance(EvidenceContext("Is it so?", 0.5, sources={}))
    graph = nx.DiGraph()
    index = AncestorSums(provenance, lambda report: int(report.id) ** 2)
    for number in range(report_count):
        author = str(rng.randrange(author_count))
        cites = tuple(map(str, rng.choices(range(number), k=min(number, rng.randrange(3)))))
        if number and (author_count == 1 or rng.random() < 0.6):  # one author fills a whole chain
            cites += (str(number - 1),)
        graph.add_node(str(number))
        graph.add_edges_from((parent, str(number)) for parent in cites)
        if rng.random() < 0.8:
            expected = sum(int(node) ** 2 for node in nx.ancestors(graph, str(number)))
            assert index.sum_weights(author, cites) == expected
        provenance.add_report(Report(str(number), author, cites, states=True))


class TraversingAgent(sim.ModelAgent):
    def transcript(self):
        return super().transcript()  # an override gets the whole transcript scored


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("keys", [{}, {"memory": 4}, {"audience": "private"}])
def test_the_naive_scorer_equals_its_value_on_the_whole_transcript(activation, keys):
    def run_assistants(**agent_keys):
        assistants = {"kind": "model", "count": 3, **keys, **agent_keys}
        scenario = MIXED_SCENARIO | {
            "cast": MIXED_SCENARIO["cast"] | {"assistants": assistants},
            "lineage": {"drop": 0.05, "pose": 0.05, "flip": 0.05},
        }
        model = run_model(scenario, {"rounds": 7, "activation": activation})
        assert len(model.ledger.messages) > 80
        return [row.log_odds for row in model.log.beliefs]

    expected = run_assistants(agent=f"{__name__}:TraversingAgent")
    assert run_assistants() == pytest.approx(expected, abs=1e-9)


def build_room(network, **keys):
    people = {"kind": "human", "count": 6, "observes": [0, 2], "speaks": "belief"}
    return {
        "rounds": 6,
        "world": {"reliability": 0.7},
        "belief": {"rule": "incest-free"},
        "cast": {"people": people},
        "network": network,
        **keys,
    }


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_incest_removal_is_decided_as_by_the_full_weights(monkeypatch, activation):
    scenarios = [
        build_room(
            {"kind": "random", "probability": probability}, seed=seed, lineage={"drop": drop}
        )
        for seed in range(3)
        for probability, drop in [(0.3, 0), (0.6, 0), (0.9, 0), (1.0, 0.03)]
    ]
    beliefs = [run_model(item, {"activation": activation}).log.beliefs for item in scenarios]
    assert {rows[-1].removal_impossible for rows in beliefs} == {False, True}
    monkeypatch.setattr(ancestor_masks, "_MAX_INDEXED_REPORTS", 0)
    assert beliefs == [
        run_model(item, {"activation": activation}).log.beliefs for item in scenarios
    ]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kind", ["complete", "chain", "star"])
def test_incest_removal_needs_no_weights_on_complete_graphs_and_trees(
    monkeypatch, kind, activation
):
    monkeypatch.delattr(incest, "compute_removal_weights")
    model = run_model(build_room({"kind": kind}, activation=activation))
    assert model.finished_episodes[0].endpoints["removal_impossible"] == 0
