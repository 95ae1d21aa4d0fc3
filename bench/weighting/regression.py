"""The regression of reported on exact log odds, with its intervals."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from relayloop.bench.metrics.bootstrap import ESTIMATE_SUFFIXES, MIN_UNIT_COUNT
from relayloop.bench.metrics.definitions import FloatArray
from relayloop.bench.scorer import CENSORED
from relayloop.bench.targets import logit
from relayloop.bench.weighting.censored import fit_lines

_MIN_CENSORING_BOUND = 0.99
"""A stated probability of 1 is assumed to mean at least this."""
_UPPER_QUANTILE = 0.975
_COLUMNS = [name + suffix for name in ("slope", "intercept") for suffix in ESTIMATE_SUFFIXES]


def fit_regression(replies: pd.DataFrame) -> dict[str, float]:
    """Regress `log_odds` on `exact_log_odds`, with 95% t intervals from a jackknife of clusters.

    A percentile bootstrap is too narrow here, because the few cases with the strongest evidence
    determine most of the slope.

    Parameters
    ----------
    replies
        Usable rows of `Weighting.grid`. The bound of a censored value is the most extreme
        uncensored value in its direction.

    Returns
    -------
    dict
        `slope` and `intercept`, each with `_low` and `_high`. The intervals are NaN for fewer than
        `MIN_UNIT_COUNT` clusters, or if the line cannot be fitted without one of them.
    """
    cluster_indices, clusters = pd.factorize(replies["cluster"])
    cluster_count = len(clusters)
    if cluster_count < 2:
        return dict.fromkeys(_COLUMNS, np.nan)
    x = replies["exact_log_odds"].to_numpy()
    y = replies["log_odds"].to_numpy()
    censoring = np.where(replies["status"] == CENSORED, np.sign(y), 0.0)
    for direction in (1, -1):
        bound = (direction * y[censoring == 0]).max(initial=logit(_MIN_CENSORING_BOUND))
        y = np.where(censoring == direction, direction * bound, y)
    membership = (cluster_indices == np.arange(cluster_count)[:, None]).astype(float)
    # The first row of weights gives the point estimate, and each other row omits one cluster.
    lines = fit_lines(x, y, censoring, np.vstack([np.ones(len(x)), 1 - membership]))
    line = lines[0]
    margins = np.full(len(line), np.nan)
    if cluster_count >= MIN_UNIT_COUNT and np.isfinite(lines).all():
        variances = ((lines[1:] - line) ** 2).sum(axis=0) * (cluster_count - 1) / cluster_count
        is_observed = censoring == 0
        degrees = _compute_degrees_of_freedom(x[is_observed], membership[:, is_observed])
        margins = stdtrit(degrees, _UPPER_QUANTILE) * np.sqrt(variances)
    estimates = np.column_stack([line, line - margins, line + margins])
    return dict(zip(_COLUMNS, estimates.ravel().tolist(), strict=True))


def _compute_degrees_of_freedom(x: FloatArray, membership: FloatArray) -> FloatArray:
    """Return Satterthwaite's degrees of freedom for the slope and for the intercept.

    Each coefficient is a weighted sum of the replies. A cluster's share of its variance is taken
    as the sum of its squared weights. `membership` has shape (clusters, replies).
    """
    coefficient_weights = np.linalg.pinv(np.column_stack([x, np.ones_like(x)]))
    variance_shares = membership @ coefficient_weights.T**2
    effective_counts = variance_shares.sum(axis=0) ** 2 / (variance_shares**2).sum(axis=0)
    return np.asarray(np.maximum(effective_counts - 1, 1))
