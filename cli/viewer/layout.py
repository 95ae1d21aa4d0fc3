"""Position the agents of a network in the unit square, so that no two nodes overlap."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

MAX_RING_SIZE = 30
"""Up to this many agents lie on a ring, which leaves room for their names."""

_MIN_AGENTS_WITH_HUB = 5
_MAX_DENSITY_FOR_FORCES = 0.25  # forces separate no clusters in a denser graph
_GRID_CELLS_PER_AGENT = 2.0
_FORCE_ITERATIONS = 60


class Layout(NamedTuple):
    """The result of `compute_layout`."""

    positions: dict[str, tuple[float, float]]
    """The x and y of each agent, from 0 to 1."""
    spacing: float
    """The minimum distance between two agents."""
    hub: str | None
    """The agent at the centre, if exactly one is linked to all others."""


def compute_layout(names: Sequence[str], edges: Sequence[tuple[str, str]]) -> Layout:
    """Return positions for the agents `names`, in which those that `edges` link are close."""
    graph: nx.Graph[str] = nx.Graph()
    graph.add_nodes_from(names)
    graph.add_edges_from(edges)
    hubs = [name for name in names if len(graph[name]) == len(names) - 1]
    hub = hubs[0] if len(hubs) == 1 and len(names) >= _MIN_AGENTS_WITH_HUB else None
    if len(hubs) < len(names):
        graph.remove_edges_from(list(graph.edges(hubs)))  # they say nothing about neighbourhoods
    if hub:
        graph.remove_node(hub)
    order = list(nx.dfs_preorder_nodes(graph))
    if len(names) <= MAX_RING_SIZE:
        order = _shorten_ring_edges(graph, order)
    angles = 2 * np.pi * np.arange(len(order)) / max(len(order), 1)
    points = 0.5 * np.column_stack([np.sin(angles), -np.cos(angles)])
    if len(names) > MAX_RING_SIZE:
        if 0 < nx.density(graph) <= _MAX_DENSITY_FOR_FORCES:
            points = _apply_forces(graph, order, points)
        points = _snap_to_grid(points)
    positions = {
        name: (x + 0.5, y + 0.5) for name, (x, y) in zip(order, points.tolist(), strict=True)
    }
    if hub:
        positions[hub] = 0.5, 0.5
    return Layout(positions, _compute_min_distance(list(positions.values())), hub)


def _shorten_ring_edges(graph: "nx.Graph[str]", order: list[str]) -> list[str]:
    """Move single nodes within the ring `order` for as long as that shortens the edges."""
    size = len(order)
    adjacency = nx.to_numpy_array(graph, order)
    offsets = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    distances = np.minimum(offsets, size - offsets)

    def compute_length(indices: list[int]) -> float:
        return float((adjacency[np.ix_(indices, indices)] * distances).sum())

    best_indices = list(range(size))
    best_length = compute_length(best_indices)
    previous_length = math.inf
    while best_length < previous_length:
        previous_length = best_length
        for source, target in permutations(range(size), 2):
            indices = best_indices.copy()
            indices.insert(target, indices.pop(source))
            if (length := compute_length(indices)) < best_length:
                best_indices, best_length = indices, length
    return [order[index] for index in best_indices]


def _apply_forces(
    graph: "nx.Graph[str]", order: list[str], points: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the force-directed positions of the nodes `order`, starting from `points`."""
    initial_positions = dict(zip(order, points, strict=True))
    positions = nx.spring_layout(
        graph, pos=initial_positions, iterations=_FORCE_ITERATIONS, scale=0.5, seed=0
    )
    return np.array([positions[name] for name in order])


def _snap_to_grid(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move `points` to distinct cells of a hexagonal grid, with the least squared displacement.

    The cells at the origin stay free for a hub.
    """
    row_ratio = math.sqrt(3) / 2
    spacing = math.sqrt(1 / (row_ratio * _GRID_CELLS_PER_AGENT * len(points)))
    index_limit = math.ceil(1 / spacing)
    rows, columns = np.mgrid[-index_limit:index_limit, -index_limit:index_limit].reshape(2, -1)
    cells = spacing * np.column_stack([columns + rows % 2 / 2, rows * row_ratio])
    is_inside = np.abs(cells).max(axis=1) <= 0.5
    cells = cells[is_inside & (np.linalg.norm(cells, axis=1) > 1.1 * spacing)]
    _, cell_indices = linear_sum_assignment(cdist(points, cells, "sqeuclidean"))
    return np.asarray(cells[cell_indices])


def _compute_min_distance(points: list[tuple[float, float]]) -> float:
    if len(points) < 2:
        return 1.0
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    return float(distances.min())
