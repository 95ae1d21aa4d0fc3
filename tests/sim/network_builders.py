"""Read network files through the `file` generator, as a scenario does."""

from pathlib import Path

from relayloop.sim.rules.networks import NETWORKS


def read_edges(path, agents, **parameters):
    """Return the weight of each (speaker, listener) pair."""
    graph = NETWORKS["file"](str(path), **parameters)(list(agents), None).to_directed()
    return {(speaker, listener): weight for speaker, listener, weight in graph.edges(data="weight")}


def write_and_read_edges(file_name, text, agents="abc", **parameters):
    Path(file_name).write_bytes(text.encode())
    return read_edges(file_name, agents, **parameters)


def add_reverse_edges(edges):
    return edges | {(listener, speaker): weight for (speaker, listener), weight in edges.items()}
