"""Relay rules: how many times a human repeats a speaker's latest report."""

import math
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from relayloop.common.validation import Integer, UnitInterval
from relayloop.sim.rules.trust import Encounter

RelayRule = Callable[[float, Encounter], int]
"""Maps the updated trust and the encounter to a number of relays."""

_RelayCount = Annotated[Integer, Field(ge=0, le=10_000)]


def create_confidence_rule(most: Annotated[_RelayCount, Field(ge=1)] = 3) -> RelayRule:
    """Relay from 1 to `most` times, more often with higher trust and confidence (equation 30)."""

    def count_relays(trust: float, encounter: Encounter) -> int:
        return 1 + min(most - 1, math.floor(most * trust * encounter.confidence))

    return count_relays


def create_fixed_rule(count: _RelayCount = 1) -> RelayRule:
    """Always relay `count` times."""
    return lambda trust, encounter: count


def create_threshold_rule(above: UnitInterval = 0.5, count: _RelayCount = 1) -> RelayRule:
    """Relay `count` times if the trust exceeds `above`, and otherwise not at all."""
    return lambda trust, encounter: count if trust > above else 0


def create_random_rule(most: _RelayCount = 3) -> RelayRule:
    """Make each of `most` relays with a probability equal to the trust."""
    return lambda trust, encounter: sum(encounter.draw() < trust for _ in range(most))


RELAY_RULES: dict[str, Callable[..., RelayRule]] = {
    "confidence": create_confidence_rule,
    "fixed": create_fixed_rule,
    "threshold": create_threshold_rule,
    "random": create_random_rule,
}
