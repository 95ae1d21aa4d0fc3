"""A faster, inference-only forward pass for decoder layers with Llama's structure.

It uses each layer's own projections and weights, updates the hidden states in place, and computes
the last layer only at each prompt's last token. `probe` checks it against the model's own pass.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from relayloop.models.engine.attention import ForwardContext
from relayloop.models.engine.linear import OneDnnLinear

_SUPPORTED_CLASSES = {f"{family}DecoderLayer" for family in ("Llama", "Mistral", "Qwen2", "Qwen3")}


def find_patchable_layers(model: Any) -> list[Any]:
    """Return the decoder layers of `model` if all of them can be patched, else an empty list."""
    layers = [module for module in model.modules() if type(module).__name__ in _SUPPORTED_CLASSES]
    config = model.config.get_text_config()
    if layers and len(layers) == config.num_hidden_layers and config.hidden_act == "silu":
        return layers
    return []


@contextmanager
def patch_decoder_layers(layers: Sequence[Any], context: ForwardContext) -> Iterator[None]:
    """Make `layers` use the faster pass over `context` within the block. It has no gradients."""
    for layer in layers:
        layer.forward = partial(_run_layer, layer, context, is_last_layer=layer is layers[-1])
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _run_layer(
    layer: Any,
    context: ForwardContext,
    hidden_states: Tensor,
    position_embeddings: tuple[Tensor, Tensor],
    *,
    is_last_layer: bool,
    **_: Any,
) -> Tensor:
    """Add the attention and MLP outputs of `layer` to `hidden_states` in place, and return it."""
    hidden = hidden_states[0]
    rotation = position_embeddings[0][0], position_embeddings[1][0]
    rows = context.batch.last_token_rows if is_last_layer else None
    residual = _add_attention(layer, context, hidden, rotation, rows)
    _add_mlp(layer, residual)
    if rows is not None:
        hidden[rows] = residual
    return hidden_states


def _add_attention(
    layer: Any,
    context: ForwardContext,
    hidden: Tensor,
    rotation: tuple[Tensor, Tensor],
    last_token_rows: Tensor | None,
) -> Tensor:
    """Return `hidden` plus the attention output: in place, or as a copy of `last_token_rows`."""
    attention = layer.self_attn
    pruned = getattr(layer, "pruned_attention", None)
    projections = pruned or attention
    cos, sin = rotation
    rows = slice(None) if last_token_rows is None else last_token_rows
    batch = context.batch
    query_set = batch.all_queries if last_token_rows is None else batch.last_token_queries

    def project_heads(projection: Any, inputs: Tensor, norm: Any = None) -> Tensor:
        heads: Tensor = projection(inputs).view(len(inputs), -1, attention.head_dim)
        heads = heads.to(hidden.dtype)
        return heads if norm is None else _apply_rms_norm(norm, heads)

    inputs = _apply_rms_norm(layer.input_layernorm, hidden)
    inputs = _cast_inputs(inputs, projections.q_proj, projections.k_proj, projections.v_proj)
    keys = project_heads(projections.k_proj, inputs, getattr(attention, "k_norm", None))
    keys, values = context.store_states(
        _apply_rotary_embedding(keys, cos, sin), project_heads(projections.v_proj, inputs)
    )

    def compute_output(heads: Any) -> Any:
        queries = project_heads(heads.q_proj, inputs[rows], getattr(attention, "q_norm", None))
        scale = attention.scaling  # applied to cos and sin, which are smaller than the queries
        queries = _apply_rotary_embedding(queries, cos[rows] * scale, sin[rows] * scale)
        attended = context.compute_attention(query_set, queries, keys, values).flatten(1)
        return heads.o_proj(_cast_inputs(attended, heads.o_proj))

    residual = hidden[rows]
    output = compute_output(projections)
    if pruned and len(pruned.find_inexact_rows(residual + output)):
        output = compute_output(attention)
    return residual.add_(output)


def _add_mlp(layer: Any, hidden: Tensor) -> None:
    """Add the output of the MLP of `layer` to `hidden` in place."""
    pruned = getattr(layer, "pruned_mlp", None)
    inputs = _apply_rms_norm(layer.post_attention_layernorm, hidden)
    output = _run_mlp(pruned or layer.mlp, inputs)
    if pruned and len(rows := pruned.find_inexact_rows(hidden + output)):
        output[rows] = _run_mlp(layer.mlp, inputs[rows])
    hidden.add_(output)


def _run_mlp(mlp: Any, normalized: Tensor) -> Any:
    """Return the output of the gated `mlp`."""
    inputs = _cast_inputs(normalized, mlp.gate_proj, mlp.up_proj, mlp.down_proj)
    if inputs.dtype == normalized.dtype:
        gated = silu(mlp.gate_proj(inputs), inplace=True).mul_(mlp.up_proj(inputs))
    else:  # fusing the activation and the product into the matmuls avoids two roundings
        gate = mlp.gate_proj(inputs, activation="swish")
        gated = mlp.up_proj.project_and_multiply(inputs, gate)
    return mlp.down_proj(gated)


def _cast_inputs(inputs: Tensor, *projections: Any) -> Tensor:
    """Cast `inputs` to the weights' dtype once, if each of `projections` would cast them."""
    if all(type(projection) is OneDnnLinear for projection in projections):
        return inputs.to(projections[0].weight.dtype)
    return inputs


def _apply_rms_norm(norm: Any, states: Tensor) -> Tensor:
    if not states.is_cpu or states.dtype != torch.float32:
        return rms_norm(states, states.shape[-1:], norm.weight, norm.variance_epsilon)
    square_sums: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True).square_()
    inverse_rms = square_sums.div_(states.shape[-1]).add_(norm.variance_epsilon).rsqrt_()
    return (states * inverse_rms).mul_(norm.weight)


def _apply_rotary_embedding(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Return the rotation of `states`, which has shape (tokens, heads, head dimension)."""
    half = states.shape[-1] // 2
    rotated = states * cos[:, None]
    rotated[..., :half].addcmul_(states[..., half:], sin[:, None, :half], value=-1)
    rotated[..., half:].addcmul_(states[..., :half], sin[:, None, half:])
    return rotated
