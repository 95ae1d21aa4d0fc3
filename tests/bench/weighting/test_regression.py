"""The intervals of the weighting study's slope and intercept."""

import numpy as np
import pandas as pd
import pytest

from relayloop.bench.weighting.grid import generate_cases
from relayloop.bench.weighting.regression import fit_regression


def build_replies(max_reports):
    """Return the `relays` cases of three domains, each in two orders, without `log_odds`."""
    cases = generate_cases("food", 0.55, 0, max_reports)
    margins = [2 * case.yes - case.observations for case in cases if case.format == "relays"]
    exact_log_odds = np.tile(margins, 3) * np.log(55 / 45)
    cases = pd.DataFrame({"exact_log_odds": exact_log_odds, "status": "valid"})
    return pd.concat([cases, cases]).reset_index(names="cluster")


@pytest.mark.parametrize("max_reports", [16, 64])
def test_the_slope_interval_covers_when_noise_grows_with_the_evidence(max_reports):
    replies = build_replies(max_reports)
    clusters = replies["cluster"].to_numpy()
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(300):
        case_slopes = rng.normal(0.6, 0.3, clusters.max() + 1)[clusters]
        fit = fit_regression(replies.assign(log_odds=case_slopes * replies["exact_log_odds"]))
        is_covered.append(fit["slope_low"] <= 0.6 <= fit["slope_high"])
    assert 0.92 <= np.mean(is_covered) < 0.995


def test_seven_cases_give_a_slope_but_no_interval():
    replies = build_replies(16).query("cluster < 7")
    fit = fit_regression(replies.assign(log_odds=2 * replies["exact_log_odds"]))
    assert fit["slope"] == pytest.approx(2)
    assert np.isnan([fit["slope_low"], fit["intercept_high"]]).all()
