"""Lower bounds on the size of one episode, which hold whatever agents come to believe."""

import math
from typing import NamedTuple

import numpy as np

from relayloop.common import plugins
from relayloop.sim.rules.trust import Encounter
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.setup.degree_counter import DegreeCounter

# By Chernoff's bound, a sum of independent trials is further below its mean with chance < 1e-13.
_STANDARD_DEVIATIONS = 8
_MAX_TRACED_HOPS = 20  # fewer hops only weaken the bound

_MINIMAL_ENCOUNTER = Encounter(
    round=0,
    log_odds=0.0,
    own_log_odds=0.0,
    initial_trust=0.0,
    right=0,
    wrong=1,
    draw_uniform=lambda *_: 1.0,
)
"""With trust 0, this makes each built-in relay rule return its smallest count."""


class CountBounds(NamedTuple):
    """The range of a count, apart from outcomes of negligible probability."""

    minimum: int
    maximum: int


def compute_observation_bounds(compiled: CompiledScenario) -> CountBounds:
    """Return bounds on the observations in one episode, the probe and initial ones included."""
    scenario = compiled.scenario
    certain_count = int(scenario.world.probe)
    if compiled.initial_transcript:
        certain_count += len(compiled.initial_transcript.roots)
    round_count = max(scenario.rounds, 1)  # agents observe in round 0 even if none speaks
    random_mean = 0.0
    for group in _list_built_in_groups(compiled):
        config = group.config
        scheduled_count = len({index for index in config.observation_rounds if index < round_count})
        if config.observation_rate == 1:
            scheduled_count = round_count
        member_count = len(group.member_names)
        certain_count += member_count * scheduled_count
        random_mean += member_count * (round_count - scheduled_count) * config.observation_rate
    margin = _STANDARD_DEVIATIONS * math.sqrt(random_mean)
    return CountBounds(
        certain_count + int(max(random_mean - margin, 0)), certain_count + int(random_mean + margin)
    )


def count_minimum_reports(compiled: CompiledScenario) -> int:
    """Return a number of reports that the first episode of every run reaches."""
    report_count = compute_observation_bounds(compiled).minimum
    if transcript := compiled.initial_transcript:
        report_count += len(transcript.reports) - len(transcript.roots)
    for group in _list_built_in_groups(compiled):
        if _always_speaks(group, compiled):
            report_count += len(group.member_names) * compiled.scenario.rounds
    return report_count + _count_minimum_relays(compiled)


def _reports_on_input(group: AgentGroup, compiled: CompiledScenario) -> bool:
    """Return whether each member posts a belief or a verdict on each turn with some input."""
    config = group.config
    is_uncapped_belief = (
        config.speech_mode == "belief" and compiled.scenario.remedy.max_depth is None
    )
    return (config.speech_mode == "verdict" or is_uncapped_belief) and not config.is_private


def _always_speaks(group: AgentGroup, compiled: CompiledScenario) -> bool:
    # A model that has heard nothing is silent.
    config = group.config
    return _reports_on_input(group, compiled) and (
        config.kind == "human" or 0 in config.observation_rounds
    )


def _count_minimum_relays(compiled: CompiledScenario) -> int:
    """Count one encounter for each edge to a relayer from an agent that is certain to speak."""
    scenario = compiled.scenario
    groups = compiled.groups.values()
    can_rewire = any(group.table.agent for group in groups)
    if scenario.rounds < 2 or scenario.remedy.max_depth is not None or can_rewire:
        return 0
    rng = RunRng(seed=0, family_id=None, replicate=0)
    degrees = DegreeCounter(compiled, rng)
    if degrees.is_random:
        return 0
    relay_counts = np.repeat(
        [_get_minimum_relay_count(group, rng) for group in groups],
        [len(group.member_names) for group in groups],
    )
    responds = degrees.select_agents(lambda group: _reports_on_input(group, compiled))
    responds |= relay_counts > 0
    has_spoken = degrees.select_agents(
        lambda group: (
            _always_speaks(group, compiled)
            or (group.config.kind == "source" and 0 in group.config.observation_rounds)
        )
    )
    # Each hop takes at most one round, and the last round is left for the relays themselves.
    for _ in range(min(scenario.rounds - 2, _MAX_TRACED_HOPS)):
        has_spoken |= responds & (degrees.count_speakers(has_spoken) > 0)
    return int(relay_counts @ degrees.count_speakers(has_spoken))


def _get_minimum_relay_count(group: AgentGroup, rng: RunRng) -> int:
    factory = group.config.relay_factory
    is_unknown = factory.distributions or plugins.is_user_reference(factory.table.plugin_name)
    # A model relays each claim once, and not once for each speaker.
    if group.config.speech_mode != "relays" or group.config.kind == "model" or is_unknown:
        return 0
    return int(factory.create_rule(rng, group.name)(0.0, _MINIMAL_ENCOUNTER))


def _list_built_in_groups(compiled: CompiledScenario) -> list[AgentGroup]:
    """Return the groups whose behaviour is known, since no user's class overrides it."""
    return [group for group in compiled.groups.values() if not group.table.agent]
