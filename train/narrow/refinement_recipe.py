"""The second stage: more arithmetic, on the cases that the first stage gets wrong most often."""

from collections import defaultdict

import torch
from torch import Tensor

from relayloop.train.loss import Losses
from relayloop.train.narrow.arithmetic_recipe import FINAL_AUXILIARY_WEIGHT, ArithmeticRecipe
from relayloop.train.narrow.auxiliary_targets import CODE_TARGETS, NUMBER_TARGETS
from relayloop.train.narrow.loss import combine_losses, select_probe_inputs
from relayloop.train.wide.worlds import Example

_PROBE_BATCH_COUNT = 40
_RIDGE_PENALTY = 0.1


class RefinementRecipe(ArithmeticRecipe):
    """The `TrainingRecipe` of the `arithmetic` objective, if the configuration has `narrow.start`.

    Every second batch is hard. A squared loss adds weight to the rare, large errors.
    """

    @torch.no_grad()
    def _initialize_weights(self) -> dict[str, Tensor]:
        """Fit the probes to the loaded network, since a finished run does not store them."""
        samples = defaultdict(list)
        for index in range(min(_PROBE_BATCH_COUNT, self._replay_buffer.batch_count)):
            examples = self._training_data.draw_relay_free_batch(index, self._batch_size)
            inputs, targets = self._build_batch(examples)
            activations, _ = self.network(inputs)
            for kind in CODE_TARGETS | NUMBER_TARGETS:
                if target := targets.get(kind):
                    hidden = select_probe_inputs(activations, kind, target)
                    samples[kind].append((hidden, target.values))
        probes = {}
        for kind, pairs in samples.items():
            hidden, values = (torch.cat(tensors) for tensors in zip(*pairs, strict=True))
            gram = hidden.T @ hidden
            gram.diagonal().add_(_RIDGE_PENALTY)
            probes[kind] = torch.linalg.solve(gram, hidden.T @ values).T.contiguous()
        return probes

    def _combine_losses(self, losses: Losses, update: int) -> Tensor:
        return combine_losses(losses, 1, 2 * FINAL_AUXILIARY_WEIGHT) + losses["squared_terms"]

    def _draw_training_examples(self, index: int) -> list[Example]:
        if index % 2:
            return self._training_data.draw_hard_batch(index, self._batch_size)
        return self._training_data.draw_relay_free_batch(index, self._batch_size)
