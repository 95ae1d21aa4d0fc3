"""The first stage: the narrow network learns to weigh observations, and sees no relay."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from safetensors.torch import save

from relayloop.common.progress import ProgressCallback
from relayloop.train.config import NETWORK_FILE, Config
from relayloop.train.loss import Losses
from relayloop.train.narrow.batches import TargetTensors
from relayloop.train.narrow.initialization import initialize_network
from relayloop.train.narrow.loss import combine_losses, compute_arithmetic_losses
from relayloop.train.narrow.network import NetworkInput
from relayloop.train.narrow.recipe import NarrowRecipe
from relayloop.train.narrow.replay import ReplayBuffer
from relayloop.train.narrow.soap import Soap
from relayloop.train.wide.worlds import Example

_SHORT_BATCH_FRACTION = 0.1
"""The initial share of batches that have at most four reports."""
FINAL_AUXILIARY_WEIGHT = 0.15
_OUTPUT_DELAY_UPDATES = 300


class _Batch(NamedTuple):
    inputs: NetworkInput
    targets: dict[str, TargetTensors]


class ArithmeticRecipe(NarrowRecipe):
    """The `TrainingRecipe` of the `arithmetic` objective."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, includes_relays=False)
        self._batch_size = config.optimiser.families_per_update
        self._replay_buffer = ReplayBuffer(
            config, lambda index: self._build_batch(self._draw_training_examples(index))
        )

    def prepare_training(self) -> torch.optim.Optimizer:
        """Initialise the weights and return SOAP. Raise `InputError` if a prompt is too long."""
        for index in range(self._replay_buffer.batch_count):
            self._batch_builder.encode_examples(self._draw_training_examples(index))
        probes = self._initialize_weights()
        self._probes = {kind: rows.clone().requires_grad_() for kind, rows in probes.items()}
        self.weights |= {f"probe.{kind}": rows for kind, rows in self._probes.items()}
        return Soap(self.weights.values(), self.config.optimiser.weight_decay)

    def compute_gradients(self, update: int) -> list[Losses]:
        """Set the gradients for `update`, counted from 1, and return its losses."""
        self._clear_gradients()
        losses = self._compute_losses(self._replay_buffer.get_batch(update - 1))
        total = self._combine_losses(losses, update)
        torch.autograd.backward(total)
        return [{"loss": total, **losses}]

    def iter_validation_losses(self, progress: ProgressCallback) -> Iterator[Losses]:
        """Yield the losses of each validation batch, and report the count to `progress`."""
        for completed, batch in enumerate(self._validation_batches, 1):
            yield self._compute_losses(batch)
            progress("Validating", completed, len(self._validation_batches))

    def build_extra_files(self) -> dict[str, bytes]:
        """Return the network's own weights, from which another run can start."""
        return {NETWORK_FILE: save(self.network.state_dict())}

    @cached_property
    def _validation_batches(self) -> list[_Batch]:
        return [
            self._build_batch(self._validation_data.draw_relay_free_batch(index, self._batch_size))
            for index in range(self.config.data.validation)
        ]

    def _initialize_weights(self) -> dict[str, torch.Tensor]:
        """Set the network's initial weights, and return those of the probes."""
        features, _, last_indices, _ = self._replay_buffer.get_batch(0).inputs
        sample_features = features[0, : last_indices[0]].float()
        return initialize_network(self.network, self._encoder, sample_features)

    def _combine_losses(self, losses: Losses, update: int) -> torch.Tensor:
        """Auxiliary weights decay. Output losses wait until the score's divisor is learned."""
        update_count = self.config.optimiser.updates
        auxiliary_weight = 1 - (1 - FINAL_AUXILIARY_WEIGHT) * (update - 1) / update_count
        delay = min(_OUTPUT_DELAY_UPDATES, update_count / 4)
        output_weight = min(1, max(0, (update - 1) / delay - 1))
        return combine_losses(losses, output_weight, auxiliary_weight)

    def _draw_training_examples(self, index: int) -> list[Example]:
        is_short = index < _SHORT_BATCH_FRACTION * self._replay_buffer.batch_count
        return self._training_data.draw_relay_free_batch(index, self._batch_size, is_short)

    def _build_batch(self, examples: Sequence[Example]) -> _Batch:
        builder = self._batch_builder
        prompts = builder.encode_examples(examples)
        return _Batch(builder.build_padded_input(prompts), builder.build_targets(examples, prompts))

    def _compute_losses(self, batch: _Batch) -> Losses:
        activations, output = self.network(batch.inputs)
        terms = self.network.compute_terms(output)
        return compute_arithmetic_losses(activations, output, terms, self._probes, batch.targets)
