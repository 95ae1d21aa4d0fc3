"""Build a model with an adapter, and record the logits that plain peft gives for it."""

import warnings
from functools import partial
from typing import Any

from relayloop.common.errors import InputError
from relayloop.models.adapters.attach import attach_adapter, check_adapter_base, optimize_adapter
from relayloop.models.adapters.card import Adapter
from relayloop.models.adapters.config import read_adapter_config
from relayloop.models.local.memory import release_memory
from relayloop.models.local.reference import Reference, compute_reference
from relayloop.models.local.sharing import run_on_copy
from relayloop.models.local.weights import Backbone


def load_adapted_model(
    adapter: Adapter,
    backbone: Backbone,
    tokens: list[int],
    *,
    is_base_shared: bool,
    optimize: bool,
) -> tuple[Any, Reference]:
    """Attach `adapter` to the model of `backbone`.

    Parameters
    ----------
    adapter
        The adapter.
    backbone
        The loaded base.
    tokens
        The reference prompt.
    is_base_shared
        Whether other models use `backbone.model`. If not, it is modified in place.
    optimize
        Whether to apply `optimize_adapter` after computing the reference.

    Returns
    -------
    tuple
        The model, and the logits of plain, unmerged peft on `tokens`.

    Raises
    ------
    InputError
        If the adapter was trained on another base, or its scores differ from load to load.
    """
    check_adapter_base(adapter, backbone)
    config = read_adapter_config(adapter)
    other_reference = None
    if not config.has_standard_initialization:
        other_reference = run_on_copy(backbone.model, partial(_load_plain, adapter, tokens, 1))[1]
        release_memory()
    load = partial(_load_plain, adapter, tokens, 0)
    model, reference = run_on_copy(backbone.model, load) if is_base_shared else load(backbone.model)
    if other_reference and not reference.matches_repeat(other_reference):
        raise InputError(
            "its scores differ on each load, because they depend on random draws that its files "
            f"do not store (init_lora_weights = {config.init_lora_weights!r}); convert it to plain "
            "LoRA with peft's `path_initial_model_for_weight_conversion`"
        )
    if config.alora_invocation_tokens:
        _warn_if_not_invoked(adapter, config.alora_invocation_tokens, tokens)
    if optimize:
        model = optimize_adapter(model, adapter, allow_merge=not is_base_shared)
    return model, reference


def _load_plain(
    adapter: Adapter, tokens: list[int], seed: int, base_model: Any
) -> tuple[Any, Reference]:
    model = attach_adapter(adapter, base_model, seed)
    return model, compute_reference(model, tokens)


def _warn_if_not_invoked(adapter: Adapter, invocation_tokens: list[int], tokens: list[int]) -> None:
    length = len(invocation_tokens)
    windows = (tokens[start : start + length] for start in range(len(tokens)))
    if invocation_tokens not in windows:
        warnings.warn(
            f"the adapter {adapter.name!r} is inactive in any prompt without its "
            f"alora_invocation_tokens {invocation_tokens}, which the chat template does not add; "
            "the scores of such prompts are the base model's",
            stacklevel=2,
        )
