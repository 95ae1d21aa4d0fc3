"""Test, when a model is loaded, for which prompts packing reproduces the model's own logits."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from relayloop.bench.scorer import check_finite
from relayloop.common.errors import InputError
from relayloop.common.rng import KeyedRng
from relayloop.models.engine.forward import (
    compute_packed_logits,
    compute_unpacked_logits,
    prepare_prefill,
)
from relayloop.models.engine.layers import find_patchable_layers
from relayloop.models.engine.linear import uses_reduced_precision
from relayloop.models.engine.tree import build_branches

_TOKEN_ID_BOUND = 1000
_PREFIX_LENGTH = 9
_SIBLING_SUFFIX_LENGTH = 12
_PROMPT_SUFFIX_LENGTH = 2


@dataclass(frozen=True)
class PackingSupport:
    """The result of `probe_packing_support`."""

    max_prompt_length: int
    """The maximum length of a packed prompt, in tokens. 0 if the model cannot be packed."""
    kv_bytes_per_token: int = 1
    """The size of one token's keys and values, over all layers."""
    patchable_layers: Sequence[Any] = ()
    """The decoder layers that may use the inference-only pass."""


@dataclass(frozen=True)
class _Tolerances:
    """Limits on the difference between two logits, relative to the model's largest logit."""

    rounding: float
    """Between the engine's pass and the model's own."""
    leakage: float
    """Between two packed passes that differ only in another prompt."""


_FLOAT32_TOLERANCES = _Tolerances(rounding=1e-4, leakage=1e-5)
_REDUCED_PRECISION_TOLERANCES = _Tolerances(rounding=0.1, leakage=1e-3)


@torch.no_grad()
def probe_packing_support(
    model: Any, label_ids: list[int], *, allow_packing: bool = True
) -> PackingSupport:
    """Compare a short prompt's logits in a packed batch with those of the model's own pass.

    With convolutions, state-space layers or ALiBi, the preceding prompt in a packed batch (the
    sibling) changes a prompt's logits. Rounding in reduced precision can hide that change, so the
    sibling is also replaced by another of the same length, which must not change the logits.

    Parameters
    ----------
    model
        A causal language model from transformers.
    label_ids
        The token ids of YES and NO.
    allow_packing
        If False, only the labels' logits are checked.

    Returns
    -------
    PackingSupport
        The fastest configuration that reproduces the logits.

    Raises
    ------
    InputError
        If the labels' logits are not finite, or `LabelHead` does not reproduce them.
    """
    config = model.config.get_text_config()
    prompt, sibling, other_sibling = _draw_prompts(config.vocab_size)
    input_ids = torch.tensor([prompt], device=model.device)
    reference = model(input_ids=input_ids, use_cache=False).logits[0, -1]
    check_finite(reference[label_ids].tolist())
    tolerances = _get_tolerances(is_reduced_precision=uses_reduced_precision(model))
    max_rounding = tolerances.rounding * reference.abs().max()
    max_leakage = tolerances.leakage * reference.abs().max()

    label_logits = compute_unpacked_logits(model, prompt, label_ids)
    if not _is_close(label_logits, reference[label_ids], max_rounding):
        raise InputError(
            f"model_type {config.model_type!r} is not supported: its label logits cannot be "
            "computed from the labels' rows of its head; use another model"
        )
    if not allow_packing:
        return PackingSupport(max_prompt_length=0)
    for layers in _list_patch_candidates(model):
        context = prepare_prefill(model, build_branches([sibling, prompt]))
        other_context = prepare_prefill(model, build_branches([other_sibling, prompt]))
        try:
            logits = compute_packed_logits(model, context, None, layers)[1]
            other_logits = compute_packed_logits(model, other_context, None, layers)[1]
        except Exception:  # a model that does not support tree attention may raise any type
            continue
        every_layer_attends = len(context.kv_bytes_by_layer) == config.num_hidden_layers
        if (
            every_layer_attends
            and _is_close(logits, reference, max_rounding)
            and _is_close(logits, other_logits, max_leakage)
        ):
            kv_bytes_per_token = sum(context.kv_bytes_by_layer)
            return PackingSupport(_get_max_packed_length(config), kv_bytes_per_token, layers)
    return PackingSupport(max_prompt_length=0)


def is_within_rounding(
    logits: torch.Tensor, expected: torch.Tensor, *, is_reduced_precision: bool
) -> bool:
    """Return whether one position's `logits` differ from `expected` by no more than rounding."""
    tolerances = _get_tolerances(is_reduced_precision=is_reduced_precision)
    return _is_close(logits, expected, tolerances.rounding * expected.abs().max())


def _get_tolerances(*, is_reduced_precision: bool) -> _Tolerances:
    return _REDUCED_PRECISION_TOLERANCES if is_reduced_precision else _FLOAT32_TOLERANCES


def _draw_prompts(vocabulary_size: int) -> tuple[list[int], list[int], list[int]]:
    """Return a random prompt and two siblings of equal length, all with the same prefix."""
    rng = KeyedRng("probe")

    def draw_tokens(count: int) -> list[int]:
        return [rng.draw_integer(min(vocabulary_size, _TOKEN_ID_BOUND)) for _ in range(count)]

    prefix = draw_tokens(_PREFIX_LENGTH)
    sibling = prefix + draw_tokens(_SIBLING_SUFFIX_LENGTH)
    other_sibling = prefix + draw_tokens(_SIBLING_SUFFIX_LENGTH)
    prompt = prefix + draw_tokens(_PROMPT_SUFFIX_LENGTH)
    return prompt, sibling, other_sibling


def _list_patch_candidates(model: Any) -> list[list[Any]]:
    """Return the sets of layers to try patching, fastest first: all layers, then none."""
    layers = find_patchable_layers(model)
    return [layers, []] if layers else [[]]


def _is_close(actual: torch.Tensor, expected: torch.Tensor, tolerance: torch.Tensor) -> bool:
    return actual.shape == expected.shape and bool((actual - expected).abs().max() <= tolerance)


def _get_max_packed_length(config: Any) -> int:
    """Return the length up to which attention is fully causal, under one position encoding.

    A short prompt cannot reveal a sliding window or the length at which LongRoPE switches, so
    these are read from `config`.
    """
    limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    rope_parameters = getattr(config, "rope_parameters", None) or {}
    # The parameters are given either once or for each layer type.
    for parameters in (rope_parameters, *rope_parameters.values()):
        if isinstance(parameters, dict) and parameters.get("rope_type") == "longrope":
            limits.append(parameters["original_max_position_embeddings"])
    return min(filter(None, limits), default=sys.maxsize)
