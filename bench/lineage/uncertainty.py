"""Carry the proposals' probabilities into the count of observations and the log odds.

Each post is drawn as an observation of YES, an observation of NO, or neither. Which parent a relay
has changes neither figure.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from relayloop.bench.evidence.records import Calibration, Report, Source
from relayloop.bench.lineage.records import FloatArray, Proposal
from relayloop.bench.targets import compute_source_weight

RANGE_LEVEL = 0.9

_SAMPLE_COUNT = 4000
_POSTS_PER_BATCH = 500
_ERROR_CORRELATION = 0.2
"""The correlation of a Gaussian copula over the posts' kinds. It is set, not fitted.

A reader errs alike on the posts of one file. With independent draws, hundreds of echoes that are
each 2% likely to be first-hand would add up to several certain observations.
"""


@dataclass(frozen=True)
class Samples:
    """Draws of the number of observations, and of what they add to the prior's log odds."""

    observation_counts: NDArray[np.int64]
    weights: FloatArray


def draw_samples(
    reports: Sequence[Report], proposals: Sequence[Proposal], sources: Sequence[Source]
) -> Samples:
    """Draw lineages with a fixed seed, given each post's coded report, proposal and source."""
    rng = np.random.default_rng(0)
    # Sources with one known reliability share a key, and a calibration record is one author's.
    indices_by_key = defaultdict(list)
    for index, (report, source) in enumerate(zip(reports, sources, strict=True)):
        indices_by_key[source, isinstance(source, Calibration) and report.author].append(index)
    shared_errors = math.sqrt(_ERROR_CORRELATION) * rng.standard_normal((_SAMPLE_COUNT, 1))
    observation_counts = np.zeros(_SAMPLE_COUNT, np.int64)
    weights = np.zeros(_SAMPLE_COUNT)
    for (source, _), indices in indices_by_key.items():
        coded = [o for i in indices if reports[i].relevant for o in reports[i].observed]
        uncoded = [proposals[index] for index in indices if not reports[index].observed]
        counts = _draw_outcome_counts(uncoded, shared_errors, rng) + np.array(
            [coded.count(True), coded.count(False)]
        )
        distinct_counts, inverse = np.unique(counts, axis=0, return_inverse=True)
        distinct_weights = [compute_source_weight(source, *row) for row in distinct_counts.tolist()]
        observation_counts += counts.sum(axis=1)
        weights += np.array(distinct_weights)[inverse.ravel()]
    return Samples(observation_counts, weights)


def _draw_outcome_counts(
    proposals: Sequence[Proposal], shared_errors: FloatArray, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the numbers of YES and NO observations, with a row for each sample."""
    counts = np.zeros((_SAMPLE_COUNT, 2), np.int64)
    for start in range(0, len(proposals), _POSTS_PER_BATCH):
        batch = proposals[start : start + _POSTS_PER_BATCH]
        thresholds = ndtri([proposal.kind_probabilities["observation"] for proposal in batch])
        shape = _SAMPLE_COUNT, len(batch)
        errors = shared_errors + math.sqrt(1 - _ERROR_CORRELATION) * rng.standard_normal(shape)
        is_observed = errors < thresholds
        is_yes = rng.random(shape) < np.array([p.yes_probability or 0.0 for p in batch])
        counts[:, 0] += np.count_nonzero(is_observed & is_yes, axis=1)
        counts[:, 1] += np.count_nonzero(is_observed & ~is_yes, axis=1)
    return counts


def compute_range(samples: FloatArray | NDArray[np.int64], estimate: float) -> tuple[float, float]:
    """Return the central 90% of `samples`, extended to contain `estimate`.

    >>> compute_range(np.arange(1, 101), estimate=99)
    (5.0, 99.0)
    """
    tail = round((1 - RANGE_LEVEL) / 2, 10)
    low, high = np.quantile(samples, [tail, 1 - tail], method="inverted_cdf")
    return float(min(low, estimate)), float(max(high, estimate))
