"""Load a base model's weights once, and build a runnable model for each spec that uses them."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from relayloop.common.errors import InputError
from relayloop.models.adapters.card import Adapter, AdapterCard
from relayloop.models.adapters.config import AdapterConfig, read_adapter_config
from relayloop.models.adapters.tokenizer import compute_tokenizer_digest, load_adapter_tokenizer
from relayloop.models.engine.layers import find_patchable_layers
from relayloop.models.engine.linear import convert_to_onednn, has_onednn
from relayloop.models.hub import ModelFiles, fetch_files
from relayloop.models.local.chat import ChatTokenizer
from relayloop.models.local.memory import trim_heap
from relayloop.models.local.reference import Reference, compute_reference, encode_reference_prompt
from relayloop.models.local.weights import (
    Backbone,
    choose_device,
    is_stored_as_nf4,
    load_backbone,
    translate_load_errors,
)
from relayloop.models.resolution import check_adapter_readout, find_spec_adapter
from relayloop.models.spec import ModelSpec


@dataclass(frozen=True)
class LoadedModel:
    """A transformers model with its adapter attached, and its tokenizer."""

    spec: ModelSpec
    model: Any
    chat: ChatTokenizer
    card: AdapterCard | None
    base_parameter_count: int
    description: dict[str, Any]
    """The fields that a manifest records about the weights."""
    files: ModelFiles
    """The base model's files."""
    adapter_config: AdapterConfig | None
    reference: Reference
    """The logits that the model gave before it was optimised."""

    @property
    def stop_ids(self) -> set[int]:
        """The ids of the tokens that end a reply."""
        eos_ids = getattr(self.model.generation_config, "eos_token_id", None)
        if not isinstance(eos_ids, list):
            eos_ids = [eos_ids]
        return {*eos_ids, self.chat.eos_token_id} - {None}

    def compute_cache_identity(self) -> list[object]:
        """Return everything that can change a score, other than the prompt and the labels."""
        return [
            self.files.compute_digest(),
            self.description["adapter_hash"],
            self.description["precision"],
            self.model.device.type,
            [version(package) for package in ("relayloop", "torch", "transformers", "peft")],
        ]


def resolve_precision(spec: ModelSpec) -> str:
    """Return the `dtype` of `spec`, or else its adapter's or base's quantisation, or a default.

    The default is float32, and on CUDA float16, which is as fast as bfloat16 with three more bits.
    An adapter with a card keeps float32, since the errors that it is evaluated on are so small.
    """
    if spec.dtype:
        return spec.dtype
    adapter = find_spec_adapter(spec)
    if adapter and adapter.card:
        return adapter.card.quantisation or "float32"
    if adapter and read_adapter_config(adapter).unquantized_base_name:
        return "nf4"
    directory = fetch_files("model", str(spec.name), spec.revision).directory
    if is_stored_as_nf4(directory):
        return "nf4"
    return "float16" if choose_device(spec.device).type == "cuda" else "float32"


def load_models(specs: Sequence[ModelSpec], *, optimize: bool = True) -> list[LoadedModel]:
    """Load models that share the weights of one base.

    Parameters
    ----------
    specs
        Resolved specs with the same name, revision, precision and device.
    optimize
        Whether to merge adapters and use faster layers. Otherwise each model is plain peft's.

    Returns
    -------
    list of LoadedModel
        One for each of `specs`.

    Raises
    ------
    InputError
        If the base or an adapter cannot be loaded, or a spec conflicts with its adapter.
    """
    first_spec = specs[0]
    dtype = resolve_precision(first_spec)
    backbone = load_backbone(
        str(first_spec.name), first_spec.revision, dtype, first_spec.device, skip_adapter=True
    )
    is_base_shared = len(specs) > 1
    loaded_models = [
        _build_model(spec, backbone, dtype, is_base_shared=is_base_shared, optimize=optimize)
        for spec in specs
    ]
    del backbone  # its modules would keep alive the weights that are about to be replaced
    if optimize:
        _optimize_for_cpu([loaded.model for loaded in loaded_models], dtype)
    trim_heap()  # releases the weights of the layers that were just replaced
    return loaded_models


def _build_model(
    spec: ModelSpec, backbone: Backbone, dtype: str, *, is_base_shared: bool, optimize: bool
) -> LoadedModel:
    """Return the model of `spec` over `backbone`. A shared base is left unchanged."""
    adapter = find_spec_adapter(spec)
    adapter_fields = _describe_adapter(adapter)
    parameter_count = backbone.model.num_parameters()
    card = adapter.card if adapter else None
    config = None
    tokenizer = backbone.tokenizer
    subject = f"the adapter {adapter.name!r}" if adapter else f"the model {spec.name!r}"
    if adapter:
        config = read_adapter_config(adapter)
        _check_compatibility(spec, adapter, dtype)
        with translate_load_errors(subject):
            tokenizer = load_adapter_tokenizer(adapter, tokenizer)
    chat = ChatTokenizer(tokenizer, backbone.context_length, card.labels if card else spec.labels)
    tokens = encode_reference_prompt(chat)
    with translate_load_errors(subject):
        if adapter:
            # peft is slow to import
            from relayloop.models.adapters.adapted_model import load_adapted_model

            model, reference = load_adapted_model(
                adapter, backbone, tokens, is_base_shared=is_base_shared, optimize=optimize
            )
        else:
            model = backbone.model
            reference = compute_reference(model, tokens)
    if _describe_adapter(adapter) != adapter_fields:
        raise InputError(f"{subject} changed while it was being loaded; run the command again")
    description = {
        "name": spec.name,
        "revision": backbone.revision,
        "fingerprint": backbone.fingerprint,
        **adapter_fields,
        "training": card.config if card else None,
        "precision": dtype,
        "device": str(model.device),
    }
    return LoadedModel(
        spec, model, chat, card, parameter_count, description, backbone.files, config, reference
    )


def _describe_adapter(adapter: Adapter | None) -> dict[str, str | None]:
    """Return the manifest's fields for the current content of `adapter`."""
    if adapter is None:
        return {"adapter": None, "adapter_hash": None}
    fields: dict[str, str | None] = {
        "adapter": adapter.name,
        "adapter_hash": adapter.compute_digest(),
    }
    if tokenizer_digest := compute_tokenizer_digest(adapter):
        fields["adapter_tokenizer_hash"] = tokenizer_digest
    return fields


def _check_compatibility(spec: ModelSpec, adapter: Adapter, dtype: str) -> None:
    """Raise `InputError` if `dtype`, or the labels or readout of `spec`, do not suit `adapter`."""
    subject = f"the adapter {adapter.name!r}"
    card = adapter.card
    if card and spec.labels not in (None, card.labels):
        raise InputError(
            f"{subject} was trained with the labels {card.labels}, not {spec.labels}; remove "
            "`labels`"
        )
    check_adapter_readout(spec, adapter)
    if card and card.limits.needs_exact_weights and dtype == "nf4":
        raise InputError(f"{subject} needs unquantised weights, got dtype 'nf4'; remove `dtype`")
    if card and card.limits.needs_exact_weights and dtype == "float16":
        raise InputError(f"{subject} overflows in dtype 'float16'; remove `dtype`")


def _optimize_for_cpu(models: list[Any], dtype: str) -> None:
    """Convert the projections of `models` to oneDNN, if they are on a CPU that supports it.

    In bfloat16, everything but the projections becomes float32, which is far more accurate.
    """
    first_model = models[0]
    if first_model.device.type != "cpu" or dtype not in ("float32", "bfloat16"):
        return
    if not has_onednn(first_model.dtype):
        return
    if dtype == "float32" or find_patchable_layers(first_model):
        convert_to_onednn(models)
        for model in models:
            model.float()
