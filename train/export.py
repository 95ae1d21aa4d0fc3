"""Write a trained adapter as a standard peft directory, with relayloop's adapter card."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.common.atomic_write import write_atomically, write_json, write_text
from relayloop.models.adapters.card import CARD_FILE, CONFIG_FILE, WEIGHTS_FILE, AdapterCard
from relayloop.train.objectives import JUDGMENTS
from relayloop.train.recipe import TrainingRecipe

_NARROW_README_NOTE = (
    "It keeps the base's lower layers and replaces the rest with a narrow network, so it does "
    "nothing but score, and needs float32 or bfloat16. "
)


def export_adapter(recipe: TrainingRecipe, directory: Path) -> None:
    """Write the card, README, peft configuration and weights of `recipe` into `directory`."""
    card = _build_card(recipe)
    write_json(directory / CARD_FILE, card.model_dump(mode="json"))
    write_text(directory / "README.md", _format_readme(card))

    for name, content in recipe.build_extra_files().items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    peft_config, weights = recipe.build_adapter()
    write_json(directory / CONFIG_FILE, _serialize_peft_config(peft_config, card))

    # The weights are written last, so that a directory that loads always has its card.
    dtype = getattr(torch, recipe.config.lora.save_as)
    tensors = {name: weight.to(dtype) for name, weight in weights.items()}
    with write_atomically(directory / WEIGHTS_FILE) as temporary_path:
        temporary_path.write_bytes(save(tensors, metadata={"format": "pt"}))


def _build_card(recipe: TrainingRecipe) -> AdapterCard:
    ranges, accuracy = recipe.measure_ranges()
    return AdapterCard(
        base_model=recipe.backbone.name,
        base_revision=recipe.backbone.revision,
        base_fingerprint=recipe.backbone.fingerprint,
        labels=recipe.chat_tokenizer.labels,
        quantisation=recipe.config.model.quantization,
        prompt_format=PROMPT_FORMAT,
        data_seed=recipe.config.data.seed,
        config=recipe.config.model_dump(mode="json"),
        ranges=ranges,
        accuracy=accuracy,
        limits=recipe.limits,
    )


def _serialize_peft_config(peft_config: Any, card: AdapterCard) -> dict[str, Any]:
    """Return `peft_config` as JSON values, for inference on the base model of `card`."""
    fields = {
        key: sorted(value) if isinstance(value, set) else value
        for key, value in peft_config.to_dict().items()
    }
    return fields | {
        "base_model_name_or_path": card.base_model,
        "revision": card.base_revision,
        "inference_mode": True,
    }


def _format_readme(card: AdapterCard) -> str:
    yes_label, no_label = card.labels
    narrow_note = _NARROW_README_NOTE if card.limits.scores_only else ""
    objective = card.config["objective"]
    training_data = (
        "a file of judgments" if objective == JUDGMENTS else "synthetic evidence reports"
    )
    return (
        f"---\nlibrary_name: peft\nbase_model: {card.base_model!r}\n---\n\n"
        f"A LoRA adapter that relayloop trained with the `{objective}` objective on "
        f"{training_data}. Its score is the logit of `{yes_label}` minus that of "
        f"`{no_label}`. {narrow_note}`{CARD_FILE}` holds the base revision, the configuration and "
        "the ranges in which it applies.\n"
    )
