"""Copy the state of a live model after each round, so that any earlier round can be shown."""

import math
from collections import Counter, defaultdict
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.targets import compute_posterior_log_odds
from relayloop.cli.viewer.beliefs import MISLED_ERROR, Belief, BeliefSummary, summarize_beliefs
from relayloop.cli.viewer.exposure import ExposureTracker, Fault
from relayloop.sim import FeedbackModel, Message, Mind
from relayloop.sim.results.columns import DETAIL_TABLES
from relayloop.sim.results.replay import TranscriptIndex


class AgentInfo(NamedTuple):
    """The configuration of one agent."""

    name: str
    kind: str
    group: str
    scorer: str | None

    @property
    def group_label(self) -> str:
        """The name of its group, with that of its scorer if the two differ."""
        return self.group if self.scorer in (None, self.group) else f"{self.group} ({self.scorer})"


@dataclass(frozen=True)
class Snapshot:
    """The state after one round, or before the first."""

    recording: "EpisodeRecording"
    round: int | None
    """None before the first round of the run."""
    agents: dict[str, AgentInfo]
    edges: list[tuple[str, str]]
    """Each speaker and listener."""
    trust: NDArray[np.float64]
    """The listener's trust on each of `edges`. It is NaN unless the listener is a human."""
    beliefs: dict[str, list[Belief]]
    """By agent. A model with a private audience has one belief for each listener."""
    message_count: int
    observation_count: int
    fault_counts: Counter[Fault]

    @cached_property
    def group_summaries(self) -> dict[str, BeliefSummary]:
        """The summary of each group's beliefs, by `AgentInfo.group_label`."""
        beliefs_by_group: dict[str, list[Belief]] = defaultdict(list)
        for name, agent in self.agents.items():
            if name in self.beliefs:
                beliefs_by_group[agent.group_label] += self.beliefs[name]
        truth = self.recording.truth
        return {
            label: summarize_beliefs(beliefs, truth) for label, beliefs in beliefs_by_group.items()
        }

    @cached_property
    def mean_trust(self) -> dict[str, float]:
        """The mean trust that human listeners have in each group, by `AgentInfo.group_label`."""
        trust_by_group = defaultdict(list)
        for (speaker, _), trust in zip(self.edges, self.trust.tolist(), strict=True):
            if not math.isnan(trust):
                trust_by_group[self.agents[speaker].group_label].append(trust)
        return {group: fmean(values) for group, values in trust_by_group.items()}

    @property
    def has_misled_agent(self) -> bool:
        """Whether any recorded belief is misled."""
        return any(summary.status_counts for summary in self.group_summaries.values())


class EpisodeRecording:
    """The reports and snapshots of the current episode of `model`."""

    def __init__(self, model: FeedbackModel) -> None:
        self.episode = model.episode
        self.context = model.world.context
        self.truth = model.world.truth
        self.ledger = model.ledger
        self.snapshots: list[Snapshot] = []
        """One for each finished round."""
        self.messages: dict[str, Message] = {}
        """By report id, in order of publication."""
        self._collapses_relays = model.settings.remedy.collapse
        self._transcripts = TranscriptIndex()
        self._exposures = ExposureTracker()
        self._minds: dict[str, Mind] = {}  # by agent, also after its removal

    def take_snapshot(self, model: FeedbackModel, previous: Snapshot | None) -> Snapshot:
        """Return the state of `model`. Without a `previous` one, it is that before any round."""
        self._record_messages()
        agents = {
            name: AgentInfo(name, agent.kind, agent.config.group.name, agent.config.scorer)
            for name, agent in model.members.items()
        }
        edges = _list_edges(model)
        if previous and previous.edges == edges:
            edges = previous.edges  # all snapshots of a fixed network share one list
        snapshot = Snapshot(
            recording=self,
            round=len(self.snapshots) if previous else None,
            agents=agents,
            edges=edges,
            trust=_read_trust(model, edges),
            beliefs=self._record_beliefs(model),
            message_count=len(self.messages),
            observation_count=len(self.ledger.true.roots),
            fault_counts=self._exposures.fault_counts.copy(),
        )
        if previous:
            self.snapshots.append(snapshot)
        return snapshot

    def build_transcript(self, agent: AgentInfo, belief: Belief) -> Transcript:
        """Return the transcript from which `agent` computed `belief`."""
        collapse = self._collapses_relays and agent.kind == "model"
        return self._transcripts.build_transcript(belief.position, self.ledger.seen, collapse)

    def _record_messages(self) -> None:
        for message in self.ledger.messages[len(self.messages) :]:
            self.messages[message.report.id] = message
            is_misstatement = False
            if message.basis == "score" and message.root_mask:
                exact_log_odds = self.ledger.compute_seen_log_odds(message.root_mask)
                is_misstatement = abs(message.log_odds - exact_log_odds) >= MISLED_ERROR
            self._exposures.add_message(message, is_misstatement)

    def _record_beliefs(self, model: FeedbackModel) -> dict[str, list[Belief]]:
        first_position = len(self._transcripts)
        rows = model.log.beliefs[first_position:]
        report_ids = list(self.messages)
        for row in rows:  # a private answer depends on the row of its listener, which may be later
            columns = {name: getattr(row, name) for name in DETAIL_TABLES["transcripts"]}
            self._transcripts.add_row(columns, report_ids)
            messages = [self.ledger.messages[index] for index in row.added_reports]
            self._exposures.add_to_memory(row.agent, messages, row.memory_size)
        self._minds |= model.minds
        for listener in self._minds.keys() & {row.listener for row in rows}:
            # Popping from a copy leaves the indices for the listener's own next belief.
            indices = copy(self._minds[listener]).pop_added_indices()
            self._transcripts.set_pending_reports(
                listener, [report_ids[index] for index in indices]
            )
        beliefs = defaultdict(list)
        for position, row in enumerate(rows, start=first_position):
            posed_term = 0.0
            if self._exposures.posed_ids and row.exact_log_odds != row.reached_log_odds:
                posed_term = self._compute_posed_term(position)
            belief = Belief(
                position=position,
                listener=row.listener,
                prior_log_odds=self.ledger.prior,
                log_odds=row.log_odds,
                exact_log_odds=row.exact_log_odds,
                reached_log_odds=row.reached_log_odds,
                world_log_odds=row.world_log_odds,
                posed_term=posed_term,
                bias=row.bias,
                exposures=self._exposures.get_exposures(row.agent, row.listener),
                outside_training=bool(row.outside_training),
                flag=row.flag,
            )
            beliefs[row.agent].append(belief)
        return dict(beliefs)

    def _compute_posed_term(self, position: int) -> float:
        """Return what posed observations add to the exact log odds of the belief at `position`."""
        transcript = self._transcripts.build_transcript(position, self.ledger.seen, collapse=False)
        provenance = transcript.provenance
        root_mask = provenance.get_root_mask(transcript.report_ids)
        posed_mask = provenance.get_root_mask(
            root.report for root in transcript.roots if root.report in self._exposures.posed_ids
        )
        log_odds = compute_posterior_log_odds(provenance, root_mask)
        return log_odds - compute_posterior_log_odds(provenance, root_mask & ~posed_mask)


def _list_edges(model: FeedbackModel) -> list[tuple[str, str]]:
    """Return the edges along which reports are delivered. A source receives none."""
    members = model.members
    return [
        (speaker, listener)
        for speaker, listeners in model.network.adjacency()
        if speaker in members
        for listener in listeners
        if listener != speaker and listener in members and members[listener].kind != "source"
    ]


def _read_trust(model: FeedbackModel, edges: list[tuple[str, str]]) -> NDArray[np.float64]:
    minds = {name: agent.mind for name, agent in model.members.items() if agent.kind == "human"}
    values = [
        minds[listener].trust_in(speaker) if listener in minds else math.nan
        for speaker, listener in edges
    ]
    return np.array(values, dtype=np.float64)
