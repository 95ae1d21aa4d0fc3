"""Assign an agent to each node of a file: by name, by number, or in the file's order."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.sim.network_files.edge_list import EdgeList

# pandas and spreadsheets write the integer 2 as 2.0, and numpy.savetxt as 2.000e+00.
_DECIMAL_NUMBER = re.compile(r"[+-]?\d{1,40}(\.\d{0,40})?([eE][+-]?\d{1,2})?")
_PREFIXED_NUMBER = re.compile(r"(\D+)(\d{1,40})")


@dataclass(frozen=True)
class NodeMatch:
    """The result of `match_nodes`."""

    agent_by_node: Mapping[str, str]
    label_by_node: Mapping[str, str]
    """The text that identifies each node to the user."""
    method: str
    """Completes the phrase "Nodes map to agents"."""


def match_nodes(edge_list: EdgeList, agents: Sequence[str]) -> NodeMatch:
    """Map each node of `edge_list` to one of `agents`, which are in cast order.

    Raises
    ------
    InputError
        If only some nodes are agents' names, or none is and the numbers of the two differ.
    """
    nodes = dict.fromkeys(edge_list.declared_nodes)
    for edge in edge_list.edges:
        nodes[edge.speaker] = nodes[edge.listener] = None
    identifiers = {
        attribute: {node: labels.get(node, node) for node in nodes}
        for attribute, labels in edge_list.node_labels.items()
    }
    identifiers["id"] = {node: node for node in nodes}
    has_declared_nodes = bool(edge_list.declared_nodes)
    if match := _match_by_name(identifiers, agents, has_declared_nodes):
        return match
    unique_identifiers = {
        attribute: labels
        for attribute, labels in identifiers.items()
        if len(set(labels.values())) == len(nodes)
    }
    display_labels = next(iter(unique_identifiers.values()))
    for attribute, labels in unique_identifiers.items():
        numbers = parse_node_numbers(labels.values())
        if numbers and (attribute == "id" or len(set(numbers)) == len(numbers)):
            agent_by_number = _match_numbers(numbers, agents, has_declared_nodes)
            agent_by_node = dict(zip(nodes, map(agent_by_number.__getitem__, numbers), strict=True))
            return NodeMatch(agent_by_node, display_labels, f"in numeric order of {attribute}")
    if not has_declared_nodes:
        _reject_stray_text(nodes)
    _check_node_count(list(display_labels.values()), agents)
    return NodeMatch(
        dict(zip(nodes, agents, strict=True)), display_labels, "in order of appearance"
    )


def parse_node_numbers(labels: Iterable[str]) -> list[Decimal] | None:
    """Return the numbers in `labels`, or None unless all are numbers after one common prefix."""
    numbers = []
    prefixes = set()
    for label in labels:
        if _DECIMAL_NUMBER.fullmatch(label):
            prefix, digits = "", label
        elif match := _PREFIXED_NUMBER.fullmatch(label):
            prefix, digits = match.groups()
        else:
            return None
        prefixes.add(prefix.casefold())
        numbers.append(Decimal(digits))
    is_integral = all(number == number.to_integral_value() for number in numbers)
    return numbers if len(prefixes) == 1 and is_integral else None


def _match_by_name(
    identifiers: Mapping[str, Mapping[str, str]], agents: Sequence[str], has_declared_nodes: bool
) -> NodeMatch | None:
    """Use the attribute with the most agents' names, or return None if no node has one."""
    agent_by_name = {agent.casefold(): agent for agent in agents}
    match_counts = {
        attribute: sum(label.casefold() in agent_by_name for label in labels.values())
        for attribute, labels in reversed(list(identifiers.items()))  # the id wins a tie
    }
    attribute = max(match_counts, key=match_counts.__getitem__)
    if not match_counts[attribute]:
        return None
    labels = identifiers[attribute]
    for label in labels.values():
        if label.casefold() not in agent_by_name:
            raise make_unknown_name_error("agent", label, agents)
    agent_by_node = {node: agent_by_name[label.casefold()] for node, label in labels.items()}
    [(agent, node_count)] = Counter(agent_by_node.values()).most_common(1)
    if has_declared_nodes and node_count > 1:
        raise InputError(f"{node_count} nodes have the {attribute} {agent!r}; keep one")
    return NodeMatch(agent_by_node, labels, "by name")


def _match_numbers(
    numbers: Iterable[Decimal], agents: Sequence[str], has_declared_nodes: bool
) -> dict[Decimal, str]:
    ordered = sorted(set(numbers))
    # An edge table cannot list an isolated node, so a gap in the numbering stands for one.
    first = 0 if ordered[0] == 0 else 1
    if not has_declared_nodes and ordered[0] >= 0 and ordered[-1] == first + len(agents) - 1:
        return {number: agents[int(number) - first] for number in ordered}
    _check_node_count([f"{number:f}" for number in ordered], agents)
    return dict(zip(ordered, agents, strict=True))


def _reject_stray_text(nodes: Collection[str]) -> None:
    """One cell such as NaN among numbered nodes must not change the agents of all the others."""
    text_nodes = [node for node in nodes if not _DECIMAL_NUMBER.fullmatch(node)]
    if 0 < 2 * len(text_nodes) < len(nodes):
        raise InputError(
            f"the node {text_nodes[0]!r:.40} is not a number, and most are; correct it or remove "
            "its row"
        )


def _check_node_count(labels: Sequence[str], agents: Sequence[str]) -> None:
    if len(labels) != len(agents):
        example = f", or name the nodes after agents, such as {agents[0]!r}" if agents else ""
        raise InputError(
            f"there are {len(labels):,} nodes, from {labels[0]!r:.40} to {labels[-1]!r:.40}, for "
            f"{len(agents):,} agents; give the cast one agent for each node{example}"
        )
