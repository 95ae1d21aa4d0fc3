import pytest
import torch

from relayloop.bench import draw_families, exact_log_odds, render
from relayloop.models.adapters.lora import peft
from relayloop.train import OBJECTIVES, load_config
from relayloop.train.lora_model import LoraModel
from relayloop.train.loss import compute_losses
from tests.tiny_models import compute_reference_log_odds, load_reference_model

LQET = OBJECTIVES["lqet"]


def create_lora_model(overrides):
    return LoraModel(load_config("cpu", overrides | {"lora.dropout": 0.0}))


def create_perturbed_model(overrides):
    """Add noise to the adapter, since LoRA starts with zero B matrices and so no gradient in A."""
    lora_model = create_lora_model(overrides)
    for weight in lora_model.weights.values():
        weight.data += 0.03 * torch.randn_like(weight)
    return lora_model


def compute_flat_gradient(model, loss):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    return torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, weights)])


def compute_reference_loss_and_gradient(lora_model, base_model, family):
    """Apply the adapter to `base_model` with unmodified peft, one view at a time."""
    lora_model.peft_model.save_pretrained("snapshot")
    model = peft.PeftModel.from_pretrained(base_model, "snapshot", is_trainable=True)
    views = [family.views()[name] for name in LQET.views]
    scores = compute_reference_log_odds(model, lora_model.backbone.tokenizer, map(render, views))
    targets = torch.tensor([exact_log_odds(view) for view in views])
    loss = compute_losses(LQET, scores, targets)["loss"]
    return loss.item(), compute_flat_gradient(model, loss)


def copy_dequantized_weights(nf4_model, target_model):
    from bitsandbytes.functional import dequantize_4bit

    for name, layer in nf4_model.named_modules():
        if name.endswith(".base_layer"):
            assert layer.weight.quant_state.nested
            weight = dequantize_4bit(layer.weight.data, layer.weight.quant_state)
            target_model.get_submodule(name.removesuffix(".base_layer")).weight.data.copy_(weight)


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "phi3", "gemma2", "sliding"])
def test_packed_loss_and_gradient_equal_unpacked_ones(lora_overrides, tiny, architecture):
    lora_model = create_perturbed_model(lora_overrides | {"model.name": str(tiny(architecture))})
    [family] = draw_families("train", 1)
    loss = lora_model.compute_sample_losses(family, LQET)["loss"]
    expected_loss, expected_gradient = compute_reference_loss_and_gradient(
        lora_model, load_reference_model(tiny(architecture)), family
    )
    assert loss.item() == pytest.approx(expected_loss, abs=1e-5)
    gradient = compute_flat_gradient(lora_model.peft_model, loss)
    assert (gradient - expected_gradient).norm() < 1e-4 * expected_gradient.norm()


@pytest.mark.parametrize("dtype", ["bfloat16", "nf4"])
def test_low_precision_gradient_is_correct_after_validation(
    lora_overrides, tiny, dtype, monkeypatch
):
    monkeypatch.setattr("relayloop.train.lora_model.has_bfloat16", lambda: True)
    lora_model = create_perturbed_model(lora_overrides | {"model.dtype": dtype})
    [family] = draw_families("train", 1)
    base_model = load_reference_model(tiny())
    if dtype == "nf4":
        copy_dequantized_weights(lora_model.backbone.model, base_model)
    _, expected_gradient = compute_reference_loss_and_gradient(lora_model, base_model, family)
    with torch.no_grad():
        lora_model.compute_sample_losses(draw_families("validation", 1)[0], LQET)
    lora_model.peft_model.train()
    lora_model.uses_checkpointing = dtype == "nf4"  # as in QLoRA on a GPU
    loss = lora_model.compute_sample_losses(family, LQET)["loss"]
    gradient = compute_flat_gradient(lora_model.peft_model, loss)
    assert lora_model.engine.packing.max_prompt_length > 0
    assert torch.cosine_similarity(gradient, expected_gradient, dim=0) > 0.97


@pytest.mark.parametrize(
    ("has_bfloat16", "expected_dtype"), [(True, torch.bfloat16), (False, torch.float32)]
)
def test_cpu_trains_in_bfloat16_only_with_bfloat16_instructions(
    lora_overrides, monkeypatch, has_bfloat16, expected_dtype
):
    monkeypatch.setattr("relayloop.train.lora_model.has_bfloat16", lambda: has_bfloat16)
    lora_model = create_lora_model(lora_overrides | {"model.dtype": "bfloat16"})
    assert lora_model.backbone.model.dtype == expected_dtype


# `make gpu` selects this test by the word "accelerator".
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_accelerator_micro_batches_shrink_to_fit_and_give_the_same_gradient(
    lora_overrides, device, request
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")

    def simulate_memory_limit(module, inputs):
        token_count = inputs[0].shape[1]
        if token_count > 3000:
            raise torch.OutOfMemoryError

    def compute_batch_gradient(device, micro_batch_size):
        lora_model = create_lora_model(lora_overrides | {"model.device": device})
        lora_model.micro_batch_size = micro_batch_size
        weights = lora_model.weights.values()
        for index, weight in enumerate(weights):  # not random, so equal on every device
            values = 0.1 * torch.arange(index, index + weight.numel()).sin()
            weight.data.copy_(values.view_as(weight))
        embeddings = lora_model.peft_model.get_input_embeddings()
        with embeddings.register_forward_pre_hook(simulate_memory_limit):
            lora_model.compute_gradients(draw_families("train", 6), LQET)
        gradient = torch.cat([weight.grad.flatten().cpu() for weight in weights])
        return gradient, lora_model.micro_batch_size

    expected, _ = compute_batch_gradient("cpu", micro_batch_size=1)
    request.getfixturevalue("gpu_attention_settings")
    actual, final_micro_batch_size = compute_batch_gradient(device, micro_batch_size=8)
    assert final_micro_batch_size == 3
    torch.testing.assert_close(actual, expected, atol=1e-3 * expected.abs().max(), rtol=0)


def test_checkpointing_stores_only_the_layers_inputs_and_gives_the_same_gradient(lora_overrides):
    lora_model = LoraModel(load_config("cpu", lora_overrides | {"lora.dropout": 0.3}))
    lora_model.peft_model.train()
    [family] = draw_families("train", 1)

    def compute_gradient_and_saved_bytes(*, uses_checkpointing):
        sizes = []
        lora_model.uses_checkpointing = uses_checkpointing
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: sizes.append(tensor.nbytes) or tensor, lambda tensor: tensor
        ):
            loss = lora_model.compute_sample_losses(family, LQET)["loss"]
        return compute_flat_gradient(lora_model.peft_model, loss), sum(sizes)

    expected, full_bytes = compute_gradient_and_saved_bytes(uses_checkpointing=False)
    token_count = lora_model.engine.computed_token_count
    gradient, saved_bytes = compute_gradient_and_saved_bytes(uses_checkpointing=True)
    torch.testing.assert_close(gradient, expected)
    config = lora_model.backbone.model.config
    hidden_state_bytes = 4 * token_count * config.hidden_size
    # The final norm stores three more.
    assert saved_bytes <= (config.num_hidden_layers + 3) * hidden_state_bytes < full_bytes / 10
