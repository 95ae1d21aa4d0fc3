"""The evidence weighting study, on scorers whose slope is known."""

import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from relayloop import bench, sim
from relayloop.bench.weighting.censored import fit_lines
from relayloop.bench.weighting.grid import Case
from relayloop.common.errors import InputError
from tests.mock_server import build_completion

DOCS = Path(__file__).parents[3] / "docs"

# For a prompt that does not list its reports, the reply is ambiguous.
SCORER_SOURCE = """
import math
import re


def state_probability(prompt, slope: float = 1.0, digits: int = 99):
    reliability = float(re.search(r"known probability (0\\.\\d+)", prompt)[1])
    yes_label = re.search(r"Outcomes: (\\w+)", prompt)[1]
    outcomes = re.findall(r"independently: (\\w+)", prompt)
    if not outcomes:
        return "about half, or 0.7"
    yes_margin = 2 * outcomes.count(yes_label) - len(outcomes)
    exact_log_odds = yes_margin * math.log(reliability / (1 - reliability))
    return round(1 / (1 + math.exp(-slope * exact_log_odds)), digits)
"""


@pytest.fixture
def one_domain(monkeypatch):
    """Restricts the grid to one domain."""
    monkeypatch.setattr("relayloop.sim.benchmarks.weighting.TOPICS", ["food"])


@pytest.mark.parametrize("case_format", ["listed", "counts", "relays"])
@pytest.mark.parametrize(
    ("yes_count", "observation_count", "reliability", "expected"),
    [(3, 4, 0.55, 0.599), (48, 64, 0.55, 0.998), (12, 16, 0.52, 0.655)],
)
def test_exact_probabilities_match_the_paper(
    case_format, yes_count, observation_count, reliability, expected
):
    case = Case("food", reliability, case_format, observation_count, yes_count, 0)
    transcript = case.build_transcript(seed=17)
    assert round(bench.sigmoid(bench.exact_log_odds(transcript)), 3) == expected


@pytest.mark.parametrize(
    ("model", "slope", "intercept"),
    [("exact", 1, 0), ("scaled:0.6", 0.6, 0), ("Scaled:2.4,-1", 2.4, -1)],
)
def test_a_known_slope_and_intercept_are_recovered_at_every_reliability(model, slope, intercept):
    study = sim.weighting(model, shuffles=1)
    summary = pd.read_csv(study.directory / "summary.csv")
    assert summary.filter(like="slope").to_numpy() == pytest.approx(np.full((9, 3), slope))
    assert list(summary["intercept"]) == pytest.approx([intercept] * 9, abs=1e-9)
    assert study.replies["exact_log_odds"].max() == pytest.approx(32 * math.log(7 / 3))


def test_only_the_relays_format_distinguishes_the_naive_scorer():
    slopes = sim.weighting("naive", shuffles=1).summary.groupby("format")["slope"].mean()
    assert dict(slopes) == pytest.approx({"listed": 1, "counts": 1, "relays": 4})


@pytest.mark.usefixtures("blank_figures")
def test_decisions_and_errors_match_the_closed_form_at_each_cutoff(relayloop):
    yes_margins = np.array([2, 2, 4, 4, 8, 8, 16, 16, 32])
    exact_log_odds = yes_margins * math.log(55 / 45)
    topic_count = 3
    for cutoff in (0.95, 0.7):
        arguments = ["--model", "scaled:0.6", "--shuffles", 1, "--cutoff", cutoff, "--out", "out"]
        assert relayloop("bench", "weighting", *arguments).returncode == 0
        rows = pd.read_csv("out/summary.csv").query("format == 'listed' and reliability == 0.55")
        threshold = math.log(cutoff / (1 - cutoff))
        is_above = exact_log_odds >= threshold
        is_missed = is_above & (0.6 * exact_log_odds < threshold)
        expected = {
            "misses": topic_count * sum(is_missed),
            "exact_above": topic_count * sum(is_above),
            "false_alarms": 0,
        }
        assert rows[list(expected)].to_dict("records") == [expected]
    errors = bench.read_weighting("out").errors.set_index(["format", "reliability", "reports"])
    error = errors.loc[("listed", 0.7, 64), "log_odds_error"]
    assert error == pytest.approx(-0.4 * 24 * math.log(7 / 3))


@pytest.mark.parametrize(("slope", "digits"), [(2.4, 99), (2.4, 3), (0.6, 3)])
def test_stated_certainty_is_censored_and_unusable_replies_are_counted(slope, digits):
    Path("custom.py").write_text(SCORER_SOURCE)
    study = sim.weighting(
        "custom:state_probability", readout="probability", slope=slope, digits=digits, shuffles=1
    )
    listed = study.summary.query("format == 'listed'")
    counts = study.summary.query("format == 'counts'")
    assert list(listed["slope"]) == pytest.approx([slope] * 3, rel=0.02)
    assert listed["censored"].sum() > 0
    assert list(counts["ambiguous"]) == list(counts["replies"])
    assert counts["slope"].isna().all()
    assert study.errors["log_odds_error"].isna().sum() > 15


def test_the_censored_fit_maximizes_the_likelihood():
    rng = np.random.default_rng(5)
    x = rng.uniform(-6, 6, 300)
    latent = 2.4 * x + 0.5 + rng.normal(0, 2, 300)
    y = latent.clip(-5, 5)
    censored_side = np.sign(latent) * (np.abs(latent) > 5)
    weight_rows = np.stack([np.ones(300), rng.poisson(1, 300)])

    def compute_negative_log_likelihood(parameters, weights):
        slope, intercept, log_scale = parameters
        normal = stats.norm(slope * x + intercept, np.exp(log_scale))
        log_likelihoods = np.select(
            [censored_side > 0, censored_side < 0],
            [normal.logsf(y), normal.logcdf(y)],
            default=normal.logpdf(y),
        )
        return -weights @ log_likelihoods

    lines = fit_lines(x, y, censored_side, weight_rows)
    for line, weights in zip(lines, weight_rows, strict=True):
        optimum = optimize.minimize(compute_negative_log_likelihood, [1, 0, 0], weights)
        assert line == pytest.approx(optimum.x[:2], abs=1e-3)
    least_squares_slope = np.polyfit(x, y, 1)[0]
    assert least_squares_slope < 1.5
    assert 2.1 < lines[-1][0] < 2.7


def test_a_language_model_is_scored_with_every_default_readout(tiny, relayloop, one_domain):
    process = relayloop("bench", "weighting", "--model", tiny(), "--quick", "--out", "out")
    study = bench.read_weighting("out")
    assert list(study.accuracy["readout"]) == ["answer", "choice", "stated", "question"]
    stated = study.summary.query("readout == 'stated'")
    assert (stated["invalid"] + stated["ambiguous"]).sum() == stated["replies"].sum()
    assert "stated: 87 replies are unusable" in process.stdout


def test_a_mean_can_be_correct_where_one_domain_misses():
    Path("by_domain.py").write_text(
        "def state_probability(prompt):\n    return 0.9 if 'kettle' in prompt else 1\n"
    )
    study = sim.weighting("by_domain:state_probability", readout="probability", quick=True)
    means = pd.read_csv(study.directory / "means.csv")
    assert means["mean_probability"].to_numpy() == pytest.approx(2.9 / 3)
    assert list(means["false_alarm"]) == list(means["exact_probability"] < 0.95)
    # At reliability 0.7, 6 of 8, 10 of 16 and 12 of 16 exceed 0.95. The other 10 cells do not.
    row = study.summary.query("format == 'listed' and reliability == 0.7").iloc[0]
    assert list(row[["misses", "exact_above", "false_alarms", "exact_below"]]) == [3, 9, 20, 30]
    assert list(row.filter(like="mean_")) == [0, 3, 10, 10]
    stricter = bench.read_weighting(study.directory, cutoff=0.97).means
    assert list(stricter["miss"]) == list(stricter["exact_probability"] >= 0.97)


def test_reading_is_checked_on_each_listed_report_within_its_case(server, one_domain):
    def misread_fourth_report(prompt, request):
        log_odds = bench.calculate(prompt)
        if match := re.search(r"Does R(\d+) favor YES", prompt):
            word = re.search(rf"\[R{match[1]}\] .*: (\w+)\.", prompt)[1]
            is_yes = f"{word} means YES" in prompt
            is_misread = match[1] == "4" and "[R16]" in prompt
            log_odds = 1 if is_yes != is_misread else -1
        return build_completion({"Yes": log_odds / 2 - 20, "No": -log_odds / 2 - 20})

    server.responder = misread_fourth_report
    study = sim.weighting("mock", url=server.url, readouts=["logits"], quick=True, cache=False)
    # Each of 3 reliabilities has 3 cases of 4 reports, 5 of 8 and 5 of 16.
    report_count = 3 * (3 * 4 + 5 * 8 + 5 * 16)
    columns = ["readout", "reports", "correct", "cases", "recovered"]
    assert study.accuracy[columns].to_numpy().tolist() == [
        ["logits", report_count, report_count, 3 * 13, 3 * 13],
        ["question", report_count, report_count - 3 * 5, 3 * 13, 3 * 8],
    ]


@pytest.mark.usefixtures("blank_figures")
def test_the_documented_function_has_its_slope_in_every_format(relayloop):
    page = (DOCS / "weighting.md").read_text("utf-8")
    Path("my_service.py").write_text(re.search(r"# my_service.py\n(.*?)```", page, re.DOTALL)[1])
    command = re.search(r"^relayloop (bench weighting --model my_service.*)", page, re.MULTILINE)[1]
    process = relayloop(*command.split())
    assert process.returncode == 0, process.stderr
    study = bench.read_weighting("results/mine")
    assert list(study.summary["slope"]) == pytest.approx([0.5] * 9)
    assert set(study.replies["status"]) == {"valid"}
    assert list(study.accuracy["accuracy"]) == [1]


@pytest.mark.parametrize("cutoff", [0, 1, -0.5, 95, math.nan])
def test_read_weighting_rejects_a_cutoff_that_is_not_a_probability(cutoff):
    with pytest.raises(InputError, match="cutoff must be strictly between 0 and 1"):
        bench.read_weighting(DOCS / "evaluations/weighting-base", cutoff)


def test_a_study_of_the_first_grid_opens_whole_and_its_report_says_so(relayloop):
    shutil.copytree(DOCS / "evaluations/weighting-lqet", "old")
    study = bench.read_weighting("old")
    for name in ("summary", "accuracy"):
        stored = pd.read_csv(f"old/{name}.csv")
        stored = stored.drop(columns=stored.filter(regex="_(low|high)$").columns)
        pd.testing.assert_frame_equal(getattr(study, name)[stored.columns], stored)
    assert relayloop("report", "old").returncode == 0
    assert "This study used grid version 1" in Path("old/report.html").read_text("utf-8")


def test_a_study_of_the_first_grid_is_not_resumed():
    # The hash that grid version 1 had for `bench weighting --model scaled:2.4`.
    manifest = {"format": 1, "kind": "weighting study", "study": "34555296d315e69b"}
    shutil.copytree(DOCS / "evaluations/weighting-base", "old")
    Path("old/manifest.json").write_text(json.dumps(manifest | {"finished": False}))
    with pytest.raises(InputError, match="holds another study"):
        sim.weighting("scaled:2.4", out="old")
