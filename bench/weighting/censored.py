"""Weighted linear regression with censored values, which are known only to exceed a bound."""

import numpy as np
from scipy.special import log_ndtr

from relayloop.bench.metrics.definitions import FloatArray

_MIN_RESIDUAL_VARIANCE = 1e-4
"""Added to each squared residual, so that the likelihood of a perfect fit has a maximum."""
_MIN_X_VARIANCE = 1e-12
_MAX_NEWTON_STEPS = 200
_MAX_STEP_HALVINGS = 30
_CONVERGENCE_TOLERANCE = 1e-10
_LIKELIHOOD_TOLERANCE = 1e-9


def fit_lines(
    x: FloatArray, y: FloatArray, censoring: FloatArray, weights: FloatArray
) -> FloatArray:
    """Fit one line for each row of weights, by Tobit regression if it has a censored value.

    Parameters
    ----------
    x, y
        The coordinates of the points. For a censored point, `y` is its bound.
    censoring
        For each point, 0 if `y` is observed, 1 if the true value is above `y`, and -1 if below.
    weights
        Shape (fits, points), such as the counts of bootstrap replicates.

    Returns
    -------
    numpy.ndarray
        Shape (fits, 2): the slope and the intercept. A fit with no censored value is by least
        squares. Both are NaN if the fit's uncensored points all have the same `x`.
    """
    uncensored_weights = weights * (censoring == 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        normalized_weights = uncensored_weights / uncensored_weights.sum(axis=1, keepdims=True)
        x_mean = normalized_weights @ x
        y_mean = normalized_weights @ y
        x_centered = x - x_mean[:, None]
        y_centered = y - y_mean[:, None]
        x_variance = (normalized_weights * x_centered**2).sum(axis=1)
        covariance = (normalized_weights * x_centered * y_centered).sum(axis=1)
        slope = covariance / np.where(x_variance > _MIN_X_VARIANCE, x_variance, np.nan)
    lines = np.stack([slope, y_mean - slope * x_mean], axis=1)
    needs_tobit = np.isfinite(slope) & (weights * (censoring != 0)).any(axis=1)
    if needs_tobit.any():
        residuals = y_centered - slope[:, None] * x_centered
        variance = (normalized_weights * residuals**2).sum(axis=1) + _MIN_RESIDUAL_VARIANCE
        likelihood = _TobitLikelihood(x, y, censoring, weights[needs_tobit])
        lines[needs_tobit] = _fit_tobit(likelihood, lines[needs_tobit], variance[needs_tobit])
    return lines


class _TobitLikelihood:
    """The log likelihood of each fit in Olsen's parameters, in which it is concave.

    `theta` has a row (slope, intercept, 1) / sigma for each fit. `u` is (prediction - y) / sigma
    for each fit and point, and `h` is 1 / sigma.
    """

    def __init__(
        self, x: FloatArray, y: FloatArray, censoring: FloatArray, weights: FloatArray
    ) -> None:
        self._censoring = censoring
        self._weights = weights
        self._is_observed = censoring == 0
        self._observed_weight = weights @ self._is_observed
        self._design = np.stack([x, np.ones_like(x), -y], axis=1)
        outer_products = self._design[:, :, None] * self._design[:, None]
        self._flat_outer_products = outer_products.reshape(len(x), -1)

    def compute_value(self, theta: FloatArray) -> FloatArray:
        """Return the log likelihood of each fit, up to a constant. NaN if its `h` is negative."""
        u = theta @ self._design.T
        h = theta[:, 2]
        with np.errstate(invalid="ignore"):
            scale_term = np.log(h) - _MIN_RESIDUAL_VARIANCE * h**2 / 2
        point_terms = np.where(self._is_observed, -(u**2) / 2, log_ndtr(self._censoring * u))
        total = (self._weights * point_terms).sum(axis=1) + self._observed_weight * scale_term
        return np.asarray(total)

    def compute_derivatives(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the gradient and the negative Hessian of each fit."""
        u = theta @ self._design.T
        h = theta[:, 2]
        signed_u = self._censoring * u
        log_cdf = log_ndtr(np.where(self._is_observed, 0, signed_u))
        inverse_mills = np.exp(-(u**2) / 2 - log_cdf) / np.sqrt(2 * np.pi)

        point_slopes = np.where(self._is_observed, -u, self._censoring * inverse_mills)
        gradient = (self._weights * point_slopes) @ self._design
        gradient[:, 2] += self._observed_weight * (1 / h - _MIN_RESIDUAL_VARIANCE * h)

        censored_curvatures = np.clip(inverse_mills * (inverse_mills + signed_u), 0, 1)
        point_curvatures = np.where(self._is_observed, 1, censored_curvatures)
        flat_hessian = (self._weights * point_curvatures) @ self._flat_outer_products
        negative_hessian = flat_hessian.reshape(-1, 3, 3)
        negative_hessian[:, 2, 2] += self._observed_weight * (1 / h**2 + _MIN_RESIDUAL_VARIANCE)
        return gradient, negative_hessian


def _fit_tobit(
    likelihood: _TobitLikelihood, initial_lines: FloatArray, initial_variance: FloatArray
) -> FloatArray:
    """Maximize `likelihood` by Newton's method with step halving. Return slopes and intercepts."""
    inverse_sigma = initial_variance**-0.5
    theta = np.column_stack([initial_lines * inverse_sigma[:, None], inverse_sigma])
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, negative_hessian = likelihood.compute_derivatives(theta)
        step = np.linalg.solve(negative_hessian, gradient[..., None])[..., 0]
        if (step * gradient).sum(axis=1).max() < _CONVERGENCE_TOLERANCE:
            break
        minimum_value = likelihood.compute_value(theta) - _LIKELIHOOD_TOLERANCE
        for _ in range(_MAX_STEP_HALVINGS):
            is_accepted = likelihood.compute_value(theta + step) >= minimum_value  # False for NaN
            if is_accepted.all():
                break
            step[~is_accepted] /= 2
        theta += step
    return np.asarray(theta[:, :2] / theta[:, 2:])
