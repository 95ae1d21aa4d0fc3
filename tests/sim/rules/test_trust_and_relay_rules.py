"""Trust and relay rules against their formulas, for one human who hears one source."""

import numpy as np
import pytest

from relayloop import sim
from tests.sim.scenario_builders import build_chain_scenario


def run_with_rules(trust, relay=None, **overrides):
    """Run 3 rounds with an observation in each. Every one has the confidence 2 * 0.8 - 1."""
    group = {"kind": "human", "trust": {"initial": 0.2, **trust}, "relay": relay or {}}
    return sim.run(build_chain_scenario(group, rounds=3), {"cast.source.rate": 1.0, **overrides})


def list_observed_outcomes(results):
    return [observed == ["yes"] for observed in results.reports["observed"].map(list) if observed]


def test_asymmetric_trust_rises_at_the_gain_rate_and_crosses_the_relay_threshold():
    relay = {"rule": "threshold", "above": 0.45, "count": 2}
    rows = run_with_rules({"rule": "asymmetric", "gain": 0.5}, relay).trust
    assert list(rows["trust"]) == pytest.approx([0.4, 0.5, 0.55])
    assert list(rows["relays"]) == [0, 2, 2]


def test_asymmetric_trust_falls_at_the_loss_rate():
    rows = run_with_rules({"rule": "asymmetric", "loss": 0.25, "initial": 1.0}).trust
    assert list(rows["trust"]) == pytest.approx([0.9, 0.825, 0.76875])


@pytest.mark.parametrize("seed", range(4))
def test_beta_trust_is_the_posterior_mean_of_the_revealed_verdicts(seed):
    results = run_with_rules({"rule": "beta"}, seed=seed, **{"world.reveal": 1})
    is_correct = np.equal(list_observed_outcomes(results), results.read_table("worlds")["truth"][0])
    expected = [0.2, (0.4 + sum(is_correct[:2])) / 4, (0.4 + sum(is_correct)) / 5]
    assert list(results.trust["trust"]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_agreement_trust_is_one_minus_the_distance_between_beliefs(seed):
    results = run_with_rules(
        {"rule": "agreement", "memory": 0.0}, seed=seed, **{"belief.rule": "exact"}
    )
    first, second, _ = list_observed_outcomes(results)
    expected = [0.7, 1.0 if first == second else 0.4]
    assert list(results.trust["trust"][:2]) == pytest.approx(expected)


def test_the_mean_number_of_random_relays_is_trust_times_most():
    relay = {"rule": "random", "most": 10}
    rows = run_with_rules({"rule": "fixed"}, relay, replicates=100, rounds=1).trust
    assert rows["relays"].mean() == pytest.approx(2, abs=0.4)
