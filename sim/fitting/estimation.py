"""Maximize the likelihood with few calls of the rule, which is scalar Python code.

Each iteration linearizes the rule's predictions in its parameters by finite differences, maximizes
the likelihood of that linear model, and keeps as much of the step as improves the true likelihood.
A parameter that changes the predictions in jumps, such as a threshold, is searched on a grid.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from relayloop.sim.fitting.judgments import Judgments
from relayloop.sim.fitting.likelihood import AnswerLikelihood
from relayloop.sim.fitting.parameters import INITIAL_TRUST, Parameter, RuleModel
from relayloop.sim.fitting.replay import RuleReplay
from relayloop.sim.fitting.scale import FloatArray

Values = dict[str, float]
"""Parameter values by dotted key."""

_DERIVATIVE_STEP = 1e-7
_JUMP_TEST_STEPS = (1e-2, _DERIVATIVE_STEP)  # the first iteration reuses the second's predictions
_CACHED_PREDICTION_COUNT = 32
_MAX_ITERATIONS = 30
_MAX_HALVINGS = 8
_TOLERANCE = 0.01  # in log likelihood; a 95% interval spans 1.92
_GRID_SIZE = 9
_GRID_REFINEMENTS = 3
_ROUNDING_ERROR = 1e-12
_MIN_PRECISION = 10  # limits the first step in a flat direction to a tenth of the scale


class Objective:
    """The likelihood of `judgments` as a function of the parameters of `model`."""

    def __init__(self, model: RuleModel, judgments: Judgments) -> None:
        self.model = model
        self.likelihood = AnswerLikelihood(judgments, is_learning=model.kind == "learning")
        self.replay = RuleReplay(model, judgments)
        self._predict_cached = lru_cache(_CACHED_PREDICTION_COUNT)(self._replay_rules)

    def predict_log_odds(self, values: Mapping[str, float]) -> FloatArray:
        """Return the rule's log odds for the scored judgments."""
        return self._predict_cached(tuple(values[key] for key in self.model.rule_keys))

    def compute_log_likelihoods(self, values: Mapping[str, float]) -> FloatArray:
        """Return the log likelihood of each person."""
        predictions = self.predict_log_odds(values)
        return self.likelihood.compute_gradient(predictions, values).log_likelihoods

    def compute_slopes(self, values: Values, parameter: Parameter, step: float) -> FloatArray:
        """Return the predictions' change per unit, over `step` times the parameter's scale."""
        value = values[parameter.key]
        change = step * parameter.scale
        if value + change > parameter.upper:
            change = -change
        shifted = self.predict_log_odds(values | {parameter.key: value + change})
        differences = shifted - self.predict_log_odds(values)
        return np.where(np.abs(differences) > _ROUNDING_ERROR, differences / change, 0.0)

    def _replay_rules(self, rule_values: tuple[float, ...]) -> FloatArray:
        values = dict(zip(self.model.rule_keys, rule_values, strict=True))
        return self.replay.compute_predictions(values)[self.likelihood.is_scored]


class LinearModel:
    """The likelihood of `objective` with the rule linearized in `parameters` around `values`."""

    def __init__(self, objective: Objective, parameters: list[Parameter], values: Values) -> None:
        self.parameters = parameters
        self.values = values
        self._likelihood = objective.likelihood
        self._predictions = objective.predict_log_odds(values)
        self.slopes = {
            item.key: objective.compute_slopes(values, item, _DERIVATIVE_STEP)
            for item in parameters
            if item.key in objective.model.rule_keys
        }

    def compute_scores(self, changes: FloatArray) -> tuple[float, FloatArray]:
        """Return the log likelihood at `values` + `changes`, and each person's derivatives."""
        values = self._apply_changes(changes)
        predictions = self._predictions.copy()
        for key, slopes in self.slopes.items():
            predictions += slopes * (values[key] - self.values[key])
        gradient = self._likelihood.compute_gradient(predictions, values)
        scores = gradient.by_key | {
            key: self._likelihood.person_sums @ (gradient.by_prediction * slopes)
            for key, slopes in self.slopes.items()
        }
        matrix = np.column_stack([scores[item.key] for item in self.parameters])
        return float(gradient.log_likelihoods.sum()), matrix

    def find_maximum(self) -> Values:
        """Return the values, within their bounds, that maximize this likelihood."""
        origin = np.zeros(len(self.parameters))
        _, scores = self.compute_scores(origin)
        # The scores' outer product approximates the Hessian, so in this basis it is near identity.
        scales = np.array([item.scale for item in self.parameters])
        information = scores.T @ scores + np.diag((_MIN_PRECISION / scales) ** 2)
        basis = np.linalg.inv(np.linalg.cholesky(information)).T
        # The likelihood is even in a spread, so a bound at 0 would be a stationary point.
        bounds = np.array(
            [
                (-upper if key.endswith("_spread") else lower, upper)
                for key, _, lower, upper in self.parameters
            ]
        )
        min_changes, max_changes = bounds.T - [self.values[item.key] for item in self.parameters]

        def compute_loss(steps: FloatArray) -> tuple[float, FloatArray]:
            changes = np.clip(basis @ steps, min_changes, max_changes)
            log_likelihood, person_scores = self.compute_scores(changes)
            return -log_likelihood, -person_scores.sum(axis=0) @ basis

        is_bounded = np.isfinite(bounds).any(axis=1)
        constraints = []
        if is_bounded.any():
            limits = min_changes[is_bounded], max_changes[is_bounded]
            constraints.append(LinearConstraint(basis[is_bounded], *limits))
        result = minimize(
            compute_loss,
            origin,
            jac=True,
            method="SLSQP",
            constraints=constraints,
            tol=_TOLERANCE / 10,
        )
        values = self._apply_changes(basis @ result.x)
        for key, _, lower, upper in self.parameters:
            value = abs(values[key]) if key.endswith("_spread") else values[key]
            values[key] = min(max(value, lower), upper)
        return values

    def _apply_changes(self, changes: FloatArray) -> Values:
        pairs = zip(self.parameters, changes.tolist(), strict=True)
        return self.values | {item.key: self.values[item.key] + change for item, change in pairs}


@dataclass(frozen=True)
class Optimum:
    """The result of `maximize_likelihood`."""

    values: Values
    smooth_parameters: list[Parameter]
    grids: dict[Parameter, dict[float, FloatArray]]
    """For each other free parameter, each person's log likelihood at the values searched."""
    has_converged: bool


def maximize_likelihood(objective: Objective, start_values: Values | None = None) -> Optimum:
    """Return the maximum of `objective` that is reached from `start_values`, or the defaults."""
    model = objective.model
    values = model.start_values | (start_values or {})
    best = objective.compute_log_likelihoods(values).sum()
    parameters = model.free_parameters
    if model.kind != "trust" and not objective.replay.has_read_trust:
        parameters = [item for item in parameters if item.key != INITIAL_TRUST]
    stepwise = [item for item in parameters if _has_jumps(objective, values, item)]
    smooth = [item for item in parameters if item not in stepwise]
    grids = {}
    for _ in range(_MAX_ITERATIONS):
        previous_best = best
        if smooth:
            proposal = LinearModel(objective, smooth, values).find_maximum()
            values, best = _search_line(objective, values, proposal, best)
        for item in stepwise:
            grid = grids[item] = _search_grid(objective, values, item)
            values = values | {item.key: _find_best_value(grid)}
            best = grid[values[item.key]].sum()
        if best - previous_best < _TOLERANCE:
            return Optimum(values, smooth, grids, has_converged=True)
    return Optimum(values, smooth, grids, has_converged=False)


def _search_line(
    objective: Objective, values: Values, proposal: Values, log_likelihood: float
) -> tuple[Values, float]:
    """Halve the step from `values` to `proposal` until it improves on `log_likelihood`."""
    for _ in range(_MAX_HALVINGS):
        proposed = float(objective.compute_log_likelihoods(proposal).sum())
        if proposed >= log_likelihood:
            return proposal, proposed
        proposal = {key: (value + proposal[key]) / 2 for key, value in values.items()}
    return values, log_likelihood


def _has_jumps(objective: Objective, values: Values, parameter: Parameter) -> bool:
    """Return whether the predictions depend on `parameter` in a way that no slope describes."""
    if parameter.key not in objective.model.rule_keys:
        return False
    coarse, fine = (objective.compute_slopes(values, parameter, step) for step in _JUMP_TEST_STEPS)
    if coarse.any():
        # A slope has the same size over both steps. A jump's grows as the step shrinks, or is 0.
        return not 0.5 < np.abs(fine).max() / np.abs(coarse).max() < 2
    predictions = objective.predict_log_odds(values)
    return not all(
        np.allclose(predictions, objective.predict_log_odds(values | {parameter.key: value}))
        for value in _get_search_range(values, parameter)
    )


def _get_search_range(values: Values, parameter: Parameter) -> tuple[float, float]:
    """Return the bounds of `parameter`, with finite ones around its value in place of infinity."""
    value = values[parameter.key]
    lower = parameter.lower if math.isfinite(parameter.lower) else value - parameter.scale
    upper = parameter.upper if math.isfinite(parameter.upper) else value + parameter.scale
    return lower, upper


def _search_grid(
    objective: Objective, values: Values, parameter: Parameter
) -> dict[float, FloatArray]:
    """Return each person's log likelihood on grids that narrow in on the best value."""
    grid = {values[parameter.key]: objective.compute_log_likelihoods(values)}
    lower, upper = _get_search_range(values, parameter)
    for _ in range(_GRID_REFINEMENTS):
        for value in np.linspace(lower, upper, _GRID_SIZE).tolist():
            if value not in grid:
                grid[value] = objective.compute_log_likelihoods(values | {parameter.key: value})
        spacing = (upper - lower) / (_GRID_SIZE - 1)
        best_value = _find_best_value(grid)
        lower = max(best_value - spacing, parameter.lower)
        upper = min(best_value + spacing, parameter.upper)
    return grid


def _find_best_value(grid: Mapping[float, FloatArray]) -> float:
    return max(grid, key=lambda value: grid[value].sum())
