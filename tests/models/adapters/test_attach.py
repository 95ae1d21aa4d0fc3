from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from relayloop.bench import InputError
from relayloop.models import load_scorer, load_scorers, score_prompts
from relayloop.models.adapters.lora import peft
from relayloop.models.resolution import create_model_spec
from tests.models.tiny_adapters import create_lora_config, save_random_adapter
from tests.tiny_models import compute_reference_scores, render_prompts

PROMPTS = render_prompts()[:5]


def get_base_weight_ids(model):
    modules = (module for name, module in model.named_modules() if "lora" not in name)
    weights = (getattr(module, "weight", None) for module in modules)
    return {
        id(weight) for weight in weights if isinstance(weight, torch.Tensor) and weight.ndim > 1
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "config",
    [
        create_lora_config(),
        create_lora_config(use_dora=True),
        create_lora_config(target_modules=["q_proj", "lm_head"]),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4),
    ],
    ids=["lora", "dora", "head", "prompt-tuning"],
)
def test_an_adapter_without_a_card_gives_the_same_scores_as_peft(tiny, config):
    adapter = save_random_adapter(tiny(), "adapter", config, seed=7)
    expected = compute_reference_scores(tiny(), PROMPTS, adapter=adapter)
    assert expected != pytest.approx(compute_reference_scores(tiny(), PROMPTS), abs=1e-3)
    scores = score_prompts(load_scorer(tiny(), adapter=adapter), PROMPTS)
    assert scores == pytest.approx(expected, abs=1e-4)


def test_adapters_on_one_base_share_its_weights_and_give_their_own_scores(tiny):
    adapters = {
        "base": None,
        "first": save_random_adapter(tiny(), "first", create_lora_config(), seed=1),
        "second": save_random_adapter(tiny(), "second", create_lora_config(r=4), seed=2),
    }
    specs = {name: create_model_spec(tiny(), adapter=adapter) for name, adapter in adapters.items()}
    scorers = load_scorers(specs)
    for name, adapter in adapters.items():
        expected = compute_reference_scores(tiny(), PROMPTS, adapter=adapter)
        assert score_prompts(scorers[name], PROMPTS) == pytest.approx(expected, abs=1e-4)
    base_ids, first_ids, second_ids = (
        get_base_weight_ids(scorer.model.engine.model) for scorer in scorers.values()
    )
    assert base_ids == first_ids == second_ids


def test_an_adapter_with_mismatched_keys_is_rejected(tiny):
    adapter = save_random_adapter(tiny(), "adapter", create_lora_config(), seed=7)
    weights_path = Path(adapter, "adapter_model.safetensors")
    weights = load_file(weights_path)
    save_file({key.replace("layers", "blocks"): weights[key] for key in weights}, weights_path)
    with pytest.raises(InputError, match="cannot load the adapter"):
        load_scorer(tiny(), adapter=adapter)
