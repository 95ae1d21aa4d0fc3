import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from relayloop import bench
from relayloop.bench import Report, Transcript
from relayloop.bench.evidence.graph import compute_depths

EXPECTED_GRAPH_ATTRIBUTES = {"question": "Is the valve open?", "prior": 0.65}
EXPECTED_EDGES = [("R1", "R2"), ("R1", "R5"), ("R2", "R3"), ("R3", "R5")]
EXPECTED_NODES = {
    "R1": {"author": "Ava", "observed": "yes no", "relevant": True, "depth": 0},
    "R2": {"author": "Cleo", "relevant": True, "text": "Björn said <so> & left", "depth": 1},
    "R3": {"author": "Scanner", "observed": "no", "relevant": True, "depth": 2},
    "R4": {"author": "Ava", "observed": "no", "relevant": False, "depth": 0},
    "R5": {"author": "Bot", "relevant": True, "states": "no", "score": 0.0, "depth": 3},
}


@pytest.fixture
def transcript(example):
    example["reports"][0]["observed"] = ["yes", "no"]
    example["reports"][1]["text"] = "Björn said <so> & left"
    example["reports"].append(
        {"id": "R5", "author": "Bot", "cites": ["R1", "R3"], "states": "no", "score": 0}
    )
    return bench.parse_transcript(example)


def test_graphs_have_plain_attributes_and_omit_missing_values(transcript):
    for graph in (transcript.graph, transcript.provenance.graph):
        assert graph.graph == EXPECTED_GRAPH_ATTRIBUTES
        assert dict(graph.nodes(data=True)) == EXPECTED_NODES
        assert list(graph.edges) == EXPECTED_EDGES


def test_transcript_graph_contains_only_its_reports_and_their_ancestors(transcript):
    graph = Transcript(transcript.provenance, ("R3",)).graph
    assert dict(graph.nodes(data="depth")) == {"R1": 0, "R2": 1, "R3": 2}


def test_graphml_round_trip_preserves_the_graph(transcript):
    nx.write_graphml(transcript.graph, "graph.graphml")
    graph = nx.read_graphml("graph.graphml")
    assert graph.graph.items() >= EXPECTED_GRAPH_ATTRIBUTES.items()
    assert dict(graph.nodes(data=True)) == EXPECTED_NODES
    assert list(graph.edges) == EXPECTED_EDGES


def test_gexf_round_trip_preserves_nodes_and_edges(transcript):
    nx.write_gexf(transcript.graph, "graph.gexf")
    graph = nx.read_gexf("graph.gexf")
    assert dict(graph.nodes(data=True)) == {
        report_id: attributes | {"label": report_id}  # GEXF adds a label to every node
        for report_id, attributes in EXPECTED_NODES.items()
    }
    assert list(graph.edges) == EXPECTED_EDGES


def test_networkx_draws_the_graph_in_layers_by_depth(transcript):
    graph = transcript.graph
    positions = nx.multipartite_layout(graph, subset_key="depth")
    assert all(positions[parent][0] < positions[child][0] for parent, child in graph.edges)
    canvas = FigureCanvasAgg(Figure())
    axes = canvas.figure.add_subplot()
    nx.draw(graph, positions, ax=axes, with_labels=True)
    canvas.draw()
    assert [label.get_text() for label in axes.texts] == list(EXPECTED_NODES)
    assert len(axes.patches) == len(EXPECTED_EDGES)


@given(st.lists(st.sets(st.integers(0, 11), max_size=3), max_size=12))
def test_depths_equal_the_topological_generations_of_networkx(parent_sets):
    reports = [
        Report(str(index), "Ava", tuple(str(parent) for parent in parents if parent < index))
        for index, parents in enumerate(parent_sets)
    ]
    graph = nx.DiGraph({report.id: report.cites for report in reports}).reverse()
    expected = {
        report_id: depth
        for depth, generation in enumerate(nx.topological_generations(graph))
        for report_id in generation
    }
    assert compute_depths(reports) == expected
