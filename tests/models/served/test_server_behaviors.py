"""Servers' limits and faults, as their documentation and source code describe them."""

import itertools
import math
import random

import pytest

from relayloop import bench, sim
from relayloop.bench import InputError
from relayloop.bench.scorer import ScoringError
from relayloop.common.errors import BackendUnavailableError
from relayloop.models import load_scorer
from tests.mock_server import build_completion, build_exact_completion, compute_exact_logprobs

VIEWS = list(bench.draw_families("validation", 1)[0].views().values())
EXACT_SCORES = [bench.exact_log_odds(view) for view in VIEWS]
THINKING_LOGPROBS = {"<think>": 0.0, "Yes": math.log(4e-11), "No": math.log(1e-11)}
INVALID_KEY_RESPONSE = 400, [{"error": {"code": 400, "message": "API key not valid."}}]


@pytest.fixture
def one_cell(monkeypatch):
    """Restricts the weighting grid to one domain and one reliability."""
    monkeypatch.setattr("relayloop.sim.benchmarks.weighting.TOPICS", ["food"])
    monkeypatch.setattr("relayloop.sim.benchmarks.weighting.RELIABILITIES", [0.55])


def state_exact_probability(prompt, request):
    return build_completion(text=f"{bench.sigmoid(bench.calculate(prompt)):.12f}")


@pytest.mark.parametrize(
    "switch", [{"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}]
)
@pytest.mark.parametrize("thinking_logprobs", [THINKING_LOGPROBS, {}], ids=["shown", "hidden"])
@pytest.mark.parametrize("readout", ["answer", "logits"])
def test_default_thinking_is_turned_off_and_recorded(server, switch, thinking_logprobs, readout):
    def think_by_default(prompt, request):
        if switch.items() <= request.items():
            return build_exact_completion(prompt, request)
        return build_completion(thinking_logprobs)

    server.responder = think_by_default
    scorer = load_scorer("m", url=server.url, readout=readout)
    assert scorer.score(VIEWS[:2]) == pytest.approx(EXACT_SCORES[:2])
    assert switch.items() <= scorer.describe()["request_fields"]["logprobs"].items()
    assert scorer.describe()["label_probability"] == pytest.approx(0.9)


@pytest.mark.parametrize("readout", [None, "choice"])
@pytest.mark.parametrize("logprobs", [THINKING_LOGPROBS, {"<think>": 0.0}])
def test_a_model_that_always_thinks_is_refused(server, readout, logprobs):
    server.responder = lambda *_: build_completion(logprobs)
    with pytest.raises(InputError, match=r"token is '<think>'.*readout = \"stated\""):
        load_scorer("m", url=server.url, readout=readout)


def test_the_papers_prompt_is_sent_on_request_and_warns_if_it_gets_no_answer(server):
    server.responder = lambda *_: build_completion(THINKING_LOGPROBS)
    with pytest.warns(UserWarning, match="hold 5e-11 of the next token's probability"):
        scorer = load_scorer("m", url=server.url, readout="logits")
    assert scorer.score(VIEWS[:1]) == pytest.approx([math.log(4)])
    assert server.requests[-1][0]["messages"][0]["content"] == bench.render(VIEWS[0])


def test_the_labels_that_hold_the_probability_are_chosen(server):
    server.responder = lambda prompt, _: build_completion(
        compute_exact_logprobs(prompt) | {"YES": -9.0, "NO": -9.0}
    )
    assert load_scorer("m", url=server.url).model.labels == ("Yes", "No")


def test_shards_use_the_labels_that_the_first_one_stored(server):
    study = {"world": {"count": 40}, "models": {"m": {"name": "m", "url": server.url}}}
    assert not sim.run(study, out="out", shard="1/2").finished
    # Alone, this server would be given YES and NO, whose log odds are always 0.
    server.responder = lambda prompt, _: build_completion(
        {token: value - 1.5 for token, value in compute_exact_logprobs(prompt).items()}
        | {"YES": -1.0, "NO": -1.0}
    )
    assert load_scorer("m", url=server.url).model.labels == ("YES", "NO")
    server.requests.clear()
    results = sim.run(study, out="out", shard="2/2")
    assert len(server.requests) > 20
    assert list(results.runs["final_mae"]) == pytest.approx([0] * 40, abs=1e-9)
    assert results.manifest.models[0].labels == ["Yes", "No"]
    server.requests.clear()
    sim.run(study, out="out")
    assert server.requests == []


@pytest.mark.parametrize(
    ("fault", "error_type", "reason"),
    [
        (INVALID_KEY_RESPONSE, InputError, "API key not valid"),
        ({"error": {"code": 502, "message": "upstream"}}, BackendUnavailableError, "upstream"),
        (build_completion(text="0.7", finish_reason="abort"), BackendUnavailableError, "abort"),
    ],
)
@pytest.mark.parametrize("valid_request_count", [0, 5])
def test_a_server_fault_is_never_stored_as_a_reply(
    server, one_cell, fault, error_type, reason, valid_request_count
):
    server.responder = lambda *arguments: (
        fault if len(server.requests) > valid_request_count else state_exact_probability(*arguments)
    )
    options = {"url": server.url, "readouts": ["stated"], "quick": True, "retries": 0, "out": "out"}
    with pytest.raises(error_type, match=reason):
        sim.weighting("m", **options)
    server.responder = state_exact_probability
    study = sim.weighting("m", **options)
    assert set(study.replies["status"]) == {"valid"}
    assert list(study.summary["slope"]) == pytest.approx([1] * 3)


def test_a_rejected_prompt_is_not_stored_as_an_invalid_reply(server, one_cell):
    server.responder = lambda prompt, request: (
        (400, {"error": "too long"})
        if "[R16]" in prompt
        else state_exact_probability(prompt, request)
    )
    with pytest.raises(ScoringError, match="too long"):
        sim.weighting("m", url=server.url, readouts=["stated"], quick=True)


def test_a_key_that_is_revoked_stops_a_simulation_without_failing_runs(server):
    server.responder = lambda *arguments: (
        INVALID_KEY_RESPONSE if len(server.requests) > 30 else build_exact_completion(*arguments)
    )
    study = {"world": {"count": 12}, "models": {"m": {"name": "m", "url": server.url}}}
    with pytest.raises(BackendUnavailableError, match=r"API key not valid.*RELAYLOOP_API_KEY"):
        sim.run(study)
    assert len(server.requests) < 45


@pytest.mark.parametrize("readout", ["answer", "stated"])
def test_a_filtered_reply_never_becomes_a_score(server, readout):
    scorer = load_scorer("m", url=server.url, readout=readout)
    server.responder = lambda *_: build_completion(
        {"Yes": -1.0, "No": -1.0}, text="0.7", finish_reason="content_filter"
    )
    [score] = scorer.try_score(VIEWS[:1])
    assert math.isnan(score.log_odds)
    assert "content_filter" in score.error.message


def test_tokens_with_the_same_text_are_added_in_any_order(server):
    scorer = load_scorer("m", url=server.url)
    entries = [("Yes", math.log(0.5)), ("Yes", math.log(0.1)), ("No", math.log(0.2))]
    for permutation in itertools.permutations(entries):
        server.responder = lambda *_, pairs=permutation: build_completion(pairs)
        scorer.clear_memory_cache()
        assert scorer.score(VIEWS[:1]) == pytest.approx([math.log(3)])


def test_a_hosted_reasoning_model_states_a_probability(server):
    def reason_first(prompt, request):
        if "max_tokens" in request or request.get("temperature", 1) != 1:
            return 400, {"error": {"code": "unsupported_parameter"}}
        if request["max_completion_tokens"] < 3000:
            return build_completion(finish_reason="length")
        probability = bench.sigmoid(bench.calculate(prompt))
        return build_completion(text=f"There are 2 sources.\n\nFinal answer: {probability:.12f}")

    server.responder = reason_first
    scorer = load_scorer("m", url=server.url, readout="stated")
    assert scorer.score(VIEWS) == pytest.approx(EXACT_SCORES, abs=1e-6)
    assert scorer.describe()["request_fields"] == {"reply": {"max_completion_tokens": 8192}}
    with pytest.raises(ScoringError, match="does not end within `max_tokens`"):
        load_scorer("m", url=server.url, readout="stated", max_tokens=100).score(VIEWS[:1])


@pytest.mark.parametrize(("text", "temperature"), [("0.75", 0), ("<think>0.1</think>0.75", None)])
def test_only_a_model_that_does_not_reason_is_sampled_greedily(server, text, temperature):
    server.responder = lambda *_: build_completion(text=text)
    scores = load_scorer("m", url=server.url, readout="stated").score(VIEWS[:1])
    assert scores == pytest.approx([math.log(3)])
    assert server.requests[-1][0].get("temperature") == temperature


@pytest.mark.parametrize("context_length", [2048, 8192 + 100])
def test_a_token_limit_that_exceeds_the_context_is_omitted(server, context_length):
    def check_context(prompt, request):
        limit = request.get("max_tokens") or request.get("max_completion_tokens") or 0
        if len(prompt.split()) + limit > context_length:
            return 400, {"message": "'max_tokens' is too large"}
        return state_exact_probability(prompt, request)

    server.responder = check_context
    scores = load_scorer("m", url=server.url, readout="stated").score(VIEWS)
    assert scores == pytest.approx(EXACT_SCORES, abs=1e-6)


@pytest.mark.parametrize("supports_token_ids", [True, False])
def test_vllm_returns_a_label_outside_its_candidates_by_token_id(server, supports_token_ids):
    token_ids = {"Yes": [7], "No": [9], "YES": [1, 2], "NO": [3]}

    def respond_like_vllm(prompt, request):
        logprobs = compute_exact_logprobs(prompt)
        if request["top_logprobs"] > 20:
            return 400, {"message": "greater than max allowed: 20"}
        if supports_token_ids and request.get("logprob_token_ids") == [7, 9]:
            return build_completion({"token_id:7": logprobs["Yes"], "token_id:9": logprobs["No"]})
        if "[R2]" in prompt:
            del logprobs["No"]
        return build_completion(logprobs)

    server.tokenizer = lambda request: {"tokens": token_ids[request["prompt"]]}
    server.responder = respond_like_vllm
    scorer = load_scorer("m", url=server.url)
    if supports_token_ids:
        assert scorer.score(VIEWS) == pytest.approx(EXACT_SCORES)
    else:
        with pytest.raises(ScoringError, match="'No' is not among"):
            scorer.score(VIEWS)


def test_a_server_with_a_limit_of_five_candidates_is_scored(server):
    server.responder = lambda prompt, request: (
        (400, {"error": "Invalid value for 'top_logprobs': must be less than or equal to 5"})
        if request["top_logprobs"] > 5
        else build_exact_completion(prompt, request)
    )
    scorer = load_scorer("m", url=server.url)
    server.requests.clear()
    assert scorer.score(VIEWS) == pytest.approx(EXACT_SCORES)
    assert {request["top_logprobs"] for request, _ in server.requests} == {5}


def create_truncating_responder(context_length, kept_length, reply_length=1):
    def respond_like_ollama(prompt, request):
        length = len(prompt.split())
        usage = {
            "prompt_tokens": length if length <= context_length else kept_length,
            "completion_tokens": min(reply_length, request["max_tokens"]),
        }
        return build_completion({"Yes": -1.0, "No": -1.0}, text="0.5") | {"usage": usage}

    return respond_like_ollama


@pytest.mark.parametrize("kept_length", [1024, 514], ids=["whole-context", "half-context"])
@pytest.mark.parametrize("seed", range(3))
def test_exactly_the_truncated_prompts_fail_in_any_order(server, kept_length, seed):
    server.responder = create_truncating_responder(1024, kept_length)
    model = load_scorer("m", url=server.url).model
    rng = random.Random(seed)
    lengths = [514, 1016, 1025, 20_000, *rng.sample(range(1, 1016), 4), rng.randint(1025, 3000)]
    rng.shuffle(lengths)
    for length in lengths:
        [score] = model.score_labels(["x " * length], model.labels)
        assert bool(score.error) == (length > 1024), length
        assert not score.error or "OLLAMA_CONTEXT_LENGTH" in score.error.message


def test_the_truncation_check_adds_few_requests_while_the_context_suffices(server):
    server.responder = create_truncating_responder(10**6, 10**6)
    model = load_scorer("m", url=server.url, concurrency=1).model
    server.requests.clear()
    model.score_labels(["x " * length for length in range(100, 4100, 100)], model.labels)
    assert 40 < len(server.requests) <= 50


@pytest.mark.parametrize(("reply_length", "is_truncated"), [(700, False), (1500, True)])
def test_reasoning_that_pushes_the_prompt_out_of_the_context_fails(
    server, reply_length, is_truncated
):
    server.responder = create_truncating_responder(1024, 514, reply_length)
    [score] = load_scorer("m", url=server.url, readout="stated").try_score(VIEWS[:1])
    assert bool(score.error) == is_truncated


def test_no_header_from_the_environment_reaches_the_server(server, monkeypatch):
    names = ["X-Gateway-Key", "authorization", "User-Agent", "Cookie"]
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{name}: secret" for name in names))
    for variable in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "secret")
    monkeypatch.setenv("RELAYLOOP_API_KEY", "ours")
    load_scorer("m", url=server.url).score(VIEWS[:1])
    assert not any("secret" in str(headers) for _, headers in server.requests)
    assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer ours"}


@pytest.mark.parametrize(
    ("status", "message"),
    [(401, "denied access"), (402, "after 1 attempt "), (503, "after 3 attempts ")],
)
def test_an_error_has_the_reason_and_the_attempt_count(server, monkeypatch, status, message):
    monkeypatch.setenv("RELAYLOOP_API_KEY", "sk-ours")
    server.responder = lambda *_: (status, {"error": {"message": "no credit for sk-ours"}})
    with pytest.raises(BackendUnavailableError, match=rf"{message}.*no credit for \*\*\*"):
        load_scorer("m", url=server.url, retries=2)
    assert len(server.requests) == (3 if status == 503 else 1)
