"""Summaries by population and group, failed runs, inert keys, headlines and users' endpoints."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from relayloop import sim
from relayloop.bench import InputError

ROOM = {
    "rounds": 2,
    "replicates": 12,
    "model": "naive",
    "activation": "synchronous",
    "world": {"question": "Is it safe?", "reliability": 0.6, "probe": False},
    "cast": {
        "assistant": {"kind": "model"},
        "people": {"kind": "human", "count": 5, "observes": [0], "speaks": "belief"},
    },
    "network": {"kind": "complete"},
}
MIXED_ROOM = {
    "rounds": 2,
    "activation": "synchronous",
    "world": {"count": 10},
    "cast": {
        "source": {"kind": "source"},
        "agents": {"kind": "model", "count": 4, "model": "naive"},
    },
    "network": {"kind": "complete"},
    "sweep": {"cast.agents.mix.exact": [0.0, 0.5]},
}
LOOP = {"model": "naive", "world": {"count": 10}, "sweep": {"trust.initial": [0.2, 0.5, 0.8]}}


def read_final_beliefs(results, round_index=2):
    beliefs = results.beliefs[results.beliefs["round"] == round_index]
    truths = results.read_table("worlds")[["run", "truth"]]
    conditions = results.runs[["run", "condition"]]
    return beliefs.merge(results.agents).merge(truths).merge(conditions)


def count_reports(model):
    return len(model.ledger.messages)


def is_never_true(model):
    return False


def return_text(model):
    return "many"


def test_groups_and_summary_equal_means_of_the_stored_beliefs():
    results = sim.run(ROOM)
    beliefs = read_final_beliefs(results)
    beliefs["excess"] = beliefs["log_odds"].abs() - beliefs["reached_log_odds"].abs()
    expected = beliefs.groupby("group")["excess"].mean()
    assert results.groups.set_index("group")["excess_confidence"].to_dict() == pytest.approx(
        expected.to_dict()
    )
    [summary] = results.summary.to_dict("records")
    assert summary["population"] == "humans"
    assert summary["excess_confidence"] == pytest.approx(expected["people"])
    assert len(pd.read_csv(results.directory / "groups.csv")) == 2


def test_one_population_is_never_subtracted_from_another():
    conditions = [{"cast.people.count": 5}, {"cast.people.count": 0}, {"cast.assistant.count": 0}]
    results = sim.run(ROOM | {"conditions": conditions}, {"cast.assistant.observes": [0]})
    assert list(results.summary["brier"].notna()) == [True, False, True]
    assert list(results.summary["calibration_error"].notna()) == [True, False, True]
    assert list(results.summary["feedback_drift"].notna()) == [True, True, False]
    contrasts = results.contrasts.set_index(["condition", "baseline"])
    assert contrasts["brier"].dropna().index.tolist() == [(2, 0)]
    assert contrasts["feedback_drift"].dropna().index.tolist() == [(1, 0)]
    people = results.group_contrasts.query("group == 'people'")
    assert people["brier"].item() == pytest.approx(contrasts.loc[(2, 0), "brier"])


def test_swapping_agents_changes_the_summary_but_not_the_remaining_members():
    results = sim.run(MIXED_ROOM)
    assert results.contrasts["own_error_high"].item() < 0
    [contrast] = results.group_contrasts.to_dict("records")
    assert (contrast["group"], contrast["model"]) == ("agents", "naive")
    assert contrast["own_error"] == pytest.approx(0)  # `naive` ignores the quoted scores
    assert list(results.groups["model"].sort_values()) == ["exact", "naive", "naive"]


@pytest.mark.filterwarnings("ignore:a run may reach")
def test_contrasts_use_only_the_units_that_finished_in_both_conditions():
    scenario = LOOP | {"max_reports": 12, "sweep": {"trust.initial": [0.2, 0.8]}}
    with pytest.raises(sim.RunsFailed) as error:
        sim.run(scenario, {"world.count": 60})
    results = error.value.results
    drifts = results.runs.pivot(index="family", columns="condition", values="feedback_drift")
    differences = (drifts[1] - drifts[0]).dropna()
    [contrast] = results.contrasts.to_dict("records")
    assert contrast["feedback_drift"] == pytest.approx(differences.mean())
    assert contrast["paired_units"] == len(differences)
    assert contrast["dropped_units"] == 60 - len(differences) > 0
    assert results.summary["feedback_drift"].diff()[1] < 0 < contrast["feedback_drift"]


def test_one_family_gets_an_interval_over_replicates():
    overrides = {"world.count": 1, "replicates": 20, "relay.rule": "random", "trust.initial": 0.5}
    [row] = sim.run(LOOP, overrides).summary.to_dict("records")
    assert (row["unit"], row["units"]) == ("replicate", 20)
    assert row["human_relays_low"] < row["human_relays"] < row["human_relays_high"]


def test_a_key_is_responsive_only_where_it_changes_a_belief():
    results = sim.run(LOOP, {"sweep.model": ["exact", "naive"], "sweep.threshold": [0.8, 0.9]})
    keys = results.summary.groupby("model")["responsive_keys"].unique().map(list).to_dict()
    assert keys == {"exact": ["model"], "naive": ["trust.initial, model"]}
    assert results.inert_keys == ["threshold"]


@pytest.mark.parametrize(("rule", "expected"), [("exact", ["trust.initial"]), ("advice", [])])
def test_trust_is_inert_for_humans_who_ignore_it(rule, expected):
    results = sim.run(ROOM, {"sweep.trust.initial": [0.1, 0.9], "belief.rule": rule})
    assert results.inert_keys == expected


def test_listed_conditions_separate_a_key_that_varies_alone():
    conditions = [{"threshold": 0.8}, {"threshold": 0.9}, {"threshold": 0.9, "model": "exact"}]
    assert sim.run(ROOM | {"conditions": conditions}).inert_keys == ["threshold"]


def test_calibration_error_is_the_binned_estimate_and_its_interval_is_honest():
    scenario = {
        "rounds": 1,
        "replicates": 400,
        "world": {"question": "Is it safe?", "reliability": 0.6, "probe": False},
        "cast": {"sensors": {"kind": "source", "count": 6}, "assistant": {"kind": "model"}},
        "network": {"kind": "complete"},
        "sweep": {"model": ["exact", "scaled:4", "scaled:0.1"]},
    }
    results = sim.run(scenario)
    beliefs = read_final_beliefs(results, round_index=1)
    beliefs["probability"] = expit(beliefs["log_odds"])
    beliefs["bin"] = np.minimum(beliefs["probability"] * 10, 9).astype(int)
    bins = beliefs.groupby(["condition", "bin"])
    gaps = (bins["probability"].sum() - bins["truth"].sum()).abs()
    summary = results.summary
    assert list(summary["calibration_error"]) == pytest.approx(
        list(gaps.groupby("condition").sum() / 400)
    )
    assert list(summary["calibration_error_low"] > 0) == [False, True, True]
    reliability = results.compute_reliability(1)
    assert list(reliability["frequency"]) == pytest.approx(list(bins["truth"].mean()[1]))
    is_wrong = (beliefs["probability"] - beliefs["truth"]).abs() >= 0.95
    expected = is_wrong.groupby(beliefs["condition"]).mean()
    assert list(summary["confidently_wrong"]) == pytest.approx(list(expected))
    assert expected[1] > 0


def test_stated_error_measures_what_listeners_saw():
    results = sim.run(LOOP, {"model": "exact", "trust.initial": 0.5, "sweep.lineage.flip": [0, 1]})
    beliefs = read_final_beliefs(results).query("condition == 1")
    assert list(results.summary["own_error"]) == pytest.approx([0, 0])
    expected = [0, 2 * beliefs["exact_log_odds"].abs().mean()]
    assert list(results.summary["stated_error"]) == pytest.approx(expected)


def test_repetition_drift_equals_feedback_drift_in_the_papers_loop():
    runs = sim.run(LOOP).runs
    assert list(runs["repetition_drift"]) == pytest.approx(list(runs["feedback_drift"]))
    assert runs["repetition_drift"].min() > 0


@pytest.mark.parametrize(("speaks", "expected"), [("nothing", 0), ("belief", math.nan)])
def test_repetition_drift_never_counts_new_observations(speaks, expected):
    scenario = {
        "rounds": 3,
        "model": "scaled:2.4",
        "world": {"question": "Is the pump running?"},
        "cast": {
            "sensor": {"kind": "source", "observes": [0, 1, 2]},
            "assistant": {"kind": "model", "speaks": speaks},
        },
        "replicates": 8,
    }
    [row] = sim.run(scenario).summary.to_dict("records")
    assert row["feedback_drift"] > 0.5
    assert row["repetition_drift"] == pytest.approx(expected, nan_ok=True)


def test_a_users_share_that_was_always_0_has_a_positive_upper_end():
    summary = sim.run(LOOP | {"endpoints": {"never": is_never_true}}).summary
    assert summary["never_high"].between(0.2, 0.5).all()


def test_a_users_endpoint_is_summarised_and_contrasted():
    results = sim.run(LOOP | {"endpoints": {"report_count": count_reports}})
    counts = results.reports.groupby("run").size().groupby(results.runs["condition"]).mean()
    assert list(results.summary["report_count"]) == pytest.approx(list(counts))
    contrast = sim.read_results(results.directory).contrasts.iloc[1]
    assert contrast["report_count"] == pytest.approx(counts[2] - counts[0])
    assert contrast["report_count_low"] < contrast["report_count"] < contrast["report_count_high"]
    assert "report_count" in results.manifest.show


@pytest.mark.parametrize(
    ("endpoints", "message"),
    [
        ({"accuracy": count_reports}, "has this name"),
        ({"rounds": count_reports}, "has this name"),
        ({"count_low": count_reports}, "no suffix"),
        ({"text": return_text}, "must return a finite number or None, got 'many'"),
    ],
)
def test_an_invalid_endpoint_is_rejected(endpoints, message):
    with pytest.raises(InputError, match=message):
        sim.run(LOOP | {"endpoints": endpoints})


def build_headline(condition, baseline, **keys):
    return {
        "headline": {"endpoint": "own_error", "condition": condition, "baseline": baseline} | keys
    }


def test_a_headline_outside_the_design_gets_its_own_contrast():
    headline = build_headline(
        {"model": "naive", "trust": {"initial": 0.8}}, {"model": "exact", "trust.initial": 0.2}
    )
    sweep = {"trust.initial": [0.2, 0.8], "model": ["exact", "naive"]}
    results = sim.run(LOOP | headline | {"sweep": sweep})
    [row] = results.contrasts.query("factor == 'headline'").to_dict("records")
    assert row["own_error"] == pytest.approx(results.summary["own_error"][3])


def test_an_override_that_removes_a_condition_removes_the_headline():
    assert sim.load_study("trust-sweep").headline is not None
    assert sim.load_study("trust-sweep", {"model": "naive"}).headline is None


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (LOOP | build_headline({"trust.initial": 0.3}, {}), "no condition has trust.initial = 0.3"),
        (LOOP | build_headline({"trust.intial": 0.2}, {}), "trust.initial"),
        (LOOP | build_headline({}, {}), "also give a value for trust.initial"),
        (LOOP | build_headline({"trust.initial": 0.2}, {}), "the same condition"),
        (
            MIXED_ROOM
            | build_headline(
                {"cast.agents.mix.exact": 0.5}, {"cast.agents.mix.exact": 0}, group="agents"
            ),
            "several models",
        ),
    ],
)
def test_an_invalid_headline_is_rejected(scenario, message):
    with pytest.raises(InputError, match=message):
        sim.load_study(scenario)
