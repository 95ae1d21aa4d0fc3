"""Simple predictions of the answers after advice, to compare a fitted rule with."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr

from relayloop.sim.fitting.likelihood import AnswerLikelihood
from relayloop.sim.fitting.minds import compute_stated_log_odds
from relayloop.sim.fitting.scale import FloatArray

_VERDICT_RELIABILITY = 0.75  # only a unit, which the coefficient absorbs


class Forecast(NamedTuple):
    """A model's prediction of the scored judgments."""

    probabilities: FloatArray
    """By judgment and level."""
    log_likelihoods: FloatArray
    """By person. NaN for a model that rules out answers."""


class LinearRule(NamedTuple):
    """logit(after) = `own_weight` logit(before) + `advice_weight` sum(logit(advice)) + noise."""

    own_weight: float
    advice_weight: float
    deviation: float
    """Of the normal noise."""


def forecast_no_change(answers: AnswerLikelihood) -> Forecast:
    """Return the forecast that nobody moves."""
    probabilities = np.eye(len(answers.scale.answers))[answers.before_levels]
    return Forecast(probabilities, np.full(answers.person_count, math.nan))


def fit_linear_rule(
    answers: AnswerLikelihood, weights: tuple[float, float] | None = None
) -> LinearRule:
    """Return the likeliest linear rule, or with the two `weights` given its likeliest noise."""
    regressors = _get_regressors(answers)

    def create_rule(vector: FloatArray) -> LinearRule:
        own_weight, advice_weight = weights or vector[1:]
        return LinearRule(own_weight, advice_weight, math.exp(vector[0]))

    def compute_loss(vector: FloatArray) -> float:
        return -float(_compute_log_masses(answers, regressors, create_rule(vector)).mean())

    start = [0.0] if weights else [0.0, 1.0, 0.0]
    bounds = [(-7.0, 7.0)] * len(start)
    return create_rule(minimize(compute_loss, start, method="L-BFGS-B", bounds=bounds).x)


def forecast_linear_rule(answers: AnswerLikelihood, rule: LinearRule) -> Forecast:
    """Return the forecast of `rule`."""
    regressors = _get_regressors(answers)
    means = regressors @ rule[:2]
    probabilities = np.diff(ndtr((answers.scale.edges - means[:, None]) / rule.deviation))
    log_masses = _compute_log_masses(answers, regressors, rule)
    return Forecast(probabilities, answers.person_sums @ log_masses)


def _get_regressors(answers: AnswerLikelihood) -> FloatArray:
    totals = [
        sum(compute_stated_log_odds(item, _VERDICT_RELIABILITY) for item in advice)
        for advice in answers.rows["advice"]
    ]
    before = answers.scale.to_log_odds(answers.rows["before"].to_numpy(float))
    return np.column_stack([before, totals])


def _compute_log_masses(
    answers: AnswerLikelihood, regressors: FloatArray, rule: LinearRule
) -> FloatArray:
    edges = answers.scale.edges[[answers.levels, answers.levels + 1]]
    scores = (edges - regressors @ rule[:2]) / rule.deviation
    # Reflecting into the lower tail keeps the difference accurate.
    lower, upper = log_ndtr(np.where(scores.sum(axis=0) > 0, -scores[::-1], scores))
    return np.asarray(upper + np.log(-np.expm1(lower - upper)), dtype=float)
