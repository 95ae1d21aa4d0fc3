"""Learning rules: how an agent's bias, and a model's slope, change between episodes.

Each agent calls the factory once, so a rule may keep state.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from relayloop.common.validation import UnitInterval

_MIN_VARIANCE = 1e-9


class Adjustment(NamedTuple):
    """An agent's learned parameters. A model believes `bias` + `slope` * its scorer's log odds."""

    bias: float
    slope: float = 1.0
    """Always 1 for a human."""


class Statement(NamedTuple):
    """The last belief or verdict that one speaker stated in an episode."""

    speaker: str
    log_odds: float
    own_log_odds: float
    """The learner's unadjusted log odds: its scorer's, or a human's from its own evidence."""
    trust: float
    """The learner's trust in the speaker. 1 for a model."""


@dataclass(frozen=True)
class Experience:
    """What an agent knows once an episode has ended."""

    episode: int
    truth: bool | None
    """None only in a fit to a table without the `truth`."""
    statements: list[Statement]
    has_slope: bool
    """Whether the agent is a model, whose `slope` may change."""


LearningRule = Callable[[Adjustment, Experience], Adjustment]
"""Maps the current parameters and the finished episode to the next episode's parameters."""


def create_constant_rule() -> LearningRule:
    """Keep the initial bias and slope."""
    return lambda adjustment, experience: adjustment


def create_refit_rule(rate: UnitInterval = 0.1) -> LearningRule:
    """Fit the bias, and a model's slope, to what others stated. The last episode has weight `rate`.

    This is least squares of stated on own log odds, over exponentially weighted moments. They start
    as those of data on the initial line, with standard normal own log odds.
    """
    moments = None  # the means of x, y, x * x and x * y, for own x and stated y

    def update_adjustment(adjustment: Adjustment, experience: Experience) -> Adjustment:
        nonlocal moments
        if moments is None:
            moments = 0.0, adjustment.bias, 1.0, adjustment.slope
        statements = experience.statements
        total_trust = math.fsum(statement.trust for statement in statements)
        if not total_trust:
            return adjustment
        retention = 1 - rate * total_trust / len(statements)
        mean_x, mean_y, mean_xx, mean_xy = [retention * moment for moment in moments]
        for _, y, x, trust in statements:
            weight = rate * trust / len(statements)
            mean_x += weight * x
            mean_y += weight * y
            mean_xx += weight * x * x
            mean_xy += weight * x * y
        moments = mean_x, mean_y, mean_xx, mean_xy
        variance = mean_xx - mean_x * mean_x
        slope = adjustment.slope
        if experience.has_slope and variance > _MIN_VARIANCE:
            slope = (mean_xy - mean_x * mean_y) / variance
        return Adjustment(mean_y - slope * mean_x, slope)

    return update_adjustment


LEARNING_RULES: dict[str, Callable[..., LearningRule]] = {
    "none": create_constant_rule,
    "refit": create_refit_rule,
}
