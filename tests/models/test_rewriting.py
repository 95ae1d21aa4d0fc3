"""Seeded sampling from local and served models, and the rewriters over it."""

from collections import Counter

import pytest
import torch

from relayloop.bench.scorer import Failure
from relayloop.models import load_scorer
from relayloop.models.engine.engine import Engine
from relayloop.models.engine.sampling import TOP_K
from relayloop.models.language_model import SamplingRequest, SeededPrompt
from relayloop.models.rewriting import FunctionRewriter, ModelRewriter
from tests.mock_server import build_completion
from tests.tiny_models import load_reference_model

REQUEST = SamplingRequest(max_tokens=6, temperature=1.0)
PROMPTS = [[5, 9, 30, 31], [5, 9, 40], [5, 9, 40], [7]]
SEEDS = [1, 2, 3, 4]


@pytest.fixture(scope="module")
def reference(tiny):
    return load_reference_model(tiny())


def create_served_rewriter(server, **options):
    model = load_scorer("writer", url=server.url, readout="stated", **options).model
    return ModelRewriter(model, "Retell:", REQUEST)


def test_first_tokens_follow_the_top_k_distribution_of_transformers(reference):
    count = 4000
    with torch.no_grad():
        logits, token_ids = reference(torch.tensor([PROMPTS[0]])).logits[0, -1].topk(TOP_K)
    stop_id, *other_ids = token_ids.tolist()
    expected = dict(zip(other_ids, (logits[1:] / 0.3).softmax(-1).tolist(), strict=True))
    engine = Engine(reference, [2, 3])
    samples = engine.sample_tokens([PROMPTS[0]] * count, range(count), 1, {stop_id}, 0.3)
    counts = Counter(token for [token] in samples)
    assert counts.keys() <= expected.keys()
    assert {token: counts[token] / count for token in expected} == pytest.approx(expected, abs=0.02)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch_or_the_kv_cache(reference):
    plain = Engine(reference, [2, 3], allow_packing=False)
    expected = [
        plain.sample_tokens([prompt], [seed], 8, set(), 1.0)[0]
        for prompt, seed in zip(PROMPTS, SEEDS, strict=True)
    ]
    assert expected[1] != expected[2]
    engine = Engine(reference, [2, 3])
    small_engine = Engine(reference, [2, 3], 25 * engine.packing.kv_bytes_per_token / 2**20)
    for packed in (engine, small_engine):
        assert packed.sample_tokens(PROMPTS, SEEDS, 8, set(), 1.0) == expected
    prefixes = {
        tuple([*prompt, *tokens][:length])
        for prompt, tokens in zip(PROMPTS, expected, strict=True)
        for length in range(1, len(prompt) + len(tokens))
    }
    assert engine.computed_token_count == len(prefixes)  # no token is computed twice
    assert small_engine.computed_token_count <= len(prefixes) + 3  # two batches share 3 tokens


def test_replies_are_cached_on_disk_by_prompt_seed_and_request(tiny):
    model = load_scorer(tiny(), readout="stated").model
    prompts = [SeededPrompt("The valve is open.", seed) for seed in (0, 1)]
    replies = model.sample_replies(prompts, REQUEST)
    assert replies[0] != replies[1]
    model.clear_memory_cache()
    token_count = model.engine.computed_token_count
    assert model.sample_replies(prompts[::-1], REQUEST) == replies[::-1]
    assert model.engine.computed_token_count == token_count
    assert model.sample_replies(prompts, SamplingRequest(6, 0.05)) != replies
    [failure] = model.sample_replies(prompts[:1], SamplingRequest(10**6, 1.0))
    assert "max_tokens=1,000,000" in failure.message


def test_a_server_gets_each_seed_and_its_reasoning_is_removed(server):
    server.responder = lambda prompt, request: build_completion(
        text=f"<think>Hm.</think> seed\n{request['seed']}", finish_reason="length"
    )
    rewriter = create_served_rewriter(server)
    inputs = [SeededPrompt("One.\nTwo.", seed) for seed in (7, 8, 7)]
    assert rewriter.rewrite_texts(inputs) == ["seed 7", "seed 8", "seed 7"]
    _, *requests = [request for request, _ in server.requests]  # the first negotiates the fields
    assert [request["messages"][0]["content"] for request in requests] == [
        "Retell:\n\nOne. Two."
    ] * 2
    assert {(request["max_tokens"], request["temperature"]) for request in requests} == {(6, 1.0)}


def test_a_server_that_rejects_a_seed_is_asked_without_one(server):
    server.responder = lambda prompt, request: (
        (400, {"error": "unknown field"}) if "seed" in request else build_completion(text="Fine.")
    )
    rewriter = create_served_rewriter(server)
    assert rewriter.rewrite_texts([SeededPrompt("One.", 3)]) == ["Fine."]
    fields = rewriter.model.describe()["request_fields"]["sampling"]
    assert fields == {"max_tokens": 6, "temperature": 1.0}


@pytest.mark.parametrize("reply", ["", "<think>Let me see"])
def test_a_reply_that_ends_in_its_reasoning_is_a_failure(server, reply):
    server.responder = lambda prompt, request: build_completion(text=reply, finish_reason="length")
    [failure] = create_served_rewriter(server).rewrite_texts([SeededPrompt("One.", 3)])
    assert "raise wording.max_tokens" in failure.message


@pytest.mark.parametrize("result", [None, 3, " ", "\ud800"], ids=ascii)
def test_a_function_must_return_text(result):
    [failure] = FunctionRewriter(lambda text: result).rewrite_texts([SeededPrompt("One.", 0)])
    assert isinstance(failure, Failure)
