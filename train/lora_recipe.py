"""The part of a training recipe that all LoRA objectives share: batches, validation and export."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Generic

import torch

from relayloop.bench.training_ranges import TrainingRanges
from relayloop.common.progress import ProgressCallback
from relayloop.common.rng import KeyedRng
from relayloop.models.adapters.card import Accuracy, AdapterLimits
from relayloop.models.adapters.lora import peft
from relayloop.train.config import Config
from relayloop.train.lora_model import LoraModel
from relayloop.train.loss import Losses
from relayloop.train.objectives import Objective, SampleT
from relayloop.train.seeding import seed_torch


@lru_cache(maxsize=2)  # a batch may span two epochs
def _shuffle_epoch(seed: int, epoch: int, sample_count: int) -> list[int]:
    return KeyedRng(seed, "order", epoch).shuffle_items(range(sample_count))


def select_batch_indices(config: Config, sample_count: int, completed_updates: int) -> list[int]:
    """Return the indices, below `sample_count`, of the batch after `completed_updates`.

    They do not depend on `config.objective`, so comparisons between objectives are paired.
    """
    batch_size = config.optimiser.families_per_update
    start = completed_updates * batch_size
    indices = []
    for position in range(start, start + batch_size):
        epoch, offset = divmod(position, sample_count)
        indices.append(_shuffle_epoch(config.seed, epoch, sample_count)[offset])
    return indices


class LoraRecipe(ABC, Generic[SampleT]):
    """A `TrainingRecipe` that loads the base model of `config`. Subclasses supply the samples."""

    def __init__(self, config: Config, objective: Objective[SampleT]) -> None:
        self.config = config
        self._lora_model = LoraModel(config)
        self._objective = objective
        self.backbone = self._lora_model.backbone
        self.chat_tokenizer = self._lora_model.chat_tokenizer
        self.weights = self._lora_model.weights
        self.limits = AdapterLimits()

    def prepare_training(self) -> torch.optim.Optimizer:
        """Load the samples and return AdamW. Raise `InputError` if a prompt is too long."""
        self._training_samples, self._validation_samples = self._load_samples()
        for sample in self._select_length_check_samples():
            self._lora_model.encode_examples(sample, self._objective.validation_objective)
        weight_decay = self.config.optimiser.weight_decay
        return torch.optim.AdamW(self.weights.values(), weight_decay=weight_decay, fused=True)

    def compute_gradients(self, update: int) -> list[Losses]:
        """Set the gradients for `update`, counted from 1, and return each sample's losses."""
        seed_torch(self.config.seed, "dropout", update)
        self._lora_model.peft_model.train()
        indices = select_batch_indices(self.config, len(self._training_samples), update - 1)
        samples = [self._training_samples[index] for index in indices]
        return self._lora_model.compute_gradients(samples, self._objective)

    def iter_validation_losses(self, progress: ProgressCallback) -> Iterator[Losses]:
        """Yield the losses of each validation sample, and report the count to `progress`."""
        self._lora_model.peft_model.eval()
        objective = self._objective.validation_objective
        for completed, sample in enumerate(self._validation_samples, 1):
            yield self._lora_model.compute_sample_losses(sample, objective)
            progress("Validating", completed, len(self._validation_samples))

    @abstractmethod
    def measure_ranges(self) -> tuple[TrainingRanges, Accuracy | None]:
        """Return the ranges for the adapter's card, and their measurement if there is one."""

    def build_adapter(self) -> tuple[Any, dict[str, torch.Tensor]]:
        """Return the adapter's peft configuration and state dictionary."""
        peft_model = self._lora_model.peft_model
        weights = peft.get_peft_model_state_dict(peft_model, save_embedding_layers=False)
        return peft_model.active_peft_config, weights

    def build_extra_files(self) -> dict[str, bytes]:
        """Return no files."""
        return {}

    @abstractmethod
    def _load_samples(self) -> tuple[list[SampleT], list[SampleT]]:
        """Return the training samples and the validation samples."""

    @abstractmethod
    def _select_length_check_samples(self) -> list[SampleT]:
        """Return the samples to encode before training, so that a low `max_length` fails early."""

    def _select_used_samples(self) -> list[SampleT]:
        """Return the training samples that are in some batch. A short run omits some."""
        sample_count = len(self._training_samples)
        indices: set[int] = set()
        for completed_updates in range(self.config.optimiser.updates):
            indices.update(select_batch_indices(self.config, sample_count, completed_updates))
        return [self._training_samples[index] for index in sorted(indices)]
