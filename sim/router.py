"""Message delivery along the live network."""

from collections import defaultdict
from collections.abc import Callable

import networkx as nx

from relayloop.sim.message import Message


class MessageRouter:
    """Delivers each message to the speaker's neighbours in `graph` at the end of the turn.

    `graph` is read on every use, so an edit takes effect at once.
    """

    def __init__(self) -> None:
        self.graph: nx.Graph[str] = nx.DiGraph()
        self.receivers: dict[str, Callable[[list[Message]], None]] = {}
        """The handler of each listening agent, by name. It gets all messages of a turn at once."""
        self._outbox: list[tuple[Message, list[str]]] = []

    def post_message(self, message: Message) -> None:
        """Queue `message` for its private listener, or else for its speaker's current listeners."""
        if message.listener is None:
            self._outbox.append((message, self._list_neighbors(message.speaker)))
        else:
            self._outbox.append((message, [message.listener]))

    def deliver_messages(self, get_rank: Callable[[str], float] | None = None) -> None:
        """Deliver all queued messages, in order of posting or by `get_rank` of their speakers."""
        outbox = self._outbox
        if not outbox:
            return
        if get_rank and outbox[0][0].speaker != outbox[-1][0].speaker:
            outbox.sort(key=lambda entry: get_rank(entry[0].speaker))
        inboxes = defaultdict(list)
        for message, listeners in outbox:
            for listener in listeners:
                inboxes[listener].append(message)
        outbox.clear()
        for listener, messages in inboxes.items():
            if receive := self.receivers.get(listener):
                receive(messages)

    def discard_messages(self) -> None:
        """Remove all queued messages, for a caller that delivers them itself."""
        self._outbox.clear()

    def list_listeners(self, speaker: str) -> list[str]:
        """Return the names of the other agents that currently hear `speaker`."""
        return [name for name in self._list_neighbors(speaker) if name in self.receivers]

    def list_speakers(self, listener: str) -> list[str]:
        """Return the names of the other agents that `listener` currently hears."""
        if listener not in self.receivers or listener not in self.graph:
            return []
        graph = self.graph
        neighbors = graph.pred[listener] if isinstance(graph, nx.DiGraph) else graph.adj[listener]
        return [name for name in neighbors if name != listener]

    def get_edge_weight(self, speaker: str, listener: str) -> float:
        """Return the `weight` of the edge: 1 if the attribute is unset, 0 if there is no edge."""
        attributes = self.graph.get_edge_data(speaker, listener)
        weight: float = 0.0 if attributes is None else attributes.get("weight", 1.0)
        return weight

    def _list_neighbors(self, speaker: str) -> list[str]:
        try:
            names = list(self.graph.neighbors(speaker))
        except nx.NetworkXError:  # a user removed its node
            return []
        if speaker in names:
            names.remove(speaker)
        return names
