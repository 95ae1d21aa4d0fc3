"""A faster forward pass for peft's plain LoRA layers.

Import `peft` from this module. peft imports bitsandbytes, so `import_bitsandbytes` must run first.
"""

from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear

from relayloop.models.local.nf4 import import_bitsandbytes

import_bitsandbytes()

import peft  # noqa: E402 (it imports bitsandbytes)

__all__ = ["fuse_lora", "peft"]


def fuse_lora(model: torch.nn.Module) -> None:
    """Replace `forward` in each plain LoRA layer of `model`, leaving peft's weights unchanged.

    The layers' inputs must be float32, or the model must run under autocast.
    """
    layer: Any
    for layer in model.modules():
        if isinstance(layer, peft.tuners.lora.LoraLayer) and len(layer.lora_B) == 1:
            [lora_b] = layer.lora_B.values()
            if type(lora_b) is torch.nn.Linear and lora_b.bias is None and not layer.lora_variant:
                layer.forward = partial(_run_fused_layer, layer)


def _run_fused_layer(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    """Return the output of the LoRA `layer` for `inputs`.

    Scaling the low-rank product, and adding inside `addmm`, saves passes over full-width tensors.
    """
    [adapter_name] = layer.active_adapters
    lora_inputs = layer.lora_dropout[adapter_name](inputs)
    low_rank = linear(lora_inputs, layer.lora_A[adapter_name].weight) * layer.scaling[adapter_name]
    base_outputs = layer.base_layer(inputs)
    outputs = torch.addmm(
        base_outputs.flatten(0, -2), low_rank.flatten(0, -2), layer.lora_B[adapter_name].weight.T
    )
    return outputs.view(base_outputs.shape)
