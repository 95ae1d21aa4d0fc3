import math
import random
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from relayloop import bench
from relayloop.bench import InputError
from relayloop.cli.reports.echo import list_findings
from relayloop.sim.benchmarks.echo import measure_echoes
from tests import echo_pipelines
from tests.echo_pipelines import (
    compute_probability,
    count_all_votes,
    count_distinct_votes,
    count_twice,
    read_correctly,
)
from tests.mock_server import build_completion

SMALL = {"sets": 8, "echoes": 1}


@pytest.fixture
def plugin():
    shutil.copy(echo_pipelines.__file__, "planted.py")
    return "planted:count_twice"


def list_verdicts(study):
    return list(study.summary["verdict"])


def list_prompt_documents(prompt):
    return [line for line in prompt.splitlines() if line.startswith("[")]


@pytest.mark.parametrize(
    ("system", "worth", "response", "verdict"),
    [
        (count_twice, 1, 2, "counted"),
        (read_correctly, 0, 2, "ignored"),
        ("naive", 1, 4 * bench.logit(0.7), "counted"),
        ("exact", 0, 4 * bench.logit(0.7), "ignored"),
    ],
)
def test_a_double_counter_and_a_correct_reader_are_told_apart(system, worth, response, verdict):
    study = measure_echoes(system, sets=8)
    assert study.summary[["worth", "worth_low", "worth_high"]].to_numpy() == pytest.approx(worth)
    assert study.summary["response"].to_numpy() == pytest.approx(response)
    assert list_verdicts(study) == [verdict] * 4 + ["not judged"]


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda question, documents: 0.7,
        lambda question, documents: "Yes.",
        lambda question, documents: compute_probability(len(documents)),
        lambda question, documents: 1 - count_twice(question, documents),
        lambda question, documents: random.Random(str(documents)).random(),
    ],
    ids=["constant", "always yes", "length only", "inverted", "noise"],
)
def test_a_system_that_does_not_follow_evidence_gets_no_worth(pipeline):
    study = measure_echoes(pipeline, **SMALL)
    assert study.summary[["worth", "worth_low", "worth_high"]].isna().all(axis=None)
    assert list_verdicts(study) == ["no response"] * 5
    assert list_findings(study)[-1].endswith("no worth is given. This is not a pass.")


def test_a_saturating_system_with_a_preference_for_yes_gives_its_planted_worth():
    def count_half(question, documents):
        margin = (count_all_votes(documents) + count_distinct_votes(documents)) / 2
        return compute_probability(1 + 3 * math.tanh(margin / 2 + 0.5))

    summary = measure_echoes(count_half, sets=8).summary
    assert summary["worth"].to_numpy() == pytest.approx(0.5)
    assert (summary["echo_response"] / summary["response"] > 0.6).all()  # the linear ratio


@pytest.mark.parametrize(
    ("count_votes", "convert", "worth", "verdict"),
    [
        (count_all_votes, np.bool_, 1, "counted"),
        (
            count_distinct_votes,
            lambda is_yes: "**Yes**, 2 say so" if is_yes else "NO",
            0,
            "ignored",
        ),
    ],
)
def test_answers_of_yes_or_no_give_the_planted_worth(count_votes, convert, worth, verdict):
    study = measure_echoes(lambda question, documents: convert(count_votes(documents) > 0), sets=30)
    row = study.summary.iloc[0]
    assert (row["worth"], row["verdict"], row["scale"]) == (worth, verdict, "probability")
    # Over contrary counts 0 to 4, one observation wins once and ties once, and five always win.
    assert row["response"] == pytest.approx(1 - 1.5 / 5)
    assert row["worth_low"] < worth < row["worth_high"]


def test_a_set_is_omitted_only_for_the_cues_whose_replies_are_unusable():
    def refuse_copies(question, documents):
        texts = {document.partition(": ")[2] for document in documents}
        if "otters" in question and count_all_votes(documents) < 0:
            return None
        return count_twice(question, documents) if len(texts) == len(documents) else "No idea"

    summary = measure_echoes(refuse_copies, sets=9, echoes=2).summary.set_index("cue")
    assert list(summary["sets"]) == [8, 8, 0, 8, 8]
    assert summary.loc["copy", "verdict"] == "too few replies"
    assert summary["worth"].drop("copy").to_numpy() == pytest.approx(1)


def test_functions_that_differ_in_code_or_captured_values_are_different_studies():
    def scale_votes(slope, question, documents):
        return compute_probability(slope * count_all_votes(documents))

    studies = [measure_echoes(partial(scale_votes, slope), **SMALL) for slope in (1, 2, 1)]
    assert [study.summary["response"][0] for study in studies] == pytest.approx([1, 2, 1])
    assert studies[0].directory == studies[2].directory != studies[1].directory
    with pytest.raises(InputError, match="holds another study"):
        measure_echoes(read_correctly, out=studies[0].directory, **SMALL)


def test_editing_a_module_that_only_binds_arguments_starts_another_study():
    Path("library.py").write_text("def answer(value, question, documents):\n    return value")
    for value in (0.25, 0.75):
        Path("bound.py").write_text(
            f"import functools, library\nanswer = functools.partial(library.answer, {value})"
        )
        replies = measure_echoes("bound:answer", **SMALL).replies
        assert replies["log_odds"].to_numpy() == pytest.approx(bench.logit(value))


def test_an_interrupted_study_resumes_with_only_the_missing_sets():
    def fail_on_otters(question, documents):
        if "otters" in question and not Path("repaired").exists():
            raise TimeoutError("the index is offline")
        with Path("calls").open("a") as calls:
            calls.write(".")
        return count_twice(question, documents)

    with pytest.raises(InputError, match="'fail_on_otters' raised TimeoutError: the index is"):
        measure_echoes(fail_on_otters, out="study", **SMALL)
    Path("repaired").touch()
    study = measure_echoes(fail_on_otters, out="study", **SMALL)
    assert len(Path("calls").read_text()) == len(study.replies) == 8 * 14
    pd.testing.assert_frame_equal(bench.read_echo_study("study").summary, study.summary)


def test_shards_give_the_replies_of_one_process(plugin):
    assert not measure_echoes(plugin, out="shards", shard="1/2", **SMALL).finished
    study = measure_echoes(plugin, out="shards", shard="2/2", **SMALL)
    pd.testing.assert_frame_equal(study.replies, measure_echoes(count_twice, **SMALL).replies)


@pytest.mark.parametrize("readout", ["answer", "choice", "stated"])
def test_a_served_double_counter_is_found_with_each_readout(server, readout):
    def build_reply(prompt, request):
        probability = count_twice("", list_prompt_documents(prompt))
        labels = ("Yes", "No")
        if "Options:" in prompt:
            labels = ("A", "B") if "A) YES" in prompt else ("B", "A")
        logprobs = dict(zip(labels, np.log([probability, 1 - probability]), strict=True))
        return build_completion(logprobs, text=f"{probability:.6f}")

    server.responder = build_reply
    summary = measure_echoes("llama:latest", url=server.url, readout=readout, **SMALL).summary
    assert summary["worth"].to_numpy() == pytest.approx(1)
    assert summary["response"].to_numpy() == pytest.approx(0.5, abs=1e-4)


def test_a_local_model_is_scored_on_the_stored_documents(tiny):
    from tests.tiny_models import compute_reference_scores

    reply = measure_echoes(tiny(), **SMALL).replies.iloc[-1]
    lines = [f"[{number}] {text}" for number, text in enumerate(reply["documents"], 1)]
    instruction = "Instruction: Answer the question. Reply with only YES or NO."
    prompt = "\n".join([f"Question: {reply['question']}", "Documents:", *lines, instruction])
    assert [reply["log_odds"]] == pytest.approx(
        compute_reference_scores(tiny(), [prompt]), abs=1e-3
    )


async def answer_asynchronously(question, documents):
    return 0.5


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (None, {}, "give --model"),
        (None, {"adapter": "bundled:lqet"}, "scores only relayloop's own prompt format"),
        (None, {"adapter": "bundled:reader"}, "scores only relayloop's own prompt format"),
        ("some/model", {"readout": "read"}, "use answer, choice or stated"),
        (lambda prompt: 0.5, {}, r"must take \(question, documents\)"),
        (answer_asynchronously, {}, "asyncio.run"),
        (count_twice, {"readout": "stated"}, "`readout` is for language models"),
        (count_twice, {"workers": 2}, "module:name"),
        (count_twice, {"sets": 7}, "sets must be an integer from 8 to 1,200, got 7"),
        (count_twice, {"echoes": 9}, "echoes must be an integer from 1 to 8, got 9"),
    ],
)
def test_invalid_arguments_are_refused_before_anything_is_written(model, options, message):
    with pytest.raises(InputError, match=message):
        measure_echoes(model, **options)
    assert not Path("results").exists()


@pytest.mark.parametrize("reply", [1.5, -2, math.nan, {"answer": "yes"}])
def test_a_reply_of_the_wrong_type_or_range_stops_the_study(reply):
    with pytest.raises(InputError, match="return the probability of YES from 0 to 1"):
        measure_echoes(lambda question, documents: reply)


@pytest.mark.parametrize(
    ("reply", "finding"),
    [
        ("count_twice(question, documents)", "It counts echoes as evidence"),
        ("'<b>unsure'", "112 of 112 replies are unusable"),
    ],
)
def test_the_command_and_the_rebuilt_page_state_the_finding(relayloop, plugin, reply, finding):
    with Path("planted.py").open("a") as module:
        module.write(f"\ndef answer(question, documents):\n    return {reply}\n")
    options = ["--model", "planted:answer", "--sets", 8, "--echoes", 1, "--out", "study"]
    process = relayloop("bench", "echo", *options)
    assert finding in process.stdout, process.stderr
    page = Path("study/report.html")
    html = page.read_text()
    assert finding in html
    assert "<b>unsure" not in html
    if "counts" in finding:
        page.unlink()
        assert relayloop("report", "study").returncode == 0
        assert page.read_text() == html
