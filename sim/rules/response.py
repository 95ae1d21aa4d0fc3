"""The response model: whether a human moves to the belief rule's value, and with what error."""

import math
from collections.abc import Callable
from functools import partial
from statistics import NormalDist
from typing import Annotated

from pydantic import Field

from relayloop.bench.targets import logit, sigmoid
from relayloop.common.validation import Number, Schema, UnitInterval
from relayloop.sim.agent_state import Mind
from relayloop.sim.message import NO_SPEAKER

_Scale = Annotated[Number, Field(ge=0, le=100)]
_DrawUniform = Callable[[str], float]
_MIN_DRAW = 2.0**-54  # a uniform draw can be 0, which has no quantile


class ResponseTable(Schema):
    """How closely humans follow their belief rule, and how they differ from each other."""

    move: UnitInterval = 1.0
    """The probability that the median person moves in a turn with new reports, at a gap of 0."""
    move_slope: Number = 0.0
    """Log odds of moving that a gap of 1 adds. The gap is the distance in probability between the
    person's belief and the rule's."""
    move_spread: _Scale = 0.0
    """The standard deviation between people of the log odds of moving."""
    gain_spread: _Scale = 0.0
    """The standard deviation between people of the log of the gain, whose mean is 1. The gain
    multiplies what the rule adds to the person's own evidence."""
    noise: _Scale = 0.0
    """The scale of the logistic error in the log odds of a person who moves."""
    offset: Number = 0.0
    """The mean log odds that people add to their own evidence. Learning does not change it."""
    offset_spread: _Scale = 0.0
    """The standard deviation of that offset between people."""
    own_noise: _Scale = 0.0
    """The scale of the logistic error in a person's own evidence, drawn for each episode."""


class Responder:
    """One person of the population that `table` describes. `draw` gives its lasting traits."""

    def __init__(self, table: ResponseTable, draw: _DrawUniform) -> None:
        self._table = table
        self._move_log_odds = math.copysign(math.inf, table.move - 0.5)
        if 0 < table.move < 1:
            self._move_log_odds = logit(table.move) + draw_normal(table.move_spread, draw, "move")
        log_gain = draw_normal(table.gain_spread, draw, "gain")
        self._gain = math.exp(log_gain - table.gain_spread**2 / 2)
        self._offset = table.offset + draw_normal(table.offset_spread, draw, "offset")

    def start_episode(self, draw: Callable[..., float]) -> float:
        """Take one episode's `draw`, and return the log odds that it adds to its own evidence."""
        self._draw = draw
        return self._offset + draw_logistic(self._table.own_noise, draw, "own noise")

    def choose_belief(
        self,
        before: float,
        rule_log_odds: float,
        own_log_odds: float,
        round_index: int,
        has_new_reports: bool,
    ) -> float:
        """Return `before` if this person does not move, and else a value near `rule_log_odds`."""
        if not math.isfinite(rule_log_odds):  # the agent rejects it
            return rule_log_odds
        if not has_new_reports:
            return before
        draw = partial(self._draw, round_index)
        gap = abs(sigmoid(rule_log_odds) - sigmoid(before))
        probability = sigmoid(self._move_log_odds + self._table.move_slope * gap)
        if probability < 1 and draw("move") >= probability:
            return before
        noise = draw_logistic(self._table.noise, draw, "noise")
        return own_log_odds + self._gain * (rule_log_odds - own_log_odds) + noise


def compute_response(
    mind: Mind, responder: Responder, rule_log_odds: float, round_index: int
) -> float:
    """Return the log odds for a turn in which the belief rule gave `rule_log_odds`.

    A person who does not move keeps its belief, plus the exact weight of new own evidence.
    """
    own_evidence = mind.own_evidence
    counted_evidence: float = mind.episode_state.get("counted_own_evidence", 0.0)
    mind.episode_state["counted_own_evidence"] = own_evidence
    before = mind.belief + own_evidence - counted_evidence
    has_new_reports = any(message.speaker not in (mind.name, NO_SPEAKER) for message in mind.new)
    own_log_odds = mind.prior + own_evidence
    return mind.apply_function(
        Responder.choose_belief,
        responder,
        before,
        rule_log_odds,
        own_log_odds,
        round_index,
        has_new_reports,
    )


def draw_normal(deviation: float, draw: _DrawUniform, purpose: str) -> float:
    """Return a normal draw with mean 0 for `purpose`. At `deviation` 0 nothing is drawn."""
    if not deviation:
        return 0.0
    return NormalDist(0, deviation).inv_cdf(max(draw(purpose), _MIN_DRAW))


def draw_logistic(scale: float, draw: _DrawUniform, purpose: str) -> float:
    """Return a logistic draw with mean 0 for `purpose`. At `scale` 0 nothing is drawn."""
    if not scale:
        return 0.0
    uniform = max(draw(purpose), _MIN_DRAW)
    return scale * math.log(uniform / (1 - uniform))
