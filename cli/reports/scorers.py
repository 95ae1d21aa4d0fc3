"""The notes and the table that describe a study's language models."""

from collections.abc import Iterable

import pandas as pd

from relayloop.bench.scorer_description import (
    LanguageModelDescription,
    PrecisionNoise,
    ScorerDescription,
)
from relayloop.cli.formatting import NOT_AVAILABLE
from relayloop.cli.reports.page import Section
from relayloop.models.readouts.registry import get_readout

_SHORT_HASH_LENGTH = 12  # the manifest has the full hashes


def describe_precision_noise(noise: PrecisionNoise) -> str:
    """Return a sentence that states `noise`, or why it was not measured."""
    if noise.not_measured:
        return f"The noise of this precision was not measured: {noise.not_measured}."
    return (
        f"This precision moved scores from float32 by {noise.mean:.3f} log odds on average and "
        f"{noise.max:.3f} at most, on {noise.prompts} validation prompts."
    )


def list_precision_notes(descriptions: Iterable[ScorerDescription | None]) -> list[str]:
    """Return a note for each language model in `descriptions` that has a reduced precision."""
    return [
        f"{model.model or model.name} ({model.precision}): "
        f"{describe_precision_noise(model.precision_noise)}"
        for model in descriptions
        if isinstance(model, LanguageModelDescription) and model.precision_noise
    ]


def build_model_sections(descriptions: Iterable[ScorerDescription]) -> list[Section]:
    """Return a section that lists the language models in `descriptions`, if there is any."""
    rows = [
        _format_model_row(model)
        for model in descriptions
        if isinstance(model, LanguageModelDescription)
    ]
    if not rows:
        return []
    return [Section("Language models", table=pd.DataFrame(rows).drop_duplicates())]


def _format_model_row(model: LanguageModelDescription) -> dict[str, str]:
    version = model.url or _shorten_hash(model.revision or model.fingerprint)
    adapter = f"{model.adapter}\n{_shorten_hash(model.adapter_hash)}" if model.adapter else "none"
    probability = model.label_probability
    return {
        "Model": str(model.model),
        "Weights": f"{model.name}\n{version}",
        "Adapter": adapter,
        "Precision": model.precision or "the server's",
        "Readout": get_readout(model.readout).name,
        "Labels": " / ".join(model.labels),
        "Probability on labels": NOT_AVAILABLE if probability is None else f"{probability:.1%}",
    }


def _shorten_hash(digest: str | None) -> str:
    return str(digest)[:_SHORT_HASH_LENGTH]
