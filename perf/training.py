"""Time LQET updates of the `cpu` preset against plain peft: `python -m perf.training`."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import torch
import typer

from perf.timing import DEFAULT_MODEL, SubprocessProxy, describe_machine, time_function
from perf.transformers_baseline import LABELS, TransformersBaseline
from relayloop.bench import Family, draw_families
from relayloop.models.adapters.lora import peft
from relayloop.train import OBJECTIVES, Config, load_config
from relayloop.train.lora_model import LoraModel, resolve_training_precision
from relayloop.train.loss import compute_losses

_LQET = OBJECTIVES["lqet"]
_PEFT_BATCH_SIZES = (1, 4, 13)  # a family has 13 views


class Trainer(ABC):
    """Runs forward passes, backward passes and optimiser steps on `model`, at learning rate 0."""

    def __init__(self, model: torch.nn.Module) -> None:
        model.train()
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(weights, lr=0, fused=True)

    def run_updates(self, families: list[Family], families_per_update: int) -> float:
        """Train on `families`, `families_per_update` at a time, and return their mean loss."""
        loss_sum = 0.0
        for start in range(0, len(families), families_per_update):
            self.optimizer.zero_grad()
            loss_sum += self._compute_gradients(families[start : start + families_per_update])
            self.optimizer.step()
        return loss_sum / len(families)

    @abstractmethod
    def _compute_gradients(self, families: list[Family]) -> float:
        """Backpropagate the losses of `families`, and return their sum."""


class RelayloopTrainer(Trainer):
    """relayloop, which packs the views of its families into one prefix tree."""

    def __init__(self, config: Config) -> None:
        self.lora_model = LoraModel(config)
        super().__init__(self.lora_model.peft_model)

    def _compute_gradients(self, families: list[Family]) -> float:
        family_losses = self.lora_model.compute_gradients(families, _LQET)
        return sum(losses["loss"].item() for losses in family_losses)


class PeftTrainer(Trainer):
    """transformers with peft, which scores a family's views in padded batches of similar length.

    Parameters
    ----------
    config
        Gives the base model, the precision and the LoRA hyperparameters.
    batch_size
        The number of views in a batch.
    device, **load_options
        Passed to `TransformersBaseline`.
    """

    def __init__(
        self, config: Config, batch_size: int, device: str = "cpu", **load_options: Any
    ) -> None:
        self.batch_size = batch_size
        self.uses_mixed_precision = resolve_training_precision(config.model) != "float32"
        dtype = torch.bfloat16 if self.uses_mixed_precision else torch.float32
        self.baseline = TransformersBaseline(
            config.model.name, LABELS, dtype, device, **load_options
        )
        peft_config = peft.LoraConfig(
            r=config.lora.rank,
            lora_alpha=config.lora.alpha,
            lora_dropout=config.lora.dropout,
            target_modules="all-linear",
        )
        self.baseline.model = peft.get_peft_model(self.baseline.model, peft_config)
        super().__init__(self.baseline.model)

    def _compute_gradients(self, families: list[Family]) -> float:
        device_type = self.baseline.model.device.type
        loss_sum = 0.0
        for family in families:
            prompts, targets = zip(*_LQET.build_examples(family), strict=True)
            with torch.autocast(device_type, torch.bfloat16, enabled=self.uses_mixed_precision):
                scores = self.baseline.score_in_batches(prompts, self.batch_size)
            loss = compute_losses(_LQET, scores, scores.new_tensor(targets))["loss"]
            loss.backward()
            loss_sum += loss.item()
        return loss_sum


def main(
    model: str = DEFAULT_MODEL, families: int = 4, seed: int = 101, largest_batch: int = 13
) -> None:
    """Train `model` on `families` families drawn with `seed`, after one warm-up update.

    peft runs with each of the batch sizes 1, 4 and 13 that is at most `largest_batch`.
    """
    config = load_config("cpu", {"model.device": "cpu", "model.name": model})
    families_per_update = config.optimiser.families_per_update
    all_families = draw_families("train", families + families_per_update, seed)
    timed_families = all_families[:families]
    warmup_families = all_families[families:]
    factories = {"relayloop": partial(RelayloopTrainer, config)}
    for batch_size in _PEFT_BATCH_SIZES:
        if batch_size <= largest_batch:
            factories[f"peft, batches of {batch_size}"] = partial(PeftTrainer, config, batch_size)
    precision = resolve_training_precision(config.model)
    print(f"{model}, {families} families, {precision}; {describe_machine()}")
    seconds = {}
    for name, factory in factories.items():
        with SubprocessProxy(factory) as trainer:
            run_updates = partial(trainer.call_method, "run_updates")
            run_updates(warmup_families, families_per_update)
            timed_updates = partial(run_updates, timed_families, families_per_update)
            seconds[name], loss = time_function(timed_updates, repeats=1)
            print(
                f"{name:<20} {families / seconds[name]:.3f} families/s "
                f"{seconds[name] / seconds['relayloop']:5.1f}x  loss {loss:.3f}  "
                f"peak {trainer.get_peak_memory_gib():.2f} GiB"
            )


if __name__ == "__main__":
    typer.run(main)
