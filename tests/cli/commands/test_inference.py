import json
import shutil
from pathlib import Path

import pytest

from tests.mock_server import build_completion, build_exact_completion

FIRST_HAND_AUTHORS = ("Ava", "Maria Lopez", "Inspector Okafor", "Tom Birch", "Priya Shah")
INFER = ("--infer", "--lineage-only")


@pytest.fixture(autouse=True)
def _news(data):
    shutil.copy(data / "audit/news-raw.csv", "news.csv")


def respond_as_correct_reader(prompt, request):
    if not prompt.startswith("A post by"):
        return build_exact_completion(prompt, request)
    author = json.JSONDecoder().raw_decode(prompt.removeprefix("A post by "))[0]
    is_yes = author != "Cleo"
    if "themselves saw" in prompt:
        is_yes = author in FIRST_HAND_AUTHORS
    elif "If the post is right" in prompt:
        is_yes = author not in ("Ben", "Inspector Okafor", "Tom Birch")
    logprobs = {"Yes": -0.01, "No": -9.0} if is_yes else {"Yes": -9.0, "No": -0.01}
    return build_completion(logprobs, text="0.999" if is_yes else "0.001")


@pytest.mark.filterwarnings("error:on three test posts")
@pytest.mark.parametrize("readout", ["answer", "stated"])
def test_a_served_model_reads_the_posts(relayloop, server, readout):
    server.responder = respond_as_correct_reader
    options = ("--model", "m", "--url", server.url, "--readout", readout)
    result = json.loads(relayloop("audit", "news.csv", "--infer", "--json", *options).stdout)
    observations = {r["id"]: r for r in result["reports"] if r["kind"] == "observation"}
    stances = {key: report["yes_probability"] > 0.5 for key, report in observations.items()}
    assert stances == {"P1": True, "P10": False, "P11": False, "P12": True}
    assert result["reports"][2]["cites"] == ["P2"]
    assert result["probability_low"] <= result["probability"] == pytest.approx(0.3)


def test_inferred_lineage_is_never_called_exact(relayloop, server):
    server.responder = respond_as_correct_reader
    options = ("--infer", "--model", "m", "--url", server.url)
    text = relayloop("audit", "news.csv", *options, "--out", "out").stdout
    assert "Independent observations: about 4 (90% range" in text
    assert "Check first" in text
    text += relayloop("audit", "news.csv", *options, "--json").stdout
    text += relayloop("audit", "out/inferred.csv").stdout
    assert "not confirmed: 12" in text
    assert "exact" not in text


def test_corrections_are_never_overwritten(relayloop):
    command = ("audit", "news.csv", *INFER, "--out", "out")
    assert [relayloop(*command).returncode for _ in range(2)] == [0, 0]
    path = Path("out/inferred.csv")
    path.write_text(path.read_text().replace("P3,Radio Alder,P2", "P3,Radio Alder,P1"))
    for _ in range(2):
        process = relayloop(*command)
        assert process.returncode == 2
        assert "has been edited" in process.stderr
        assert relayloop("audit", path, *INFER, "--out", "out").returncode == 0
        assert "P3,Radio Alder,P1" in path.read_text()


def test_a_directory_of_other_files_is_rejected(relayloop):
    Path("out").mkdir()
    Path("out/inferred.csv").write_text("mine")
    assert relayloop("audit", "news.csv", *INFER, "--out", "out").returncode == 2
    assert Path("out/inferred.csv").read_text() == "mine"


def test_markup_in_a_post_stays_text(relayloop, markup_text):
    Path("news.csv").write_text(f'author,text\n"=Eve","{markup_text}"\n')
    assert relayloop("audit", "news.csv", *INFER, "--out", "out").returncode == 0
    assert "<img src=x" not in Path("out/report.html").read_text()
    table = Path("out/inferred.csv").read_text()
    assert ",'=Eve," in table
    relayloop("audit", "out/inferred.csv", *INFER, "--out", "out")
    assert Path("out/inferred.csv").read_text() == table


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lineage-only"], "needs --infer"),
        ([*INFER, "--model", "exact"], "uses no model"),
        (["--infer", "--model", "exact"], "needs a local or served language model"),
        (["--infer", "--dtype", "nf4"], "add --model"),
        (["--infer", "--reliability", "2"], "reliability must be"),
        (["--infer", "--question", " "], "--question is empty"),
    ],
)
def test_invalid_options_are_rejected(relayloop, options, message):
    process = relayloop("audit", "news.csv", *options)
    assert process.returncode == 2
    assert message in process.stderr
