"""The remedy `remedy.infer`, and the scenario `telephone`."""

import math

import pytest

from relayloop import bench, sim
from relayloop.bench.evidence.provenance import Provenance
from relayloop.common.errors import InputError
from relayloop.common.rng import KeyedRng
from tests.sim.scenario_builders import (
    MIXED_SCENARIO,
    compute_mean_endpoint,
    run_conditions,
    run_model,
)

SIMILAR_ACCOUNTS = {
    outcome: [f"I saw {thing} on the steel cables of the north tower{'!' * n}" for n in range(30)]
    for outcome, thing in [("yes", "deep rust"), ("no", "fresh paint")]
}


def replace_every_word(text, seed):
    rng = KeyedRng(seed)
    return " ".join("".join(rng.shuffle_items("bcdfghk")) for _ in text.split())


def measure_telephone(rewrite):
    """Return the lineage error with citations and then without, each without and with inference."""
    conditions = run_conditions("telephone", {"relay.rewrite": rewrite, "replicates": 4})
    return [compute_mean_endpoint(models, "lineage_error") for models in conditions]


def test_inference_undoes_the_harm_of_lost_citations_if_relays_are_copies():
    control, control_inferred, lost, inferred = measure_telephone("copy")
    assert lost > 2
    assert max(control, control_inferred, inferred) < lost / 10
    assert control == 0


def test_inference_undoes_nothing_if_relays_share_no_word_with_their_parents():
    _, _, lost, inferred = measure_telephone(replace_every_word)
    assert inferred == pytest.approx(lost, rel=0.1)


def test_independent_observations_in_the_same_words_are_merged_but_stay_apart_in_the_true_graph():
    scenario = {
        "rounds": 1,
        "world": {"reliability": 0.999, "probe": False},
        "cast": {
            "sources": {"kind": "source", "count": 3},
            "reader": {"kind": "human", "speaks": "belief", "belief": {"rule": "exact"}},
        },
        "wording": SIMILAR_ACCOUNTS,
        "remedy": {"infer": True},
    }
    results = sim.run(scenario)
    belief = results.beliefs.iloc[-1]
    assert abs(belief["log_odds"]) == pytest.approx(math.log(999))
    assert belief["reached_log_odds"] == pytest.approx(3 * belief["log_odds"])
    replay = results.load_replay(0)
    assert (len(replay.seen_graph.roots), len(replay.true_graph.roots)) == (1, 3)
    assert results.reports["true_cites"].iloc[-1].tolist() == ["R1", "R2", "R3"]
    assert not results.reports["posed"].any()


@pytest.mark.parametrize(
    "loss", [{"wording.text_only": True}, {"lineage.drop": 0.3, "lineage.pose": 0.3}]
)
def test_every_belief_matches_its_replayed_transcript_and_the_true_graph_is_kept(loss):
    overrides = {"wording": SIMILAR_ACCOUNTS, "remedy.infer": True, "replicates": 3} | loss
    results = sim.run(MIXED_SCENARIO, overrides)
    for run in range(3):
        replay = results.load_replay(run)
        for row in replay.beliefs.itertuples():
            transcript = replay.build_transcript(row.round, row.agent)
            assert bench.exact_log_odds(transcript) == pytest.approx(row.exact_log_odds)
        ledger = run_model(MIXED_SCENARIO, overrides, run).ledger
        assert any(message.report.cites != message.true_report.cites for message in ledger.messages)
        true_reports = [message.true_report for message in ledger.messages]
        expected = Provenance(ledger.true.context, true_reports)
        assert replay.true_graph.roots == expected.roots
        assert replay.true_graph.provenance.root_masks == expected.root_masks


def test_running_out_of_accounts_is_an_error_and_not_a_copy():
    overrides = {"relay.rewrite": "copy", "wording.text_only": True, "remedy.infer": True}
    with pytest.raises(InputError, match="more observations than the 1 accounts"):
        run_model("telephone", overrides | {"wording.yes": ["Rust."], "wording.no": ["Paint."]})
