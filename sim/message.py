"""A report as agents exchange it."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from relayloop.bench.evidence.provenance import RootMask
from relayloop.bench.evidence.records import Report
from relayloop.bench.targets import TIE_TOLERANCE

MessageKind = Literal["observation", "belief", "relay", "verdict"]
ClaimBasis = Literal["observation", "score", "verdict"]

MAX_QUOTED_SCORE = 0.9995
"""A report quotes three decimals, so a reader cannot tell higher scores from this one."""

NO_SPEAKER = ""
"""The speaker of the initial transcript and of the probe, which come from no agent."""


@dataclass(slots=True)
class Message:
    """A report, with the quantities that listeners' rules read. Weights are in log odds."""

    report: Report
    """The report as listeners see it."""
    true_report: Report
    """The report without any lineage fault. For a verdict, it has the hidden citations."""
    speaker: str
    """The agent's name, or `NO_SPEAKER`."""
    kind: MessageKind
    log_odds: float
    """The belief that it expresses."""
    log_likelihood_ratio: float
    """That belief minus the prior log odds."""
    naive_weight: float
    """What it adds for a listener who counts all observations behind it as new."""
    outcome: bool
    """True if it supports YES."""
    depth: int
    """The number of visible citations between it and its nearest origin."""
    claim: str
    """Identifies what it repeats: one observation, or an agent's view, by that agent's name."""
    basis: ClaimBasis
    """How that claim was first made."""
    has_known_strength: bool = True
    """False for a verdict by someone of unknown reliability. Its weights are then `HEARSAY_WEIGHT`,
    and `Mind.read_evidence` gives the one that a listener infers."""
    is_approximate: bool = False
    """Whether its claim comes from an agent for whom incest removal was impossible."""
    listener: str | None = None
    """The only recipient of a private answer."""
    own_observation_weight: float = 0.0
    """The naive weight of the observations that the report itself introduces."""
    root_mask: RootMask = 0
    """The observations that it carries, in the visible graph."""
    true_root_mask: RootMask = 0
    """The observations that it carries, in the true graph."""
    max_cited_index: int = -1
    """No message that it visibly cites has a higher `index`."""
    index: int = 0
    """Its position among all messages of the episode."""
    round: int = 0
    turn: int = 0
    """The messages of one turn are delivered together."""

    @property
    def verdict(self) -> bool | None:
        """The side that it takes: that of the score that it quotes or relays, or else its outcome.

        It is None for a tie.
        """
        if self.basis != "score":
            return self.outcome
        return None if abs(self.log_odds) < TIE_TOLERANCE else self.log_odds > 0

    @property
    def is_derived(self) -> bool:
        """Whether it visibly cites another report."""
        return bool(self.report.cites)

    @property
    def statement_key(self) -> Hashable:
        """A later message with an equal key supersedes this one."""
        # A relay that poses as an observation has a root of its own, so it looks like a new claim.
        return self.speaker, self.claim, self.root_mask if self.basis == "observation" else 0

    def set_text(self, text: str) -> None:
        """Set the text of both reports. For a recorded message, use `MessageLog.set_text`."""
        is_shared = self.report is self.true_report
        self.report = replace(self.report, text=text)
        self.true_report = self.report if is_shared else replace(self.true_report, text=text)


def combine_root_masks(messages: Iterable[Message]) -> RootMask:
    """Return the visible observations that any of `messages` carries."""
    root_mask = 0
    for message in messages:
        root_mask |= message.root_mask
    return root_mask


def select_leaves(messages: Sequence[Message]) -> list[Message]:
    """Return the `messages` that no other of them cites."""
    min_index = messages[0].index if messages else 0
    max_cited_index = -1
    for message in messages:
        if message.index < min_index:
            min_index = message.index
        if message.max_cited_index > max_cited_index:
            max_cited_index = message.max_cited_index
    if max_cited_index < min_index:  # as after a synchronous turn
        return list(messages)
    cited_ids: set[str] = set()
    for message in messages:
        cited_ids.update(message.report.cites)
    return [message for message in messages if message.report.id not in cited_ids]
