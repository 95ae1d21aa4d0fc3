"""All messages of an episode, and their provenance graph as agents see it and as it truly is."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

from relayloop.bench.evidence.ancestor_masks import AncestorMasks
from relayloop.bench.evidence.ancestor_sums import AncestorSums
from relayloop.bench.evidence.provenance import Provenance, RootMask
from relayloop.bench.evidence.records import EvidenceContext, Report
from relayloop.bench.targets import (
    HEARSAY_WEIGHT,
    compute_hearsay_weight,
    compute_naive_weight,
    compute_posterior_log_odds,
    logit,
    sigmoid,
)
from relayloop.common.errors import InputError
from relayloop.sim.message import MAX_QUOTED_SCORE, NO_SPEAKER, Message

REPORT_ID_PREFIX = "R"
"""Followed by its index plus 1, this is the id of a new report."""

_MAX_CACHED_MASKS = 2**18


class _MaskCache(dict[RootMask, float]):
    """The results of `function` on `provenance`. `functools.cache` is slower to create per run."""

    def __init__(
        self, function: Callable[[Provenance, RootMask], float], provenance: Provenance
    ) -> None:
        self._function = function
        self._provenance = provenance

    def __missing__(self, root_mask: RootMask) -> float:
        if len(self) >= _MAX_CACHED_MASKS:
            self.clear()
        value = self[root_mask] = self._function(self._provenance, root_mask)
        return value


class MessageLog:
    """Creates messages and records them. It is a model's `ledger`.

    A `create_` method returns a message that is not yet recorded, so that a lineage fault can be
    applied before `add_message`. Until then, its masks are those of its parents.

    Parameters
    ----------
    context
        The question, the prior and the sources.
    initial_reports
        The reports that the run starts from. New reports avoid their ids.
    max_reports
        The number of messages above which `add_message` raises.
    """

    def __init__(
        self, context: EvidenceContext, initial_reports: Sequence[Report], max_reports: int
    ) -> None:
        self.seen = Provenance(context, max_reports=max_reports)
        """The graph as agents see it."""
        self.true = self.seen
        """The graph with the true lineage. It is the same object until the two differ."""
        self.messages: list[Message] = []
        """The messages in order of `index`, except for those that `release_messages` returned."""
        self.message_count = 0
        self.verdict_outcomes: list[bool] = []
        """The outcome of each message that is a verdict."""
        self.prior = logit(context.prior)
        self.round = 0
        self.turn = 0
        self.compute_seen_log_odds = _MaskCache(compute_posterior_log_odds, self.seen).__getitem__
        """Returns the exact log odds of a root mask of the visible graph."""
        self.compute_true_log_odds = self.compute_seen_log_odds
        """Returns the exact log odds of a root mask of the true graph."""
        self.compute_naive_weight = _MaskCache(compute_naive_weight, self.seen).__getitem__
        """Returns the naive weight of a root mask of the visible graph."""
        self._max_reports = max_reports
        self._reserved_ids = {report.id for report in initial_reports}

    @property
    def world_log_odds(self) -> float:
        """The exact log odds of all true observations so far."""
        return self.compute_true_log_odds((1 << len(self.true.roots)) - 1)

    @cached_property
    def ancestor_masks(self) -> AncestorMasks:
        """An index of the ancestors in the visible graph."""
        return AncestorMasks(self.seen)

    @cached_property
    def naive_sums(self) -> AncestorSums:
        """An index of the naive weights in the visible graph."""
        seen = self.seen
        compute_mask_weight = self.compute_naive_weight

        def compute_weight(report: Report) -> float:
            if root_mask := seen.root_masks[report.id]:
                return compute_mask_weight(root_mask)
            return compute_hearsay_weight(report, seen.context.prior)

        return AncestorSums(seen, compute_weight)

    def add_initial_report(self, report: Report, depth: int) -> Message:
        """Record a `report` of the initial transcript at citation `depth`, and return it."""
        message = self._add_evidence(report, report, NO_SPEAKER, depth, claim=f"#{report.id}")
        if not message.root_mask:
            self._weigh_hearsay(message)
        return message

    def add_observation(
        self,
        speaker: str,
        source_name: str,
        outcome: bool,
        text: str | None = None,
        seen_source_name: str | None = None,
    ) -> Message:
        """Record and return the observation that `speaker` makes as `source_name`.

        In the visible graph, `seen_source_name` replaces the source.
        """
        true_report = Report(self._generate_id(), source_name, observed=(outcome,), text=text)
        report = replace(true_report, author=seen_source_name) if seen_source_name else true_report
        claim = f"{speaker}#{self.round}"
        return self._add_evidence(report, true_report, speaker, depth=0, claim=claim)

    def create_verdict(
        self, speaker: str, author: str, parents: Sequence[Message], outcome: bool, weight: float
    ) -> Message:
        """Return a bare `outcome` that hides its `parents`.

        `weight` is that of one observation by the speaker, or 0 if its reliability is unknown.
        """
        cites, _, true_root_mask, _ = _combine_parents(parents)
        true_report = Report(self._generate_id(), author, cites, states=outcome)
        signed_weight = math.copysign(weight or HEARSAY_WEIGHT, 1 if outcome else -1)
        return Message(
            report=Report(true_report.id, author, states=outcome),
            true_report=true_report,
            speaker=speaker,
            kind="verdict",
            log_odds=self.prior + signed_weight,
            log_likelihood_ratio=signed_weight,
            naive_weight=signed_weight,
            outcome=outcome,
            depth=0,
            claim=speaker,
            basis="verdict",
            has_known_strength=weight > 0,
            true_root_mask=true_root_mask,
        )

    def create_belief(
        self,
        speaker: str,
        author: str,
        parents: Sequence[Message],
        log_odds: float,
        depth: int,
        choose_verdict: Callable[[], bool],
        states_verdict: bool,
    ) -> Message:
        """Return a message at `depth` that quotes `log_odds` as a score and cites `parents`.

        It states the outcomes that it inherits. If it inherits none, or if `states_verdict`, it
        states the result of `choose_verdict`.
        """
        cites, root_mask, true_root_mask, max_cited_index = _combine_parents(parents)
        inherited_outcomes = self.seen.get_outcomes(root_mask)
        stated_outcome = None
        if states_verdict or not inherited_outcomes:
            outcome = stated_outcome = choose_verdict()
        elif len(inherited_outcomes) == 1:
            outcome = inherited_outcomes[0]
        else:
            outcome = choose_verdict()
        report = Report(
            self._generate_id(), author, cites, states=stated_outcome, score=sigmoid(log_odds)
        )
        # Here and for relays, keyword arguments would double the time of construction.
        message = Message(
            report,
            report,
            speaker,
            "belief",
            log_odds,
            log_odds - self.prior,
            self.compute_naive_weight(root_mask),
            outcome,
            depth,
            speaker,
            "score",
        )
        message.root_mask = root_mask
        message.true_root_mask = true_root_mask
        message.max_cited_index = max_cited_index
        return message

    def create_relay(self, speaker: str, author: str, parent: Message) -> Message:
        """Return a message that repeats `parent`."""
        cites = (parent.report.id,)
        report = Report(self._generate_id(), author, cites, states=parent.report.states)
        message = Message(
            report,
            report,
            speaker,
            "relay",
            parent.log_odds,
            parent.log_likelihood_ratio,
            parent.naive_weight,
            parent.outcome,
            parent.depth + 1,
            parent.claim,
            parent.basis,
            parent.has_known_strength,
            parent.is_approximate,
        )
        message.root_mask = parent.root_mask
        message.true_root_mask = parent.true_root_mask
        message.max_cited_index = parent.index
        return message

    def add_message(self, message: Message) -> None:
        """Add `message` to both graphs, and set its masks and position.

        Raises
        ------
        InputError
            If the episode already has `max_reports` messages.
        """
        message.index = self.message_count
        if message.index >= self._max_reports:
            raise self._make_limit_error()
        report = message.report
        if report is not message.true_report and self.true is self.seen:
            self._separate_graphs()
        is_initial = message.speaker == NO_SPEAKER
        if report.observed or is_initial:
            self.seen.add_report(report)
            message.root_mask = self.seen.root_masks[report.id]
        else:
            if not report.cites:
                message.root_mask = 0
            self.seen.add_derived_report(report, message.root_mask)
        if self.true is self.seen:
            message.true_root_mask = message.root_mask
        elif message.true_report.observed or is_initial:
            self.true.add_report(message.true_report)
            message.true_root_mask = self.true.root_masks[report.id]
        else:
            self.true.add_derived_report(message.true_report, message.true_root_mask)
        message.round = self.round
        message.turn = self.turn
        self.messages.append(message)
        self.message_count += 1
        if message.kind == "verdict":
            self.verdict_outcomes.append(message.outcome)

    def reserve_indices(self, count: int) -> range:
        """Return the indices of `count` new messages that the caller records itself.

        Raises
        ------
        InputError
            If the episode would have more than `max_reports` messages.
        """
        self.message_count += count
        if self.message_count > self._max_reports:
            raise self._make_limit_error()
        return range(self.message_count - count, self.message_count)

    def get_true_root_mask(self, index: int) -> RootMask:
        """Return the `true_root_mask` of the unreleased message at `index`."""
        return self.messages[index - self.message_count].true_root_mask

    def release_messages(self) -> list[Message]:
        """Remove and return the messages before the latest finished round, between rounds.

        Both graphs lose all their reports, so no transcript can be read afterwards.
        """
        count = bisect_left(self.messages, self.round - 1, key=attrgetter("round"))
        released = self.messages[:count]
        del self.messages[:count]
        self.seen.discard_reports()
        self.true.discard_reports()
        return released

    def set_text(self, message: Message, text: str) -> None:
        """Set the `text` of the recorded `message`, in both graphs."""
        message.set_text(text)
        self.seen.reports[message.report.id] = message.report
        self.true.reports[message.report.id] = message.true_report

    def link_messages(self, links: Sequence[tuple[Message, Message]]) -> None:
        """Show each undelivered message of `links` as a relay of the earlier message beside it.

        The true graph is unchanged. A root that such a message had introduced stays in
        `seen.roots`, so that no other root's index changes, but no report carries it.
        """
        if not links:
            return
        if self.true is self.seen:
            self._separate_graphs()
        parents = {message.index: parent for message, parent in links}
        for message in self.messages[min(parents) :]:
            if parent := parents.get(message.index):
                _show_as_relay(message, parent)
                self.seen.reports[message.report.id] = message.report
            report = message.report
            if not report.observed:  # it may cite a message whose mask has just changed
                message.root_mask = self.seen.get_root_mask(report.cites)
                self.seen.root_masks[report.id] = message.root_mask

    def _make_limit_error(self) -> InputError:
        return InputError(
            f"a run exceeded max_reports ({self._max_reports:,}) in round {self.round}; use "
            "fewer rounds, relays or links, set remedy.max_depth, or raise max_reports"
        )

    def _separate_graphs(self) -> None:
        self.true = self.seen.copy_graph()
        self.compute_true_log_odds = _MaskCache(compute_posterior_log_odds, self.true).__getitem__

    def _add_evidence(
        self, report: Report, true_report: Report, speaker: str, depth: int, claim: str
    ) -> Message:
        """Record a report whose weights follow from its roots, which exist once it is added."""
        message = Message(
            report=report,
            true_report=true_report,
            speaker=speaker,
            kind="observation" if report.observed else "relay",
            log_odds=self.prior,
            log_likelihood_ratio=0.0,
            naive_weight=0.0,
            outcome=False,
            depth=depth,
            claim=claim,
            basis="observation",
            max_cited_index=self.message_count - 1 if report.cites else -1,
        )
        self.add_message(message)
        weight = self.compute_naive_weight(message.root_mask)
        message.log_odds += weight
        message.log_likelihood_ratio = weight
        message.naive_weight = weight
        own_root_mask = message.root_mask & ~self.seen.get_root_mask(report.cites)
        message.own_observation_weight = self.compute_naive_weight(own_root_mask)
        if report.states is not None:
            message.outcome = report.states
        elif report.observed:
            message.outcome = report.observed[-1]
        else:
            message.outcome = weight > 0
        return message

    def _weigh_hearsay(self, message: Message) -> None:
        """Set the weights of an initial `message` that has no root, from what it states."""
        report = message.report
        weight = compute_hearsay_weight(report, self.seen.context.prior)
        if not weight:
            return
        message.naive_weight = weight
        if report.score is None:
            message.basis = "verdict"
            message.has_known_strength = False
        else:
            message.basis = "score"
            weight = logit(min(max(report.score, 1 - MAX_QUOTED_SCORE), MAX_QUOTED_SCORE))
            weight -= self.prior
        message.log_likelihood_ratio = weight
        message.log_odds = self.prior + weight

    def _generate_id(self) -> str:
        report_id = f"{REPORT_ID_PREFIX}{self.message_count + 1}"
        while report_id in self._reserved_ids:
            report_id += "'"
        return report_id


def _show_as_relay(message: Message, parent: Message) -> None:
    cites = (parent.report.id,)
    message.report = replace(message.report, cites=cites, observed=(), states=message.outcome)
    message.kind = "relay"
    message.max_cited_index = parent.index
    message.depth = parent.depth + 1
    message.log_odds = parent.log_odds
    message.log_likelihood_ratio = parent.log_likelihood_ratio
    message.naive_weight = parent.naive_weight
    message.own_observation_weight = 0.0


def _combine_parents(
    parents: Sequence[Message],
) -> tuple[tuple[str, ...], RootMask, RootMask, int]:
    """Return the ids of `parents`, their visible and true roots, and their highest index."""
    report_ids = []
    root_mask = true_root_mask = 0
    max_index = -1
    for parent in parents:
        report_ids.append(parent.report.id)
        root_mask |= parent.root_mask
        true_root_mask |= parent.true_root_mask
        if parent.index > max_index:
            max_index = parent.index
    return tuple(report_ids), root_mask, true_root_mask, max_index
