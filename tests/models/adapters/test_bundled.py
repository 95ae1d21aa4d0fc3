import json
from pathlib import Path

import pandas as pd
import pytest

from relayloop import bench, sim
from relayloop.bench import InputError
from relayloop.bench.evidence.records import Calibration, EvidenceContext, Report
from relayloop.bench.scorer_description import describe_scorer
from relayloop.bench.training_ranges import REPEATS_FEATURE
from relayloop.cli.audit_summary import list_findings
from relayloop.cli.reports.terms import define_scorer
from relayloop.models import load_scorer
from relayloop.models.adapters.card import BUNDLED_ADAPTERS, find_adapter
from relayloop.sim.benchmarks.weighting import _create_specs
from relayloop.train import load_config
from tests.tiny_models import SMOLLM2_ID, compute_reference_scores

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def scorer():
    return load_scorer(adapter="bundled:lqet", cache=False)


def build_transcript(report_count, prior=0.3, text=None):
    context = EvidenceContext("Is the bridge closed today?", prior, {"Ava": Calibration(7, 3)})
    reports = [Report(str(i), "Ava", observed=(True,), text=text) for i in range(report_count)]
    return bench.Transcript.from_reports(context, reports)


@pytest.mark.parametrize("objective", ["task-only", "lqet"])
def test_the_pair_differs_only_in_the_objective_of_the_wide_preset(objective):
    expected = load_config("wide", {"objective": objective}).model_dump(mode="json")
    assert find_adapter(f"bundled:{objective}").card.config == expected


@pytest.mark.parametrize("objective", ["task-only", "lqet"])
def test_the_published_errors_match_the_stored_scores(objective):
    scores = pd.read_csv(ROOT / f"docs/accuracy/{objective}.csv")
    squared_errors = (scores["log_odds"] - scores["exact_log_odds"]) ** 2
    for rmse in squared_errors.groupby(scores["set"]).mean() ** 0.5:
        assert f" {rmse:.2f}" in (ROOT / "docs/agents.md").read_text("utf-8")


def test_lqet_matches_plain_peft_and_approximates_the_exact_log_odds(scorer, example):
    transcripts = [bench.parse_transcript(example), build_transcript(8)]
    prompts = map(bench.render, transcripts)
    peft_scores = compute_reference_scores(
        SMOLLM2_ID, prompts, ("Yes", "No"), BUNDLED_ADAPTERS["lqet"]
    )
    assert scorer.score(transcripts) == pytest.approx(peft_scores, abs=1e-3)
    assert peft_scores == pytest.approx(list(map(bench.exact_log_odds, transcripts)), abs=0.4)


def test_audit_gives_no_number_outside_the_ranges_and_names_the_value(scorer):
    transcripts = [
        build_transcript(1),
        build_transcript(1, prior=0.001),
        build_transcript(1, text="Walked past it this morning, and it was shut."),
    ]
    rows = bench.audit(transcripts, scorer)
    assert rows["model_log_odds"].notna().tolist() == [True, False, False]
    _, extreme_prior, free_wording = (
        " ".join(list_findings(row)) for row in rows.to_dict("records")
    )
    assert "`prior` is 0.001, outside 0.02 to 0.98" in extreme_prior
    assert "`own text`" in free_wording


def test_outcome_words_that_the_adapter_confuses_are_flagged_and_declined(scorer):
    transcripts = [
        bench.Transcript.from_reports(
            EvidenceContext("Is it so, or not?", 0.5, {"Ava": Calibration(7, 3)}, outcomes),
            [Report("R1", "Ava", observed=(True,))],
        )
        for outcomes in [("safe", "unsafe"), ("fertilized", "unfertilized")]
    ]
    assert [score.outside_training for score in scorer.try_score(transcripts)] == [False, True]
    accepted, declined = bench.audit(transcripts, scorer).to_dict("records")
    assert accepted["model_log_odds"] == pytest.approx(accepted["exact_log_odds"], abs=0.1)
    assert pd.isna(declined["model_log_odds"])
    assert "confuses the outcomes 'fertilized' and" in " ".join(list_findings(declined))


def test_a_card_in_format_1_gains_limits_and_a_range_of_repeats(tmp_path):
    source = BUNDLED_ADAPTERS["lqet"]
    for path in source.glob("adapter_*"):
        (tmp_path / path.name).symlink_to(path)
    fields = json.loads((source / "card.json").read_text())
    expected_limits = fields.pop("limits")
    del fields["accuracy"], fields["ranges"]["numbers"][REPEATS_FEATURE]
    (tmp_path / "card.json").write_text(json.dumps(fields | {"format": 1}))
    card = find_adapter(str(tmp_path)).card
    assert card.limits.model_dump() == expected_limits
    assert not card.ranges.find_violations(build_transcript(2))
    assert list(card.ranges.find_violations(build_transcript(8))) == [REPEATS_FEATURE]


def test_the_weighting_study_asks_an_adapter_that_only_scores_nothing_else():
    options = {"adapter": "bundled:lqet"}
    assert [spec.readout_class.name for spec in _create_specs(None, (), options)] == ["logits"]
    with pytest.raises(InputError, match="only scores"):
        sim.weighting(readouts=["logits", "choice"], **options)


def test_the_published_benchmark_rows_match_the_stored_evaluation():
    evaluation = bench.read_evaluation(ROOT / "docs/evaluations/bundled-lqet")
    assert evaluation.manifest.model.adapter_hash == find_adapter("bundled:lqet").compute_digest()
    metrics = evaluation.metrics.set_index(["set", "metric"])["value"]
    for name in ("iid", "shifts", "template"):
        cells = f"| {metrics[name, 'update_rmse']:.3f} | {metrics[name, 'relay_drift']:.3f} |"
        assert cells in (ROOT / "docs/agents.md").read_text("utf-8")


def test_reports_do_not_call_the_narrow_network_a_language_model(scorer):
    assert define_scorer(describe_scorer(scorer, "lqet")).startswith("A small network")
