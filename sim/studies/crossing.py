"""Where an endpoint crosses a level along a swept key, by inverting its pointwise intervals.

A point is a condition's estimate at one value of the key. Its side is +1 or -1 if its interval lies
wholly above or below the level, and otherwise 0.
"""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from relayloop.bench.metrics.definitions import FloatArray
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.sim.results.reader import Results
from relayloop.sim.studies.stored_estimates import (
    ROUNDING_TOLERANCE,
    check_endpoint,
    select_estimates,
)

_DRIFT_COMPANIONS = ("update_slope", "initial_mae")
"""A model that ignores all evidence has no drift, so these accompany `feedback_drift`."""


class _Crossing(NamedTuple):
    status: str
    direction: str | None = None
    crossing: float = math.nan
    crossing_low: float = math.nan
    crossing_high: float = math.nan


class _Run(NamedTuple):
    """Consecutive points on one side of the level. `first` and `last` are inclusive indices."""

    side: int
    first: int
    last: int


def find_crossings(
    results: Results, endpoint: str, level: float, key: str | None = None
) -> pd.DataFrame:
    """Estimate the values of a swept key at which `endpoint` crosses `level`, with 95% intervals.

    Parameters
    ----------
    results
        A study that sweeps or samples a numeric key.
    endpoint
        The name of an endpoint in its summary.
    level
        The value of the endpoint to locate.
    key
        The numeric key. It may be omitted if the study varies only one.

    Returns
    -------
    pandas.DataFrame
        One or more rows for each combination of the other varied keys, with those keys, `key`,
        `status`, `direction`, `crossing`, `crossing_low` and `crossing_high`. A bound is a swept
        value, or infinite where the interval leaves the swept range. Only the status `confirmed`
        establishes a crossing. docs/planning.md describes the other statuses and columns.

    Raises
    ------
    InputError
        If `level` is not finite, `endpoint` has no values, or `key` is not a numeric key that
        varies while the other keys are constant.
    """
    if not math.isfinite(level):
        raise InputError(f"level must be a finite number, got {level}")
    check_endpoint(results, endpoint)
    key = _select_key(results, key)
    other_keys = [name for name in _list_varied_keys(results) if name != key]
    summary = results.summary.dropna(subset=key)
    curves = [summary]
    if other_keys:
        curves = [curve for _, curve in summary.groupby(other_keys, sort=False, dropna=False)]
    if all(curve[key].nunique() < 2 for curve in curves):
        raise InputError(
            f"{key} varies only together with {', '.join(other_keys)}; list it under [sweep]"
        )
    rows = []
    for curve in curves:
        curve = curve.sort_values(key).drop_duplicates(key)  # a sample may repeat a condition
        points = select_estimates(results, curve, endpoint, curve["units"]) - level
        points = points.assign(position=curve[key]).dropna(subset="value")
        labels = {name: curve[name].iloc[0] for name in other_keys} | {"key": key}
        description = _describe_curve(curve, endpoint)
        rows += [labels | crossing._asdict() | description for crossing in _iter_crossings(points)]
    return pd.DataFrame(rows)


def _list_varied_keys(results: Results) -> list[str]:
    return [key for key, values in results.manifest.sweep.items() if len(values) > 1]


def _select_key(results: Results, key: str | None) -> str:
    """Return `key`, or by default the only varied numeric key. Raise `InputError` if invalid."""
    varied_keys = _list_varied_keys(results)
    numeric_keys = [name for name in varied_keys if results.summary[name].dtype.kind in "fi"]
    if not numeric_keys:
        raise InputError(f"{results.directory}: the study varies no numeric key; sweep one")
    if key is None and len(numeric_keys) == 1:
        return numeric_keys[0]
    if key in numeric_keys:
        return key
    if key is None or key in varied_keys:
        raise InputError(
            f"key must be one of the varied numeric keys ({', '.join(numeric_keys)}), got {key!r}"
        )
    raise make_unknown_name_error("varied numeric key", key, numeric_keys)


def _describe_curve(curve: pd.DataFrame, endpoint: str) -> dict[str, Any]:
    """Return the columns that all crossings of the summary rows `curve` share."""
    companions = _DRIFT_COMPANIONS if endpoint == "feedback_drift" else ()
    return {
        "min_value": curve[endpoint].min(),
        "max_value": curve[endpoint].max(),
        "points": curve[endpoint].count(),
        "min_units": curve["units"].min(),
        "failed": curve["failed"].sum(),
        **{f"mean_{name}": curve[name].mean() for name in companions},
    }


def _iter_crossings(points: pd.DataFrame) -> Iterator[_Crossing]:
    """Yield the crossings of zero by `points`, which are in ascending order of `position`."""
    if len(points) < 2:
        yield _Crossing("undefined")
        return
    positions, values, lows, highs = points[["position", "value", "low", "high"]].to_numpy(float).T
    if np.isnan(lows).all():
        yield _Crossing("too_few_units", *_interpolate_crossing(positions, values))
        return
    sides = (lows > ROUNDING_TOLERANCE).astype(int) - (highs < -ROUNDING_TOLERANCE)
    if sides[0] != 0 and (sides == sides[0]).all():
        yield _Crossing("above" if sides[0] > 0 else "below")
        return
    bounds = [-math.inf, *positions, math.inf]  # the point with index i is at bounds[i + 1]
    for status, before, after in _iter_brackets(sides.tolist()):
        window = slice(max(before, 0), after + 1)
        direction, estimate = _interpolate_crossing(positions[window], values[window])
        yield _Crossing(status, direction, estimate, bounds[before + 1], bounds[after + 1])


def _iter_brackets(sides: list[int]) -> Iterator[tuple[str, int, int]]:
    """Yield a status and the indices of two points between which the curve crosses, or may cross.

    The indices -1 and len(`sides`) are outside the swept range. The brackets cover everything but
    runs of points on one side. Of the runs between two changes of side, only the longest bounds a
    confirmed crossing, so that one wrong interval among many cannot narrow it.
    """
    runs = []
    for side, group in groupby(range(len(sides)), key=sides.__getitem__):
        indices = list(group)
        if side:
            runs.append(_Run(side, indices[0], indices[-1]))
    if not runs:
        yield "possible", -1, len(sides)
        return
    longest_runs = [
        max(same_side_runs, key=lambda run: run.last - run.first)
        for _, same_side_runs in groupby(runs, key=lambda run: run.side)
    ]
    if longest_runs[0].first > 0:
        yield "possible", runs[0].last if sides[0] else -1, longest_runs[0].first
    for previous, following in pairwise(longest_runs):
        yield "confirmed", previous.last, following.first
    if longest_runs[-1].last < len(sides) - 1:
        yield "possible", longest_runs[-1].last, runs[-1].first if sides[-1] else len(sides)


def _interpolate_crossing(positions: FloatArray, values: FloatArray) -> tuple[str | None, float]:
    """Return the direction and the median position of the sign changes of `values`.

    The result is (None, NaN) unless the first and last nonzero values have opposite signs.
    """
    indices = np.flatnonzero(np.abs(values) > ROUNDING_TOLERANCE)
    if len(indices) == 0 or values[indices[0]] * values[indices[-1]] > 0:
        return None, math.nan
    zeros = []
    for before, after in pairwise(indices):
        if values[before] * values[after] > 0:
            continue
        if after - before > 1:  # the points between them are at the level
            zeros.append((positions[before + 1] + positions[after - 1]) / 2)
        else:
            fraction = values[before] / (values[before] - values[after])
            zeros.append(positions[before] + fraction * (positions[after] - positions[before]))
    return "rising" if values[indices[0]] < 0 else "falling", float(np.median(zeros))
