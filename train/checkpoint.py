"""Save and load a training run's state. It is one safetensors file, so replacing it is atomic."""

import json
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save

from relayloop.common.atomic_write import write_atomically
from relayloop.models.local.weights import translate_load_errors
from relayloop.train.history import History

CHECKPOINT_FILE = "checkpoint.safetensors"
_CHECKPOINT_FORMAT = 1


def save_checkpoint(
    directory: Path,
    weights: dict[str, torch.Tensor],
    optimizer: torch.optim.Optimizer,
    history: History,
) -> None:
    """Write `weights`, the state of `optimizer` and `history` to the checkpoint in `directory`."""
    tensors = {}
    for name, weight in weights.items():
        for field, tensor in {"weight": weight, **optimizer.state[weight]}.items():
            tensors[f"{name}/{field}"] = tensor.detach()
    metadata = {"format": str(_CHECKPOINT_FORMAT), "history": json.dumps(history)}
    with write_atomically(directory / CHECKPOINT_FILE) as temporary_path:
        # `save_file` reports a full disk as a SafetensorError, which is not an OSError.
        temporary_path.write_bytes(save(tensors, metadata))


def load_checkpoint(
    directory: Path, weights: dict[str, torch.Tensor], optimizer: torch.optim.Optimizer
) -> History:
    """Restore `weights` and `optimizer` in place, if `directory` has a checkpoint.

    Parameters
    ----------
    directory
        The output directory of the training run.
    weights
        The trainable tensors by name, in the order of the parameters of `optimizer`.
    optimizer
        Receives the stored state of each weight.

    Returns
    -------
    History
        The stored history. It is empty if there is no checkpoint.

    Raises
    ------
    InputError
        If the checkpoint cannot be loaded.
    """
    path = directory / CHECKPOINT_FILE
    if not path.exists():
        return []
    stored: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    with translate_load_errors(str(path)), safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            name, _, field = key.partition("/")
            stored[name][field] = file.get_tensor(key).clone()
        history: History = json.loads(file.metadata()["history"])
        for name, weight in weights.items():
            weight.data.copy_(stored[name].pop("weight"))
    optimizer_state = {index: stored[name] for index, name in enumerate(weights) if stored[name]}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
    return history
