"""The beliefs and trust values that a run records. Field names are the tables' column names."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, NamedTuple

from relayloop.sim.message import Message
from relayloop.sim.rules.trust import Encounter

_get_round = attrgetter("round")


@dataclass(slots=True)
class BeliefRow:
    """One agent's belief in one round, and the transcript that it was computed from."""

    round: int
    agent: str
    scorer: str | None
    """The scorer's name, for a model agent."""
    bias: float
    log_odds: float
    exact_log_odds: float
    reached_log_odds: float
    world_log_odds: float
    published: int
    """The number of messages in the run at that time."""
    removal_impossible: bool | None
    added_reports: list[int]
    """The indices of the messages that entered its memory since its previous belief."""
    memory_size: int
    """Its memory holds this many of the latest messages that entered it."""
    listener: str | None = None
    """The agent that it answers, in a private consultation."""
    listener_memory_end: int | None = None
    """The number of messages that had entered the listener's memory."""
    listener_memory_size: int | None = None
    relay_free_log_odds: float | None = None
    """A language model's belief on the same transcript without relays, after the last round."""
    outside_training: bool | None = None
    flag: str | None = None
    custom_transcript: str | None = None
    """The transcript as JSON, if a subclass gave the scorer something other than its memory."""


@dataclass(slots=True)
class AgentRow:
    """One agent's configuration, and its speakers at the end of the episode or at its removal."""

    agent: str
    group: str
    kind: str
    model: str | None
    hears: list[str]
    memory: int | None
    collapse: bool
    bias: float | None
    slope: float | None


@dataclass(slots=True)
class TrustColumns:
    """The result of each encounter. Stored by column, since a large run has millions."""

    round: list[int] = field(default_factory=list)
    agent: list[str] = field(default_factory=list)
    toward: list[str] = field(default_factory=list)
    trust: list[float] = field(default_factory=list)
    relays: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.round)

    def __getitem__(self, rows: slice) -> "TrustColumns":
        return TrustColumns(*(getattr(self, column.name)[rows] for column in fields(self)))


class EncounterRecord(NamedTuple):
    """An encounter, with what is needed to replay it under another trust rule."""

    group: str
    encounter: Encounter
    relay_count: int
    """The relay rule's result, before any cap on depth."""


class RunLog:
    """What a run has recorded. All but `encounters` and `trust_was_read` cover one episode."""

    def __init__(self) -> None:
        self.beliefs: list[BeliefRow] = []
        self.stated_scores: dict[tuple[str, str | None], Message | BeliefRow] = {}
        """The latest own score that each agent has quoted, by agent and private listener."""
        self.relay_count = 0
        """The number of relays that humans have published in response to encounters."""
        self.encounters: list[EncounterRecord] | None = None
        """Set this to a list before the run to record its encounters."""
        self.trust_was_read = False
        """Whether anything but the trust and relay rules has read a trust value.

        If not, trust has affected the run only through relay counts.
        """
        self.new_trust_values: list[Any] = []
        """Agents append the fields of `TrustColumns` here, which is faster than five appends."""
        self._trust = TrustColumns()

    @property
    def trust(self) -> TrustColumns:
        """The trust after each encounter. Accessing it sets `trust_was_read`."""
        self.trust_was_read = True
        return self.get_trust_for_storage()

    @property
    def row_count(self) -> int:
        """The number of beliefs and encounters that it holds."""
        return len(self.beliefs) + len(self._trust) + len(self.new_trust_values) // 5

    def get_trust_for_storage(self) -> TrustColumns:
        """Return the episode's trust columns for storage, which does not count as reading them."""
        values = self.new_trust_values
        self._trust.round += values[0::5]
        self._trust.agent += values[1::5]
        self._trust.toward += values[2::5]
        self._trust.trust += values[3::5]
        self._trust.relays += values[4::5]
        values.clear()
        return self._trust

    def start_episode(self) -> None:
        """Begin new lists of beliefs and trust."""
        self.beliefs = []
        self.stated_scores = {}
        self.relay_count = 0
        self.new_trust_values = []
        self._trust = TrustColumns()

    def release_rows(self) -> tuple[list[BeliefRow], TrustColumns]:
        """Remove and return the beliefs and trust recorded so far."""
        rows = self.beliefs, self.get_trust_for_storage()
        self.beliefs = []
        self._trust = TrustColumns()
        return rows

    def get_beliefs(self, round: int) -> list[BeliefRow]:
        """Return the beliefs of one `round`."""
        return select_round(self.beliefs, round)


def select_round(beliefs: list[BeliefRow], round: int) -> list[BeliefRow]:
    """Return those of `beliefs`, which are in order of round, that are in `round`."""
    start = bisect_left(beliefs, round, key=_get_round)
    return beliefs[start : bisect_right(beliefs, round, key=_get_round)]
