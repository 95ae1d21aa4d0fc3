"""The default precision of a CUDA device, with its weights on the CPU."""

import pytest
import torch

from relayloop.bench import draw_families
from relayloop.models import load_scorer, score_prompts
from relayloop.models.local import loaded_model, local_model
from tests.models.tiny_adapters import create_lora_config, save_random_adapter, write_card
from tests.tiny_models import (
    compute_reference_scores,
    create_tokenizer,
    load_reference_model,
    render_prompts,
)

PROMPTS = render_prompts()[:3]


@pytest.fixture(autouse=True)
def _cuda_default_precision(monkeypatch):
    monkeypatch.setattr(loaded_model, "choose_device", lambda name: torch.device("cuda"))


def test_the_default_is_float16_and_its_noise_needs_a_float32_copy_only_once(tiny, monkeypatch):
    scorer = load_scorer(tiny(), device="cpu")
    expected = compute_reference_scores(tiny(), PROMPTS)
    assert score_prompts(scorer, PROMPTS) == pytest.approx(expected, abs=0.02)
    description = scorer.describe()
    assert description["precision"] == "float16"
    assert 0 < description["precision_noise"]["max"] < 0.02
    second_scorer = load_scorer(tiny(), device="cpu")
    monkeypatch.delattr(local_model, "load_models")
    assert second_scorer.describe() == description


def test_a_model_that_overflows_in_float16_is_loaded_in_float32(tiny, tmp_path):
    model = load_reference_model(tiny())
    model.model.layers[0].mlp.down_proj.weight.data *= 1e5
    model.save_pretrained(tmp_path)
    create_tokenizer().save_pretrained(tmp_path)
    scorer = load_scorer(tmp_path, device="cpu", readout="logits")
    assert scorer.describe()["precision"] == "float32"
    expected = compute_reference_scores(tmp_path, PROMPTS)
    assert score_prompts(scorer, PROMPTS) == pytest.approx(expected, abs=1e-4)


def test_an_adapter_with_a_card_keeps_float32(tiny, tmp_path):
    save_random_adapter(tiny(), tmp_path, create_lora_config())
    write_card(tiny(), tmp_path, draw_families("train", 1)[0].views().values())
    assert load_scorer(adapter=tmp_path, device="cpu").describe()["precision"] == "float32"
