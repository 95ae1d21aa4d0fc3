"""The exact Bayesian log odds of a transcript, and the naive ones that count every mention."""

import math
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

from relayloop.bench.evidence.provenance import Provenance, RootMask, compute_bit_planes
from relayloop.bench.evidence.records import Calibration, Report, Source, check_probability
from relayloop.bench.evidence.transcript import Transcript

TIE_TOLERANCE = 1e-9
"""Log odds that differ by less than this are treated as equal."""
HEARSAY_WEIGHT = 1.0986122886681098
"""log(3): the weight of a statement by someone of unknown reliability, taken as 0.75."""
_DECIMAL_CONTEXT = Context(prec=30)


@lru_cache(maxsize=2**16)
def _compute_log_ratio(numerator: float, denominator: float) -> float:
    # The last bit of `math.log` depends on the platform's C library. Decimal's does not.
    ratio = _DECIMAL_CONTEXT.divide(Decimal(numerator), Decimal(denominator))
    return float(_DECIMAL_CONTEXT.ln(ratio))


def logit(probability: float) -> float:
    """Convert a probability to log odds, with the same result on every platform.

    Parameters
    ----------
    probability
        A value strictly between 0 and 1.

    Returns
    -------
    float
        log(probability / (1 - probability)).
    """
    return _compute_log_ratio(probability, 1 - probability)


def sigmoid(log_odds: float) -> float:
    """Convert log odds to a probability, without overflow.

    Parameters
    ----------
    log_odds
        Any real number.

    Returns
    -------
    float
        1 / (1 + exp(-log_odds)).

    Examples
    --------
    >>> sigmoid(0.0), sigmoid(-1000.0)
    (0.5, 0.0)
    """
    if log_odds >= 0:
        return 1 / (1 + math.exp(-log_odds))
    odds = math.exp(log_odds)
    return odds / (1 + odds)


@lru_cache(maxsize=2**16)
def compute_source_weight(source: Source, yes_count: int, no_count: int) -> float:
    """Return the term of `source` in equation 15, given its counts of distinct observations.

    For a reliability of Beta(alpha, beta), the term is log B(alpha + yes_count, beta + no_count)
    - log B(alpha + no_count, beta + yes_count). It telescopes into a sum of log ratios, which stays
    accurate for long calibration records, where the difference of two log-beta values does not.

    >>> round(math.exp(compute_source_weight(Calibration(8, 2), yes_count=1, no_count=0)), 12)
    3.0
    """
    if no_count > yes_count:
        return -compute_source_weight(source, no_count, yes_count)
    if isinstance(source, Calibration):
        alpha = source.correct + 1
        beta = source.incorrect + 1
        return math.fsum(
            _compute_log_ratio(alpha + offset, beta + offset)
            for offset in range(no_count, yes_count)
        )
    return (yes_count - no_count) * logit(source.reliability)


def compute_posterior_log_odds(provenance: Provenance, mask: RootMask) -> float:
    """Return the exact log odds of YES, given the roots of `provenance` in `mask` (equation 15)."""
    terms = [logit(provenance.context.prior)]
    yes_mask = mask & provenance.yes_mask
    for source, source_mask in provenance.source_masks.values():
        if source_roots := mask & source_mask:
            yes_count = (yes_mask & source_mask).bit_count()
            no_count = source_roots.bit_count() - yes_count
            terms.append(compute_source_weight(source, yes_count, no_count))
    return math.fsum(terms)


def compute_naive_weight(provenance: Provenance, mask: RootMask) -> float:
    """Return the log odds that the roots in `mask` would add if each were new and independent."""
    terms = []
    yes_mask = mask & provenance.yes_mask
    for source, source_mask in provenance.source_masks.values():
        if source_roots := mask & source_mask:
            yes_count = (yes_mask & source_mask).bit_count()
            no_count = source_roots.bit_count() - yes_count
            terms.append((yes_count - no_count) * compute_source_weight(source, 1, 0))
    return math.fsum(terms)


def exact_log_odds(transcript: Transcript) -> float:
    """Compute the target t(T), in which each distinct relevant observation counts once.

    Parameters
    ----------
    transcript
        The evidence T.

    Returns
    -------
    float
        The exact Bayesian log odds of YES (equation 15).
    """
    provenance = transcript.provenance
    return compute_posterior_log_odds(provenance, provenance.get_root_mask(transcript.report_ids))


def naive_log_odds(transcript: Transcript) -> float:
    """Compute the log odds of a reader who treats every mention of a root as new evidence.

    Parameters
    ----------
    transcript
        The evidence.

    Returns
    -------
    float
        The log odds of YES if each root is an independent observation in every report that
        carries it, and each report without a root adds its `compute_hearsay_weight`.
    """
    provenance = transcript.provenance
    prior = provenance.context.prior
    if transcript.sum_naive_weights:
        return logit(prior) + transcript.sum_naive_weights(transcript.report_ids)
    masks = provenance.root_masks
    reports = transcript.reports
    planes = compute_bit_planes([masks[report.id] for report in reports])
    terms = [
        2**digit * compute_naive_weight(provenance, plane) for digit, plane in enumerate(planes)
    ]
    terms += [compute_hearsay_weight(report, prior) for report in reports if not masks[report.id]]
    return math.fsum([logit(prior), *terms])


def compute_hearsay_weight(report: Report, prior: float) -> float:
    """Return what a `report` that carries no root adds to the naive log odds.

    That is plus or minus `HEARSAY_WEIGHT`, by the side of the probability `prior` on which its
    quoted score lies, or else by its stated outcome. It is 0 if the report takes no side.
    """
    if report.observed or (report.score is None and report.states is None):
        return 0.0
    if report.score is None:
        return HEARSAY_WEIGHT if report.states else -HEARSAY_WEIGHT
    if abs(report.score - prior) < TIE_TOLERANCE:
        return 0.0
    return math.copysign(HEARSAY_WEIGHT, report.score - prior)


def check_cutoff(cutoff: float) -> None:
    """Raise `InputError` unless the decision threshold `cutoff` is strictly between 0 and 1."""
    check_probability("cutoff", cutoff)


def meets_threshold(log_odds: Any, cutoff: float) -> Any:
    """Return whether `log_odds`, a number or an array, is at or above the probability `cutoff`."""
    return log_odds >= logit(cutoff) - TIE_TOLERANCE
