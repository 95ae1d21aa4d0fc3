import pytest

from relayloop.bench import InputError
from relayloop.sim.rules.networks import NETWORKS


@pytest.mark.parametrize(
    ("kind", "parameters", "edge_count"),
    [
        ("chain", {}, 11),
        ("star", {}, 11),
        ("complete", {}, 66),
        ("random", {"probability": 1.0}, 66),
        ("small-world", {"degree": 6}, 36),
        ("scale-free", {"links": 2}, 20),
        ("blocks", {"count": 3, "within": 1.0, "between": 0.0}, 18),
    ],
)
def test_a_generated_graph_has_all_agents_and_the_expected_edge_count(kind, parameters, edge_count):
    names = list("abcdefghijkl")
    generate_graph = NETWORKS[kind](**parameters)
    graph = generate_graph(names, lambda: 1)
    assert set(graph) == set(names)
    assert graph.size() == edge_count


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        (["a", "A"], "linked to itself"),
        (["a"], "a speaker, a listener and optionally a weight"),
        (["a", "b", -1], "at least 0"),
        (["a", "b", 2], "two weights"),
    ],
)
def test_an_invalid_inline_edge_is_rejected(edge, message):
    with pytest.raises(InputError, match=message):
        NETWORKS["edges"]([["a", "b"], edge])(["a", "b"], None)
