"""One agent's memory and belief. This is the only definition of what an agent has seen."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

from relayloop.bench.evidence.ancestor_masks import AncestorMasks
from relayloop.bench.evidence.provenance import Provenance, RootMask
from relayloop.bench.evidence.transcript import Transcript
from relayloop.sim.message import MAX_QUOTED_SCORE, Message, combine_root_masks, select_leaves
from relayloop.sim.message_log import MessageLog
from relayloop.sim.router import MessageRouter
from relayloop.sim.trust_state import TrustState

ResultT = TypeVar("ResultT")

_MIN_INDEXED_MESSAGES = 64  # a smaller graph is traversed faster than it is indexed


class Mind:
    """The state of one agent in one episode, and the input of a belief rule.

    `prior`, `exact` and `counted` include `bias`, so any rule that uses them is biased alike.

    Parameters
    ----------
    name
        The agent's name.
    capacity
        The number of latest messages that it remembers, or None for all.
    ledger, router
        The episode's messages and the network.
    """

    def __init__(
        self, name: str, capacity: int | None, ledger: MessageLog, router: MessageRouter
    ) -> None:
        self.name = name
        self.common_prior = ledger.prior
        """The question's log odds before any report."""
        self.bias = 0.0
        self.belief = ledger.prior
        """The log odds at the agent's latest turn."""
        self.new: list[Message] = []
        """The messages that it has received or observed since its previous turn."""
        self.episode_state: dict[str, Any] = {}
        """Storage for a belief rule's state that must not outlast the episode."""
        self.removal_impossible: bool | None = None
        """Set by a belief rule that tries to remove data incest."""
        self.trust_state: TrustState | None = None
        """None for an agent that is not a human."""
        self.reached_root_mask: RootMask = 0
        """The true observations behind all that it ever received."""
        self.root_mask: RootMask = 0
        """The observations in its transcript."""
        self.added_count = 0
        """The number of messages that have entered its memory."""
        self.memory_size = 0
        """The number of messages that it remembers."""
        self.has_forgotten = False
        """Whether any message has left its memory. Until then, the capacity has no effect."""
        self.reports_beliefs = False
        """Whether the agent normally cites its transcript on each turn."""
        self._ledger = ledger
        self._compute_exact_log_odds = ledger.compute_seen_log_odds
        self._router = router
        self._capacity = capacity
        self._memory: list[Message] = []
        self._added_indices: list[int] = []
        self._uncited: list[Message] = []  # since its latest belief report
        self._first_hand: list[Message] = []
        self._counted_weight = 0.0
        self._counted_weights: list[float] = []  # parallel to a memory that has a capacity

    @property
    def prior(self) -> float:
        """Its log odds before any report."""
        return self.common_prior + self.bias

    @property
    def messages(self) -> tuple[Message, ...]:
        """The messages that it remembers, its own included, oldest first."""
        if len(self._memory) < self.memory_size:
            raise RuntimeError("the messages were released; list this rule in TRANSCRIPT_RULES")
        return tuple(self._memory)

    @property
    def provenance(self) -> Provenance:
        """The graph of all reports, as agents see it."""
        return self._ledger.seen

    @property
    def ancestor_masks(self) -> AncestorMasks:
        """An index of the ancestors in `provenance`, which all agents share."""
        return self._ledger.ancestor_masks

    @property
    def transcript(self) -> Transcript:
        """The remembered reports, each with everything that it cites."""
        return Transcript(self._ledger.seen, _list_report_ids(self.messages))

    @property
    def unordered_transcript(self) -> Transcript:
        """The reports of `transcript` in another order, found without reading all the memory."""
        ledger = self._ledger
        messages = self.unreported_messages
        if not self.reports_beliefs or ledger.message_count < _MIN_INDEXED_MESSAGES:
            return Transcript(ledger.seen, _list_report_ids(messages))
        # Its next report cites these ids, so its listeners find their ancestors in the index.
        report_ids = _list_report_ids(select_leaves(messages))
        sum_weights = partial(ledger.naive_sums.sum_weights, self.name)
        return Transcript(ledger.seen, report_ids, sum_weights)

    @property
    def unreported_messages(self) -> list[Message]:
        """The remembered messages from its latest belief report on. They cite all earlier ones."""
        return self._uncited[-len(self._memory) :] if self.has_forgotten else self._uncited

    @property
    def own_root_mask(self) -> RootMask:
        """The remembered observations that it made, or that all agents were given."""
        return combine_root_masks(self.select_remembered(self._first_hand))

    @property
    def own_evidence(self) -> float:
        """The exact log likelihood ratio of the observations in `own_root_mask`."""
        return self.compute_exact_evidence(self.own_root_mask)

    @property
    def exact(self) -> float:
        """The exact log odds of its transcript, plus `bias`."""
        return self._compute_exact_log_odds(self.root_mask) + self.bias

    @property
    def counted(self) -> float:
        """The log odds if every remembered message that it received were new evidence."""
        return self.common_prior + self.bias + self._counted_weight

    def apply_function(self, function: Callable[..., ResultT], *arguments: Any) -> ResultT:
        """Return `function(*arguments)`. The mind of a cohort calls it for each member."""
        return function(*arguments)

    def select_remembered(self, messages: Iterable[Message]) -> Iterable[Message]:
        """Return those of `messages`, all of which entered its memory, that are still there."""
        if not self.has_forgotten:
            return messages
        remembered = set(map(id, self._memory))
        return [message for message in messages if id(message) in remembered]

    def compute_exact_evidence(self, root_mask: RootMask) -> float:
        """Return the exact log likelihood ratio of the visible observations in `root_mask`."""
        return self._compute_exact_log_odds(root_mask) - self.common_prior

    def trust_in(self, speaker: str) -> float:
        """Return its trust in the agent named `speaker`. That is 1 for a model or a source."""
        return self.trust_state.get_trust(speaker) if self.trust_state else 1.0

    def get_edge_weight(self, speaker: str) -> float:
        """Return the weight of the network edge from `speaker`, or 0 if there is none."""
        return self._router.get_edge_weight(speaker, self.name)

    def read_evidence(self, message: Message) -> float:
        """Return the log likelihood ratio that `message` conveys to this agent.

        A human takes a verdict of unknown reliability to be right with probability (1 + trust) / 2.
        """
        if message.has_known_strength or self.trust_state is None:
            return message.log_likelihood_ratio
        accuracy = min((1 + self.trust_in(message.speaker)) / 2, MAX_QUOTED_SCORE)
        return math.copysign(math.log(accuracy / (1 - accuracy)), message.log_likelihood_ratio)

    def receive_message(self, message: Message) -> None:
        """Add another agent's `message` to the memory."""
        self.receive_messages((message,))

    def receive_messages(self, messages: Sequence[Message]) -> None:
        """Add other agents' `messages` to the memory, in order."""
        root_mask = self.root_mask
        reached_root_mask = self.reached_root_mask
        counted_weight = self._counted_weight
        added_indices = self._added_indices
        for message in messages:
            is_known = message.has_known_strength
            weight = message.naive_weight if is_known else self.read_evidence(message)
            counted_weight += weight
            root_mask |= message.root_mask
            reached_root_mask |= message.true_root_mask
            added_indices.append(message.index)
            if self._capacity is not None:
                self._counted_weights.append(weight)
        self.root_mask = root_mask
        self.reached_root_mask = reached_root_mask
        self._counted_weight = counted_weight
        self.new += messages
        self._extend_memory(messages)

    def receive_first_hand(self, message: Message) -> None:
        """Add its own observation, the probe or a report of the initial transcript."""
        self.receive_message(message)
        self._first_hand.append(message)

    def record_sent_message(self, message: Message) -> None:
        """Add its own `message` to the memory, without counting it as evidence received."""
        self._added_indices.append(message.index)
        if self._capacity is not None:
            self._counted_weights.append(0.0)
        self.root_mask |= message.root_mask
        if message.kind == "belief" and message.is_derived:
            self._uncited = []  # the message cites them all
        self._extend_memory((message,))

    def release_messages(self) -> None:
        """Free an unlimited memory. `messages` and the transcripts cannot be read afterwards."""
        if self._capacity is None:
            self._memory.clear()
        if not self.reports_beliefs:
            self._uncited.clear()

    def refresh_root_mask(self) -> None:
        """Recompute `root_mask`, after the visible lineage of a remembered message has changed."""
        self.root_mask = combine_root_masks(self._memory)

    def pop_added_indices(self) -> list[int]:
        """Return the indices of the messages that entered the memory since the previous call."""
        indices = self._added_indices
        self._added_indices = []
        return indices

    def end_turn(self) -> None:
        """Mark all messages as handled."""
        self.new = []

    def _extend_memory(self, messages: Sequence[Message]) -> None:
        self._memory += messages
        self._uncited += messages
        self.added_count += len(messages)
        self.memory_size += len(messages)
        if self._capacity is not None and self.memory_size > self._capacity:
            excess = self.memory_size - self._capacity
            del self._memory[:excess]
            del self._counted_weights[:excess]
            self.memory_size = self._capacity
            self.has_forgotten = True
            self._counted_weight = add_in_order(self._counted_weights)
            self.refresh_root_mask()


def add_in_order(values: Iterable[float]) -> float:
    """Return the sum of `values`, rounded alike for floats and for a cohort's arrays.

    From Python 3.12 on, `sum` compensates the rounding errors of floats only.
    """
    return reduce(operator.add, values, 0.0)


def _list_report_ids(messages: Sequence[Message]) -> tuple[str, ...]:
    return tuple([message.report.id for message in messages])
