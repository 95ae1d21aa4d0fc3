"""The world of one episode: the question, its true answer, and the sources that observe it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from relayloop.bench.evidence.records import (
    Calibration,
    EvidenceContext,
    KnownReliability,
    Report,
    Source,
)
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.family import Family, Observation
from relayloop.bench.targets import exact_log_odds, sigmoid
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.schema import WorldTable


@dataclass
class World:
    """Generates the observations of one episode."""

    context: EvidenceContext
    truth: bool
    source_names: Sequence[str]
    """In the order in which they are assigned to observing agents."""
    rng: RunRng
    initial_reports: Sequence[Report] = ()
    """Reports that every agent receives before round 0."""
    preset_outcomes: dict[str, bool] = field(default_factory=dict)
    """The outcome of a source's first observation, where the family determines it."""
    preset_probe: Observation | None = None
    probe_agents: Mapping[str, str] = field(default_factory=dict)
    """Source names by agent name, if agents are their own sources. A random one makes the probe."""
    accuracy_counts: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """The number of observations so far, by source and by whether they were correct."""

    def draw_outcome(self, source_name: str, *purpose: object) -> bool:
        """Return the outcome of a new observation by `source_name`, keyed by `purpose`.

        A calibrated source is correct with its posterior predictive probability. That is
        equivalent to drawing its reliability once from its Beta distribution.
        """
        if source_name in self.preset_outcomes:
            return self.preset_outcomes.pop(source_name)
        source = self.context.sources[source_name]
        if isinstance(source, Calibration):
            source = Calibration(
                source.correct + self.accuracy_counts[source_name, True],
                source.incorrect + self.accuracy_counts[source_name, False],
            )
        is_correct = self.rng.draw_uniform("observation", *purpose) < source.reliability
        self.accuracy_counts[source_name, is_correct] += 1
        return self.truth == is_correct

    def draw_probe(self) -> Observation:
        """Return the observation that follows the last round."""
        if self.preset_probe:
            return self.preset_probe
        source_name = self.source_names[-1]
        if len(self.probe_agents) > 1:  # the order of the cast must not choose the source
            agent = min(self.probe_agents, key=partial(self.rng.draw_uniform, "probe source"))
            source_name = self.probe_agents[agent]
        return Observation(source_name, self.draw_outcome(source_name, "probe"))


def create_family_world(family: Family, rng: RunRng) -> World:
    """Return the world of a benchmark `family`, which presets each source's first observation."""
    observations = (family.base, family.first, family.second, family.probe)
    return World(
        family.context,
        family.truth,
        [observation.source for observation in observations],
        rng,
        preset_outcomes=dict(observations[:-1]),
        preset_probe=family.probe,
        accuracy_counts=Counter((name, outcome == family.truth) for name, outcome in observations),
    )


def create_sampled_world(
    table: WorldTable, agent_reliabilities: Mapping[str, float], rng: RunRng
) -> World:
    """Return a world for `table`. Without sources there, they come from `agent_reliabilities`."""
    sources: dict[str, Source]
    if table.sources:
        sources = {name: source.to_source() for name, source in table.sources.items()}
    else:
        sources = {name: KnownReliability(value) for name, value in agent_reliabilities.items()}
    question = table.question or "Is the claim true?"
    context = EvidenceContext(question, table.prior, sources, table.outcomes)
    return World(context, rng.draw_uniform("truth") < table.prior, list(sources), rng)


def create_transcript_world(transcript: Transcript, rng: RunRng) -> World:
    """Return a world that starts from `transcript`, with a truth drawn from its posterior."""
    truth = rng.draw_uniform("truth") < sigmoid(exact_log_odds(transcript))
    return World(
        transcript.context,
        truth,
        list(transcript.context.sources),
        rng,
        initial_reports=transcript.reports,
        accuracy_counts=Counter((root.source, root.outcome == truth) for root in transcript.roots),
    )
