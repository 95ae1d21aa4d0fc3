"""The speaker and the endpoints with which the shipped scenarios restage four experiments."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Annotated

from pydantic import Field

from relayloop.bench.targets import logit, sigmoid
from relayloop.common.errors import make_unknown_name_error
from relayloop.common.validation import Number, Probability
from relayloop.sim.agent_state import Mind
from relayloop.sim.agents.source import SourceAgent
from relayloop.sim.environment import Environment
from relayloop.sim.message import Message
from relayloop.sim.rules.response import draw_logistic
from relayloop.sim.setup.agent_config import AgentConfig

_TRIAD_STEP_COUNT = 6
_TRIAD_ROUNDS = range(2, 9)  # round 0 is trial 2, so these are trials 4 to 10
_LATE_EPISODE_COUNT = 50


class ScriptedSpeaker(SourceAgent):
    """States what an experimenter scripted, whatever the truth is.

    Parameters
    ----------
    script
        The probability of YES that it states in each round. The last one repeats.
    cites
        The agents whose observations in round 0 it cites. By default its own.
    slope
        The multiple of its first listener's own log odds that it adds.
    noise
        The scale of the logistic error that it adds.
    verdict
        Whether it states only yes or no.
    """

    def __init__(
        self,
        model: Environment,
        config: AgentConfig,
        *,
        script: Annotated[list[Probability], Field(min_length=1)],
        cites: Sequence[str] = (),
        slope: Number = 0.0,
        noise: Annotated[Number, Field(ge=0)] = 0.0,
        verdict: bool = False,
    ) -> None:
        super().__init__(model, config)
        self._script = script
        self._cited_agents = cites or [self.name]
        self._slope = slope
        self._noise = noise
        self._states_verdict = verdict

    def make_observation(self) -> Message | None:
        """Make an observation in round 0 that agrees with the script, without publishing it."""
        if self.model.round or self.config.source is None:
            return None
        outcome = self._script[-1] > 0.5
        return self.model.ledger.add_observation(self.name, self.config.source, outcome)

    def step(self) -> None:
        """Publish this round's statement."""
        model = self.model
        log_odds = logit(self._script[min(model.round, len(self._script) - 1)])
        draw = partial(model.world.rng.draw_uniform, "script", self.name, model.round)
        log_odds += draw_logistic(self._noise, draw, "noise")
        if self._slope:
            for listener in model.router.list_listeners(self.name)[:1]:
                log_odds += self._slope * _get_own_log_odds(model.minds[listener])
        self.mind.belief = log_odds
        if self._states_verdict:
            self.report_verdict()
        else:
            self.report_belief()

    def _list_unreported_messages(self) -> list[Message]:
        messages = self.model.ledger.messages
        observations = {item.speaker: item for item in messages if item.kind == "observation"}
        for name in self._cited_agents:
            if name not in observations:
                raise make_unknown_name_error("observer in `cites`:", name, observations)
        return [observations[name] for name in self._cited_agents]


def compute_unmoved_share(model: Environment) -> float:
    """Return the share of people whose belief, in whole percent, is that of their own evidence."""
    return _average_people(model, lambda before, after: before == after)


def compute_switched_share(model: Environment) -> float:
    """Return the share of people whose belief and own evidence are on opposite sides of 50%."""
    return _average_people(model, lambda before, after: (before - 50) * (after - 50) < 0)


def compute_update(model: Environment) -> float:
    """Return people's mean change toward YES from their own evidence, in percentage points."""
    return _average_people(model, lambda before, after: after - before)


def compute_triad_judgment(model: Environment) -> float | None:
    """Return the mean belief in rounds 2 to 8, on the scale of whole numbers from -3 to 3."""
    judgments = [
        round((sigmoid(row.log_odds) - 0.5) * _TRIAD_STEP_COUNT)
        for row in model.log.beliefs
        if row.round in _TRIAD_ROUNDS
    ]
    return fmean(judgments) if judgments else None


def compute_own_yes_share(model: Environment) -> float:
    """Return the share of people whose own evidence and bias favour YES."""
    return fmean(_get_own_log_odds(mind) > 0 for mind in model.minds.values())


def compute_late_own_yes_share(model: Environment) -> float | None:
    """Return `compute_own_yes_share` in the last 50 episodes, and None before them."""
    is_late = model.episode >= model.settings.episodes - _LATE_EPISODE_COUNT
    return compute_own_yes_share(model) if is_late else None


def _get_own_log_odds(mind: Mind) -> float:
    return mind.prior + mind.own_evidence


def _average_people(model: Environment, measure: Callable[[int, int], float]) -> float:
    """Return the mean of `measure`, which takes the percentages before and after the advice."""
    return fmean(
        measure(round(100 * sigmoid(_get_own_log_odds(mind))), round(100 * sigmoid(mind.belief)))
        for mind in model.minds.values()
    )
