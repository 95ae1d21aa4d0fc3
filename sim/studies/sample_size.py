"""The number of families or replicates that a target interval width needs, from a pilot study."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.common.errors import InputError
from relayloop.sim.results.reader import Results
from relayloop.sim.studies.stored_estimates import (
    ROUNDING_TOLERANCE,
    check_endpoint,
    compute_reference_width,
    select_estimates,
)

_ASSURANCE = 0.9
"""The probability with which the recommended count should reach the target width."""
_VARIANCE_DEGREES_PER_UNIT = 0.5
"""The degrees of freedom that a unit adds to a variance, 2 / (kurtosis - 1), at kurtosis 5."""
_MAX_UNIT_COUNT = 2**50


@dataclass(frozen=True)
class SampleSizePlan:
    """The result of `plan_sample_size`. docs/planning.md describes the columns of its tables."""

    conditions: pd.DataFrame
    """A row for each row of the pilot's summary."""
    contrasts: pd.DataFrame
    """A row for each row of the pilot's contrasts."""

    @property
    def condition_overrides(self) -> dict[str, int]:
        """The overrides for `run` that suffice for each condition that has a count."""
        return _build_overrides(self.conditions)

    @property
    def contrast_overrides(self) -> dict[str, int]:
        """The overrides for `run` that suffice for each contrast that has a count."""
        return _build_overrides(self.contrasts)


def plan_sample_size(pilot: Results, endpoint: str, width: float) -> SampleSizePlan:
    """Estimate how many families or replicates narrow the 95% intervals of `endpoint` to `width`.

    Parameters
    ----------
    pilot
        The results of a small study of the same scenario.
    endpoint
        The name of an endpoint in its summary.
    width
        The target for the upper bound minus the lower bound, in the endpoint's unit.

    Returns
    -------
    SampleSizePlan
        For each condition and contrast, the scenario `key` to set and two values for it.
        `estimated_count` takes the pilot's variance as exact, and so often misses `width`.
        `recommended_count` allows for the sampling error of the variance. Both allow for the
        pilot's share of failed units, and are missing unless `status` is `planned`.

    Raises
    ------
    InputError
        If `width` is not positive, `endpoint` has no values, or no condition has enough units.
    """
    if not ROUNDING_TOLERANCE < width < math.inf:
        raise InputError(f"width must be finite and above {ROUNDING_TOLERANCE:g}, got {width:g}")
    check_endpoint(pilot, endpoint)
    conditions = _build_condition_sizes(pilot)
    if conditions["pilot_units"].max() < MIN_UNIT_COUNT:
        raise InputError(
            f"{pilot.directory}: a pilot needs at least {MIN_UNIT_COUNT} finished families or "
            f"replicates in a condition, got {conditions['pilot_units'].max()}; run it again with "
            f"a larger {conditions['key'].iloc[0]}"
        )
    contrasts = _build_contrast_sizes(pilot, conditions)
    conditions = _add_status(pilot, pilot.summary, conditions, endpoint)
    contrasts = _add_status(pilot, pilot.contrasts, contrasts, endpoint)
    constant_conditions = set(conditions.index[conditions["status"] == "no_variance"])
    is_constant = contrasts[["condition", "baseline"]].isin(constant_conditions).all(axis=1)
    contrasts.loc[is_constant, "status"] = "no_variance"
    return SampleSizePlan(_add_counts(conditions, width), _add_counts(contrasts, width))


def has_one_family(pilot: Results) -> bool:
    """Return whether the first condition of `pilot` has exactly one benchmark family."""
    return bool(pilot.manifest.scenario["world"]["count"] == 1)


def _build_condition_sizes(pilot: Results) -> pd.DataFrame:
    """Return each condition's size `key`, its value `pilot_count`, and the finished units."""
    summary = pilot.summary
    replicates = summary.get("replicates", pilot.manifest.scenario["replicates"])
    unit = summary.get("unit", pilot.manifest.unit)
    # A single run of a single family may be deterministic, so it needs families, not replicates.
    is_family = (unit == "family") | ((summary["runs"] == 1) & has_one_family(pilot))
    return summary[["condition", *pilot.manifest.sweep]].assign(
        key=np.where(is_family, "world.count", "replicates"),
        pilot_count=np.where(is_family, summary["runs"] // replicates, summary["runs"]),
        pilot_units=summary["units"],
    )


def _build_contrast_sizes(pilot: Results, conditions: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `_build_condition_sizes` for each contrast of `pilot`."""
    swept_keys = list(pilot.manifest.sweep)
    baseline_keys = [f"baseline.{key}" for key in swept_keys]
    # `reindex` adds the columns that the empty table of release 0.1.0 lacks.
    contrasts = pilot.contrasts.reindex(
        columns=["factor", "condition", "baseline", *swept_keys, *baseline_keys, "paired_units"]
    )
    paired_units = contrasts.pop("paired_units")
    first, second = (
        conditions.loc[contrasts[side]].set_index(contrasts.index)
        for side in ("condition", "baseline")
    )
    # Conditions that share no unit, as when `seed` is swept, are compared unpaired.
    unpaired_units = np.minimum(first["pilot_units"], second["pilot_units"])
    units = paired_units.where(paired_units > 0, unpaired_units)
    return contrasts.assign(
        key=first["key"],
        pilot_count=np.minimum(first["pilot_count"], second["pilot_count"]),
        pilot_units=units.where(first["key"] == second["key"], 0),
    )


def _add_status(
    pilot: Results, table: pd.DataFrame, sizes: pd.DataFrame, endpoint: str
) -> pd.DataFrame:
    """Return `sizes` with the interval width and the status of each row of the pilot's `table`."""
    estimates = select_estimates(pilot, table, endpoint, sizes["pilot_units"])
    value, low, high = estimates["value"], estimates["low"], estimates["high"]
    # A share that is 0 or 1 in every unit has an interval on one side only.
    is_constant = np.minimum(value - low, high - value) <= ROUNDING_TOLERANCE
    status = np.select(
        [value.isna(), low.isna(), is_constant],
        ["undefined", "too_few_units", "no_variance"],
        default="planned",
    )
    return sizes.assign(pilot_width=high - low, status=status)


def _add_counts(table: pd.DataFrame, width: float) -> pd.DataFrame:
    """Return `table` with the two counts of each row whose status is `planned`."""
    plan = table.copy()
    rows = plan[plan["status"] == "planned"]
    for column, is_assured in {"estimated_count": False, "recommended_count": True}.items():
        counts = [_compute_count(row, width, is_assured) for row in rows.to_dict("records")]
        plan[column] = pd.Series(counts, rows.index, dtype="Int64")
    return plan


def _compute_count(row: dict[Any, Any], width: float, is_assured: bool) -> int:
    """Return the smallest value of `row["key"]` whose predicted interval is within `width`."""
    from scipy.special import fdtri  # slow to import

    pilot_units = int(row["pilot_units"])
    standard_deviation = row["pilot_width"] / compute_reference_width(pilot_units)

    def predict_width(unit_count: int) -> float:
        variance_ratio = 1.0
        if is_assured:  # the planned study's sample variance over the pilot's is F-distributed
            degrees = _VARIANCE_DEGREES_PER_UNIT * (np.array([unit_count, pilot_units]) - 1)
            variance_ratio = fdtri(degrees[0], degrees[1], _ASSURANCE)
        deviation: float = standard_deviation * math.sqrt(variance_ratio)
        return deviation * compute_reference_width(unit_count)

    upper_bound = MIN_UNIT_COUNT
    while upper_bound < _MAX_UNIT_COUNT and predict_width(upper_bound) > width:
        upper_bound *= 2
    unit_count = bisect_left(
        range(upper_bound), -width, lo=MIN_UNIT_COUNT, key=lambda count: -predict_width(count)
    )
    return math.ceil(unit_count * int(row["pilot_count"]) / pilot_units)


def _build_overrides(table: pd.DataFrame) -> dict[str, int]:
    counts = table.groupby("key")["recommended_count"].max().dropna()
    return {str(key): int(count) for key, count in counts.items()}
