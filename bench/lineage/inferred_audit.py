"""Audit a table of posts whose lineage is inferred."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from relayloop.bench.evidence.records import KnownReliability, Report, Source
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.lineage.inference import infer_lineage
from relayloop.bench.lineage.post_table import PostTable, fill_report, fill_table
from relayloop.bench.lineage.records import Kind, PostReader, Proposal
from relayloop.bench.lineage.uncertainty import compute_range, draw_samples
from relayloop.bench.targets import (
    compute_source_weight,
    exact_log_odds,
    logit,
    naive_log_odds,
    sigmoid,
)

ASSUMED_RELIABILITY = 0.75
"""The reliability of an observer for whom neither the file nor the caller gives one."""


@dataclass(frozen=True)
class LinkCheck:
    """The post whose status, as a relay or an observation, matters most to the result."""

    id: str
    parent: str | None
    """Its likeliest parent."""
    alternative: Kind
    """Its likelier kind if it is not an observation."""
    first_hand_probability: float
    probability_if_first_hand: float | None
    """The probability of YES if it is an observation. None without a question."""
    probability_otherwise: float | None


@dataclass(frozen=True, eq=False)
class InferredAudit:
    """The result of `audit_posts`."""

    table: PostTable
    question: str | None
    proposals: list[Proposal]
    default_source: KnownReliability
    is_default_assumed: bool
    """Whether the caller left the reliability of `default_source` unspecified."""

    @cached_property
    def transcript(self) -> Transcript | None:
        """The transcript with the likeliest lineage. None without a question."""
        if self.question is None:
            return None
        sources = dict.fromkeys(self._unrated_observers, self.default_source)
        context = replace(self.table.context, sources={**self.table.context.sources, **sources})
        return Transcript.from_reports(context, self._reports)

    def build_table(self) -> pd.DataFrame:
        """Return the editable table, in the ordinary format."""
        reliabilities = dict.fromkeys(self._unrated_observers, self.default_source.reliability)
        return fill_table(
            self.table, self.proposals, reliabilities, is_assumed=self.is_default_assumed
        )

    @cached_property
    def totals(self) -> dict[str, Any]:
        """The figures, as JSON values. Each `_low` and `_high` bounds a 90% range.

        `distinct_observations` and `probability` hold for the likeliest lineage. The keys from
        `probability` on need a question.
        """
        sources = [self._get_source(report.author) for report in self.table.reports]
        samples = draw_samples(self.table.reports, self.proposals, sources)
        count = sum(
            len(report.observed) or 1
            for report, proposal in zip(self.table.reports, self.proposals, strict=True)
            if proposal.kind == "observation"
        )
        count_low, count_high = compute_range(samples.observation_counts, count)
        check = self._find_link_to_check()
        totals: dict[str, Any] = {
            "report_count": len(self.proposals),
            "distinct_observations": count,
            "distinct_observations_low": int(count_low),
            "distinct_observations_high": int(count_high),
            "hearsay_reports": sum(p.kind == "relay" and not p.cites for p in self.proposals),
            "check": check and asdict(check),
        }
        if self.transcript is None:
            return totals
        prior_log_odds = logit(self.table.context.prior)
        low, high = compute_range(prior_log_odds + samples.weights, self._log_odds)
        return totals | {
            "probability": sigmoid(self._log_odds),
            "probability_low": sigmoid(low),
            "probability_high": sigmoid(high),
            "inferred_log_odds": self._log_odds,
            "naive_log_odds": naive_log_odds(self.transcript),
            "default_reliability": self.default_source.reliability,
            "observers_with_default_reliability": len(self._unrated_observers),
        }

    @cached_property
    def _reports(self) -> list[Report]:
        return list(map(fill_report, self.table.reports, self.proposals))

    @cached_property
    def _unrated_observers(self) -> list[str]:
        observers = (r.author for r in self._reports if r.observed and r.relevant)
        return [name for name in dict.fromkeys(observers) if name not in self.table.context.sources]

    @cached_property
    def _log_odds(self) -> float:
        return 0.0 if self.transcript is None else exact_log_odds(self.transcript)

    def _get_source(self, author: str) -> Source:
        return self.table.context.sources.get(author, self.default_source)

    def _find_link_to_check(self) -> LinkCheck | None:
        """Return the link whose checking is expected to move the result most."""
        return max(self._iter_link_checks(), key=_rank_link_check, default=None)

    def _iter_link_checks(self) -> Iterator[LinkCheck]:
        outcome_counts = Counter(
            (report.author, outcome)
            for report in self._reports
            if report.relevant
            for outcome in report.observed
        )
        for report, proposal in zip(self._reports, self.proposals, strict=True):
            first_hand = proposal.kind_probabilities["observation"]
            if not 0 < first_hand < 1:
                continue
            parent = next(iter(proposal.parent_probabilities), None)
            is_relay = (
                proposal.kind_probabilities["relay"] >= proposal.kind_probabilities["irrelevant"]
            )
            alternative: Kind = "relay" if is_relay else "irrelevant"
            if proposal.stance is None:
                yield LinkCheck(proposal.id, parent, alternative, first_hand, None, None)
                continue
            counts = {outcome: outcome_counts[report.author, outcome] for outcome in (True, False)}
            source = self._get_source(report.author)
            others = self._log_odds - compute_source_weight(source, *counts.values())
            counts[proposal.stance] -= proposal.kind == "observation"
            without_post = sigmoid(others + compute_source_weight(source, *counts.values()))
            counts[proposal.stance] += 1
            with_post = sigmoid(others + compute_source_weight(source, *counts.values()))
            yield LinkCheck(proposal.id, parent, alternative, first_hand, with_post, without_post)


def _rank_link_check(check: LinkCheck) -> tuple[float, float]:
    """Return the expected absolute change in the probability, and then that in the count."""
    count_change = 2 * check.first_hand_probability * (1 - check.first_hand_probability)
    difference = (check.probability_if_first_hand or 0.0) - (check.probability_otherwise or 0.0)
    return count_change * abs(difference), count_change


def audit_posts(
    table: PostTable,
    reader: PostReader | None = None,
    *,
    reliability: float | None = None,
    lineage_only: bool = False,
) -> InferredAudit:
    """Infer the blanks of a table of posts, and audit the result.

    Parameters
    ----------
    table
        The result of `read_posts`.
    reader
        As in `infer_lineage`. The command passes the result of `models.lineage.load_reader`.
    reliability
        The reliability of each observer for whom the table has none. By default 0.75 is assumed.
    lineage_only
        Whether to ignore the question, and so to infer no relevance, stance or probability.

    Returns
    -------
    InferredAudit
        The `proposals`, the `totals` with their ranges, and the editable table.

    Raises
    ------
    InputError
        If `reliability` is not strictly between 0 and 1, or `reader` fails.
    """
    source = KnownReliability(ASSUMED_RELIABILITY if reliability is None else reliability)
    question = None if lineage_only else table.question
    proposals = infer_lineage(table.posts, question, reader)
    return InferredAudit(table, question, proposals, source, reliability is None)
