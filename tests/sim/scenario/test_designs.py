"""Ranges, lists and samples of conditions, and the contrasts between them."""

import numpy as np
import pytest
from scipy import stats

from relayloop import sim
from relayloop.bench import InputError

LOOP = {"model": "naive", "world": {"count": 4}}


def list_condition_values(design, key, overrides=None):
    study = sim.load_study(LOOP | design, overrides)
    return [condition.values[key] for condition in study.conditions]


@pytest.mark.parametrize(
    ("key", "value_range", "expected"),
    [
        ("trust.initial", {"from": 0, "to": 1, "step": 0.01}, [i / 100 for i in range(101)]),
        ("trust.initial", {"From": 0.1, "To": 0.7, "Count": 4}, [0.1, 0.3, 0.5, 0.7]),
        ("trust.memory", {"from": 0.01, "to": 1, "count": 3, "log": True}, [0.01, 0.1, 1.0]),
        ("rounds", {"from": 1, "to": 6, "step": 2}, [1, 3, 5]),
    ],
)
def test_a_range_expands_without_rounding_error(key, value_range, expected):
    assert list_condition_values({"sweep": {key: value_range}}, key) == expected


@pytest.mark.parametrize("method", ["lhs", "sobol"])
def test_a_sample_has_one_point_in_each_stratum_and_depends_on_the_seed(method):
    axes = {"trust": {"initial": {"from": 0, "to": 1}}, "rounds": [1, 2]}
    design = {"sample": {"method": method, "count": 16, **axes}}
    trust_values = list_condition_values(design, "trust.initial")
    assert sorted(int(16 * value) for value in trust_values) == list(range(16))
    assert sorted(list_condition_values(design, "rounds")) == [1] * 8 + [2] * 8
    assert list_condition_values(design, "trust.initial") == trust_values
    assert list_condition_values(design, "trust.initial", {"seed": 1}) != trust_values
    assert len(list_condition_values(design, "rounds", {"sample.count": 4})) == 4


def test_listed_conditions_cross_with_the_grid_and_report_their_defaults():
    conditions = [{"trust": {"rule": "fixed"}}, {"rounds": 1, "trust.initial": 0.9}]
    scenario = LOOP | {"conditions": conditions, "sweep": {"model": ["exact", "naive"]}}
    results = sim.run(scenario)
    columns = ["model", "trust.rule", "rounds", "trust.initial"]
    assert results.summary[columns].to_numpy().tolist()[2:] == [
        ["naive", "fixed", 3, 0.5],
        ["naive", "confidence", 1, 0.9],
    ]
    assert list(results.contrasts["factor"]) == ["model", "model", "conditions", "conditions"]
    overridden = sim.load_study(scenario, {"rounds": 2})
    assert {condition.scenario.rounds for condition in overridden.conditions} == {2}


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"sweep": {"rounds": {"from": 1, "to": 3}}}, "a `step` or a `count`"),
        ({"sweep": {"rounds": {"from": 3, "to": 1, "step": 1}}}, "above `from`"),
        ({"sweep": {"rounds": {"from": 1, "step": 1}}}, "to: this key is required"),
        ({"sweep": {"rounds": {"from": 0, "to": 1, "stop": 1}}}, "did you mean 'step'"),
        ({"sweep": {"rounds": {"from": 0, "to": 1, "step": 1e-300}}}, "the limit is 100,000"),
        ({"sample": {"method": "sobol", "count": 10, "rounds": [1]}}, "power of 2"),
        ({"sample": {"method": "lhs", "count": 10}}, "name what to sample"),
        ({"conditions": [{"rounds": 1}] * 2}, "listed twice"),
        ({"conditions": [{"rounds": 1}], "sweep": {"rounds": [2]}}, "varied in two"),
    ],
)
def test_an_invalid_design_is_rejected(design, message):
    with pytest.raises(InputError, match=message):
        sim.load_study(LOOP | design)


@pytest.mark.parametrize(("key", "paired_unit_count"), [("trust.initial", 300), ("seed", 0)])
def test_contrasts_match_the_scipy_bootstrap(key, paired_unit_count):
    results = sim.run(LOOP, {"world.count": 300, f"sweep.{key}": [0, 1]})
    [contrast] = results.contrasts.to_dict("records")
    baseline, treatment = (rows["feedback_drift"] for _, rows in results.runs.groupby("condition"))
    expected = stats.bootstrap(
        (treatment, baseline),
        lambda first, second, axis: np.mean(first, axis) - np.mean(second, axis),
        paired=paired_unit_count > 0,
        method="percentile",
        rng=0,
    )
    interval = [contrast["feedback_drift_low"], contrast["feedback_drift_high"]]
    tolerance = 0.25 * expected.standard_error
    assert contrast["feedback_drift"] == pytest.approx(treatment.mean() - baseline.mean())
    assert interval == pytest.approx(list(expected.confidence_interval), abs=tolerance)
    assert contrast["paired_units"] == paired_unit_count
    assert contrast[key] == 1
    assert contrast[f"baseline.{key}"] == 0
