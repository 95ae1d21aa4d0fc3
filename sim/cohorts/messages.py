"""The messages of one phase by column, and the `Message` of arrays that a cohort's rules read."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from relayloop.sim.cohorts.arrays import Indices, Values
from relayloop.sim.message import Message, MessageKind
from relayloop.sim.rules.trust import compute_confidence


@dataclass(slots=True)
class CohortMessage(Message):
    """One message for each member. `speaker` and `claim` name a slot, and not an agent."""

    has_citations: Values = False
    confidence: Values = None

    @property
    def is_derived(self) -> bool:
        """Whether each member's message cites any other."""
        return cast(bool, self.has_citations)

    @property
    def statement_key(self) -> Hashable:
        """Without lineage faults, the claim determines the observation."""
        return self.speaker, self.claim


class MessageColumns:
    """The messages of one `kind` in one round, at the positions of their speakers.

    They have no lineage fault. `agent_count` is the number of positions.
    """

    def __init__(self, kind: MessageKind, round_index: int, agent_count: int) -> None:
        self.kind = kind
        self.round = round_index
        self.indices = np.full(agent_count, -1)
        """Each message's `index`, or -1 for an agent that has no message."""
        self.log_odds = np.zeros(agent_count)
        self.log_likelihood_ratios = np.zeros(agent_count)
        self.naive_weights = np.zeros(agent_count)
        self.confidences = np.zeros(agent_count)
        """Computed once for each message, and not for each of its encounters."""
        self.root_masks = np.zeros(agent_count, dtype=object)
        self.has_citations = np.zeros(agent_count, dtype=bool)

    def insert_observation(self, position: int, message: Message) -> None:
        """Store the observation `message` of the agent at `position`."""
        self.indices[position] = message.index
        self.log_odds[position] = message.log_odds
        self.log_likelihood_ratios[position] = message.log_likelihood_ratio
        self.naive_weights[position] = message.naive_weight
        self.confidences[position] = compute_confidence(message.log_odds)
        self.root_masks[position] = message.root_mask

    def gather_message(self, speaker: str, positions: Indices) -> CohortMessage | None:
        """Return the messages at `positions` as from `speaker`, or None if they have none."""
        if self.indices[positions[0]] < 0:
            return None
        is_observation = self.kind == "observation"
        root_masks = self.root_masks[positions]
        naive_weights = self.naive_weights[positions]
        # What no array rule reads is None, so that reading it fails.
        values: dict[str, Any] = {
            "report": None,
            "true_report": None,
            "outcome": None,
            "depth": None,
            "log_odds": self.log_odds[positions],
            "log_likelihood_ratio": self.log_likelihood_ratios[positions],
            "naive_weight": naive_weights,
            "own_observation_weight": naive_weights if is_observation else 0.0,
            "root_mask": root_masks,
            "true_root_mask": root_masks,
            "index": self.indices[positions],
        }
        return CohortMessage(
            speaker=speaker,
            kind=self.kind,
            claim=f"{speaker}#{self.round}" if is_observation else speaker,
            basis="observation" if is_observation else "score",
            round=self.round,
            has_citations=self.has_citations[positions],
            confidence=self.confidences[positions],
            **values,
        )

    def map_root_masks(self) -> dict[int, int]:
        """Return the root mask of each message, by `index`."""
        return dict(zip(self.indices.tolist(), self.root_masks.tolist(), strict=True))
