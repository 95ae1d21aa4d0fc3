"""A belief beside its references, and the classification of its error."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from relayloop.bench.targets import TIE_TOLERANCE
from relayloop.cli.viewer.exposure import Exposure

MISLED_ERROR = math.log(1.5)
"""The error in log odds from which a belief counts as misled: a factor of 1.5 in the odds."""

_MIN_DECIDED_LOG_ODDS = 0.1  # a smaller belief takes no side

Status = Literal["accurate", "overconfident", "underconfident", "opposite"]
Cause = Literal["weighting", "underweighting", "posing", "lineage"]


@dataclass(frozen=True, slots=True)
class Belief:
    """One agent's log odds in one round, and the three exact log odds of docs/methods.md."""

    position: int
    """Its index among the beliefs of the episode."""
    listener: str | None
    prior_log_odds: float
    log_odds: float
    exact_log_odds: float
    reached_log_odds: float
    world_log_odds: float
    posed_term: float
    """The part of `exact_log_odds` that comes from repeats that pose as observations."""
    bias: float
    exposures: frozenset[Exposure]
    outside_training: bool
    flag: str | None

    @property
    def error(self) -> float:
        """Its log odds minus those of the true observations that reached the agent."""
        return self.log_odds - self.reached_log_odds

    @property
    def is_misled(self) -> bool:
        """Whether the size of `error` reaches `MISLED_ERROR`."""
        return abs(self.error) >= MISLED_ERROR - TIE_TOLERANCE

    @property
    def status(self) -> Status:
        """The direction of a misled belief relative to its reference, or else `accurate`."""
        if not self.is_misled:
            return "accurate"
        sizes = abs(self.log_odds), abs(self.reached_log_odds)
        if self.log_odds * self.reached_log_odds < 0 and min(sizes) >= _MIN_DECIDED_LOG_ODDS:
            return "opposite"
        return "overconfident" if sizes[0] > sizes[1] else "underconfident"

    @property
    def cause(self) -> Cause:
        """The term that contributes most to `error`, in the direction of `error`.

        The agent's own term is compared with the whole lineage term, since posed observations
        and hidden ones can cancel. Only then is the lineage term split into those two.
        """
        own_term = self.log_odds - self.exact_log_odds
        lineage_term = self.exact_log_odds - self.reached_log_odds
        if (own_term - lineage_term) * self.error > 0:
            is_partial_update = (self.log_odds - self.prior_log_odds) * own_term <= 0
            # A partial update can be a rational response to hearsay, which the references discard.
            if is_partial_update and "hearsay" not in self.exposures:
                return "underweighting"
            return "weighting"
        hidden_term = lineage_term - self.posed_term
        return "posing" if (self.posed_term - hidden_term) * self.error > 0 else "lineage"


@dataclass(frozen=True, slots=True)
class BeliefSummary:
    """The result of `summarize_beliefs`."""

    count: int
    status_counts: Counter[Status]
    """The number of misled beliefs with each status."""
    wrong_count: int
    """The number of beliefs, misled or not, on the wrong side of the truth."""
    misled_by_cause: dict[Cause, list[Belief]]
    mean_error: float
    """The mean size of the errors, each against its own reference."""


def summarize_beliefs(beliefs: Sequence[Belief], truth: bool) -> BeliefSummary:
    """Count the misled among the non-empty `beliefs`, and average the size of their errors."""
    misled = [belief for belief in beliefs if belief.is_misled]
    misled_by_cause: dict[Cause, list[Belief]] = {}
    for belief in misled:
        misled_by_cause.setdefault(belief.cause, []).append(belief)
    wrong_sign = -1 if truth else 1
    return BeliefSummary(
        count=len(beliefs),
        status_counts=Counter(belief.status for belief in misled),
        wrong_count=sum(wrong_sign * belief.log_odds >= TIE_TOLERANCE for belief in beliefs),
        misled_by_cause=misled_by_cause,
        mean_error=fmean(abs(belief.error) for belief in beliefs),
    )
