"""An upper bound on the size of one run."""

from collections import Counter
from dataclasses import dataclass

from relayloop.sim.agents.source import SourceAgent
from relayloop.sim.rules.trust import Encounter
from relayloop.sim.run_rng import RunRng
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.setup.degree_counter import DegreeCounter

# Typical sizes, measured on large rule-based runs.
_AGENT_BYTES = 3000
_EDGE_BYTES = 400
_REPORT_BYTES = 800
_BELIEF_BYTES = 250
_ENCOUNTER_BYTES = 150
_DELIVERY_BYTES = 16
_HELD_ROUND_COUNT = 4  # of a run that is stored as it goes

_MAXIMAL_ENCOUNTER = Encounter(
    round=0,
    log_odds=40.0,
    own_log_odds=40.0,
    initial_trust=1.0,
    right=1,
    wrong=0,
    draw_uniform=lambda *_: 0.0,
)
"""With trust 1, this makes each built-in relay rule return its largest count."""


@dataclass(frozen=True)
class RunSize:
    """The result of `estimate_run_size`."""

    report_count: int
    """In one episode."""
    row_count: int
    """The number of reports, beliefs and encounters."""
    edge_count: int
    """An undirected edge counts twice."""
    memory_bytes: int
    belief_counts: Counter[str]
    """The number of beliefs in one round, by group."""
    relay_counts: Counter[str]
    """The number of relays in one episode, by group."""


def estimate_run_size(compiled: CompiledScenario) -> RunSize:
    """Return the size of a run of `compiled` in which every agent relays as often as it can."""
    scenario = compiled.scenario
    rng = RunRng(seed=0, family_id=None, replicate=0)
    degrees = DegreeCounter(compiled, rng)
    speaker_counts = degrees.count_speakers(degrees.select_agents(lambda group: True))
    relayer_counts = degrees.count_speakers(degrees.select_agents(_is_relaying))
    active_speaker_counts = degrees.count_speakers(degrees.select_agents(_is_speaking))
    report_count = 1.0  # the probe
    if compiled.initial_transcript:
        report_count += len(compiled.initial_transcript.reports)
    delivery_count = report_count * len(compiled.agent_names)
    encounter_count = 0.0
    groups = compiled.groups.values()
    claim_count = sum(_count_claims(group, scenario.rounds) for group in groups)
    belief_counts: Counter[str] = Counter()
    relay_counts: Counter[str] = Counter()
    members = slice(0, 0)
    for group in groups:
        config = group.config
        member_count = len(group.member_names)
        members = slice(members.stop, members.stop + member_count)
        outgoing_count = round(degrees.listener_counts[members].sum())
        belief_counts[group.name] = outgoing_count if config.is_private else member_count
        observation_count = member_count * _count_observations(group, scenario.rounds)
        published_count = 0.0
        if _is_relaying(group):
            relay_rule = config.relay_factory.create_rule(rng, group.name)
            relay_count = max(relay_rule(1.0, _MAXIMAL_ENCOUNTER), 0)
            # A relayer can bring several claims at once. Each is relayed when it is first heard.
            further_claim_count = max(claim_count - 1, 0) * min(scenario.rounds, 1)
            published_count = relay_count * (
                scenario.rounds * round(speaker_counts[members].sum())
                + further_claim_count * round(relayer_counts[members].sum())
            )
            if config.kind == "model":  # it relays each claim once
                published_count = min(published_count, relay_count * claim_count * member_count)
            relay_counts[group.name] = round(published_count)
        elif config.speech_mode != "nothing":
            published_count = scenario.rounds * belief_counts[group.name]
        report_count += observation_count
        report_count += published_count
        audience_size = 1 if config.is_private else outgoing_count / max(member_count, 1)
        delivered_count = observation_count if config.kind == "source" else published_count
        delivery_count += delivered_count * audience_size
        if config.kind == "human":
            encounter_count += scenario.rounds * active_speaker_counts[members].sum()
    edge_count = round(degrees.listener_counts.sum())
    belief_count = belief_counts.total() * scenario.belief_round_count
    # A run stops at max_reports.
    reached_share = min(scenario.max_reports / report_count, 1)
    row_bytes = belief_count * _BELIEF_BYTES + encounter_count * _ENCOUNTER_BYTES
    report_bytes = reached_share * (report_count * _REPORT_BYTES + delivery_count * _DELIVERY_BYTES)
    held_share = min(_HELD_ROUND_COUNT / scenario.belief_round_count, 1)
    if compiled.exposes_model:
        log_bytes = (row_bytes + report_bytes) * scenario.episodes
    elif compiled.reads_old_reports:
        log_bytes = row_bytes * held_share + report_bytes
    else:
        log_bytes = (row_bytes + report_bytes) * held_share
    setup_bytes = len(compiled.agent_names) * _AGENT_BYTES + edge_count * _EDGE_BYTES
    episode_row_count = report_count + (belief_count + edge_count * scenario.belief_round_count)
    return RunSize(
        report_count=int(report_count),
        row_count=int(episode_row_count * scenario.episodes),
        edge_count=edge_count,
        memory_bytes=int(setup_bytes + log_bytes),
        belief_counts=belief_counts,
        relay_counts=relay_counts,
    )


def _is_relaying(group: AgentGroup) -> bool:
    return group.config.speech_mode == "relays"


def _is_speaking(group: AgentGroup) -> bool:
    return group.config.kind == "source" or group.config.speech_mode != "nothing"


def _count_observations(group: AgentGroup, round_count: int) -> float:
    """Return the expected number of observations by one member in one episode."""
    return len(group.config.observation_rounds) + group.config.observation_rate * round_count


def _count_claims(group: AgentGroup, round_count: int) -> float:
    """Return the number of distinct claims that the members publish in one episode."""
    if group.config.speech_mode in ("belief", "verdict"):
        return len(group.member_names)
    if issubclass(group.agent_class, SourceAgent):
        return len(group.member_names) * _count_observations(group, round_count)
    return 0
