"""The flash path on a CPU, with a loop in place of the kernel that only CUDA has."""

from itertools import pairwise

import pytest
import torch
from torch.nn.attention.bias import causal_lower_right, causal_upper_left
from torch.nn.functional import scaled_dot_product_attention

from relayloop.models import load_scorer, score_prompts
from relayloop.models.engine import flash_attention
from relayloop.models.engine.engine import Engine
from relayloop.models.engine.packed_batch import PackedBatch
from relayloop.models.engine.tree import build_branches
from tests.tiny_models import compute_reference_scores, load_reference_model, render_prompts

PROMPTS = render_prompts()[:4]


@pytest.fixture
def install_kernel(monkeypatch):
    """A function that installs a kernel with some causal mask, and returns its calls' plans."""

    def install_loop(create_mask):
        plans = []

        def run_loop(plan, queries, keys, values):
            plans.append(plan)
            outputs = []
            bounds = (pairwise(item.tolist()) for item in (plan.query_offsets, plan.key_offsets))
            for query_bounds, key_bounds in zip(*bounds, strict=True):
                query = queries[slice(*query_bounds)].transpose(0, 1)
                key, value = (item[slice(*key_bounds)].transpose(0, 1) for item in (keys, values))
                mask = create_mask(query.shape[1], key.shape[1])._materialize()
                outputs.append(
                    scaled_dot_product_attention(query, key, value, mask, scale=1, enable_gqa=True)
                )
            return torch.cat(outputs, dim=1).transpose(0, 1)

        monkeypatch.setattr(flash_attention, "_run_kernel", run_loop)
        flash_attention._probe_kernel.cache_clear()
        return plans

    yield install_loop
    flash_attention._probe_kernel.cache_clear()


@pytest.mark.parametrize(
    ("create_mask", "is_used"), [(causal_lower_right, True), (causal_upper_left, False)]
)
@pytest.mark.parametrize("architecture", ["qwen3", "phi3"])
def test_the_kernel_is_used_only_if_it_is_correct(
    tiny, install_kernel, architecture, create_mask, is_used
):
    plans = install_kernel(create_mask)
    scorer = load_scorer(tiny(architecture), device="cpu")
    plans.clear()
    expected = compute_reference_scores(tiny(architecture), PROMPTS)
    assert score_prompts(scorer, PROMPTS) == pytest.approx(expected, abs=1e-4)
    assert scorer.describe()["packed"]
    assert bool(plans) == is_used


def test_checkpointed_flash_gradients_equal_those_of_plain_transformers(tiny, install_kernel):
    plans = install_kernel(causal_lower_right)
    model = load_reference_model(tiny("qwen3"))
    prompts = [[*range(2, 40), 7, 8], [*range(2, 40), 9], [2, 3, 50]]
    weight = model.model.layers[0].self_attn.k_proj.weight
    logits = sum(model(torch.tensor([tokens])).logits[0, -1] for tokens in prompts)
    [expected] = torch.autograd.grad(logits[5] - logits[6], weight)
    engine = Engine(model, [5, 6])
    plans.clear()
    log_odds = engine.compute_log_odds(prompts, use_checkpointing=True)
    [gradient] = torch.autograd.grad(log_odds.sum(), weight)
    assert (gradient - expected).norm() < 1e-4 * expected.norm()
    assert len(plans) == 2 * len(model.model.layers)


def test_torch_accepts_the_arguments_of_the_kernel():
    plan = PackedBatch(build_branches([[1, 2, 3], [1, 4]]), torch.device("meta")).all_queries
    queries, keys = (torch.empty(4, heads, 16, device="meta").half() for heads in (4, 2))
    output = flash_attention.compute_flash_attention(plan.flash_plan, queries, keys, keys)
    assert output.shape == queries.shape


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_an_accelerator_has_the_kernel_from_compute_capability_8():
    queries, keys = (torch.empty(1, heads, 128, device="cuda").half() for heads in (32, 8))
    is_supported = flash_attention.supports_flash_attention(queries, keys, keys)
    assert is_supported == (torch.cuda.get_device_capability() >= (8, 0))
