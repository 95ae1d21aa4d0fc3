"""Trust rules: how a human's trust in one speaker changes.

Each human calls the factory once for each speaker, so a rule's state belongs to one pair. The
factories of stateless rules are cached, so that a large network shares one instance.
A factory's parameter names are scenario keys, and its summary line appears in the reference.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field

from relayloop.bench.targets import sigmoid
from relayloop.common.validation import Number, UnitInterval

FEEDBACK_ROUND = -1
"""The round of an encounter in which a trust rule learns the previous episode's truth."""


def compute_confidence(log_odds: float) -> float:
    """Return |2p - 1| for p = sigmoid(log_odds) (equation 29).

    >>> compute_confidence(0.0)
    0.0
    """
    return abs(math.tanh(log_odds / 2))


@dataclass(slots=True)
class Encounter:
    """The input of trust and relay rules when a human handles one speaker's latest report."""

    round: int
    log_odds: float
    """The belief that the report expresses. A relay has that of the report that it repeats."""
    own_log_odds: float
    """The listener's belief before this turn."""
    initial_trust: float
    right: int
    """The number of the speaker's distinct claims that have been revealed as right."""
    wrong: int
    """The number that have been revealed as wrong."""
    draw_uniform: Callable[..., float]
    """Maps a purpose to the episode's draw for it. Rules call `draw` instead."""
    speaker: str = ""
    """The speaker's name."""
    listener: str = ""
    episode: int = 0
    is_feedback: bool = False
    """True at the start of an episode, in round -1, when the previous truth has been revealed.

    `log_odds` is then that of the speaker's last report, and no relay follows.
    """
    _draw_count: int = 0

    @property
    def confidence(self) -> float:
        """|2p - 1|, where p is the probability that corresponds to `log_odds`."""
        return compute_confidence(self.log_odds)

    def apply_function(self, function: Callable[..., float], *arguments: Any) -> float:
        """Return `function(*arguments)`. The encounter of a cohort calls it for each member."""
        return function(*arguments)

    def draw(self) -> float:
        """Return the next seeded draw from [0, 1). It is equal in every condition of a sweep."""
        index = self._draw_count
        self._draw_count += 1
        return self.draw_uniform("encounter", self.listener, self.speaker, self.round, index)

    def set_speaker(self, speaker: str, log_odds: float, right: int, wrong: int) -> None:
        """Make this the same turn's encounter with another `speaker`, before any draw."""
        self.speaker = speaker
        self.log_odds = log_odds
        self.right = right
        self.wrong = wrong
        self._draw_count = 0

    def copy_with_initial_trust(self, initial_trust: float) -> "Encounter":
        """Return this encounter for a listener with `initial_trust`, before any draw."""
        # `dataclasses.replace` is several times slower, and this runs for each replayed encounter.
        return Encounter(
            self.round,
            self.log_odds,
            self.own_log_odds,
            initial_trust,
            self.right,
            self.wrong,
            self.draw_uniform,
            self.speaker,
            self.listener,
            self.episode,
            self.is_feedback,
        )


TrustRule = Callable[[float, Encounter], float]
"""Maps the current trust and an encounter to the new trust, from 0 to 1."""


@lru_cache
def create_fixed_rule() -> TrustRule:
    """Keep trust at its initial value."""
    return lambda trust, encounter: trust


@lru_cache
def create_confidence_rule(memory: UnitInterval = 0.6) -> TrustRule:
    """Move trust toward the speaker's confidence, keeping the share `memory` (equation 30)."""

    def update_trust(trust: float, encounter: Encounter) -> float:
        if encounter.is_feedback:
            return trust
        return memory * trust + (1 - memory) * encounter.confidence

    return update_trust


@lru_cache
def create_asymmetric_rule(gain: UnitInterval = 0.1, loss: UnitInterval = 0.5) -> TrustRule:
    """Move trust toward the speaker's confidence, at the rate `gain` upward and `loss` downward."""

    def update_trust(trust: float, encounter: Encounter) -> float:
        if encounter.is_feedback:
            return trust
        difference = encounter.confidence - trust
        rate = gain * (difference > 0) + loss * (difference <= 0)
        return trust + rate * difference

    return update_trust


@lru_cache
def create_beta_rule(strength: Annotated[Number, Field(gt=0)] = 2.0) -> TrustRule:
    """Use the posterior mean of the speaker's accuracy, from a Beta prior of weight `strength`."""

    def update_trust(trust: float, encounter: Encounter) -> float:
        successes = strength * encounter.initial_trust + encounter.right
        return successes / (strength + encounter.right + encounter.wrong)

    return update_trust


@lru_cache
def create_agreement_rule(memory: UnitInterval = 0.6) -> TrustRule:
    """Move trust toward 1 - |p - q| for the two agents' beliefs, keeping the share `memory`."""

    def update_trust(trust: float, encounter: Encounter) -> float:
        if encounter.is_feedback:
            return trust
        agreement = encounter.apply_function(
            _compute_agreement, encounter.log_odds, encounter.own_log_odds
        )
        return memory * trust + (1 - memory) * agreement

    return update_trust


def _compute_agreement(log_odds: float, own_log_odds: float) -> float:
    return 1 - abs(sigmoid(log_odds) - sigmoid(own_log_odds))


def create_fragile_rule(gain: UnitInterval = 0.05, loss: UnitInterval = 0.7) -> TrustRule:
    """Lose the share `loss` of trust for each revealed error, and regain it at the rate `gain`."""
    right_count = wrong_count = 0

    def update_trust(trust: float, encounter: Encounter) -> float:
        nonlocal right_count, wrong_count
        new_right_count = max(encounter.right - right_count, 0)
        new_wrong_count = max(encounter.wrong - wrong_count, 0)
        # With `world.reveal`, a count falls when a speaker revises a claim within an episode.
        right_count = encounter.right
        wrong_count = encounter.wrong
        if new_right_count:
            trust = 1 - (1 - trust) * (1 - gain) ** new_right_count
        return trust * (1 - loss) ** new_wrong_count

    return update_trust


TRUST_RULES: dict[str, Callable[..., TrustRule]] = {
    "confidence": create_confidence_rule,
    "fixed": create_fixed_rule,
    "asymmetric": create_asymmetric_rule,
    "beta": create_beta_rule,
    "agreement": create_agreement_rule,
    "fragile": create_fragile_rule,
}
ARRAY_TRUST_RULES = ("confidence", "fixed", "asymmetric", "beta", "agreement", "fragile")
"""The rules that also work on a cohort's arrays."""
OUTCOME_RULES = ("beta", "fragile")
"""The rules that change trust only when a truth is revealed."""
