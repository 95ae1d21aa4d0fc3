"""Measure whether a scorer tells a question's two outcome words apart.

Ranges describe words by their length and characters, which does not predict this.
"""

from collections.abc import Callable, Collection, Sequence

from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.scorer import Score
from relayloop.bench.targets import exact_log_odds

Outcomes = tuple[str, str]

_DEFAULT_OUTCOMES = ("YES", "NO")  # the ranges are measured on these, and NO cannot mean yes
_SOURCE_NAME = "Ava"
_RELIABILITY = 0.9
_MAX_ERROR = 0.3  # log odds


def find_confused_outcomes(
    outcome_pairs: Collection[Outcomes],
    compute_scores: Callable[[Sequence[Transcript]], list[Score]],
) -> dict[Outcomes, str]:
    """Describe each of `outcome_pairs` for which one observation of either word is misread.

    Both orders of a pair are tested. Words that are confused in one order on these short
    transcripts are often confused in the other on longer ones.
    """
    cases = [
        (outcomes, _build_probe(order, observed))
        for outcomes in outcome_pairs
        if tuple(map(str.upper, outcomes)) != _DEFAULT_OUTCOMES
        for order in (outcomes, outcomes[::-1])
        for observed in (True, False)
    ]
    scores = compute_scores([probe for _, probe in cases]) if cases else []
    return {
        outcomes: f"it confuses the outcomes {outcomes[0]!r} and {outcomes[1]!r}"
        for (outcomes, probe), score in zip(cases, scores, strict=True)
        if abs(score.log_odds - exact_log_odds(probe)) > _MAX_ERROR
    }


def _build_probe(outcomes: Outcomes, observed: bool) -> Transcript:
    sources = {_SOURCE_NAME: KnownReliability(_RELIABILITY)}
    context = EvidenceContext("Is the claim true?", 0.5, sources, outcomes)
    return Transcript.from_reports(context, [Report("R1", _SOURCE_NAME, observed=(observed,))])
