"""Models that differ from their plain pass only on prompts longer than the engine's probe."""

import pytest
import torch
from transformers.models.phi3.modeling_phi3 import Phi3MLP

from relayloop.bench import InputError
from relayloop.models import load_scorer, score_prompts
from tests.tiny_models import compute_reference_scores, render_prompts


def add_term_to_long_sequences(monkeypatch, compute_term):
    original_forward = Phi3MLP.forward

    def forward(module, states):
        outputs = original_forward(module, states)
        return outputs + compute_term(outputs) if states.shape[1] > 30 else outputs

    monkeypatch.setattr(Phi3MLP, "forward", forward)


def test_a_model_that_mixes_real_prompts_when_packed_is_scored_unpacked(tiny, monkeypatch):
    add_term_to_long_sequences(monkeypatch, lambda outputs: outputs.mean(1, keepdim=True))
    prompts = render_prompts()[:3]
    scorer = load_scorer(tiny("phi3"))
    expected = compute_reference_scores(tiny("phi3"), prompts)
    assert score_prompts(scorer, prompts) == pytest.approx(expected, abs=1e-4)
    assert not scorer.describe()["packed"]


def test_a_model_whose_logits_are_random_is_rejected(tiny, monkeypatch):
    add_term_to_long_sequences(monkeypatch, torch.randn_like)
    with pytest.raises(InputError, match="different logits each time"):
        load_scorer(tiny("phi3"))
