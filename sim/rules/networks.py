"""Network generators. An edge runs from speaker to listener, and an undirected edge both ways."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import networkx as nx
from pydantic import Field

from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.rng import KeyedRng
from relayloop.common.validation import Integer, Location, UnitInterval
from relayloop.sim.network_files.agent_graph import build_agent_graph
from relayloop.sim.network_files.edge_list import (
    WeightSelector,
    check_edge_count,
    parse_inline_edges,
)
from relayloop.sim.network_files.reader import read_network_file
from relayloop.sim.rules.edge_probabilities import EdgeProbabilities

SeedGenerator = Callable[[], int]
NetworkGenerator = Callable[[Sequence[str], SeedGenerator], "nx.Graph[str]"]
"""Maps the agents' names in cast order, and a source of seeds, to a graph on those names."""

_PositiveInteger = Annotated[Integer, Field(ge=1)]


@dataclass(frozen=True)
class StatisticalGenerator:
    """A generator whose expected degrees are known without building its graph."""

    generate_graph: NetworkGenerator
    compute_probabilities: Callable[[int], EdgeProbabilities]

    def __call__(self, names: Sequence[str], draw_seed: SeedGenerator) -> "nx.Graph[str]":
        """Return a graph on `names`. Raise `InputError` if it would exceed `MAX_EDGES`."""
        self.get_probabilities(len(names))
        return self.generate_graph(names, draw_seed)

    def get_probabilities(self, node_count: int) -> EdgeProbabilities:
        """Return the probabilities on `node_count` nodes. Raise `InputError` above `MAX_EDGES`."""
        probabilities = self.compute_probabilities(node_count)
        check_edge_count(probabilities.edge_count)
        return probabilities


def _distribute_edges(edge_count: float, node_count: int) -> EdgeProbabilities:
    """Return equal probabilities for all pairs, since `_label_nodes_randomly` permutes nodes."""
    return EdgeProbabilities([node_count], edge_count / max(math.comb(node_count, 2), 1))


def _label_nodes(
    graph: "nx.Graph[Any]", names: Sequence[str], directed: bool = False
) -> "nx.Graph[str]":
    """Replace node i with `names[i]`. With `directed`, edges run toward the higher index."""
    labeled: nx.Graph[str] = nx.DiGraph() if directed else nx.Graph()
    labeled.add_nodes_from(names)
    labeled.add_edges_from((names[min(edge)], names[max(edge)]) for edge in graph.edges)
    return labeled


def _label_nodes_randomly(
    graph: "nx.Graph[Any]", names: Sequence[str], seed: int
) -> "nx.Graph[str]":
    """Assign names at random, since node indices correlate with degree or with adjacency."""
    return _label_nodes(graph, KeyedRng(seed).shuffle_items(names))


def check_simple_graph(graph: "nx.Graph[str]") -> None:
    """Raise `InputError` if `graph` is a multigraph, whose edges have no single weight."""
    if graph.is_multigraph():
        raise InputError("expected a Graph or a DiGraph, got a multigraph")


def create_chain_network(directed: bool = False) -> NetworkGenerator:
    """Link each agent to the next in the cast."""
    return lambda names, draw_seed: _label_nodes(nx.path_graph(len(names)), names, directed)


def create_star_network(directed: bool = False) -> NetworkGenerator:
    """Link the first agent in the cast to all others."""
    return lambda names, draw_seed: _label_nodes(nx.star_graph(len(names) - 1), names, directed)


def create_complete_network(directed: bool = False) -> NetworkGenerator:
    """Link every pair of agents."""
    return StatisticalGenerator(
        lambda names, draw_seed: _label_nodes(nx.complete_graph(len(names)), names, directed),
        lambda node_count: EdgeProbabilities([node_count], 1.0, directed=directed),
    )


def create_random_network(
    probability: UnitInterval = 0.1, directed: bool = False
) -> NetworkGenerator:
    """Link each pair independently with the same `probability` (Erdős and Rényi)."""

    def generate_graph(names: Sequence[str], draw_seed: SeedGenerator) -> "nx.Graph[str]":
        graph = nx.fast_gnp_random_graph(len(names), probability, draw_seed())
        return _label_nodes(graph, names, directed)

    return StatisticalGenerator(
        generate_graph,
        lambda node_count: EdgeProbabilities([node_count], probability, directed=directed),
    )


def create_small_world_network(
    degree: Annotated[_PositiveInteger, Field(multiple_of=2)] = 4, rewire: UnitInterval = 0.1
) -> NetworkGenerator:
    """Place agents at random on a ring lattice, and rewire some edges (Watts and Strogatz)."""

    def generate_graph(names: Sequence[str], draw_seed: SeedGenerator) -> "nx.Graph[str]":
        graph = nx.watts_strogatz_graph(len(names), degree, rewire, draw_seed())
        return _label_nodes_randomly(graph, names, draw_seed())

    return StatisticalGenerator(
        generate_graph, lambda node_count: _distribute_edges(degree * node_count / 2, node_count)
    )


def create_scale_free_network(links: _PositiveInteger = 2) -> NetworkGenerator:
    """Add agents in random order by preferential attachment (Barabási and Albert)."""

    def generate_graph(names: Sequence[str], draw_seed: SeedGenerator) -> "nx.Graph[str]":
        graph = nx.barabasi_albert_graph(len(names), links, draw_seed())
        return _label_nodes_randomly(graph, names, draw_seed())

    return StatisticalGenerator(
        generate_graph,
        lambda node_count: _distribute_edges(links * (node_count - links), node_count),
    )


def create_block_network(
    count: _PositiveInteger = 2, within: UnitInterval = 0.5, between: UnitInterval = 0.05
) -> NetworkGenerator:
    """Fill `count` equal communities in cast order, with edge probabilities within and between."""

    def list_block_sizes(node_count: int) -> list[int]:
        if count > node_count:
            raise InputError(f"count must be at most the {node_count} agents, got {count}")
        return [len(range(block, node_count, count)) for block in range(count)]

    def generate_graph(names: Sequence[str], draw_seed: SeedGenerator) -> "nx.Graph[str]":
        sizes = list_block_sizes(len(names))
        return _label_nodes(nx.random_partition_graph(sizes, within, between, draw_seed()), names)

    return StatisticalGenerator(
        generate_graph,
        lambda node_count: EdgeProbabilities(list_block_sizes(node_count), within, between),
    )


def create_edge_list_network(
    edges: list[list[str | int | float]], directed: bool = True
) -> NetworkGenerator:
    """Use the scenario's own list of [speaker, listener] or [speaker, listener, weight]."""
    return lambda names, draw_seed: build_agent_graph(
        "`edges`", parse_inline_edges(edges), names, directed
    )


def create_file_network(
    file: Location, directed: bool | None = None, weight: WeightSelector = None
) -> NetworkGenerator:
    """Read an edge table, or a GraphML, GEXF, GML, Pajek or Matrix Market file."""

    def read_graph(names: Sequence[str], draw_seed: SeedGenerator) -> "nx.Graph[str]":
        with prefix_errors(file):
            edge_list = read_network_file(Path(file), names, weight)
            return build_agent_graph(Path(file).name, edge_list, names, directed)

    return read_graph


NETWORKS: dict[str, Callable[..., NetworkGenerator]] = {
    "chain": create_chain_network,
    "star": create_star_network,
    "complete": create_complete_network,
    "random": create_random_network,
    "small-world": create_small_world_network,
    "scale-free": create_scale_free_network,
    "blocks": create_block_network,
    "edges": create_edge_list_network,
    "file": create_file_network,
}
