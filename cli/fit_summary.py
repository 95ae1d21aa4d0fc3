"""The sentences and tables that describe a fit, in the terminal and in its report."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from relayloop.cli import terminal
from relayloop.cli.formatting import format_estimate_cell, format_estimate_inline, format_number
from relayloop.sim.fitting.fit import Fit
from relayloop.sim.fitting.parameters import RELIABILITY
from relayloop.sim.fitting.scoring import OBSERVED
from relayloop.sim.fitting.uncertainty import ESTIMATED, NO_EFFECT, NOT_IDENTIFIED

_FEW_HELD_OUT_PEOPLE = 30
_SCORE_TITLES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "log_likelihood": "Log likelihood",
    "unmoved": "Unmoved",
    "switched": "Switched sides",
}


def print_fit(fit: Fit) -> None:
    """Print the parameters, the held-out scores and the scenario keys of `fit`."""
    terminal.print_lines(describe_data(fit), *iter_parameter_notes(fit), "")
    terminal.print_table(build_parameter_table(fit))
    terminal.print_lines(describe_held_out_people(fit), "")
    terminal.print_table(build_score_table(fit))
    terminal.print_lines(*iter_comparisons(fit), "", format_scenario_keys(fit))


def describe_data(fit: Fit) -> str:
    """Return a sentence on what was fitted to what."""
    judgments = fit.judgments
    return (
        f"Fitted: the {fit.model.kind} rule {fit.model.rule_name}, to {len(judgments.table):,} "
        f"judgments by {len(judgments.people):,} people, on a scale of "
        f"{len(judgments.scale.answers)} answers."
    )


def describe_held_out_people(fit: Fit) -> str:
    """Return the caption of the scores."""
    person_count = fit.predictions["person"].nunique()
    caption = (
        f"Predicted: {len(fit.predictions):,} judgments by {person_count:,} held-out people, from "
        "parameters fitted to the others. Each score is per judgment, with its 95% interval."
    )
    if person_count < _FEW_HELD_OUT_PEOPLE:
        caption += " With so few people, another seed can change these scores much."
    return caption


def iter_parameter_notes(fit: Fit) -> Iterator[str]:
    """Yield a sentence for each estimate that cannot be taken at face value."""
    if not fit.has_converged:
        yield "The search did not converge, so these may not be the likeliest parameters."
    bounds = {item.key: (item.lower, item.upper) for item in fit.model.free_parameters}
    for key, row in fit.parameters.to_dict("index").items():
        if row["status"] == NO_EFFECT:
            yield f"{key} is not identified: near this fit it changes no prediction."
        elif row["status"] == NOT_IDENTIFIED and row["confounded_with"]:
            yield (
                f"{key} is not identified: it trades off with {row['confounded_with']}. Fix one "
                "of them with --set."
            )
        elif row["status"] == NOT_IDENTIFIED:
            yield f"{key} is not identified: these data allow most of its values."
        elif row["status"] == ESTIMATED and any(
            math.isclose(row["estimate"], bound, abs_tol=1e-6) for bound in bounds[str(key)]
        ):
            yield f"{key} is at the end of its range, where its interval is only approximate."


def iter_comparisons(fit: Fit) -> Iterator[str]:
    """Yield a sentence for each baseline, on the paired differences from the fitted rule."""
    for name, row in fit.scores.iloc[1:].drop(index=OBSERVED).to_dict("index").items():
        error = _compare_with_zero(row, "squared_error_gain", "lower", "higher")
        clauses = [f"the fitted rule's error is {error}"]
        if not math.isnan(row["log_likelihood_gain"]):
            direction = _compare_with_zero(row, "log_likelihood_gain", "higher", "lower")
            difference = format_estimate_inline(row, "log_likelihood_gain")
            clauses.append(f"its log likelihood is {direction}: {difference}")
        yield f"On held-out people, against the baseline {name!r}: {', and '.join(clauses)}."


def build_parameter_table(fit: Fit) -> pd.DataFrame:
    """Return the parameters as text. One that is not identified shows no estimate."""
    rows = []
    for key, row in fit.parameters.to_dict("index").items():
        estimate = interval = ""
        if row["status"] not in (NO_EFFECT, NOT_IDENTIFIED):
            estimate = format_number(row["estimate"])
        if row["status"] == ESTIMATED:
            interval = (
                f"{format_number(row['estimate_low'])} to {format_number(row['estimate_high'])}"
            )
        rows.append((key, estimate, interval, row["status"]))
    return pd.DataFrame(rows, columns=["Parameter", "Estimate", "95% interval", "Status"])


def build_score_table(fit: Fit) -> pd.DataFrame:
    """Return the held-out scores as text."""
    titles = dict(_SCORE_TITLES)
    scores = fit.scores
    if fit.model.kind == "learning":  # it predicts first answers, which cannot move
        del titles["unmoved"], titles["switched"]
        scores = scores.drop(index=OBSERVED)
    rows = [
        [name, *("" if math.isnan(row[key]) else format_estimate_cell(row, key) for key in titles)]
        for name, row in scores.to_dict("index").items()
    ]
    return pd.DataFrame(rows, columns=["Model", *titles.values()])


def format_scenario_keys(fit: Fit) -> str:
    """Return the TOML table of a group of humans who behave as fitted."""
    statuses = fit.parameters["status"]
    lines = ["[cast.people]", 'kind = "human"']
    for key, value in fit.group_keys.items():
        comment = f"  # {NOT_IDENTIFIED}" if statuses.get(key) == NOT_IDENTIFIED else ""
        lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}{comment}")
    if RELIABILITY in statuses and statuses[RELIABILITY] != NO_EFFECT:
        reliability = fit.parameters["estimate"][RELIABILITY]
        lines.append(f"# These hold for speakers who observe with reliability = {reliability:.4g}")
    return "\n".join(lines)


def _compare_with_zero(row: Mapping[Any, Any], column: str, positive: str, negative: str) -> str:
    if row[f"{column}_low"] > 0:
        return positive
    return negative if row[f"{column}_high"] < 0 else "not clearly different"
