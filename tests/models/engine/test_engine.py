import random
from itertools import chain

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from relayloop.bench import InputError
from relayloop.models import load_scorer, score_prompts
from relayloop.models.engine.engine import Engine
from tests.tiny_models import (
    ARCHITECTURES,
    SMOLLM2_ID,
    compute_reference_scores,
    load_reference_model,
    render_prompts,
)

UNPACKABLE_ARCHITECTURES = {"mamba", "convolution", "alibi"}
PATCHABLE_ARCHITECTURES = {"llama", "deep-llama", "qwen2", "qwen3", "sliding"}
LABEL_IDS = [5, 6]
SEGMENTS = st.sampled_from([[2], [3], [4, 5], [6] * 40, [7] * 150, [8, 9] * 200])
TOKEN_PROMPTS = st.lists(SEGMENTS, min_size=1, max_size=4).map(lambda parts: list(chain(*parts)))


@pytest.fixture(scope="module")
def llama(tiny):
    return load_reference_model(tiny())


@torch.no_grad()
def assert_matches_reference(engine, batch):
    scores = engine.score_prompts(batch)
    expected = []
    for tokens in batch:
        yes_logit, no_logit = engine.model(torch.tensor([tokens])).logits[0, -1, LABEL_IDS]
        expected.append(float(yes_logit - no_logit))
    assert scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("architecture", [name for name in ARCHITECTURES if name != "other-llama"])
def test_scores_equal_those_of_plain_transformers(tiny, architecture):
    """Cover soft caps, logit scales, head biases, sliding windows, LongRoPE and ignored masks."""
    texts = render_prompts()
    scorer = load_scorer(tiny(architecture), device="cpu")
    packing = scorer.model.engine.packing
    expected = compute_reference_scores(tiny(architecture), texts)
    assert score_prompts(scorer, texts) == pytest.approx(expected, abs=1e-4)
    assert max(expected) - min(expected) > 1e-3 or architecture == "mamba"
    assert scorer.describe()["packed"] == (architecture not in UNPACKABLE_ARCHITECTURES)
    assert bool(packing.patchable_layers) == (architecture in PATCHABLE_ARCHITECTURES)
    if architecture in ("sliding", "longrope"):
        lengths = [len(tokens) for tokens in scorer.model.chat.encode_prompts(texts)]
        assert min(lengths) < packing.max_prompt_length < max(lengths)


def test_smollm2_matches_plain_transformers_in_any_order_and_batch():
    texts = render_prompts()
    scorer = load_scorer(SMOLLM2_ID)
    reference = dict(
        zip(texts, compute_reference_scores(SMOLLM2_ID, texts, ("Yes", "No")), strict=True)
    )

    def assert_scores_match(batch):
        expected = [reference[text] for text in batch]
        assert score_prompts(scorer, batch) == pytest.approx(expected, abs=1e-3)

    assert_scores_match(texts)
    total_token_count = sum(map(len, scorer.model.chat.encode_prompts(texts)))
    assert scorer.model.engine.computed_token_count < total_token_count / 3
    scorer.clear_memory_cache()
    random.Random(0).shuffle(texts)
    for batch in (texts[:1], texts[1:4], texts[4:]):
        assert_scores_match(batch)
    description = scorer.describe()
    assert description["labels"] == ["Yes", "No"]  # YES is two tokens in its vocabulary
    assert 0.5 < description["label_probability"] < 0.9
    assert description["precision"] == "float32"
    assert len(description["revision"]) == 40


@given(st.lists(st.lists(TOKEN_PROMPTS, max_size=4), min_size=1, max_size=3))
def test_any_sequence_of_batches_is_correct_with_a_small_kv_cache(llama, batches):
    """The model is loaded with eager attention, which would misinterpret a boolean mask."""
    # 512 slots: prefixes are evicted, and some prompts do not fit at all.
    engine = Engine(llama, LABEL_IDS, memory_mib=0.25)
    for batch in batches:
        assert_matches_reference(engine, batch)
        assert engine.kv_cache_bytes <= 2**18


def test_no_token_is_computed_twice_within_or_between_batches(llama):
    engine = Engine(llama, LABEL_IDS)
    prefix = list(range(2, 102))
    engine.score_prompts([[*prefix, 7, 8], [*prefix, 9, 9], [*prefix, 7, 8]])
    assert engine.computed_token_count == 100 + 2 + 2
    engine.score_prompts([[*prefix, 7, 3, 3]])
    assert engine.computed_token_count == 104 + 2


def test_equal_prompts_are_scored_once_across_calls(tiny):
    scorer = load_scorer(tiny())
    texts = render_prompts()
    scores = score_prompts(scorer, texts)
    token_count = scorer.model.engine.computed_token_count
    assert score_prompts(scorer, texts[::-1]) == scores[::-1]
    assert scorer.model.engine.computed_token_count == token_count


def test_an_interrupted_batch_leaves_no_unwritten_slots_in_the_prefix_cache(llama):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    engine = Engine(llama, LABEL_IDS)
    batch = [list(range(2, 60))]
    with (
        llama.model.layers[1].register_forward_pre_hook(raise_interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        engine.score_prompts(batch)
    assert_matches_reference(engine, batch)


@pytest.mark.parametrize("architecture", ["qwen3", "phi3"])
def test_the_gpu_kernel_and_cost_model_give_the_same_scores(
    tiny, architecture, gpu_attention_settings
):
    scorer = load_scorer(tiny(architecture), device="cpu")
    scorer.model.engine.prefill_token_budget = 8192
    assert scorer.model.engine.packing.max_prompt_length > 0
    texts = render_prompts(3)
    expected = compute_reference_scores(tiny(architecture), texts)
    assert score_prompts(scorer, texts) == pytest.approx(expected, abs=1e-4)


def test_the_prefill_budget_shrinks_after_an_out_of_memory_error(llama):
    def limit_token_count(module, arguments):
        if arguments[0].shape[1] > 100:
            raise torch.OutOfMemoryError

    engine = Engine(llama, LABEL_IDS)
    with llama.model.layers[1].register_forward_pre_hook(limit_token_count):
        assert_matches_reference(engine, [[token] * 30 for token in range(2, 40)])
        with pytest.raises(MemoryError, match="one prompt"):
            engine.score_prompts([[7] * 200])


def test_a_modified_layer_of_a_supported_class_is_not_patched(tiny):
    model = load_reference_model(tiny())
    model.model.layers[0].mlp.act_fn = torch.nn.Tanh()
    engine = Engine(model, LABEL_IDS)
    assert engine.packing.max_prompt_length > 0
    assert not engine.packing.patchable_layers
    assert_matches_reference(engine, [list(range(2, 60)), list(range(2, 30))])


def test_scoring_restores_the_matmul_precision(llama):
    original_precision = torch.backends.mkldnn.matmul.fp32_precision
    Engine(llama, LABEL_IDS).score_prompts([[2, 3]])
    assert torch.backends.mkldnn.matmul.fp32_precision == original_precision != "bf16"


def test_the_head_computes_only_two_float32_logits_even_in_bfloat16(tiny):
    scorer = load_scorer(tiny(), dtype="bfloat16")
    full_head_calls = []
    scorer.model.engine.model.lm_head.register_forward_hook(
        lambda module, *_: full_head_calls.append(module)
    )
    scores = torch.tensor(score_prompts(scorer, render_prompts()))
    assert full_head_calls == []
    assert (scores != scores.bfloat16().float()).float().mean() > 0.9


@pytest.mark.parametrize(("dtype", "max_mean_error"), [("bfloat16", 0.1), ("nf4", 1.0)])
def test_a_reduced_precision_reports_its_noise(tiny, dtype, max_mean_error):
    scorer = load_scorer(tiny(), dtype=dtype)
    texts = render_prompts(2)
    scores = torch.tensor(score_prompts(scorer, texts))
    mean_error = float(
        (scores - torch.tensor(compute_reference_scores(tiny(), texts))).abs().mean()
    )
    description = scorer.describe()
    assert description["packed"]
    assert description["precision_noise"]["mean"] == pytest.approx(mean_error, abs=1e-4)
    assert 1e-4 < mean_error < max_mean_error


@pytest.mark.parametrize("architecture", sorted(UNPACKABLE_ARCHITECTURES))
def test_the_probe_detects_an_unpackable_model_despite_bfloat16_noise(tiny, architecture):
    assert (
        load_scorer(tiny(architecture), dtype="bfloat16").model.engine.packing.max_prompt_length
        == 0
    )


def test_a_non_finite_score_is_rejected(tiny):
    model = load_reference_model(tiny())
    engine = Engine(model, LABEL_IDS)
    model.model.embed_tokens.weight.data[77] = torch.nan
    with pytest.raises(InputError, match="non-finite score"):
        engine.score_prompts([[2, 77, 3]])


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_generated_tokens_equal_greedy_decoding_in_transformers(tiny, architecture):
    local_model = load_scorer(tiny(architecture)).model
    reference_model = load_reference_model(tiny(architecture))
    batch = local_model.chat.encode_prompts(render_prompts()[:3])
    config = transformers.GenerationConfig(max_new_tokens=5, do_sample=False, eos_token_id=1)
    expected = [
        reference_model.generate(torch.tensor([list(tokens)]), config)[0, len(tokens) :].tolist()
        for tokens in batch
    ]
    assert local_model.engine.generate_tokens(batch, max_tokens=5, stop_ids={1}) == expected


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_an_accelerator_matches_the_cpu_or_is_rejected_as_unavailable(tiny, device):
    if getattr(torch, device).is_available():
        scores = score_prompts(
            load_scorer(tiny(), device=device, dtype="float32"), render_prompts()
        )
        assert scores == pytest.approx(compute_reference_scores(tiny(), render_prompts()), abs=1e-3)
        bfloat16_scorer = load_scorer(tiny(), device=device, dtype="bfloat16")
        assert score_prompts(bfloat16_scorer, render_prompts()) == pytest.approx(scores, abs=0.3)
        assert bfloat16_scorer.model.engine.packing.patchable_layers
        default_scores = score_prompts(load_scorer(tiny(), device=device), render_prompts())
        assert default_scores == pytest.approx(scores, abs=0.05)
    else:
        with pytest.raises(InputError, match="not available"):
            load_scorer(tiny(), device=device)
