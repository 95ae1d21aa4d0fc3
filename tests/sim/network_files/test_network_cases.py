"""Files as other programs write them, read by a study and described by `check`."""

import os
from pathlib import Path

import pandas as pd
import pytest

from relayloop import sim
from relayloop.bench import InputError
from tests.sim.network_builders import add_reverse_edges

AGENTS = ["expert", "p-1", "p-2", "p-3"]
WEIGHTED = {(0, 1): 0.01, (0, 2): 0.01, (0, 3): 0.01, (2, 1): 1, (3, 2): 1, (1, 3): 1}
TREE = {(1, 0): 1, (0, 2): 1, (0, 3): 1}
STAR = {(0, 1): 1, (0, 2): 1, (0, 3): 1}
CHAIN = {(0, 1): 1, (1, 2): 1, (2, 3): 1}
RING = CHAIN | {(3, 0): 1}
EXPECTED_EDGES = {
    "weight.csv": WEIGHTED,
    "value.csv": WEIGHTED,
    "capital.graphml": WEIGHTED,
    "default.graphml": WEIGHTED,
    "int.txt": TREE,
    "float.txt": TREE,
    "n0.txt": TREE,
    "named.csv": STAR,
    "igraph.graphml": STAR,
    "gephi.csv": add_reverse_edges(STAR),
    "nots.txt": dict.fromkeys(WEIGHTED, 1),
    "konect.txt": add_reverse_edges(RING),
    "mtx.mtx": add_reverse_edges(RING),
    "nxdefault.txt": CHAIN,
    "node12.csv": CHAIN,
    "title.csv": CHAIN,
    "deccomma.csv": {(0, 1): 0.5, (1, 2): 1.5, (2, 3): 1},
    "loop.txt": RING,
    "isolated.txt": {(0, 1): 1, (1, 3): 1},
    "ts4.csv": {(0, 1): 4, (1, 2): 2, (2, 3): 1, (3, 0): 7},
}


def get_model_edges(data, file_name, **overrides):
    directory = data / "networks"
    overrides["network.file"] = str(directory / file_name)
    network = sim.FeedbackModel(directory / "study.toml", **overrides).network
    return {
        (AGENTS.index(speaker), AGENTS.index(listener)): weight
        for speaker, listener, weight in network.edges(data="weight")
    }


@pytest.mark.parametrize("file_name", EXPECTED_EDGES)
def test_a_file_is_read_as_its_writer_means_it(data, file_name):
    assert get_model_edges(data, file_name) == EXPECTED_EDGES[file_name]


def test_timestamps_are_not_taken_for_weights(data):
    with pytest.raises(InputError, match="third column is ambiguous"):
        get_model_edges(data, "ts.txt")
    edges = get_model_edges(data, "ts.txt", **{"network.weight": False})
    assert edges == EXPECTED_EDGES["nots.txt"]


def test_check_states_how_a_file_was_understood(data, relayloop):
    Path("net.csv").write_text(
        "source,target,value,year\n0,1,2,1999\n1,3,5,1999\n1,3,5,2000\n1,1,9,2000"
    )
    assignment = f"network.file={Path('net.csv').resolve()}"
    result = relayloop("check", data / "networks/study.toml", "--set", assignment)
    assert result.stdout.splitlines()[3:] == [
        "Network net.csv (edge table): 3 nodes, 4 edges.",
        "  Self-loops dropped: 1. Repeated edges merged: 1. Edges kept: 2. Isolated agents: 1.",
        "  Direction: directed, so '1' hears '0'; set network.directed = false for both ways.",
        "  Weights: 2 to 5, from column 'value'. Ignored: column 'year'.",
        "  Nodes map to agents in numeric order of id: '0' is expert, '1' is p-1, '3' is p-3.",
    ]


@pytest.mark.parametrize(
    ("file_name", "node_count", "edge_count", "self_loop_count", "direction"),
    [
        ("out.ucidata-zachary", 34, 78, 0, "undirected"),
        ("email-Eu-core.txt", 1005, 25_571, 642, "directed"),
        ("dolphins.gml", 62, 159, 0, "undirected"),
        ("karate.net", 34, 78, 0, "undirected"),
        ("quaker-edges.csv", 96, 162, 0, "directed"),
    ],
)
def test_a_published_network_has_its_published_counts(
    data, file_name, node_count, edge_count, self_loop_count, direction
):
    path = Path(os.environ.get("RELAYLOOP_TEST_DATA", ""), "networks", file_name)
    if not path.is_file():
        pytest.skip("RELAYLOOP_TEST_DATA does not hold this network")
    overrides = {"network.file": str(path), "cast.p.count": node_count - 1}
    lines = sim.estimate(
        sim.load_study(data / "networks/study.toml", overrides)
    ).network_description
    assert f"{node_count:,} nodes, {edge_count:,} edges" in lines[0]
    assert f"Self-loops dropped: {self_loop_count}. Repeated edges merged: 0." in lines[1]
    assert f"Direction: {direction}," in lines[2]


def test_a_study_runs_on_a_workbook_as_on_text(data):
    study = data / "networks/study.toml"
    pd.read_csv(data / "networks/weight.csv").to_excel("net.xlsx", index=False)
    expected = sim.run(study, {"replicates": 2}, out="text")
    overrides = {"replicates": 2, "network.file": str(Path("net.xlsx").resolve())}
    assert sim.run(study, overrides, out="workbook").beliefs.equals(expected.beliefs)
