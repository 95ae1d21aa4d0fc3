import pytest
import torch

from relayloop.bench import draw_families
from relayloop.models import load_scorer, load_scorers, score_prompts
from relayloop.models.adapters.card import CARD_FILE, AdapterLimits, find_adapter
from relayloop.models.adapters.lora import peft
from relayloop.models.engine.pruning import PrunedSublayer
from relayloop.models.resolution import create_model_spec
from tests.models.tiny_adapters import create_lora_config, write_card
from tests.tiny_models import compute_reference_scores, load_reference_model, render_prompts

PROMPTS = render_prompts()[:4]
HEAD_DIM = 16


def save_narrow_adapter(base_directory, directory, output_scale):
    """Scale up two neurons of each layer, and one query head of layer 1, by `output_scale`.

    The neurons' gates are so steep that both outputs are exactly 0 for some tokens.
    """
    torch.manual_seed(0)
    config = create_lora_config(init_lora_weights=False)
    model = peft.get_peft_model(load_reference_model(base_directory), config)
    layers = model.get_base_model().model.layers
    writers = [(layer.mlp.down_proj, 2) for layer in layers]
    for projection, unit_count in [*writers, (layers[1].self_attn.o_proj, HEAD_DIM)]:
        projection.lora_A["default"].weight.data[:, unit_count:] = 0
        projection.lora_B["default"].weight.data *= output_scale
    layers[0].mlp.gate_proj.lora_B["default"].weight.data[:2] *= 2**12
    model.save_pretrained(directory)
    write_card(base_directory, directory, draw_families("train", 1)[0].views().values())
    card = find_adapter(str(directory)).card
    card = card.model_copy(update={"limits": AdapterLimits(layer_count=len(layers))})
    (directory / CARD_FILE).write_text(card.model_dump_json())
    return directory


@pytest.fixture
def inexact_fractions(monkeypatch):
    """The fraction of rows that failed each check of a pruned sublayer, by class name."""
    fractions = {"PrunedAttention": [], "PrunedMLP": []}
    find_inexact_rows = PrunedSublayer.find_inexact_rows

    def record_fraction(sublayer, hidden):
        rows = find_inexact_rows(sublayer, hidden)
        fractions[type(sublayer).__name__].append(len(rows) / len(hidden))
        return rows

    monkeypatch.setattr(PrunedSublayer, "find_inexact_rows", record_fraction)
    return fractions


@pytest.mark.parametrize("is_base_shared", [False, True])
def test_pruned_layers_match_peft_even_where_a_token_activates_no_dominant_neuron(
    tiny, tmp_path, inexact_fractions, is_base_shared
):
    adapter = save_narrow_adapter(tiny(), tmp_path, output_scale=2.0**36)
    specs = {"narrow": create_model_spec(tiny(), adapter=adapter)}
    if is_base_shared:
        specs["base"] = create_model_spec(tiny())
    scorer = load_scorers(specs)["narrow"]
    expected = compute_reference_scores(tiny(), PROMPTS, adapter=adapter)
    assert score_prompts(scorer, PROMPTS) == pytest.approx(expected, abs=1e-4)
    first_layer, second_layer = scorer.model.engine.packing.patchable_layers
    assert first_layer.pruned_attention is None
    assert first_layer.pruned_mlp.gate_proj.weight.shape == (2, 64)
    assert second_layer.pruned_attention.q_proj.weight.shape == (2 * HEAD_DIM, 64)
    assert max(inexact_fractions["PrunedAttention"]) == 0
    assert 0 < inexact_fractions["PrunedMLP"][-2] < 1


def test_units_that_dominate_too_little_fall_back_to_the_full_layer(
    tiny, tmp_path, inexact_fractions
):
    adapter = save_narrow_adapter(tiny(), tmp_path, output_scale=2.0**17)
    expected = compute_reference_scores(tiny(), PROMPTS, adapter=adapter)
    scores = score_prompts(load_scorer(adapter=adapter), PROMPTS)
    assert scores == pytest.approx(expected, abs=1e-4)
    assert inexact_fractions["PrunedAttention"][-1] > 0


def test_a_layer_without_dominant_units_is_not_pruned(tiny, tmp_path):
    adapter = save_narrow_adapter(tiny(), tmp_path, output_scale=1)
    last_layer = load_scorer(adapter=adapter).model.engine.packing.patchable_layers[-1]
    assert last_layer.pruned_attention is None
    assert last_layer.pruned_mlp is None
