import math
from itertools import combinations

import networkx as nx
import pytest

from relayloop.cli.viewer.layout import compute_layout

GRAPHS = {
    "single": nx.empty_graph(1),
    "star": nx.star_graph(8),
    "smallest grid": nx.wheel_graph(31),
    "isolated": nx.empty_graph(40),
    "complete": nx.complete_graph(60),
    "small world": nx.watts_strogatz_graph(200, 4, 0.1, seed=1),
    "fragments": nx.gnp_random_graph(100, 0.01, seed=1),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_agents_lie_apart_within_the_unit_square(name):
    graph = nx.relabel_nodes(GRAPHS[name], str)
    layout = compute_layout(list(graph), list(graph.edges))
    points = [layout.positions[node] for node in graph]
    assert all(0 <= value <= 1 for point in points for value in point)
    min_distance = min((math.dist(*pair) for pair in combinations(points, 2)), default=1)
    assert min_distance == pytest.approx(layout.spacing)
    assert min_distance > 0.5 / math.sqrt(len(points))
