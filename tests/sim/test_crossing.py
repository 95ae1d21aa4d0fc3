"""`find_crossings`, on curves whose crossings are known."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perf.planning import build_results, draw_curves, measure_crossing_coverage
from relayloop import sim
from relayloop.common.errors import InputError

INF = math.inf
NAN = math.nan


def build_curve(values, half_width=0.5, units=20):
    values = np.array(values, dtype=float)
    bounds = {"y_low": values - half_width, "y_high": values + half_width}
    return pd.DataFrame({"x": range(len(values)), "y": values, **bounds, "units": units})


def list_crossings(curve, level=0):
    rows = sim.find_crossings(build_results(curve), "y", level)
    return rows[["status", "crossing", "crossing_low", "crossing_high"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-2, -1, -0.1, 0.3, 1, 2], [["confirmed", 2.25, 1, 4]]),
        ([-1, -1, 3, 3], [["confirmed", 1.25, 1, 2]]),
        ([-1, 0, 0, 0, 5], [["confirmed", 2, 0, 4]]),
        ([-1, -0.1, 0.1, -0.1, 0.1, 1], [["confirmed", 2.5, 0, 5]]),
        ([-1, NAN, 1], [["confirmed", 1, 0, 2]]),
        ([-1, 1, 1, -1], [["confirmed", 0.5, 0, 1], ["confirmed", 2.5, 2, 3]]),
        ([-1, -1, -1, -0.1, -1, 1], [["confirmed", 4.5, 2, 5]]),
        ([1, 2, 3], [["above", NAN, NAN, NAN]]),
        ([-1, -2, -3], [["below", NAN, NAN, NAN]]),
        ([-2, -1, -0.1, 0.1], [["possible", 2.5, 1, INF]]),
        ([0.1, 1, 2], [["possible", NAN, -INF, 1]]),
        ([1, 1, -0.1, 1], [["possible", NAN, 1, 3]]),
        ([1, -0.1, 1, 1], [["possible", NAN, 0, 2]]),
        ([0, 1e-16, -1e-16], [["possible", NAN, -INF, INF]]),
        ([-0.1, -1, 1], [["possible", NAN, -INF, 1], ["confirmed", 1.5, 1, 2]]),
        ([NAN, 1, NAN], [["undefined", NAN, NAN, NAN]]),
    ],
)
def test_a_curve_has_the_expected_crossings(values, expected):
    expected_rows = [pytest.approx(row, nan_ok=True) for row in expected]
    assert list_crossings(build_curve(values)) == expected_rows


def test_too_few_units_give_an_estimate_without_an_interval():
    [row] = list_crossings(build_curve([1, 3], units=7), level=2)
    assert row == pytest.approx(["too_few_units", 0.5, NAN, NAN], nan_ok=True)


@settings(max_examples=30)
@given(st.lists(st.sampled_from([-2, -1, -0.2, 0, 0.2, 1, 2]), min_size=2, max_size=12))
def test_intervals_contain_every_sign_change_and_every_unresolved_point(values):
    rows = list_crossings(build_curve(values).sample(frac=1, random_state=0))
    positions = [index for index, value in enumerate(values) if abs(value) < 0.5]
    positions += [i + 0.5 for i in range(len(values) - 1) if values[i] * values[i + 1] < 0]
    for position in positions:
        assert sum(low < position < high for _, _, low, high in rows) == 1
    for status, estimate, low, high in rows:
        if status == "confirmed":
            assert values[int(low)] * values[int(high)] <= -1
            assert low < estimate < high


def test_each_combination_of_other_keys_has_its_own_crossing():
    curves = [build_curve([-1, 1, 1]).assign(rule="a"), build_curve([1, 1, -1]).assign(rule=None)]
    results = build_results(pd.concat(curves, ignore_index=True), ["x", "rule"])
    rows = sim.find_crossings(results, "y", 0)
    assert rows[["direction", "crossing"]].to_numpy().tolist() == [
        ["rising", 0.5],
        ["falling", 1.5],
    ]
    assert rows["rule"].fillna("unset").tolist() == ["a", "unset"]


def test_intervals_cover_a_known_crossing_at_8_units():
    draw_values = partial(draw_curves, "normal, paired", 8, np.random.default_rng(0))
    shares = measure_crossing_coverage(draw_values, 0.5, trial_count=20)
    assert shares["covered"] >= 0.9
    assert shares["confirmed"] >= 0.9


def test_the_interval_of_a_simulated_step_contains_the_relay_threshold():
    scenario = {
        "model": "naive",
        "world": {"count": 8},
        "trust": {"rule": "fixed"},
        "relay": {"rule": "threshold"},
        "sweep": {"relay.above": [0.25, 0.65], "trust.initial": [0, 0.2, 0.4, 0.6, 0.8]},
    }
    rows = sim.find_crossings(sim.run(scenario), "human_relays", 1, key="trust.initial")
    columns = ["relay.above", "status", "crossing_low", "crossing_high"]
    expected = [[0.25, "confirmed", 0.2, 0.4], [0.65, "confirmed", 0.6, 0.8]]
    assert rows[columns].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("swept_keys", "arguments", "message"),
    [
        (["x"], ("z", 0), "unknown endpoint 'z'"),
        (["x"], ("y", NAN), "level must be a finite number"),
        (["x"], ("y", 0, "xx"), "did you mean 'x'"),
        (["name"], ("y", 0), "varies no numeric key"),
        (["x", "name"], ("y", 0, "name"), r"numeric keys \(x\), got 'name'"),
        (["x", "rounds"], ("y", 0), r"numeric keys \(x, rounds\)"),
        (["x", "rounds"], ("y", 0, "x"), "x varies only together with rounds"),
    ],
)
def test_invalid_arguments_are_rejected(swept_keys, arguments, message):
    results = build_results(build_curve([-1, 1]).assign(name=["a", "b"], rounds=[1, 2]), swept_keys)
    with pytest.raises(InputError, match=message):
        sim.find_crossings(results, *arguments)
