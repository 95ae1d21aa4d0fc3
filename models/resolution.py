"""Resolve a `ModelSpec` against the adapter cards, code and weights that it refers to."""

from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from relayloop.bench.scorer import Scorer
from relayloop.common import plugins
from relayloop.common.errors import InputError
from relayloop.common.validation import validate_data
from relayloop.models.adapters.card import (
    CARD_FILE,
    CONFIG_FILE,
    Adapter,
    AdapterCard,
    find_adapter,
    is_bundled,
)
from relayloop.models.adapters.config import read_adapter_config
from relayloop.models.adapters.tokenizer import compute_tokenizer_digest
from relayloop.models.readouts.function import FunctionScorer, is_function_readout
from relayloop.models.readouts.logits import LogitsReadout
from relayloop.models.readouts.reader import ReaderReadout
from relayloop.models.rules import create_scaled_scorer
from relayloop.models.spec import ModelSpec, is_rule


def create_model_spec(model: str | Path | None, **options: Any) -> ModelSpec:
    """Build a resolved spec from command-line style arguments.

    Parameters
    ----------
    model
        A rule such as `exact`, a `module:name`, a hub id, a directory or a served model's name.
    **options
        Other keys of `ModelSpec`. A value of None is ignored.

    Returns
    -------
    ModelSpec
        The result of `resolve_model_spec`.

    Raises
    ------
    InputError
        If a key is unknown or invalid.
    """
    name = str(model or "")
    table = {
        key: str(value) if isinstance(value, Path) else value
        for key, value in options.items()
        if value is not None
    }
    is_kind = (is_rule(name) and "url" not in table) or is_plugin_name(name, table)
    name_key = "kind" if is_kind else "name"
    return resolve_model_spec(validate_data(ModelSpec, {name_key: name or None} | table))


def is_plugin_name(name: str, options: Container[str]) -> bool:
    """Return whether `name` is a `module:name`. With the option `url`, it names a served model."""
    is_reference = plugins.is_user_reference(name) and name.rpartition(":")[2].isidentifier()
    return is_reference and "url" not in options


def resolve_model_spec(spec: ModelSpec) -> ModelSpec:
    """Return `spec` with the base model and the readout that its adapter implies.

    Raises
    ------
    InputError
        If no base model is known, a bundled adapter does not exist, or a plug-in is invalid.
    """
    if spec.is_user_defined:
        load_scorer_factory(spec)
    if not spec.is_local:
        return spec
    card = _read_card(spec)
    if not spec.name:
        base_keys = {"name": card.base_model} if card else _infer_base_keys(spec)
        spec = spec.model_copy(update=base_keys)
    if card and card.is_reader and not spec.readout:
        spec = spec.model_copy(update={"readout": ReaderReadout.name})
    if not spec.readout and not spec.adapter and Path(str(spec.name), CONFIG_FILE).is_file():
        spec = spec.model_copy(update={"readout": LogitsReadout.name})  # it holds an adapter
    return spec


def _infer_base_keys(spec: ModelSpec) -> dict[str, str | None]:
    """Return the `name` and `revision` that peft recorded in the adapter of `spec`."""
    remedy = "set `name` to the language model's hub id or directory"
    if not spec.adapter:
        raise InputError(remedy)
    adapter = find_adapter(spec.adapter)
    if (adapter.directory / "config.json").is_file() and _has_model_weights(adapter.directory):
        return {"name": spec.adapter}
    config = read_adapter_config(adapter)
    name = config.base_model_name_or_path
    if not name:
        raise InputError(f"the adapter {spec.adapter!r} does not name its base model; {remedy}")
    if config.has_directory_base:
        if not Path(name).is_dir():
            raise InputError(
                f"the adapter {spec.adapter!r} was trained on the directory {name!r}, which does "
                f"not exist; {remedy}"
            )
        return {"name": str(Path(name).resolve())}
    if config.unquantized_base_name and spec.dtype not in (None, "nf4"):
        return {"name": config.unquantized_base_name}
    return {"name": name, "revision": spec.revision or config.revision}


def _has_model_weights(directory: Path) -> bool:
    from relayloop.models.hub import list_weight_files  # huggingface_hub is slow to import

    return bool(list_weight_files(directory))


def find_spec_adapter(spec: ModelSpec) -> Adapter | None:
    """Return the adapter of the resolved local `spec`: its `adapter`, or one in its model's files.

    Raises
    ------
    InputError
        If the files cannot be found, or the model's files hold another adapter than `adapter`.
    """
    from relayloop.models.hub import fetch_files  # huggingface_hub is slow to import

    adapter = find_adapter(spec.adapter) if spec.adapter else None
    directory = fetch_files("model", str(spec.name), spec.revision).directory
    if not (directory / CONFIG_FILE).is_file():
        return adapter
    if not _has_model_weights(directory):
        raise InputError(
            f"{spec.name!r} holds an adapter and no model in safetensors; give it as `adapter`, "
            "not as `name`"
        )
    if adapter and not adapter.directory.samefile(directory):
        raise InputError(
            f"the model {spec.name!r} already holds an adapter ({CONFIG_FILE}), so it cannot also "
            f"take {spec.adapter!r}; set `name` to a copy without the adapter's files"
        )
    return replace(find_adapter(str(directory)), name=str(spec.name))


def check_adapter_readout(spec: ModelSpec, adapter: Adapter) -> None:
    """Raise `InputError` if the card of `adapter` excludes the readout of `spec`."""
    subject = f"the adapter {adapter.name!r}"
    readout = spec.readout_class
    card = adapter.card
    if card and card.is_reader and readout.uses_transcript_prompt:
        raise InputError(
            f'{subject} only reads single reports; use readout = "read", not "{readout.name}"'
        )
    if card and card.limits.scores_only and not readout.is_default:
        raise InputError(
            f'{subject} only scores transcripts; use readout = "logits", not "{readout.name}"'
        )


def _read_card(spec: ModelSpec) -> AdapterCard | None:
    """Return the adapter's card. A hub adapter is downloaded only if it must supply `name`."""
    if not spec.adapter:
        return None
    if not spec.name or is_bundled(spec.adapter):
        return find_adapter(spec.adapter).card
    if Path(spec.adapter, CARD_FILE).is_file():
        with suppress(InputError):  # loading reports the error, if this model is used
            return find_adapter(spec.adapter).card
    return None


def load_scorer_factory(spec: ModelSpec) -> Callable[[], Scorer]:
    """Return a function that creates the scaled or user-defined scorer of `spec`.

    Raises
    ------
    InputError
        If the plug-in cannot be imported or the keys of `spec` do not match its parameters.
    """
    factory = plugins.load_factory("scorer", spec.kind, {"scaled": create_scaled_scorer})
    options = spec.options
    if not is_function_readout(spec.readout):
        return partial(factory, **plugins.validate_arguments(factory, options))
    del options["readout"]
    options.pop("certainty", None)
    prompt_parameter = next(iter(plugins.build_parameter_schema(factory).model_fields), "prompt")
    arguments = plugins.validate_arguments(factory, options | {prompt_parameter: ""})
    del arguments[prompt_parameter]
    return partial(FunctionScorer, spec.kind, partial(factory, **arguments), spec.certainty)


def compute_model_digests(spec: ModelSpec) -> list[str | None]:
    """Return hashes of the weights or code that the resolved `spec` currently refers to."""
    if not spec.is_local:
        return [plugins.compute_source_digest(spec.kind)]
    from relayloop.models.hub import fetch_files  # huggingface_hub is slow to import

    digests: list[str | None] = [
        fetch_files("model", str(spec.name), spec.revision).compute_digest()
    ]
    if not spec.adapter:
        return [*digests, None]
    adapter = find_adapter(spec.adapter)
    digests.append(adapter.compute_digest())
    if tokenizer_digest := compute_tokenizer_digest(adapter):
        digests.append(tokenizer_digest)
    return digests
