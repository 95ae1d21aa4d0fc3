"""Score forecasts of held-out people's answers, with intervals over people."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from relayloop.sim.fitting.baselines import Forecast
from relayloop.sim.fitting.likelihood import AnswerLikelihood
from relayloop.sim.fitting.scale import FloatArray
from relayloop.sim.fitting.uncertainty import get_critical_value

OBSERVED = "observed"
"""The row of `Fit.scores` that describes the answers themselves."""


def estimate_mean(
    values: "pd.Series[float]", people: "pd.Series[str]"
) -> tuple[float, float, float]:
    """Return the mean of `values` and the bounds of its 95% interval, clustered by `people`."""
    mean = float(values.to_numpy(float).mean())
    influences = (values - mean).groupby(people).sum(min_count=1).to_numpy(float) / len(values)
    person_count = len(influences)
    if person_count < 2:
        return mean, math.nan, math.nan
    error = math.sqrt((influences**2).sum() * person_count / (person_count - 1))
    margin = get_critical_value(person_count) * error
    return mean, mean - margin, mean + margin


def describe_forecast(answers: AnswerLikelihood, forecast: Forecast) -> pd.DataFrame:
    """Return a row for each scored judgment, as in `Fit.predictions`."""
    probabilities = forecast.probabilities
    levels = answers.scale.answers
    rows = answers.rows[["person", "condition", "before"]]
    before = rows["before"].to_numpy(float)
    is_other_side = np.outer(before - 0.5, levels - 0.5) < 0
    indices = np.arange(len(rows))
    judgment_counts = answers.person_sums.sum(axis=1)
    return rows.assign(
        index=rows.groupby("person").cumcount(),
        answer=answers.answers,
        mean=probabilities @ levels,
        median=levels[(probabilities.cumsum(axis=1) >= 0.5).argmax(axis=1)],
        is_unmoved=answers.levels == answers.before_levels,
        unmoved=probabilities[indices, answers.before_levels],
        is_switched=is_other_side[indices, answers.levels],
        switched=(probabilities * is_other_side).sum(axis=1),
        log_likelihood=_spread_over_judgments(answers, forecast.log_likelihoods / judgment_counts),
    ).reset_index(drop=True)


def compare_forecasts(described: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return `Fit.scores`, from each model's `describe_forecast`. The fitted rule is first."""
    measures = {name: _compute_measures(rows) for name, rows in described.items()}
    fitted_name, fitted_rows = next(iter(described.items()))
    scores = {}
    for name, values in measures.items():
        gains = {}
        if name != fitted_name:
            differences = measures[fitted_name] - values
            gains["squared_error_gain"] = -differences["squared_error"]
            gains["log_likelihood_gain"] = differences["log_likelihood"]
        scores[name] = _estimate_columns(values.assign(**gains), fitted_rows["person"])
    observed = {name: fitted_rows[f"is_{name}"].astype(float) for name in ("unmoved", "switched")}
    scores[OBSERVED] = _estimate_columns(pd.DataFrame(observed), fitted_rows["person"])
    table = pd.DataFrame.from_dict(scores, orient="index").rename_axis("model")
    for suffix in ("", "_low", "_high"):
        table[f"rmse{suffix}"] = table.pop(f"squared_error{suffix}").clip(lower=0) ** 0.5
    return table.loc[list(scores)]


def _spread_over_judgments(answers: AnswerLikelihood, by_person: FloatArray) -> FloatArray:
    return np.asarray(answers.person_sums.T @ by_person, dtype=float)


def _compute_measures(rows: pd.DataFrame) -> pd.DataFrame:
    errors = {
        "squared_error": (rows["answer"] - rows["mean"]) ** 2,
        "mae": (rows["answer"] - rows["median"]).abs(),
    }
    return rows[["log_likelihood", "unmoved", "switched"]].assign(**errors)


def _estimate_columns(table: pd.DataFrame, people: "pd.Series[str]") -> dict[str, float]:
    return {
        f"{name}{suffix}": value
        for name in table
        for suffix, value in zip(
            ("", "_low", "_high"), estimate_mean(table[name], people), strict=True
        )
    }
