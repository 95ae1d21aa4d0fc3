"""Create scorers from specs. torch is imported only for a local model."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relayloop.bench.scorer import Scorer
from relayloop.common.errors import InputError
from relayloop.common.garbage_collection import freeze_imports
from relayloop.models.language_model import CachedLanguageModel
from relayloop.models.readouts.readout import Readout
from relayloop.models.resolution import create_model_spec, load_scorer_factory, resolve_model_spec
from relayloop.models.rules import RULE_SCORERS
from relayloop.models.spec import ModelSpec


def load_scorer(model: str | Path | None = None, *, cache: bool = True, **options: Any) -> Scorer:
    """Load one scorer.

    Parameters
    ----------
    model
        A rule such as `exact`, a `module:name`, a hub id, a directory or a served model's name.
        None takes the base model of `adapter`.
    cache
        Whether a language model uses the score cache on disk.
    **options
        The keys of a `[models.NAME]` table, such as `adapter`, `dtype`, `url` and `readout`.

    Returns
    -------
    Scorer
        An object whose `score(transcripts)` returns log odds.

    Raises
    ------
    InputError
        If a key is invalid or the model cannot be loaded.

    Examples
    --------
    >>> load_scorer("exact").score([])
    []
    """
    return load_scorers({"": create_model_spec(model, **options)}, cache)[""]


def load_scorers(specs: Mapping[str, ModelSpec], cache: bool = True) -> dict[str, Scorer]:
    """Load several scorers. Local models with the same base share its weights.

    Parameters
    ----------
    specs
        The specs by scorer name.
    cache
        Whether language models use the score cache on disk.

    Returns
    -------
    dict
        The scorers by name, in the order of `specs`.

    Raises
    ------
    InputError
        If a model cannot be loaded.
    """
    scorers: dict[str, Scorer] = {}
    local_specs: dict[str, ModelSpec] = {}
    for name, spec in specs.items():
        if spec.is_local:
            local_specs[name] = resolve_model_spec(spec)
        elif spec.is_served:
            scorers[name] = _load_served_scorer(spec, cache)
        elif spec.kind in RULE_SCORERS:
            scorers[name] = RULE_SCORERS[spec.kind]
        else:
            scorers[name] = _create_custom_scorer(spec)
    if local_specs:
        scorers |= _load_local_scorers(local_specs, cache)
    return {name: scorers[name] for name in specs}


def create_readout(model: CachedLanguageModel[Any], spec: ModelSpec) -> Readout:
    """Return the readout that `spec` selects, over the loaded `model`.

    Raises
    ------
    InputError
        If the readout asks for a label, and the model's next token is not one.
    """
    readout = spec.readout_class(model, spec.certainty, spec.max_tokens)
    readout.check_next_token()
    return readout


def _load_local_scorers(specs: Mapping[str, ModelSpec], cache: bool) -> dict[str, Scorer]:
    with freeze_imports():
        from relayloop.models.local.loaded_model import resolve_precision
        from relayloop.models.local.local_model import load_local_models

    names_by_base: dict[object, list[str]] = defaultdict(list)
    for name, spec in specs.items():
        names_by_base[spec.name, spec.revision, resolve_precision(spec), spec.device].append(name)
    scorers: dict[str, Scorer] = {}
    for names in names_by_base.values():
        models = load_local_models([specs[name] for name in names], cache)
        for name, model in zip(names, models, strict=True):
            scorers[name] = create_readout(model, specs[name])
    return scorers


def _load_served_scorer(spec: ModelSpec, cache: bool) -> Scorer:
    from relayloop.models.served.served_model import ServedModel

    model = ServedModel(spec, cache)
    if spec.readout_class.uses_answer_labels:
        model.choose_labels()
    return create_readout(model, spec)


def _create_custom_scorer(spec: ModelSpec) -> Scorer:
    scorer = load_scorer_factory(spec)()
    if not hasattr(scorer, "score"):
        raise InputError(f"{spec.kind!r} must return an object with `score(transcripts)`")
    return scorer
