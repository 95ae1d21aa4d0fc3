import shutil
import socket
import subprocess
import time
from collections import Counter
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import pytest

from relayloop import bench, sim
from relayloop.bench import InputError
from relayloop.bench.scorer import Failure
from relayloop.common.errors import BackendUnavailableError
from relayloop.models import cached_scores, load_scorer
from tests.mock_server import build_completion, build_exact_completion
from tests.tiny_models import SMOLLM2_ID

VIEWS = list(bench.draw_families("validation", 1)[0].views().values())
EXACT_SCORES = [bench.exact_log_odds(view) for view in VIEWS]
INSTRUCTION = "Instruction: Answer the question. Reply with only Yes or No."


def wait_until_healthy(health_url, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            urlopen(health_url).close()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


@pytest.fixture
def llama_server_url():
    from perf.gguf_file import write_gguf

    if not shutil.which("llama-server"):
        pytest.skip("needs llama.cpp's llama-server on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    gguf_path = write_gguf(SMOLLM2_ID, Path("model.gguf"))
    command = f"llama-server -m {gguf_path} --host 127.0.0.1 --port {port} -c 2048 -np 1 --jinja"
    with subprocess.Popen(command.split(), stderr=subprocess.DEVNULL) as process:
        try:
            wait_until_healthy(f"http://127.0.0.1:{port}/health")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
    gguf_path.unlink()


def test_llama_cpp_agrees_with_the_local_engine(llama_server_url):
    served = load_scorer("smol", url=llama_server_url, concurrency=1)
    local = load_scorer(SMOLLM2_ID)
    assert served.model.labels == local.model.labels
    pairs = zip(served.score(VIEWS), local.score(VIEWS), strict=True)
    max_difference = max(abs(served_score - local_score) for served_score, local_score in pairs)
    print("maximum difference", max_difference)
    assert max_difference < 0.05
    probabilities = [scorer.describe()["label_probability"] for scorer in (served, local)]
    assert probabilities[0] == pytest.approx(probabilities[1], abs=0.01)
    assert probabilities[0] > 0.5
    [too_long] = served.model.score_labels(["word " * 3000], served.model.labels)
    assert "exceeds the available context size" in too_long.error.message


def test_each_prompt_is_sent_once_in_sorted_order_within_the_concurrency_limit(server):
    scorer = load_scorer("org/model:latest", url=server.url, concurrency=1)
    server.requests.clear()
    assert scorer.score(VIEWS) == pytest.approx(EXACT_SCORES)
    sent_prompts = [request["messages"][0]["content"] for request, _ in server.requests]
    assert sent_prompts == sorted({bench.render(view, INSTRUCTION) for view in VIEWS})
    assert {request["model"] for request, _ in server.requests} == {"org/model:latest"}
    server.delay_seconds = 0.05
    concurrent_scorer = load_scorer("m", url=server.url, concurrency=3)
    assert concurrent_scorer.score(VIEWS) == pytest.approx(EXACT_SCORES)
    assert server.peak_concurrency == 3


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ((429, {"error": "slow down"}), "HTTP 429.*slow down"),
        ((500, b"first line\nout of memory"), "HTTP 500.*out of memory"),
        ("timeout", "timed out"),
        ({"error": {"code": 502, "message": "provider is down"}}, "HTTP 200.*provider is down"),
        ({"choices": [{"error": {"message": "disconnected"}}]}, "HTTP 200.*disconnected"),
        (build_completion({"Yes": -1.0, "No": -1.0}, finish_reason="error"), "'error'"),
        (build_completion({"Yes": -1.0, "No": -1.0}, finish_reason="abort"), "'abort'"),
        (build_completion(finish_reason="insufficient_system_resource"), "insufficient"),
        (build_completion({"Yes": "-1", "No": -1.0}), "not a chat completion"),
        ({"choices": []}, "not a chat completion"),
        (b"<html>", "not a chat completion: <html>"),
    ],
)
def test_a_transient_error_is_retried_and_a_persistent_one_is_raised(server, fault, reason):
    attempt_counts = Counter()

    def respond_with_faults(prompt, request, fault_count):
        attempt_counts[prompt] += 1
        if attempt_counts[prompt] > fault_count:
            return build_exact_completion(prompt, request)
        if fault == "timeout":
            time.sleep(1)
            return {}
        return fault

    scorer = load_scorer("m", url=server.url, retries=1, timeout=0.5)
    server.responder = partial(respond_with_faults, fault_count=1)
    assert scorer.score(VIEWS[:1]) == pytest.approx(EXACT_SCORES[:1])
    server.responder = partial(respond_with_faults, fault_count=99)
    with pytest.raises(BackendUnavailableError, match=f"failed after 2 attempts.*{reason}"):
        scorer.score(VIEWS[1:2])
    assert list(attempt_counts.values()) == [2, 2]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (build_completion({"Yes": -1.0}), "'No' is not among"),
        (build_completion({"Yes": -1.0, "No": -9999.0}), "'No' is not among"),
        (build_completion({"Yes": None, "No": -1.0}), "'Yes' is not among"),
        (build_completion({"Yes": float("nan"), "No": -1.0}), "'Yes' is not among"),
        (build_completion({" Yes": -1.0, "No": -1.0}), "'Yes' is not among"),
        ({"choices": [{"message": {"content": "Yes"}}]}, "no log-probabilities"),
        ((400, {"error": "too long"}), "refused the request.*too long"),
        ((404, {}), "check the URL"),
    ],
)
def test_an_invalid_response_never_becomes_a_score(server, response, message):
    scorer = load_scorer("m", url=server.url)
    server.responder = lambda *_: response
    with pytest.raises(InputError, match=message):
        scorer.score(VIEWS[:1])


@pytest.mark.parametrize("readout", ["logits", "stated"])
def test_a_rejected_request_is_a_failure_record_for_its_own_prompt(server, readout):
    scorer = load_scorer("m", url=server.url, readout=readout)
    completion = build_completion({"Yes": -1.0, "No": -1.0}, text="0.5")
    server.responder = lambda prompt, _: (400, {}) if "[R2]" in prompt else completion
    valid_score, failed_score = scorer.try_score(VIEWS[:2])
    assert (valid_score.log_odds, valid_score.error) == (0, None)
    assert isinstance(failed_score.error, Failure)


def test_a_failed_request_while_choosing_labels_is_raised(server):
    server.responder = lambda *_: (400, {"error": "no logprobs"})
    with pytest.raises(InputError, match=r"refused the request.*no logprobs"):
        load_scorer("m", url=server.url)


def test_more_logprobs_are_requested_when_a_label_is_missing(server):
    def omit_label_unless_extended(prompt, request, extended_responder):
        if request["top_logprobs"] > 20:
            return extended_responder(prompt, request)
        return build_completion({"Yes": -1.0})

    server.responder = partial(
        omit_label_unless_extended, extended_responder=build_exact_completion
    )
    assert load_scorer("m", url=server.url).score(VIEWS) == pytest.approx(EXACT_SCORES)
    server.responder = partial(omit_label_unless_extended, extended_responder=lambda *_: (400, {}))
    with pytest.raises(InputError, match="likeliest token is 'Yes'"):
        load_scorer("m", url=server.url)


def test_a_study_resumes_after_server_errors_and_never_stores_the_api_key(server, monkeypatch):
    monkeypatch.setenv("RELAYLOOP_API_KEY", "sk-ours")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-openai")
    last_prompt = bench.render(
        bench.draw_families("recursive", 12)[-1].build_base_view(), INSTRUCTION
    )
    study = {"world": {"count": 12}, "models": {"m": {"name": "m", "url": server.url}}}

    def limit_request_count(prompt, request):
        if len(server.requests) >= 50:
            return 429, {}
        return build_exact_completion(prompt, request)

    def reject_last_prompt(prompt, request):
        if last_prompt in prompt:
            return 400, {"error": "sk-ours"}
        return build_exact_completion(prompt, request)

    server.responder = limit_request_count
    with pytest.raises(BackendUnavailableError):
        sim.run(study, out="out")
    server.responder = reject_last_prompt
    with pytest.raises(sim.RunsFailed) as raised:
        sim.run(study, {"models.m.concurrency": 1}, out="out")
    failures = raised.value.results.failures
    assert list(failures["run"]) == [11]
    assert not any("sk-ours" in error for error in failures["error"])
    server.responder = build_exact_completion
    results = sim.run(study, out="out")
    assert list(results.runs["final_mae"]) == pytest.approx([0] * 12, abs=1e-9)
    assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer sk-ours"}
    assert not any("org-openai" in headers.values() for _, headers in server.requests)
    assert not any(b"sk-ours" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_the_benchmark_evaluates_a_served_model(server, relayloop):
    process = relayloop("bench", "evaluate", "--model", "m:7b", "--url", server.url, "--quick")
    assert process.returncode == 0
    metrics = bench.read_evaluation("results/bench-m-7b").metrics.set_index("metric")["value"]
    assert metrics["update_rmse"].max() == pytest.approx(0, abs=1e-9)


def test_the_disk_cache_requires_a_revision_and_is_keyed_by_it(server):
    load_scorer("m", url=server.url).score(VIEWS)
    assert cached_scores() == {}
    load_scorer("m", url=server.url, revision="a").score(VIEWS)
    server.responder = lambda *_: build_completion({"Yes": -1.0, "No": -1.0})
    scores = load_scorer("m", url=server.url, revision="a").score(VIEWS)
    assert scores == pytest.approx(EXACT_SCORES)
    assert set(load_scorer("m", url=server.url, revision="b").score(VIEWS)) == {0}


@pytest.mark.parametrize(
    ("url_format", "options", "message"),
    [
        ("localhost:{port}", {}, "should start with http"),
        ("http://me:secret@127.0.0.1:{port}/v1", {}, "no login"),
        ("{url}", {"dtype": "bfloat16"}, "`dtype` applies to local models only"),
        ("{url}", {"key_env": "sk-secret"}, "not the key itself"),
        ("{url}", {"api_key": "secret"}, "unknown key"),
        ("{url}", {"key_env": "OTHER_TOKEN"}, "starts with RELAYLOOP_"),
        (None, {"kind": "openai"}, "url: this key is required"),
    ],
)
def test_invalid_keys_are_rejected_without_printing_a_secret(server, url_format, options, message):
    url = url_format.format(url=server.url, port=server.server_port) if url_format else None
    with pytest.raises(InputError, match=message) as raised:
        load_scorer("m", url=url, **options)
    assert "secret" not in str(raised.value)
    assert server.requests == []
