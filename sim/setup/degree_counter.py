"""Count each agent's speakers and listeners, without building a large generated network."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from relayloop.common.errors import prefix_errors
from relayloop.sim.rules.edge_probabilities import EdgeProbabilities
from relayloop.sim.rules.networks import StatisticalGenerator
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.compiler import CompiledScenario

AgentMask = NDArray[np.bool_]
"""One flag for each agent, in cast order."""

# Any run with more edges has a task to itself, so expected counts leave the task plan unchanged.
_MAX_GENERATED_EDGES = 300_000
"""Counted over all rounds."""
_SMALL_EDGE_COUNT = 20_000  # generated in 50 ms


class _EdgeArrays:
    """The edges of a generated graph, as node indices. It counts as `EdgeProbabilities` does."""

    def __init__(self, compiled: CompiledScenario, rng: RunRng) -> None:
        edges = compiled.network.generate_node_edges(rng)
        indices = {name: index for index, name in enumerate(compiled.network.node_names)}
        self._node_count = len(indices)
        self._speakers = np.array([indices[edge[0]] for edge in edges], dtype=np.intp)
        self._listeners = np.array([indices[edge[1]] for edge in edges], dtype=np.intp)

    def count_speakers(self, is_speaker: AgentMask) -> NDArray[np.intp]:
        return np.bincount(self._listeners[is_speaker[self._speakers]], minlength=self._node_count)

    def count_listeners(self) -> NDArray[np.intp]:
        return np.bincount(self._speakers, minlength=self._node_count)


class DegreeCounter:
    """The degrees in the network of `compiled` under `rng`, or their expectations if it is large.

    Raises
    ------
    InputError
        If the network cannot be built.
    """

    def __init__(self, compiled: CompiledScenario, rng: RunRng) -> None:
        self._groups = list(compiled.groups.values())
        self._is_node = self.select_agents(lambda group: group.table.hub == "none")
        self._speaks_to_all = self.select_agents(
            lambda group: group.table.hub in ("speaks", "both")
        )
        self._hears_all = self.select_agents(lambda group: group.table.hub in ("listens", "both"))
        probabilities = _find_large_probabilities(compiled, rng)
        self._node_edges = probabilities or _EdgeArrays(compiled, rng)
        is_complete = compiled.network_factory.table.plugin_name == "complete"
        self.is_random = not (is_complete or compiled.network.is_constant)
        """Whether the degrees may differ between runs."""

    def select_agents(self, predicate: Callable[[AgentGroup], bool]) -> AgentMask:
        """Return the mask of the members of the groups that satisfy `predicate`."""
        member_counts = [len(group.member_names) for group in self._groups]
        return np.repeat(list(map(predicate, self._groups)), member_counts)

    def count_speakers(self, is_speaker: AgentMask) -> NDArray[np.float64]:
        """Return each agent's number of incoming edges from the agents in `is_speaker`."""
        counts = _count_hub_neighbors(is_speaker, self._speaks_to_all, self._hears_all)
        counts[self._is_node] += self._node_edges.count_speakers(is_speaker[self._is_node])
        return counts

    @cached_property
    def listener_counts(self) -> NDArray[np.float64]:
        """Each agent's number of outgoing edges."""
        all_agents = np.ones_like(self._is_node)
        counts = _count_hub_neighbors(all_agents, self._hears_all, self._speaks_to_all)
        counts[self._is_node] += self._node_edges.count_listeners()
        return counts


def _find_large_probabilities(compiled: CompiledScenario, rng: RunRng) -> EdgeProbabilities | None:
    """Return the generator's edge probabilities, or None if its graph must be built to count."""
    network = compiled.network
    generator = None if network.has_fixed_edges else compiled.network_factory.create_rule(rng, "")
    if not isinstance(generator, StatisticalGenerator):
        return None
    with prefix_errors("network"):
        probabilities = generator.get_probabilities(len(network.node_names))
    # A probability above 1 comes from an invalid parameter, which the generator reports.
    edge_count = probabilities.edge_count
    round_count = compiled.scenario.step_count if edge_count > _SMALL_EDGE_COUNT else 1
    if edge_count * round_count > _MAX_GENERATED_EDGES and probabilities.within <= 1:
        return probabilities
    return None


def _count_hub_neighbors(
    is_counted: AgentMask, is_neighbor_of_all: AgentMask, has_all_neighbors: AgentMask
) -> NDArray[np.float64]:
    """Return each agent's number of other agents in `is_counted` that a hub's edge links it to."""
    is_counted_hub = is_counted & is_neighbor_of_all
    counts = np.where(
        has_all_neighbors, is_counted.sum() - is_counted, is_counted_hub.sum() - is_counted_hub
    )
    return np.asarray(counts, dtype=np.float64)
