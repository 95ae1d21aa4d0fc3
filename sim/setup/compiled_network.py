"""The network of one condition: its generator's graph, and the edges of its hubs."""

from collections.abc import Collection
from itertools import product

import networkx as nx

from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.sim.network_files.agent_graph import DESCRIPTION_KEY
from relayloop.sim.network_files.edge_list import check_edge_count
from relayloop.sim.rules.networks import check_simple_graph
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.rule_factory import RuleFactory

WeightedEdge = tuple[str, str, float]
"""A speaker, a listener and a weight."""


class CompiledNetwork:
    """Generates the edges of each run, and keeps them if they are not random.

    Parameters
    ----------
    factory
        Creates the generator.
    groups
        The cast, in order.
    fixed_edges
        Edges to use in place of the generator's.

    Raises
    ------
    InputError
        If the hubs have more than `MAX_EDGES` edges.
    """

    def __init__(
        self,
        factory: RuleFactory,
        groups: Collection[AgentGroup],
        fixed_edges: list[WeightedEdge] | None = None,
    ) -> None:
        self._factory = factory
        self._agent_names = [name for group in groups for name in group.member_names]
        self._hub_groups = [group for group in groups if group.table.hub != "none"]
        hubs = {name for group in self._hub_groups for name in group.member_names}
        with prefix_errors("hub"):
            check_edge_count(len(hubs) * len(self._agent_names))
        self.node_names = [name for name in self._agent_names if name not in hubs]
        """The agents that the generator links: all but the hubs."""
        self._constant_node_edges = fixed_edges
        self._constant_edges = fixed_edges
        self.has_fixed_edges = fixed_edges is not None
        self.description: list[str] = []
        """How the latest generated edges were understood, if they are the user's own."""

    @property
    def is_constant(self) -> bool:
        """Whether edges have been generated without any random draw, so all runs have them."""
        return self._constant_node_edges is not None

    def generate_edges(self, rng: RunRng) -> list[WeightedEdge]:
        """Return the directed edges of one run. Raise `InputError` if the generator fails."""
        if self._constant_edges is not None:
            return self._constant_edges
        edges = self.generate_node_edges(rng)
        if self._hub_groups:
            weight = max((edge[2] for edge in edges), default=0) or 1.0
            edges = edges + self._build_hub_edges(weight)
        if self.is_constant:
            self._constant_edges = edges
        return edges

    def generate_node_edges(self, rng: RunRng) -> list[WeightedEdge]:
        """Return the directed edges among `node_names`, or raise `InputError`."""
        if self._constant_node_edges is not None:
            return self._constant_node_edges
        draw = rng.create_sequence("network")
        is_random = bool(self._factory.distributions)

        def draw_seed() -> int:
            nonlocal is_random
            is_random = True
            return int(draw() * 2**32)

        names = self.node_names
        with prefix_errors("network"):
            try:
                graph = self._factory.create_rule(rng, "")(list(names), draw_seed)
            except nx.NetworkXError as error:
                raise InputError(f"cannot be built on {len(names)} agents: {error}") from None
            check_simple_graph(graph)
            if unknown_nodes := graph.nodes - set(names):
                raise make_unknown_name_error("agent", min(map(str, unknown_nodes)), names)
        self.description = graph.graph.get(DESCRIPTION_KEY, [])
        edges = [
            (speaker, listener, attributes.get("weight", 1.0))
            for speaker, listeners in graph.adjacency()
            for listener, attributes in listeners.items()
        ]
        if not is_random:
            self._constant_node_edges = edges
        return edges

    def _build_hub_edges(self, weight: float) -> list[WeightedEdge]:
        pairs = []
        for group in self._hub_groups:
            for hub, other in product(group.member_names, self._agent_names):
                if hub != other and group.table.hub != "listens":
                    pairs.append((hub, other))
                if hub != other and group.table.hub != "speaks":
                    pairs.append((other, hub))
        return [(speaker, listener, weight) for speaker, listener in dict.fromkeys(pairs)]
