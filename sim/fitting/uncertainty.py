"""Intervals over people for fitted parameters, and whether the data identify each."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from relayloop.sim.fitting.estimation import LinearModel, Objective, Optimum
from relayloop.sim.fitting.parameters import Parameter
from relayloop.sim.fitting.scale import FloatArray

ESTIMATED = "estimated"
FIXED = "fixed"
NO_EFFECT = "no effect"
NOT_IDENTIFIED = "not identified"

_HESSIAN_STEP = 1e-6
_MIN_CURVATURE = 1e-4  # per squared scale, so that a flat direction has a large finite variance
_MAX_RELATIVE_WIDTH = 0.8
_MIN_CONFOUNDING_CORRELATION = 0.95
_BOOTSTRAP_COUNT = 1000


def get_critical_value(person_count: int) -> float:
    """Return the t quantile of a two-sided 95% interval over `person_count` people."""
    return float(stdtrit(person_count - 1, 0.975))


def describe_parameters(objective: Objective, optimum: Optimum, seed: int) -> pd.DataFrame:
    """Return a row for each parameter that was fitted or fixed, as in `Fit.parameters`."""
    model = objective.model
    rows = {
        key: {"status": FIXED}
        for key in optimum.values.keys() - {item.key for item in model.free_parameters}
    }
    if optimum.smooth_parameters:
        rows |= _describe_smooth(objective, optimum)
    for parameter, grid in optimum.grids.items():
        rows[parameter.key] = _describe_stepwise(parameter, grid, seed)
    table = pd.DataFrame(
        [
            {"key": key, "estimate": value, "confounded_with": "", **rows[key]}
            for key, value in optimum.values.items()
            if key in rows
        ],
        columns=["key", "estimate", "estimate_low", "estimate_high", "status", "confounded_with"],
    )
    table.loc[table["status"] == NO_EFFECT, "estimate"] = math.nan
    return table.set_index("key")


def _describe_smooth(objective: Objective, optimum: Optimum) -> dict[str, dict[str, Any]]:
    """Return Wald intervals, from the larger of the sandwich and the inverse Hessian's variance.

    The sandwich allows for a wrong response model. The Hessian guards against its small-sample
    bias, and against its collapse in a flat direction, where all scores are 0.
    """
    linear = LinearModel(objective, optimum.smooth_parameters, optimum.values)
    parameters = linear.parameters
    scales = np.array([item.scale for item in parameters])
    _, scores = linear.compute_scores(np.zeros(len(parameters)))
    shifted = [linear.compute_scores(step)[1] for step in np.diag(_HESSIAN_STEP * scales)]
    hessian = np.array([(scores - other).sum(axis=0) * scales for other in shifted]) / _HESSIAN_STEP
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    inverse = directions / np.maximum(np.abs(curvatures), _MIN_CURVATURE) @ directions.T
    person_count = len(scores)
    influences = (scores - scores.mean(axis=0)) * scales @ inverse
    sandwich_variances = (influences**2).sum(axis=0) * person_count / (person_count - 1)
    deviations = np.sqrt(np.diag(inverse))
    errors = np.maximum(np.sqrt(sandwich_variances), deviations) * scales
    correlations = inverse / np.outer(deviations, deviations)

    rows: dict[str, dict[str, Any]] = {}
    for item, error, row_correlations in zip(parameters, errors, correlations, strict=True):
        if item.key in linear.slopes and not linear.slopes[item.key].any():
            rows[item.key] = {"status": NO_EFFECT}
            continue
        value = optimum.values[item.key]
        margin = get_critical_value(person_count) * error
        row = rows[item.key] = _describe_interval(
            item, value, *_compute_bounds(item, value, margin)
        )
        if row["status"] == NOT_IDENTIFIED:
            row["confounded_with"] = ", ".join(
                other.key
                for other, correlation in zip(parameters, row_correlations, strict=True)
                if other != item and abs(correlation) > _MIN_CONFOUNDING_CORRELATION
            )
    return rows


def _compute_bounds(parameter: Parameter, value: float, margin: float) -> tuple[float, float]:
    """Return an interval. That of `response.move` is symmetric in log odds, unless at a bound."""
    if parameter.key == "response.move" and parameter.lower < value < parameter.upper:
        log_odds_margin = margin / (value * (1 - value))
        lower, upper = expit(logit(value) + np.array([-1, 1]) * log_odds_margin)
        return lower, upper
    return value - margin, value + margin


def _describe_stepwise(
    parameter: Parameter, grid: dict[float, FloatArray], seed: int
) -> dict[str, Any]:
    """Return a bootstrap interval of the best grid value, widened to its neighbours on the grid."""
    values = sorted(grid)
    log_likelihoods = np.array([grid[value] for value in values])
    person_count = log_likelihoods.shape[1]
    counts = np.random.default_rng(seed).multinomial(
        person_count, np.full(person_count, 1 / person_count), _BOOTSTRAP_COUNT
    )
    totals = counts @ log_likelihoods.T
    is_best = totals >= totals.max(axis=1, keepdims=True) - 1e-9
    first = int(np.quantile(is_best.argmax(axis=1), 0.025, method="lower"))
    last = (
        len(values) - 1 - int(np.quantile(is_best[:, ::-1].argmax(axis=1), 0.025, method="lower"))
    )
    lower = values[first - 1] if first else -math.inf
    upper = values[last + 1] if last + 1 < len(values) else math.inf
    return _describe_interval(parameter, values[first], lower, upper)


def _describe_interval(
    parameter: Parameter, value: float, lower: float, upper: float
) -> dict[str, Any]:
    """Clip an interval to the bounds. It identifies the parameter if it excludes enough of them."""
    lower = max(lower, parameter.lower)
    upper = min(upper, parameter.upper)
    max_width = _MAX_RELATIVE_WIDTH * parameter.scale
    if not math.isfinite(parameter.upper - parameter.lower):
        max_width = max(parameter.scale, 2 * abs(value))
    status = ESTIMATED if upper - lower < max_width else NOT_IDENTIFIED
    return {"estimate_low": lower, "estimate_high": upper, "status": status}
