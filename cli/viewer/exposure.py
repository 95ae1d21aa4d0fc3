"""Track which distortions have reached each agent, to name the cause of its error."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from relayloop.bench.evidence.provenance import RootMask
from relayloop.sim import Message

Fault = Literal["posed", "uncited", "verdict", "miscited", "flipped"]
"""A difference between a report as listeners see it and the true one."""
Exposure = Fault | Literal["hearsay", "repeat", "misstatement", "forgetting"]
"""A fault in a transcript, a report without a visible observation, a report of an observation
that the agent already had, a quoted belief that its visible observations do not support, or the
loss of a report from the agent's memory."""


def find_fault(message: Message) -> Fault | None:
    """Return the main difference between the visible and the true report of `message`."""
    seen, true = message.report, message.true_report
    if len(seen.observed) > len(true.observed):
        return "posed"
    if seen.cites != true.cites:
        if seen.cites:
            return "miscited"
        return "verdict" if message.kind == "verdict" else "uncited"
    # A text is never reversed, but an inferred relay of one also gains a stated outcome.
    return "flipped" if seen.text is None and seen.states != true.states else None


class ExposureTracker:
    """The exposures of all agents in one episode."""

    def __init__(self) -> None:
        self.fault_counts: Counter[Fault] = Counter()
        """The number of messages with each fault."""
        self.posed_ids: set[str] = set()
        """The ids of the reports that pose as observations."""
        self._misstatement_ids: set[str] = set()
        self._ancestry_faults: dict[str, frozenset[Fault]] = {}  # by report id
        self._exposures: dict[str, set[Exposure]] = defaultdict(set)
        self._root_masks: dict[str, RootMask] = defaultdict(int)
        self._received_counts: Counter[str] = Counter()

    def add_message(self, message: Message, is_misstatement: bool) -> None:
        """Record the next published `message`, which inherits the faults of those that it cites."""
        if is_misstatement:
            self._misstatement_ids.add(message.report.id)
        parent_faults = (self._ancestry_faults[parent] for parent in message.report.cites)
        faults = frozenset[Fault]().union(*parent_faults)
        if fault := find_fault(message):
            self.fault_counts[fault] += 1
            faults |= {fault}
        if fault == "posed":
            self.posed_ids.add(message.report.id)
        self._ancestry_faults[message.report.id] = faults

    def add_to_memory(self, agent: str, messages: Iterable[Message], memory_size: int) -> None:
        """Record that `messages` entered the memory of `agent`, which now holds `memory_size`."""
        exposures = self._exposures[agent]
        for message in messages:
            self._received_counts[agent] += 1
            faults = self._ancestry_faults[message.report.id]
            if message.speaker == agent:
                exposures |= faults & {"posed"}  # its own reports cannot hide anything from it
            else:
                exposures |= faults
                if not message.root_mask and message.report.relevant:
                    exposures.add("hearsay")
                if message.true_root_mask & self._root_masks[agent]:
                    exposures.add("repeat")
                if message.report.id in self._misstatement_ids:
                    exposures.add("misstatement")
            self._root_masks[agent] |= message.true_root_mask
        if memory_size < self._received_counts[agent]:
            exposures.add("forgetting")

    def get_exposures(self, agent: str, listener: str | None) -> frozenset[Exposure]:
        """Return the exposures of `agent`, with those of the private `listener` that it answers."""
        exposures = frozenset(self._exposures[agent])
        return exposures if listener is None else exposures | self._exposures[listener]
