"""Build the graph on the agents from a user's edges, and state how they were understood."""

from collections.abc import Sequence

import networkx as nx

from relayloop.common.errors import InputError
from relayloop.sim.network_files.edge_list import Edge, EdgeList, check_edge_count
from relayloop.sim.network_files.node_matching import NodeMatch, match_nodes

DESCRIPTION_KEY = "relayloop.description"
"""The graph attribute whose lines state the counts, direction, weights and nodes' agents."""

_LISTED_NODE_COUNT = 4


def build_agent_graph(
    title: str, edge_list: EdgeList, agents: Sequence[str], directed: bool | None
) -> "nx.Graph[str]":
    """Match nodes to agents, drop self-loops, and count each repeated edge once.

    Parameters
    ----------
    title
        Names the network in the description.
    edge_list
        The edges as they were read.
    agents
        The agents' names in cast order.
    directed
        False makes every edge run both ways. Otherwise an edge is directed unless the file
        declares that it is not.

    Returns
    -------
    networkx.Graph
        A graph on `agents`, whose edges have a `weight`, with the attribute `DESCRIPTION_KEY`.

    Raises
    ------
    InputError
        If there is no edge, the nodes do not match `agents`, the repeats of an edge differ in
        weight, or `directed` is True for undirected edges.
    """
    if not edge_list.edges:
        raise InputError("there are no edges")
    check_edge_count(len(edge_list.edges))
    directions = {edge.directed for edge in edge_list.edges}
    if directed and False in directions:
        raise InputError("the file declares undirected edges; remove network.directed = true")
    match = match_nodes(edge_list, agents)
    is_undirected = directed is False or directions == {False}
    graph: nx.Graph[str] = nx.Graph() if is_undirected else nx.DiGraph()
    graph.add_nodes_from(agents)
    self_loop_count = repeat_count = 0
    for edge in edge_list.edges:
        if match.agent_by_node[edge.speaker] == match.agent_by_node[edge.listener]:
            self_loop_count += 1
            continue
        is_new = _add_edge(graph, edge, match)
        if edge.directed is False and not is_undirected:
            is_new |= _add_edge(graph, Edge(edge.listener, edge.speaker, edge.weight), match)
        repeat_count += not is_new
    node_count = len(set(match.agent_by_node.values()))
    edge_count = len(edge_list.edges)
    graph.graph[DESCRIPTION_KEY] = [
        f"Network {title} ({edge_list.format_name}): {node_count:,} nodes, {edge_count:,} edges.",
        f"  Self-loops dropped: {self_loop_count:,}. Repeated edges merged: {repeat_count:,}. "
        f"Edges kept: {edge_count - self_loop_count - repeat_count:,}. "
        f"Isolated agents: {nx.number_of_isolates(graph):,}.",
        f"  Direction: {_describe_direction(edge_list.edges[0], directions, directed)}.",
        f"  Weights: {_describe_weights(edge_list, graph)}.",
        f"  Nodes map to agents {match.method}{_list_examples(match, agents)}.",
    ]
    return graph


def _add_edge(graph: "nx.Graph[str]", edge: Edge, match: NodeMatch) -> bool:
    """Add `edge` between the agents of its nodes, and return whether it is new."""
    speaker, listener = match.agent_by_node[edge.speaker], match.agent_by_node[edge.listener]
    attributes = graph.get_edge_data(speaker, listener)
    if attributes is None:
        graph.add_edge(speaker, listener, weight=edge.weight)
        return True
    if attributes["weight"] != edge.weight:
        labels = match.label_by_node
        raise InputError(
            f"the edge {labels[edge.speaker]!r}, {labels[edge.listener]!r} has two weights, "
            f"{attributes['weight']:g} and {edge.weight:g}, and a repeated edge counts once; "
            "give it one weight"
        )
    return False


def _describe_direction(
    first_edge: Edge, directions: set[bool | None], directed: bool | None
) -> str:
    if directions == {False}:
        return "undirected, as the file declares"
    if directed is False:
        return "undirected, by network.directed"
    if False in directions:
        return "some edges are directed and some undirected, as the file declares"
    if directions == {True}:
        return "directed from speaker to listener, as the file declares"
    text = f"directed, so {first_edge.listener!r} hears {first_edge.speaker!r}"
    return text if directed else f"{text}; set network.directed = false for both ways"


def _describe_weights(edge_list: EdgeList, graph: "nx.Graph[str]") -> str:
    text = "none, so all are 1"
    if edge_list.weight_origin and graph.number_of_edges():
        weights = [attributes["weight"] for _, _, attributes in graph.edges(data=True)]
        text = f"{min(weights):g} to {max(weights):g}, from {edge_list.weight_origin}"
    if edge_list.ignored_fields:
        text += f". Ignored: {', '.join(edge_list.ignored_fields)}"
    return text


def _list_examples(match: NodeMatch, agents: Sequence[str]) -> str:
    """Return the nodes of the first agents and of the last, unless nodes are agents' names."""
    label_by_agent = {
        agent: match.label_by_node[node] for node, agent in match.agent_by_node.items()
    }
    if all(label.casefold() == agent.casefold() for agent, label in label_by_agent.items()):
        return ""
    pairs = [f"{label_by_agent[agent]!r} is {agent}" for agent in agents if agent in label_by_agent]
    if len(pairs) > _LISTED_NODE_COUNT:
        pairs[_LISTED_NODE_COUNT - 1 : -1] = ["..."]
    return ": " + ", ".join(pairs)
