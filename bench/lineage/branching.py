"""Estimate from a file's own links whether its posts spread in chains or by broadcast.

In a chain, a post that has a child seldom gets another. In a broadcast, it is the likeliest to get
the next. Neither is assumed: both weights have a prior mean of 0, and are fitted to each file.
"""

import numpy as np

from relayloop.bench.lineage.candidates import Candidates
from relayloop.bench.lineage.records import FloatArray

_MIN_POSTS = 20
"""Fewer posts have too few links to show how they branch."""
_ITERATION_COUNT = 3
_PRIOR_PRECISION = 0.25


def adjust_for_branching(candidates: Candidates, scores: FloatArray) -> FloatArray:
    """Return `scores` plus a fitted function of the number of each parent's other children."""
    if len(candidates.offsets) + 1 < _MIN_POSTS:
        return scores
    adjusted_scores = scores
    for _ in range(_ITERATION_COUNT):
        probabilities = candidates.normalize_scores(adjusted_scores)
        child_counts = np.bincount(candidates.parents, probabilities)
        sibling_counts = child_counts[candidates.parents] - probabilities
        features = np.column_stack(
            [np.minimum(sibling_counts, 1), np.clip(sibling_counts - 1, 0, 2) / 2]
        )
        adjusted_scores = scores + features @ _fit_weights(candidates, scores, features)
    return adjusted_scores


def _fit_weights(candidates: Candidates, scores: FloatArray, features: FloatArray) -> FloatArray:
    """Maximize the likelihood of the texts, if parents are drawn by a softmax over `features`."""

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        prior_scores = features @ weights
        prior = candidates.normalize_scores(prior_scores)
        joint = prior * likelihoods
        marginals = np.add.reduceat(joint, candidates.offsets)
        posterior = joint / marginals[candidates.children - 1]
        loss = _PRIOR_PRECISION / 2 * weights @ weights - np.log(marginals).sum()
        return float(loss), _PRIOR_PRECISION * weights + (prior - posterior) @ features

    from scipy.optimize import minimize  # slow to import

    likelihoods = candidates.normalize_scores(scores)
    bounds = [(-10.0, 10.0)] * features.shape[1]
    return minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-4).x
