"""Attach an adapter to its base model as plain peft does, and optimise the result."""

import warnings
from collections import Counter
from typing import Any

import torch

from relayloop.common.errors import InputError
from relayloop.models.adapters.card import Adapter, AdapterCard
from relayloop.models.adapters.config import AdapterConfig, read_adapter_config
from relayloop.models.adapters.lora import fuse_lora, peft
from relayloop.models.engine.layers import find_patchable_layers
from relayloop.models.engine.pruning import prune_layer
from relayloop.models.local.weights import Backbone

_TunerLayer: Any = peft.tuners.tuners_utils.BaseTunerLayer


def check_adapter_base(adapter: Adapter, backbone: Backbone) -> None:
    """Raise `InputError` if `adapter` was trained on another base model than `backbone`."""
    if adapter.card:
        _check_base_fingerprint(adapter.card, backbone)
    elif adapter.directory != backbone.files.directory:
        _check_base_name(read_adapter_config(adapter), backbone)


def attach_adapter(adapter: Adapter, base_model: Any, seed: int) -> Any:
    """Load an adapter into a base model, unmerged.

    Parameters
    ----------
    adapter
        The adapter.
    base_model
        A transformers model. It is modified in place, and so may its weights be.
    seed
        The seed of peft's random draws. The caller's generators are left unchanged.

    Returns
    -------
    Any
        The peft model, in evaluation mode.
    """
    device = base_model.device
    accelerators = [] if device.type == "cpu" else [device]
    device_type = device.type if accelerators else "cuda"
    with warnings.catch_warnings(), torch.random.fork_rng(accelerators, device_type=device_type):
        warnings.filterwarnings("ignore", ".*tie_word_embeddings")  # such a LoRA is not merged
        torch.manual_seed(seed)
        model = peft.PeftModel.from_pretrained(
            base_model, adapter.directory, strict_adapter_check="error"
        )
    return model.eval()


def optimize_adapter(model: Any, adapter: Adapter, *, allow_merge: bool) -> Any:
    """Return a faster form of the peft `model`, which the caller must check against a reference.

    Parameters
    ----------
    model
        The result of `attach_adapter`. It is modified in place.
    adapter
        Its adapter.
    allow_merge
        Whether its base weights may be overwritten. LoRA is merged only into float32 weights,
        since rounding to a lower precision would lose part of the update.

    Returns
    -------
    Any
        A transformers model or a peft model.
    """
    if read_adapter_config(adapter).peft_type != "LORA":
        return model
    base_model = model.get_base_model()
    if layer_count := adapter.card and adapter.card.limits.layer_count:
        del base_model.get_decoder().layers[layer_count:]
        base_model.config.num_hidden_layers = layer_count
    if base_model.dtype != torch.float32:
        return model
    if layer_count:
        _prune_layers(base_model)
    if allow_merge and not _merge_layers(base_model):
        return model.unload()
    fuse_lora(model)
    return model


def _prune_layers(model: Any) -> None:
    """Prune each decoder layer of `model` whose gate has a LoRA, if all its LoRAs are plain."""
    for layer in find_patchable_layers(model):
        tuners = [module for module in layer.modules() if isinstance(module, _TunerLayer)]
        is_plain = all(_is_plain_lora(tuner) and not tuner.lora_variant for tuner in tuners)
        if is_plain and layer.mlp.gate_proj in tuners:
            prune_layer(layer, _compute_merged_weight)


def _compute_merged_weight(projection: Any) -> Any:
    if not isinstance(projection, _TunerLayer):
        return projection.weight
    [adapter_name] = projection.active_adapters
    return projection.weight + projection.get_delta_weight(adapter_name)


def _merge_layers(model: Any) -> int:
    """Merge each plain LoRA or DoRA layer whose weight no other uses. Return how many remain.

    Tied embeddings and replicated layers are one tensor, so a merge into one changes the others.
    """
    use_counts = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    unmerged_count = 0
    layer: Any
    for name, layer in list(model.named_modules()):
        if not isinstance(layer, _TunerLayer):
            continue
        base_layer = layer.get_base_layer()
        is_tied = any(use_counts[id(weight)] > 1 for weight in base_layer.parameters())
        if _is_plain_lora(layer) and not is_tied:
            layer.merge()
            model.set_submodule(name, base_layer)
        else:
            unmerged_count += 1
    return unmerged_count


def _is_plain_lora(layer: Any) -> bool:
    if not isinstance(layer, peft.tuners.lora.LoraLayer) or any(layer.lora_bias.values()):
        return False
    return not layer.lora_variant or all(layer.use_dora.values())


def _check_base_fingerprint(card: AdapterCard, backbone: Backbone) -> None:
    if card.base_fingerprint == backbone.fingerprint:
        return
    revision = f" at revision {card.base_revision}" if card.base_revision else ""
    raise InputError(
        f"it was trained on the base model {card.base_model!r}{revision}, and the weights of "
        f"{backbone.name!r} are different; set `name` to its own base model"
    )


def _check_base_name(config: AdapterConfig, backbone: Backbone) -> None:
    """Compare hub ids, for an adapter with no card. A directory's name identifies no weights."""
    base_name = config.base_model_name_or_path
    if not base_name or not backbone.revision or config.has_directory_base:
        return
    name = backbone.name.lower()
    if name == base_name.lower():
        return
    # A quantised copy is usually published by another owner than its original.
    original_name = (config.unquantized_base_name or "").lower()
    if name.rpartition("/")[2] != original_name.rpartition("/")[2]:
        raise InputError(
            f"it was trained on the base model {base_name!r}, not {backbone.name!r}; set `name` "
            "to its own base model"
        )
