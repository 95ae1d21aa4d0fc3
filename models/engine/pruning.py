"""Skip the neurons and attention heads whose output is lost in float32 rounding.

A narrow adapter scales the output of a few units so far up that the rest of their layer no longer
changes the hidden state. Which units dominate is read from the weights. Whether the rest is
negligible also depends on the token, so `layers` checks each token against `min_norm`, and uses
the full layer where that check fails.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_DOMINANCE_RATIO = 2.0**12  # a unit is kept if its magnitude exceeds the median by this factor
_FLOAT32_RESOLUTION = 2.0**-24

WeightReader = Callable[[Any], Tensor]
"""Returns the matrix that a projection applies, including any adapter's update."""


class PrunedSublayer(torch.nn.Module):
    """Some units of a sublayer, with projections that are named as in the original.

    Parameters
    ----------
    skipped_magnitudes
        The norm of each skipped unit's output, for inputs of unit variance.
    **weights
        The matrix of each projection, by its attribute name.

    Attributes
    ----------
    min_norm
        The norm of a hidden state above which the skipped units' output is below its resolution.
    """

    def __init__(self, skipped_magnitudes: Tensor, **weights: Tensor) -> None:
        super().__init__()
        self.min_norm = float(skipped_magnitudes.norm()) / _FLOAT32_RESOLUTION
        for name, weight in weights.items():
            output_size, input_size = weight.shape
            projection = torch.nn.Linear(input_size, output_size, bias=False, device="meta")
            projection.weight = torch.nn.Parameter(weight, requires_grad=False)
            self.add_module(name, projection)

    def find_inexact_rows(self, hidden: Tensor) -> Tensor:
        """Return the rows of `hidden` that the skipped units would have changed."""
        norms: Tensor = torch.linalg.vector_norm(hidden, dim=-1)
        return (norms < self.min_norm).nonzero().flatten()


class PrunedAttention(PrunedSublayer):
    """Every key-value head, and the same positions in each group of query heads."""


class PrunedMLP(PrunedSublayer):
    """Some neurons of a gated MLP."""


@torch.no_grad()
def prune_layer(layer: Any, read_weight: WeightReader) -> None:
    """Set `pruned_attention` and `pruned_mlp` of the Llama `layer`, each where some units dominate.

    The original projections stay in place, and the model's own forward pass still uses them.
    """
    if any(name.endswith("bias") for name, _ in layer.named_parameters()):
        return
    layer.pruned_attention = _prune_attention(layer, read_weight)
    layer.pruned_mlp = _prune_mlp(layer, read_weight)


def _prune_attention(layer: Any, read_weight: WeightReader) -> PrunedAttention | None:
    attention = layer.self_attn
    values = read_weight(attention.v_proj)
    outputs = read_weight(attention.o_proj)
    # The axes are KV heads, query heads per KV head, and the head dimension.
    shape = len(values) // attention.head_dim, -1, attention.head_dim
    value_norms = _compute_row_norms(values * layer.input_layernorm.weight).view(shape)
    magnitudes = _compute_row_norms(outputs.T).view(shape) * value_norms
    is_position_kept = _is_dominant(magnitudes).any(dim=(0, 2), keepdim=True)
    if is_position_kept.all() or not is_position_kept.any():
        return None
    is_kept = is_position_kept.expand_as(magnitudes).flatten()
    return PrunedAttention(
        magnitudes.flatten()[~is_kept],
        q_proj=read_weight(attention.q_proj)[is_kept],
        k_proj=read_weight(attention.k_proj),
        v_proj=values,
        o_proj=outputs[:, is_kept],
    )


def _prune_mlp(layer: Any, read_weight: WeightReader) -> PrunedMLP | None:
    gains = layer.post_attention_layernorm.weight
    gate = read_weight(layer.mlp.gate_proj)
    up = read_weight(layer.mlp.up_proj)
    down = read_weight(layer.mlp.down_proj)
    activations = _compute_row_norms(gate * gains) * _compute_row_norms(up * gains)
    magnitudes = activations * _compute_row_norms(down.T)
    is_kept = _is_dominant(magnitudes)
    if not is_kept.any():
        return None
    return PrunedMLP(
        magnitudes[~is_kept],
        gate_proj=gate[is_kept],
        up_proj=up[is_kept],
        down_proj=down[:, is_kept],
    )


def _compute_row_norms(matrix: Tensor) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(matrix, dim=1)
    return norms


def _is_dominant(magnitudes: Tensor) -> Tensor:
    return magnitudes > _DOMINANCE_RATIO * magnitudes.median()
