"""The training loop.

An update's random draws depend only on the seed and the update's number, so a resumed run reaches
the same weights as an uninterrupted one.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import torch

from relayloop.common.atomic_write import write_text
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback
from relayloop.train.checkpoint import load_checkpoint, save_checkpoint
from relayloop.train.config import OptimizerConfig
from relayloop.train.export import export_adapter
from relayloop.train.history import HISTORY_FILE
from relayloop.train.loss import Losses
from relayloop.train.recipe import TrainingRecipe


def compute_learning_rate(config: OptimizerConfig, completed_updates: int) -> float:
    """Return the rate for the update after `completed_updates`: linear warm-up, cosine decay."""
    if completed_updates < config.warmup:
        return config.learning_rate * (completed_updates + 1) / config.warmup
    decay_fraction = (completed_updates - config.warmup) / (config.updates - config.warmup)
    return config.learning_rate * (1 + math.cos(math.pi * decay_fraction)) / 2


def run_training_loop(recipe: TrainingRecipe, directory: Path, progress: ProgressCallback) -> None:
    """Run the remaining updates, and export the adapter.

    Parameters
    ----------
    recipe
        The model, data and optimiser.
    directory
        Receives the history, the checkpoint and the adapter. Training resumes from its checkpoint.
    progress
        Receives the progress of training and of validation.

    Raises
    ------
    InputError
        If a prompt is too long, or a loss or the gradient is not finite.
    """
    config = recipe.config
    update_count = config.optimiser.updates
    optimizer = recipe.prepare_training()
    history = load_checkpoint(directory, recipe.weights, optimizer)
    completed_updates = history[-1]["step"] if history else 0
    hardware = _describe_hardware(recipe)  # in every row, since a run may resume on another machine
    progress("Training", completed_updates, update_count)
    for update in range(completed_updates + 1, update_count + 1):
        is_last_update = update == update_count
        metrics = _run_update(recipe, optimizer, update)
        history.append({"step": update, "split": "train", **metrics, **hardware})
        if update % config.validate_every == 0 or is_last_update:
            metrics = _run_validation(recipe, progress)
            _check_finite_metrics(metrics, update)
            history.append({"step": update, "split": "validation", **metrics, **hardware})
        if update % config.checkpoint_every == 0 or is_last_update:
            # The history file is written first, so that it is never older than the checkpoint.
            write_text(directory / HISTORY_FILE, pd.DataFrame(history).to_csv(index=False))
            save_checkpoint(directory, recipe.weights, optimizer, history)
        progress("Training", update, update_count)
    export_adapter(recipe, directory)


def _describe_hardware(recipe: TrainingRecipe) -> dict[str, str]:
    """Return the history's `device` and `precision` columns."""
    model = recipe.backbone.model
    precision = recipe.config.model.quantization or str(model.dtype).removeprefix("torch.")
    return {"device": model.device.type, "precision": precision}


def _run_update(
    recipe: TrainingRecipe, optimizer: torch.optim.Optimizer, update: int
) -> dict[str, float]:
    """Take one optimiser step. Return its mean losses, gradient norm and learning rate."""
    optimizer_config = recipe.config.optimiser
    metrics = _average_losses(recipe.compute_gradients(update))
    gradient_norm = torch.nn.utils.clip_grad_norm_(recipe.weights.values(), optimizer_config.clip)
    learning_rate = compute_learning_rate(optimizer_config, update - 1)
    metrics["gradient_norm"] = float(gradient_norm)
    metrics["learning_rate"] = learning_rate
    _check_finite_metrics(metrics, update)
    optimizer.param_groups[0]["lr"] = learning_rate
    optimizer.step()
    return metrics


@torch.no_grad()
def _run_validation(recipe: TrainingRecipe, progress: ProgressCallback) -> dict[str, float]:
    """Return the mean of each loss component on the validation data, without the total."""
    means = _average_losses(recipe.iter_validation_losses(progress))
    return {name: mean for name, mean in means.items() if name != "loss"}


def _average_losses(batch_losses: Iterable[Losses]) -> dict[str, float]:
    """Return the mean of each loss, over the elements of `batch_losses` that contain it."""
    values_by_name = defaultdict(list)
    for losses in batch_losses:
        for name, loss in losses.items():
            values_by_name[name].append(loss.item())
    return {name: sum(values) / len(values) for name, values in values_by_name.items()}


def _check_finite_metrics(metrics: dict[str, float], update: int) -> None:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise InputError(
                f"the loss or its gradient is not finite at update {update} ({name} = {value}), so "
                "training stopped and the last checkpoint is unchanged; lower "
                "optimiser.learning_rate"
            )
