"""The last stage: one of the paper's objectives, on families of the wide distribution."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import torch

from relayloop.bench.families.family import SUPERVISED_VIEWS
from relayloop.bench.targets import exact_log_odds
from relayloop.common.progress import ProgressCallback
from relayloop.train.config import Config
from relayloop.train.lora_recipe import select_batch_indices
from relayloop.train.loss import Losses, compute_losses
from relayloop.train.narrow.gate import TokenGate
from relayloop.train.narrow.loss import compute_smooth_l1
from relayloop.train.narrow.network import OutputHead
from relayloop.train.narrow.recipe import NarrowRecipe
from relayloop.train.narrow.soap import Soap
from relayloop.train.objectives import OBJECTIVES, FamilyObjective
from relayloop.train.seeding import seed_torch
from relayloop.train.wide.worlds import Example

_SAMPLE_SIZE = 8
_LOG_ODDS_WEIGHT = 0.3
_FEATURE_NOISE = 0.008  # about a third of a feature's standard deviation among the ends of lines
_FINAL_SHARPNESS = 7


class _EncodedFamily(NamedTuple):
    head: OutputHead
    """Without the gate, and restricted to the tokens that can affect a score."""
    features: torch.Tensor
    targets: torch.Tensor


class NarrowFamilyRecipe(NarrowRecipe):
    """The `TrainingRecipe` of an objective in `OBJECTIVES`, if the configuration has `[narrow]`.

    It trains only the gate. Training all weights on LQET's loss shrinks every term, relay or not.
    """

    gate: TokenGate

    def __init__(self, config: Config) -> None:
        self._objective = OBJECTIVES[config.objective]
        super().__init__(config, self._objective.includes_relays)
        sample = self._training_data.draw_relay_free_batch(0, _SAMPLE_SIZE)
        builder = self._batch_builder
        self.gate = TokenGate(
            self.network, builder.build_padded_input(builder.encode_examples(sample))
        )
        self.weights = {"gate": self.gate.weight}
        self._training_families: dict[int, _EncodedFamily] = {}

    def prepare_training(self) -> torch.optim.Optimizer:
        """Return SOAP. Raise `InputError` if a prompt is too long."""
        for index in range(self.config.data.families):
            self._batch_builder.encode_examples([self._training_data.draw_family(index)["h11"]])
        return Soap(self.weights.values(), self.config.optimiser.weight_decay)

    def compute_gradients(self, update: int) -> list[Losses]:
        """Set the gradients for `update`, counted from 1, and return each family's losses."""
        self._clear_gradients()
        seed_torch(self.config.seed, "noise", update)
        sharpness = 1 + (_FINAL_SHARPNESS - 1) * (update / self.config.optimiser.updates) ** 2
        family_losses = []
        for index in select_batch_indices(self.config, self.config.data.families, update - 1):
            if index not in self._training_families:
                views = self._training_data.draw_family(index)
                self._training_families[index] = self._encode_family(views, self._objective)
            family = self._training_families[index]
            noisy_features = family.features + _FEATURE_NOISE * torch.randn_like(family.features)
            head = self.gate.shift_logits(family.head, noisy_features, sharpness)
            family_losses.append(self._compute_losses(head, family.targets, self._objective))
        torch.autograd.backward(torch.stack([losses["loss"] for losses in family_losses]).mean())
        return family_losses

    def iter_validation_losses(self, progress: ProgressCallback) -> Iterator[Losses]:
        """Yield the losses of each validation family, and report the count to `progress`."""
        for completed, family in enumerate(self._validation_families, 1):
            head = self.gate.shift_logits(family.head, family.features)
            yield self._compute_losses(head, family.targets, OBJECTIVES["lqet"])
            progress("Validating", completed, len(self._validation_families))

    def build_extra_files(self) -> dict[str, bytes]:
        """Return no files."""
        return {}

    @cached_property
    def _validation_families(self) -> list[_EncodedFamily]:
        return [
            self._encode_family(self._validation_data.draw_family(index), OBJECTIVES["lqet"])
            for index in range(self.config.data.validation)
        ]

    @torch.no_grad()
    def _encode_family(
        self, views: Mapping[str, Example], objective: FamilyObjective
    ) -> _EncodedFamily:
        examples = [views[name] for name in objective.views]
        inputs = self._batch_builder.build_tree_input(self._batch_builder.encode_examples(examples))
        _, head = self.network.forward(inputs)
        is_reachable = self.gate.find_reachable_tokens(head, inputs.features)
        targets = [exact_log_odds(example.transcript) for example in examples]
        return _EncodedFamily(
            OutputHead(*(field[:, is_reachable] for field in head)),
            inputs.features[:, is_reachable].float(),
            torch.tensor(targets, device=inputs.features.device),
        )

    def _compute_losses(
        self, head: OutputHead, targets: torch.Tensor, objective: FamilyObjective
    ) -> Losses:
        """Add a loss on the log odds of the supervised views, which have no relay.

        Cross-entropy alone hardly resists a gate that closes on every line, and then stays closed.
        """
        scores = self.network.compute_terms(head).sum(1)
        losses = compute_losses(objective, scores, targets)
        score_loss = compute_smooth_l1((scores - targets)[: len(SUPERVISED_VIEWS)])
        total = losses["loss"] + _LOG_ODDS_WEIGHT * score_loss
        return losses | {"score": score_loss, "loss": total}
