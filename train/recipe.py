"""The protocol through which the training loop uses a model and its training data."""

from collections.abc import Iterator
from typing import Any, Protocol

import torch

from relayloop.bench.training_ranges import TrainingRanges
from relayloop.common.progress import ProgressCallback
from relayloop.models.adapters.card import Accuracy, AdapterLimits
from relayloop.models.local.chat import ChatTokenizer
from relayloop.models.local.weights import Backbone
from relayloop.train.config import Config
from relayloop.train.loss import Losses


class TrainingRecipe(Protocol):
    """A trainable model together with its data, loss and optimiser."""

    config: Config
    backbone: Backbone
    chat_tokenizer: ChatTokenizer
    weights: dict[str, torch.Tensor]
    """The trainable tensors. Their names are checkpoint keys."""
    limits: AdapterLimits

    def prepare_training(self) -> torch.optim.Optimizer:
        """Do the slow initialisation, which a finished run skips, and return the optimiser."""

    def compute_gradients(self, update: int) -> list[Losses]:
        """Set the gradients of `weights` for `update`, counted from 1, and return its losses."""

    def iter_validation_losses(self, progress: ProgressCallback) -> Iterator[Losses]:
        """Yield the losses of each validation batch, and report the count to `progress`."""

    def measure_ranges(self) -> tuple[TrainingRanges, Accuracy | None]:
        """Return the ranges for the adapter's card, and their measurement if there is one."""

    def build_adapter(self) -> tuple[Any, dict[str, torch.Tensor]]:
        """Return the adapter's peft configuration and state dictionary."""

    def build_extra_files(self) -> dict[str, bytes]:
        """Return the content of any further files of the adapter's directory, by name."""
