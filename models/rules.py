"""Rule-based scorers, which need no language model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.targets import exact_log_odds, naive_log_odds
from relayloop.common.validation import Number


@dataclass(frozen=True)
class RuleScorer:
    """A scorer that applies one function to each transcript."""

    name: str
    compute_log_odds: Callable[[Transcript], float]

    def score(self, transcripts: Sequence[Transcript]) -> list[float]:
        """Return the log odds of YES for each of `transcripts`."""
        return [self.compute_log_odds(transcript) for transcript in transcripts]

    def describe(self) -> dict[str, Any]:
        """Return the rule's name, for the manifest."""
        return {"kind": self.name}


RULE_SCORERS = {
    "exact": RuleScorer("exact", exact_log_odds),
    "naive": RuleScorer("naive", naive_log_odds),
}


def create_scaled_scorer(slope: Number = 1.0, intercept: Number = 0.0) -> RuleScorer:
    """Return a scorer whose log odds are `intercept` + `slope` times the exact log odds."""
    return RuleScorer(
        f"scaled:{slope:g},{intercept:g}",
        lambda transcript: intercept + slope * exact_log_odds(transcript),
    )
