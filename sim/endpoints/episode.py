"""Evaluate a finished episode: as a whole, by population and by group."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from relayloop.common.errors import InputError
from relayloop.sim.endpoints.crowd import compute_crowd_endpoints
from relayloop.sim.endpoints.definitions import HUMANS, MODELS
from relayloop.sim.endpoints.history import EpisodeHistory
from relayloop.sim.endpoints.loop import compute_loop_endpoints
from relayloop.sim.environment import Environment

EndpointFunction = Callable[[Any], object]
"""A user's endpoint. It takes the `FeedbackModel` at the end of an episode."""
Values = dict[str, Any]
"""One row of a table, by column. An endpoint that the episode does not define is NaN or absent."""


def evaluate_episode(
    model: Environment, history: EpisodeHistory, user_endpoints: Mapping[str, EndpointFunction]
) -> tuple[Values, list[Values]]:
    """Return the rows of `runs` and of `group_runs` for the episode that `model` is finishing.

    Parameters
    ----------
    model
        The model, in its last round.
    history
        All beliefs of the episode.
    user_endpoints
        The user's functions, by name.

    Raises
    ------
    InputError
        If a user's function returns anything but a finite number, NaN or None.
    """
    shared: Values = {
        "human_relays": model.log.relay_count,
        "reports_per_root": _compute_reports_per_root(model),
        "correct_cascade": _compute_correct_cascade(model),
    }
    for name, function in user_endpoints.items():
        shared[name] = _check_user_value(name, function(model))

    if not history.groups:
        return shared, []

    # A population of one group shares its history, and so its endpoints.
    histories = dict.fromkeys([*history.groups.values(), *history.populations.values()])
    loop_values = {beliefs: compute_loop_endpoints(model, beliefs) for beliefs in histories}
    crowd_values = {beliefs: compute_crowd_endpoints(model, beliefs) for beliefs in histories}
    group_rows = []
    for (group, kind, scorer), beliefs in history.groups.items():
        keys = {"group": group, "kind": kind, "model": scorer, "truth": model.world.truth}
        group_rows.append({**keys, **shared, **loop_values[beliefs], **crowd_values[beliefs]})
    populations = history.populations
    crowd_population = HUMANS if HUMANS in populations else MODELS
    loop_population = MODELS if MODELS in populations else HUMANS
    run_row = {
        "population": crowd_population,
        "loop_population": loop_population,
        "belief_checksum": populations[crowd_population].checksum,
        **shared,
        **loop_values[populations[loop_population]],
        **crowd_values[populations[crowd_population]],
    }
    return run_row, group_rows


def _check_user_value(name: str, value: object) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, Real | np.bool_) or math.isinf(value):
        raise InputError(f"endpoints.{name} must return a finite number or None, got {value!r:.60}")
    return float(value)


def _compute_reports_per_root(model: Environment) -> float:
    probe_count = 1 if model.settings.world.probe else 0
    root_count = len(model.ledger.true.roots) - probe_count
    return (model.ledger.message_count - probe_count) / root_count if root_count else math.nan


def _compute_correct_cascade(model: Environment) -> float:
    verdicts = model.ledger.verdict_outcomes
    return float(verdicts[-2:] == [model.world.truth] * 2) if verdicts else math.nan
