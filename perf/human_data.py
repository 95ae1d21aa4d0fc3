"""Choose, fit and test the shipped populations: `python -m perf.human_data STEP DIRECTORY`.

DIRECTORY holds each experiment's files, in a subdirectory named as in `_EXPERIMENTS`.
`select` cross-validates among the training people, and `score` tests the choice on the others.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer

from relayloop import sim
from relayloop.bench.families.splits import DATA_SEED
from relayloop.sim.fitting.baselines import fit_linear_rule, forecast_linear_rule
from relayloop.sim.fitting.estimation import Objective, maximize_likelihood
from relayloop.sim.fitting.fit import (
    FOLD_COUNT,
    estimate_values,
    forecast_baselines,
    forecast_people,
)
from relayloop.sim.fitting.likelihood import AnswerLikelihood
from relayloop.sim.fitting.parameters import RuleModel
from relayloop.sim.fitting.scoring import compare_forecasts, describe_forecast, estimate_mean
from relayloop.sim.fitting.uncertainty import describe_parameters

app = typer.Typer()

_SELECTION_SEED = 18
_RECOMPUTED_CARD_WEIGHTS = 0.74, 0.36
_DEFAULT_TRUST = {"trust.initial": 0.5}


class _Candidate(NamedTuple):
    rule: str
    values: dict[str, Any]
    is_fitted_by_condition: bool = False


_CARDS = {"belief.discount": 0.1}  # the cards do not identify it, and the consensus data do
_EXPERIMENTS = {
    "triads": [
        _Candidate("advice", {}),
        _Candidate("advice", {"response.move_slope": 0}),
        _Candidate("neglect", {}),
        _Candidate("degroot", _DEFAULT_TRUST),
        _Candidate("exact", {}),
    ],
    "ai-advice-cards": [
        _Candidate("advice", _CARDS),
        _Candidate("advice", _CARDS | {"belief.own_weight": 1}),
        _Candidate("advice", _CARDS | {"response.gain_spread": 0}),
        _Candidate("degroot", _DEFAULT_TRUST),
    ],
    "consensus-independence": [
        _Candidate("advice", _DEFAULT_TRUST),
        _Candidate("neglect", {}),
        _Candidate("neglect", {"belief.degree": 0.5}),
    ],
    "human-ai-loops": [
        _Candidate("refit", _DEFAULT_TRUST),
        _Candidate("refit", _DEFAULT_TRUST, is_fitted_by_condition=True),
        _Candidate("none", _DEFAULT_TRUST | {"speaker.reliability": 0.75}),
    ],
}


def _split_experiment(directory: Path, name: str) -> tuple[sim.Judgments, sim.Judgments]:
    return sim.read_judgments(directory / name).split_people(FOLD_COUNT, DATA_SEED)


def _forecast_candidate(
    candidate: _Candidate, training: sim.Judgments, test: sim.Judgments
) -> pd.DataFrame:
    model = RuleModel(candidate.rule, None, candidate.values, training.has_verdicts)
    if not candidate.is_fitted_by_condition:
        return forecast_people(model, estimate_values(model, training), test)
    forecasts = []
    for condition in training.table["condition"].unique():
        own_training, own_test = [
            part.select_people(set(part.table["person"][part.table["condition"] == condition]))
            for part in (training, test)
        ]
        forecasts.append(forecast_people(model, estimate_values(model, own_training), own_test))
    return pd.concat(forecasts)


def _format_estimate(estimate: tuple[float, float, float], decimals: int = 4) -> str:
    return "{0:.{3}f} [{1:.{3}f}, {2:.{3}f}]".format(*estimate, decimals)


@app.command("select")
def select_rules(directory: Path) -> None:
    """Print each candidate's cross-validated log likelihood per judgment, against the first's."""
    for name, candidates in _EXPERIMENTS.items():
        training, _ = _split_experiment(directory, name)
        folds = [training.split_people(FOLD_COUNT, _SELECTION_SEED, k) for k in range(FOLD_COUNT)]
        first = None
        for candidate in candidates:
            rows = pd.concat([_forecast_candidate(candidate, *fold) for fold in folds])
            rows = rows.sort_values(["person", "index"], ignore_index=True)
            first = rows if first is None else first
            gain = estimate_mean(rows["log_likelihood"] - first["log_likelihood"], rows["person"])
            rmse = np.sqrt(((rows["answer"] - rows["mean"]) ** 2).mean())
            print(name, *candidate, _format_estimate(gain), f"rmse {rmse:.4f}", flush=True)


@app.command("score")
def score_populations(directory: Path) -> None:
    """Fit each experiment's first candidate to the training people, and print the targets."""
    printers = {
        "triads": _print_triads,
        "ai-advice-cards": _print_cards,
        "consensus-independence": _print_consensus,
        "human-ai-loops": _print_faces,
    }
    for name, (candidate, *_) in _EXPERIMENTS.items():
        training, held_out = _split_experiment(directory, name)
        print(
            f"\n{name}: {len(training.people)} training and {len(held_out.people)} held-out people"
        )
        model = RuleModel(candidate.rule, None, candidate.values, training.has_verdicts)
        values = _print_parameters(model, training)
        if name == "consensus-independence":  # the default of `neglect`
            _print_parameters(RuleModel("neglect", None, {}, has_verdicts=True), training)
        rows = forecast_people(model, values, held_out)
        described = {candidate.rule: rows} | forecast_baselines(model, training, held_out)
        if name == "ai-advice-cards":
            answers = AnswerLikelihood(held_out, is_learning=False)
            training_answers = AnswerLikelihood(training, is_learning=False)
            rule = fit_linear_rule(training_answers, _RECOMPUTED_CARD_WEIGHTS)
            described["0.74, 0.36"] = describe_forecast(
                answers, forecast_linear_rule(answers, rule)
            )
        print(compare_forecasts(described).T.to_string(float_format="%.4f"))
        everyone = sim.read_judgments(directory / name)
        print("Held-out people, and the prediction for them:")
        printers[name](_attach_advice(rows, held_out, model), ["answer", "mean"])
        print("All people:", flush=True)
        all_rows = forecast_people(model, values, everyone)
        printers[name](_attach_advice(all_rows, everyone, model), ["answer"])


def _print_parameters(model: RuleModel, judgments: sim.Judgments) -> dict[str, float]:
    """Fit `model`, print its parameters, and return their values."""
    objective = Objective(model, judgments)
    optimum = maximize_likelihood(objective)
    print(describe_parameters(objective, optimum, DATA_SEED).to_string(float_format="%.4g"))
    return optimum.values


def _attach_advice(rows: pd.DataFrame, judgments: sim.Judgments, model: RuleModel) -> pd.DataFrame:
    """Add each judgment's `advice`, and its `position` among all of its person's judgments."""
    scored = AnswerLikelihood(judgments, model.kind == "learning").rows
    positions = judgments.table.groupby("person").cumcount()[scored.index]
    return rows.assign(advice=scored["advice"].to_numpy(), position=positions.to_numpy())


def _print_means(rows: pd.DataFrame, keys: list[str], columns: list[str]) -> None:
    for key, group in rows.groupby(keys):
        for column in columns:
            estimate = estimate_mean(group[column].astype(float), group["person"])
            print(" ", *key, column, _format_estimate(estimate))


def _print_triads(rows: pd.DataFrame, columns: list[str]) -> None:
    rows[columns] = 6 * rows[columns] - 3
    _print_means(rows[rows["position"] >= 2], ["condition"], columns)  # trials 4 to 10


def _print_cards(rows: pd.DataFrame, columns: list[str]) -> None:
    _print_means(rows.assign(group="all"), ["group"], ["is_unmoved", "is_switched"])


def _print_consensus(rows: pd.DataFrame, columns: list[str]) -> None:
    rows = rows[rows["condition"] != "contested"].copy()
    signs = np.sign([advice[0].log_odds for advice in rows["advice"]])
    for column in columns:
        rows[column] = 100 * signs * (rows[column] - rows["before"])
        means = rows.groupby("condition")[column].mean()
        print(f"  ratio of {column}: {means['dependent'] / means['independent']:.3f}")
    _print_means(rows, ["condition"], columns)


def _print_faces(rows: pd.DataFrame, columns: list[str]) -> None:
    phases = pd.cut(rows["position"], [-1, 149, 399, 449], labels=["alone", "early", "last 50"])
    _print_means(rows.assign(phase=phases)[phases != "early"], ["condition", "phase"], columns)


if __name__ == "__main__":
    app()
