"""`plan_sample_size`, against actual samples and against the studies that it plans."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from perf.planning import LOOP_SCENARIO, build_results, summarize_samples
from relayloop import sim
from relayloop.common.errors import InputError


def compute_width(standard_deviation, unit_count):
    """Return the width of the interval of an actual sample with `standard_deviation`."""
    values = np.linspace(-1, 1, unit_count)
    [row] = summarize_samples([values * standard_deviation / values.std(ddof=1)]).to_dict("records")
    return row["y_high"] - row["y_low"]


def build_pilot(widths, units=20, **columns):
    half_widths = np.array(widths) / 2
    summary = pd.DataFrame({"y": 0.0, "y_low": -half_widths, "y_high": half_widths, "units": units})
    return build_results(summary.assign(**columns), swept_keys=())


@settings(max_examples=20)
@given(st.floats(0.1, 3), st.integers(8, 500), st.floats(0.2, 5))
def test_the_estimated_count_is_the_smallest_that_reaches_the_width(deviation, units, width):
    pilot = build_pilot([compute_width(deviation, units)], units)
    [row] = sim.plan_sample_size(pilot, "y", width).conditions.to_dict("records")
    count = row["estimated_count"]
    assert compute_width(deviation, count) <= width * (1 + 1e-9)
    assert count == 8 or compute_width(deviation, count - 1) > width * (1 - 1e-9)
    assert row["recommended_count"] >= count


def test_a_larger_pilot_needs_a_smaller_margin():
    units = [8, 30, 300]
    pilot = build_pilot([compute_width(1, count) for count in units], units)
    rows = sim.plan_sample_size(pilot, "y", 0.2).conditions
    normal_count = (2 * stats.norm.ppf(0.975) / 0.2) ** 2
    assert rows["estimated_count"].nunique() == 1
    assert normal_count < rows.loc[0, "estimated_count"] < 1.1 * normal_count
    assert (rows["recommended_count"].diff().dropna() < 0).all()


def test_failed_units_raise_the_count_in_proportion():
    rows = sim.plan_sample_size(build_pilot([1, 1], failed=[0, 20]), "y", 0.2).conditions
    assert rows.loc[1, "recommended_count"] == 2 * rows.loc[0, "recommended_count"]


def test_rows_without_a_usable_interval_have_a_status_and_no_count():
    pilot = build_pilot([1, 1e-15, 1, math.nan], units=[20, 20, 7, 20], y=[0, 0, 0, math.nan])
    plan = sim.plan_sample_size(pilot, "y", 0.2)
    rows = plan.conditions
    assert rows["status"].tolist() == ["planned", "no_variance", "too_few_units", "undefined"]
    assert rows["recommended_count"].isna().tolist() == [False, True, True, True]
    assert plan.condition_overrides == {"replicates": rows.loc[0, "recommended_count"]}
    assert plan.contrast_overrides == {}


def test_a_share_that_is_0_in_every_unit_has_no_count():
    pilot = build_results(summarize_samples([np.zeros(8)], bounds=(0, 1)), swept_keys=())
    assert sim.plan_sample_size(pilot, "y", 0.1).conditions["status"].tolist() == ["no_variance"]


def test_percentile_intervals_of_an_earlier_release_are_widened():
    values = np.random.default_rng(0).normal(size=8)
    bounds = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    pilot = build_pilot([bounds.high - bounds.low], units=8)
    del pilot.summary["unit"]
    [width] = sim.plan_sample_size(pilot, "y", 0.2).conditions["pilot_width"]
    assert width == pytest.approx(compute_width(values.std(ddof=1), 8), rel=0.05)


def test_the_planned_study_reaches_the_width_with_another_seed():
    scenario = LOOP_SCENARIO | {"sweep": {"trust.initial": [0.2, 0.8]}}
    plan = sim.plan_sample_size(sim.run(scenario, {"world.count": 30}), "feedback_drift", 0.8)
    assert list(plan.contrast_overrides) == ["world.count"]
    [row] = sim.run(scenario, plan.contrast_overrides | {"seed": 1}).contrasts.to_dict("records")
    assert 0.3 < row["feedback_drift_high"] - row["feedback_drift_low"] <= 0.8


def test_replicates_of_a_family_do_not_count_as_families():
    pilot = sim.run(LOOP_SCENARIO, {"world.count": 8, "replicates": 2, "relay.rule": "random"})
    [row] = sim.plan_sample_size(pilot, "feedback_drift", 1).conditions.to_dict("records")
    assert (row["key"], row["pilot_count"], row["pilot_units"]) == ("world.count", 8, 8)


def test_a_single_run_of_one_family_is_told_to_add_families():
    with pytest.raises(InputError, match=r"got 1; run it again with a larger world\.count"):
        sim.plan_sample_size(sim.run(LOOP_SCENARIO, {"world.count": 1}), "feedback_drift", 1)


@pytest.mark.parametrize(
    ("columns", "width", "message"),
    [
        ({}, 0, "width must be finite and above"),
        ({}, math.nan, "width must be finite and above"),
        ({"y": math.nan}, 1, "no condition has a value of the endpoint 'y'"),
        ({"units": 7}, 1, "at least 8 .* got 7; run it again with a larger replicates"),
    ],
)
def test_invalid_arguments_are_rejected(columns, width, message):
    with pytest.raises(InputError, match=message):
        sim.plan_sample_size(build_pilot([1], **columns), "y", width)
