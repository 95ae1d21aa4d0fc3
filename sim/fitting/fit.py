"""Fit a rule to human judgments, and test it on held-out people."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from relayloop.bench.families.splits import DATA_SEED
from relayloop.common.errors import InputError
from relayloop.common.plugins import Factory
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.sim.fitting import baselines
from relayloop.sim.fitting.datasets import JudgmentSource, read_judgments
from relayloop.sim.fitting.estimation import Objective, Values, maximize_likelihood
from relayloop.sim.fitting.judgments import Judgments
from relayloop.sim.fitting.likelihood import AnswerLikelihood
from relayloop.sim.fitting.parameters import RELIABILITY, RuleModel
from relayloop.sim.fitting.scoring import compare_forecasts, describe_forecast
from relayloop.sim.fitting.uncertainty import describe_parameters

FOLD_COUNT = 3
"""One of this many folds of people is held out."""
MIN_PEOPLE = 9
NO_CHANGE = "nobody moves"
LINEAR = "linear"

_MIN_CHANGES_PER_PARAMETER = 5
_STAGE = "fits"
_STAGE_COUNT = 3
_REFERENCE_RULES = {"belief": "exact", "trust": "fixed", "learning": "none"}


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `fit`."""

    model: RuleModel
    judgments: Judgments
    seed: int
    parameters: pd.DataFrame
    """Fitted to all people. A row for each key: `estimate` with `_low` and `_high`, `status`
    (estimated, fixed, no effect or not identified), and the keys that it is `confounded_with`."""
    has_converged: bool
    scores: pd.DataFrame
    """On the held-out people, from parameters fitted to the others. A row for the rule, each
    baseline and the `observed` answers. docs/fitting.md has the columns."""
    predictions: pd.DataFrame
    """A row for each held-out judgment: its `answer`, the predicted `mean` and `median`, and the
    probabilities `unmoved` and `switched` beside `is_unmoved` and `is_switched`."""

    @property
    def group_keys(self) -> dict[str, Any]:
        """The dotted keys of a `[cast.NAME]` table whose humans behave as fitted."""
        keys: dict[str, Any] = {}
        for table_key, table in self.model.tables.items():
            keys[f"{table_key}.rule"] = table.plugin_name
            keys |= {f"{table_key}.{name}": value for name, value in table.parameters.items()}
        for key, estimate in self.parameters["estimate"].dropna().items():
            if key != RELIABILITY:
                keys[str(key)] = float(f"{estimate:.4g}")
        return dict(sorted(keys.items(), key=lambda item: item[0].partition(".")[0]))


def fit(
    judgments: JudgmentSource,
    rule: str | Factory,
    values: Mapping[str, Any] | None = None,
    *,
    kind: str | None = None,
    seed: int = DATA_SEED,
    progress: ProgressCallback = ignore_progress,
) -> Fit:
    """Fit a belief, trust or learning rule to human judgments by maximum likelihood.

    Parameters
    ----------
    judgments
        A table, as for `read_judgments`.
    rule
        A built-in name, `module:name`, or a factory. Its real-valued parameters are fitted.
    values
        Values by dotted scenario key, such as `trust.initial`, which are then not fitted.
    kind
        "belief", "trust" or "learning". Only a user's learning rule needs it.
    seed
        Selects the third of the people that is held out.
    progress
        Called with a stage name, the completed units and the total units.

    Returns
    -------
    Fit
        The parameters with intervals, and the scores on held-out people.

    Raises
    ------
    InputError
        If the table, the rule or a value is invalid, or there are fewer than 9 people or too few
        changed answers.
    """
    data = read_judgments(judgments)
    model = RuleModel(rule, kind, values or {}, data.has_verdicts)
    everyone = Objective(model, data)
    _check_data(everyone)
    progress(_STAGE, 0, _STAGE_COUNT)
    training, held_out = data.split_people(FOLD_COUNT, seed)
    training_values = estimate_values(model, training)
    forecast = forecast_people(model, training_values, held_out)
    progress(_STAGE, 1, _STAGE_COUNT)
    described = {model.rule_name: forecast} | forecast_baselines(model, training, held_out)
    progress(_STAGE, 2, _STAGE_COUNT)
    optimum = maximize_likelihood(everyone, training_values)
    parameters = describe_parameters(everyone, optimum, seed)
    progress(_STAGE, _STAGE_COUNT, _STAGE_COUNT)
    scores = compare_forecasts(described)
    return Fit(model, data, seed, parameters, optimum.has_converged, scores, forecast)


def estimate_values(model: RuleModel, judgments: Judgments) -> Values:
    """Return the likeliest parameter values of `model`."""
    return maximize_likelihood(Objective(model, judgments)).values


def forecast_people(model: RuleModel, values: Values, held_out: Judgments) -> pd.DataFrame:
    """Return the `Fit.predictions` of `model` with the parameter `values` for `held_out`."""
    objective = Objective(model, held_out)
    answers = objective.likelihood
    probabilities = answers.predict_answers(objective.predict_log_odds(values), values)
    forecast = baselines.Forecast(probabilities, objective.compute_log_likelihoods(values))
    return describe_forecast(answers, forecast)


def _check_data(objective: Objective) -> None:
    answers = objective.likelihood
    if answers.person_count < MIN_PEOPLE:
        raise InputError(
            f"intervals over people and a held-out third need at least {MIN_PEOPLE} people, got "
            f"{answers.person_count}"
        )
    # With fewer, the rule can pass through every change, and its intervals collapse.
    min_count = _MIN_CHANGES_PER_PARAMETER * len(objective.model.free_parameters)
    change_count = int((answers.levels != answers.before_levels).sum())
    if objective.model.kind != "learning" and change_count < min_count:
        raise InputError(
            f"`after` differs from `before` in {change_count} judgments, and this fit needs "
            f"{min_count}, or {_MIN_CHANGES_PER_PARAMETER} for each parameter; add judgments, or "
            "fix parameters with --set"
        )


def forecast_baselines(
    model: RuleModel, training: Judgments, held_out: Judgments
) -> dict[str, pd.DataFrame]:
    """Return each baseline's `describe_forecast`, by name."""
    described = {}
    reference_rule = _REFERENCE_RULES[model.kind]
    if reference_rule != model.tables[model.kind].plugin_name:
        shared_values = {
            key: value
            for key, value in model.fixed_values.items()
            if key == "trust.initial" or not key.startswith(f"{model.kind}.")
        }
        reference = RuleModel(reference_rule, model.kind, shared_values, model.has_verdicts)
        reference_values = estimate_values(reference, training)
        described[reference_rule] = forecast_people(reference, reference_values, held_out)
    if model.kind != "learning":
        answers = AnswerLikelihood(held_out, is_learning=False)
        linear_rule = baselines.fit_linear_rule(AnswerLikelihood(training, is_learning=False))
        linear_forecast = baselines.forecast_linear_rule(answers, linear_rule)
        described[LINEAR] = describe_forecast(answers, linear_forecast)
        described[NO_CHANGE] = describe_forecast(answers, baselines.forecast_no_change(answers))
    return described
