"""Deduplicated runs against the same runs simulated one by one."""

from itertools import count

import pandas as pd
import pytest

from relayloop import sim
from relayloop.bench.metrics.definitions import Metric
from relayloop.sim.endpoints.definitions import ENDPOINTS
from relayloop.sim.endpoints.episode import evaluate_episode
from relayloop.sim.results.columns import TABLE_NAMES
from relayloop.sim.rules.belief import BELIEF_RULES
from relayloop.sim.rules.relay import RELAY_RULES
from relayloop.sim.rules.trust import TRUST_RULES
from relayloop.sim.studies import batch_runner, study

SCENARIO = {
    "rounds": 2,
    "model": "naive",
    "world": {"count": 2, "reveal": 1},
    "cast": {
        "sensor": {"kind": "source"},
        "assistant": {"kind": "model"},
        "relayer": {"kind": "human"},
        "voter": {"kind": "human", "speaks": "verdict", "observes": [0]},
    },
    "belief": {"rule": "exact"},
    "lineage": {"pose": 0.2},
    "sweep": {"trust.initial": [0.0, 0.3, 0.35, 1.0]},
}


@pytest.fixture
def compare_with_full_simulation(monkeypatch):
    """Returns a function that asserts equal tables, and returns the number of simulated runs."""

    def compare_tables(overrides):
        counter = count()

        def create_counted_model(*arguments, **options):
            next(counter)
            return sim.FeedbackModel(*arguments, **options)

        monkeypatch.setattr(batch_runner, "FeedbackModel", create_counted_model)
        results = sim.run(SCENARIO, overrides, out="deduplicated")
        simulated_count = next(counter)
        monkeypatch.setattr(study, "get_deduplication_key", lambda compiled: None)
        expected = sim.run(SCENARIO, overrides, out="full")
        assert next(counter) == simulated_count + 1 + len(expected.runs)
        for name in TABLE_NAMES:
            pd.testing.assert_frame_equal(
                results.read_table(name), expected.read_table(name), check_exact=True
            )
        return results, simulated_count

    return compare_tables


def test_every_registered_rule_and_endpoint_is_unchanged(compare_with_full_simulation, monkeypatch):
    monkeypatch.setattr(study.Study, "contrasts", [])  # thousands of rows that are not compared
    results, simulated_count = compare_with_full_simulation(
        {
            "sweep.trust.rule": list(TRUST_RULES),
            "sweep.relay.rule": list(RELAY_RULES),
            "sweep.belief.rule": list(BELIEF_RULES),
            "world.count": 1,
        }
    )
    assert simulated_count < len(results.runs) / 2
    undefined = {name for name in ENDPOINTS if results.groups[name].isna().all()}
    assert undefined == {"outside_training", "relay_free_error"}  # they need a language model


def test_equal_relay_counts_need_one_simulation_for_each_world(compare_with_full_simulation):
    _, simulated_count = compare_with_full_simulation({"relay.rule": "fixed"})
    assert simulated_count == 2


def test_a_new_built_in_rule_that_reads_trust_is_simulated(
    compare_with_full_simulation, monkeypatch
):
    def create_rule():
        return lambda mind: mind.trust_in("assistant") * mind.exact

    monkeypatch.setitem(BELIEF_RULES, "discounted", create_rule)
    overrides = {"relay.rule": "fixed", "belief.rule": "discounted"}
    results, simulated_count = compare_with_full_simulation(overrides)
    assert simulated_count == len(results.runs)
    assert results.summary["own_error"].nunique() == 4


def test_a_new_endpoint_that_reads_trust_is_simulated(compare_with_full_simulation, monkeypatch):
    def evaluate_with_trust(model, *arguments):
        run_row, group_rows = evaluate_episode(model, *arguments)
        return run_row | {"final_trust": model.log.trust.trust[-1]}, group_rows

    monkeypatch.setitem(ENDPOINTS, "final_trust", Metric("Final trust"))
    monkeypatch.setattr("relayloop.sim.model.evaluate_episode", evaluate_with_trust)
    results, _ = compare_with_full_simulation({"relay.rule": "fixed", "trust.rule": "fixed"})
    assert list(results.summary["final_trust"]) == list(results.summary["trust.initial"])


def test_an_error_in_a_replayed_rule_fails_only_that_run(monkeypatch):
    monkeypatch.setitem(TRUST_RULES, "growing", lambda: lambda trust, encounter: trust + 0.1)
    with pytest.raises(sim.RunsFailed) as error:
        sim.run(SCENARIO, {"relay.rule": "fixed", "trust.rule": "growing"})
    assert list(error.value.results.summary["failed"]) == [0, 0, 0, 2]


def test_a_key_that_is_set_to_its_default_prevents_deduplication():
    # A source observes in round 0 unless it has a `rate`.
    scenario = {
        "world": {"prior": 0.4},
        "belief": {"rule": "exact"},
        "cast": {"sensor": {"kind": "source"}, "reader": {"kind": "human"}},
        "conditions": [{"rounds": 3}, {"cast.sensor.rate": 0.0}],
    }
    reports = sim.run(scenario).reports
    assert list(reports["run"][reports["agent"] == "sensor"]) == [0]
