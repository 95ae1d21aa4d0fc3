"""Random peft adapters for the tiny models, and their cards."""

from pathlib import Path

import torch

from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.training_ranges import TrainingRanges
from relayloop.models.adapters.card import CARD_FILE, AdapterCard
from relayloop.models.adapters.lora import peft
from relayloop.models.local.weights import compute_fingerprint
from tests.tiny_models import load_reference_model


def create_lora_config(target_modules="all-linear", **options):
    return peft.LoraConfig(task_type="CAUSAL_LM", target_modules=target_modules, **options)


def save_random_adapter(base_directory, directory, config, seed=0):
    torch.manual_seed(seed)
    model = peft.get_peft_model(load_reference_model(base_directory), config)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(directory)
    return directory


def write_card(base_directory, directory, training_transcripts):
    card = AdapterCard(
        base_model=str(base_directory),
        base_revision=None,
        base_fingerprint=compute_fingerprint(base_directory),
        labels=("YES", "NO"),
        quantisation=None,
        prompt_format=PROMPT_FORMAT,
        data_seed=0,
        config={"objective": "lqet"},
        ranges=TrainingRanges.from_transcripts(training_transcripts),
    )
    Path(directory, CARD_FILE).write_text(card.model_dump_json())
