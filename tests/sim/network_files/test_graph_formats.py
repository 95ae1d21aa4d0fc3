"""GraphML, GEXF, GML, Pajek and Matrix Market files."""

import random
from itertools import permutations

import networkx as nx
import pytest
import scipy.io

from relayloop.bench import InputError
from relayloop.sim.network_files import xml_formats
from tests.sim.network_builders import add_reverse_edges, read_edges, write_and_read_edges

GRAPHML = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{}</graphml>'
GRAPH = (
    '<graph edgedefault="directed"><node id="a"/><node id="b"/><node id="c"/>'
    '<edge source="a" target="b"/></graph>'
)
MATRIX_BANNER = "%%MatrixMarket matrix coordinate real general\n"


def write_matrix_market(graph, path):
    matrix = nx.to_scipy_sparse_array(graph, nodelist=sorted(graph))
    scipy.io.mmwrite(path, matrix, symmetry="general" if graph.is_directed() else "symmetric")


WRITERS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "net": nx.write_pajek,
    "mtx": write_matrix_market,
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph])
def test_a_written_graph_is_read_back_whatever_the_order_of_its_nodes(suffix, graph_class):
    agents = [f"p-{index}" for index in range(12)]
    for seed in range(3):
        rng = random.Random(seed)
        graph = graph_class()
        graph.add_nodes_from(rng.sample(range(12), 12))
        for pair in rng.sample(list(permutations(range(12), 2)), 9):
            graph.add_edge(*pair, weight=rng.randint(1, 40) / 8)
        expected = {
            (agents[speaker], agents[listener]): weight
            for speaker, listener, weight in graph.to_directed().edges(data="weight")
        }
        graph.add_edge(3, 3, weight=1.0)
        WRITERS[suffix](graph, f"net.{suffix}")
        assert read_edges(f"net.{suffix}", agents) == expected


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "net"])
def test_a_repeated_edge_counts_once_in_every_format(suffix):
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from([("c", "b", 2.0), ("c", "b", 2.0), ("b", "a", 1.0)])
    WRITERS[suffix](graph, "network")  # the content identifies the format
    assert read_edges("network", "abc") == {("c", "b"): 2, ("b", "a"): 1}
    graph.add_edge("c", "b", weight=3.0)
    WRITERS[suffix](graph, "network")
    with pytest.raises(InputError, match="'c', 'b' has two weights, 2 and 3"):
        read_edges("network", "abc")


@pytest.mark.parametrize(
    ("file_name", "text", "expected"),
    [
        (
            "net.graphml",
            GRAPHML.format(f'<key id="w" attr.name="weight"><default>3</default></key>{GRAPH}'),
            {("a", "b"): 3},
        ),
        (
            "net.gml",
            'Creator "Zoë"\ngraph\n[ directed 1 node [ id 2 label "é" ] node [ id 1 label "é" ] '
            "node [ id 3 ] edge [ source 1 target 2 value 3 ] edge [ source 1 target 2 value 3 ] ]",
            {("a", "b"): 3},
        ),
        (
            "net.net",
            "*Vertices 3\n*Arcs\n1 2 3\n% a comment\n*Edges\n2 3 c Blue",
            {("a", "b"): 3, ("b", "c"): 1, ("c", "b"): 1},
        ),
        (
            "net.net",
            '*Vertices 3\n1 "Al B"\n2 "Al B"\n3 "Cy"\n*Arcs\n*Edges\n2 3',
            add_reverse_edges({("b", "c"): 1}),
        ),
        ("net.net", "*Vertices 3\n*Arcslist\n1 2 3", {("a", "b"): 1, ("a", "c"): 1}),
        ("net.net", "*Vertices 3\n*Matrix\n0 0.5 0\n0 0 0\n0 0 0", {("a", "b"): 0.5}),
        ("net.mtx", MATRIX_BANNER[1:] + "3 3 2\n1 2 0.5\n2 3 0", {("a", "b"): 0.5}),
    ],
)
def test_forms_that_networkx_rejects_or_misreads_are_read(file_name, text, expected):
    assert write_and_read_edges(file_name, text) == expected


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("net.graphml", "<graphml>", "not valid GraphML"),
        ("net.graphml", GRAPHML.format(GRAPH * 2), "expected one <graph> element, got 2"),
        ("net.graphml", '<!DOCTYPE g [<!ENTITY e "x">]>' + GRAPHML.format(GRAPH), "XML entity"),
        ("net.gexf", '<!DOCTYPE g [<!ENTITY e "x">]><gexf>&e;</gexf>', "XML entity"),
        ("net.graphml", GRAPHML.format(GRAPH.replace('"c"', '"A"')), "2 nodes have the id 'a'"),
        ("net.gml", "graph [ " + "a [ " * 5000, "not valid GML"),
        (
            "net.gml",
            "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] edge [ source 1 target 2 n 4 ] ]",
            "ambiguous whether 'n' is the weight",
        ),
        ("net.net", "*Vertices 3\n*Arcs\n1 2 0,5", "optionally a weight"),
        ("net.net", "*Vertices 3\n*Arcs\n1 4", "must join vertices from 1 to 3"),
        ("net.net", "*Vertices 3\n*Arcs\n1 2\n*Vertices 3", r"unexpected section \*vertices"),
        ("net.net", "*Vertices 9999999999", "the limit is 1,000,000"),
        ("net.mtx", MATRIX_BANNER + "3 3 9999999999\n1 2 1", "the limit is 10,000,000"),
        ("net.mtx", MATRIX_BANNER + "3 3 2\n1 2 1", "not valid Matrix Market"),
        ("net.mtx", MATRIX_BANNER + "3 4 1\n1 2 1", "must be square"),
        ("net.mtx", MATRIX_BANNER + "3 3 1\n1 2 -1", "at least 0, got -1"),
        ("net.txt.gz", "", "extract it first"),
    ],
    ids=lambda value: value[:20],
)
def test_an_invalid_file_is_rejected_with_its_cause(file_name, text, message):
    with pytest.raises(InputError, match=f"{file_name}: .*{message}"):
        write_and_read_edges(file_name, text)


def test_xml_beyond_the_tag_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(xml_formats, "MAX_XML_TAGS", 5)
    with pytest.raises(InputError, match="limit of 5 XML tags"):
        write_and_read_edges("net.graphml", GRAPHML.format(GRAPH))
