import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from perf.echo_coverage import SYSTEMS, measure_coverage
from relayloop.bench.echo.worth import estimate_worth

UNBOUNDED = (-math.inf, math.inf)


def repeat_curve(curve):
    return np.tile(np.array(curve, dtype=float), (12, 1))


@settings(max_examples=25)
@given(st.lists(st.floats(0.01, 5), min_size=1, max_size=8), st.data())
def test_the_worth_does_not_depend_on_the_shape_of_the_response(steps, data):
    count = data.draw(st.integers(0, len(steps)))
    curves = repeat_curve(np.cumsum([-3, *steps]))
    estimate = estimate_worth(curves[:, count], curves, UNBOUNDED)
    assert estimate == pytest.approx([count / len(steps)] * 3)


@pytest.mark.parametrize("worth", [-0.7, 1 / 3, 2.5])
def test_a_linear_response_gives_any_worth_exactly(worth):
    curves = repeat_curve([0, 1, 2, 3, 4])
    assert estimate_worth(np.full(12, 4 * worth), curves, UNBOUNDED) == pytest.approx([worth] * 3)


def test_a_saturated_system_has_a_range_and_no_single_worth():
    curves = repeat_curve([0, 1, 2, 2, 2])
    estimate = estimate_worth(curves[:, -1], curves, UNBOUNDED)
    assert estimate == pytest.approx([math.nan, 0.5, 1], nan_ok=True)


@pytest.mark.parametrize("curve", [[1, 1, 1], [2, 1, 0], [0, 1e-15, 2e-15]])
def test_no_worth_is_given_unless_evidence_raises_the_belief(curve):
    assert np.isnan(estimate_worth(np.ones(12), repeat_curve(curve), UNBOUNDED)).all()


def test_the_interval_of_a_linear_response_converges_to_fiellers():
    count = 1000
    rng = np.random.default_rng(0)
    responses = rng.normal(1, 2, count)
    echoed = 0.4 * responses + rng.normal(0, 2, count)
    covariance = np.cov(echoed, responses) / count * stats.t.ppf(0.975, count - 1) ** 2
    coefficients = [
        responses.mean() ** 2 - covariance[1, 1],
        -2 * (echoed.mean() * responses.mean() - covariance[0, 1]),
        echoed.mean() ** 2 - covariance[0, 0],
    ]
    estimate = estimate_worth(echoed, np.outer(responses, [0, 0.5, 1]), UNBOUNDED)
    assert estimate.value == pytest.approx(echoed.mean() / responses.mean())
    assert estimate[1:] == pytest.approx(sorted(np.roots(coefficients)), abs=0.006)


@pytest.mark.parametrize("name", ["saturating", "yes or no"])
def test_intervals_cover_a_planted_worth(name):
    result = measure_coverage(SYSTEMS[name], worth=0.4, set_count=20, trial_count=60)
    assert result["reported"] > 0.9
    assert result["coverage"] >= 0.9
    assert result["width"] < 1
