"""Initial weights that already copy and compare spelling codes. Training may change them."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from relayloop.common.errors import InputError
from relayloop.models.adapters.card import find_adapter
from relayloop.models.local.weights import translate_load_errors
from relayloop.train.config import NETWORK_FILE, NarrowNetworkConfig
from relayloop.train.narrow.auxiliary_targets import ATTENTION_TARGETS, CODE_TARGETS, NUMBER_TARGETS
from relayloop.train.narrow.encoder import FEATURE_RMS, FrozenEncoder
from relayloop.train.narrow.network import HEAD_COUNT, NarrowNetwork
from relayloop.train.objectives import ARITHMETIC

_SHAPE_KEYS = ("frozen_layers", "blocks", "width")


def compute_bias_reader(features: Tensor) -> Tensor:
    """Return a vector whose product with any token's features is near 1, and so acts as a bias."""
    mean = features.float().mean(0)
    return mean / mean.square().sum()


@torch.no_grad()
def initialize_network(
    network: NarrowNetwork, encoder: FrozenEncoder, features: Tensor
) -> dict[str, Tensor]:
    """Set the weights of `network`, given the `features` of some tokens.

    Return the initial probe of each code and number target.
    """
    size = len(encoder.code_coordinates)
    width = network.width
    identity = torch.eye(width, device=features.device)
    token_slot, word_slot, outcome_slot, yes_word_slot = identity[: 4 * size].split(size)
    # A line's end has no letters, so its token slot is free for the name.
    slots = {
        "word": word_slot,
        "name": token_slot,
        "outcome": outcome_slot,
        "yes_word": yes_word_slot,
    }

    mean = features.mean(0)
    bias_reader = compute_bias_reader(features)
    for weight in (network.input_gate_a, network.input_up_a):
        weight.sub_((weight @ mean)[:, None] * bias_reader).div_(FEATURE_RMS)
    network.code_gate[0] = bias_reader
    network.input_gate_a[0] = bias_reader
    network.input_gate_b[:, 0] = 1  # so the input layer starts nearly linear
    network.input_down[: 3 * size] *= 0.2
    code_std = features[:, encoder.code_coordinates].std()
    network.code_reader[range(size), encoder.code_coordinates] = 1 / code_std

    qkv = network.qkv.unflatten(1, (3, HEAD_COUNT, -1))
    out = network.out.unflatten(2, (HEAD_COUNT, -1))
    for kind, slot in slots.items():
        block, head = ATTENTION_TARGETS[f"{kind}_attention"]
        qkv[block - 1, 2, head, :size] = token_slot if kind == "word" else word_slot
        out[block - 1, :, head, :size] = 2 * slot.T
    query_and_key_slots = {
        "record_attention": (token_slot, token_slot),
        "repeats_attention": (token_slot, token_slot),
        "legend_attention": (outcome_slot, word_slot),
    }
    for kind, pair in query_and_key_slots.items():
        block, head = ATTENTION_TARGETS[kind]
        qkv[block - 1, :2, head, -network.static_size :][:, :size] = torch.stack(pair)

    # silu(x) y + silu(-x) (-y) is x y, so these neurons compute the product of the two codes.
    block = CODE_TARGETS["yes_word"] - 1
    neurons = slice(2 * size)
    network.gate[block, neurons] = torch.cat([outcome_slot, -outcome_slot])
    network.up[block, neurons] = torch.cat([yes_word_slot, -yes_word_slot])
    network.down[block, :, neurons] = 0
    network.down[block, -1, neurons] = 2 / size

    number_probes = {
        kind: torch.randn(1, width).to(features) * 0.3 / width**0.5 for kind in NUMBER_TARGETS
    }
    return slots | number_probes


def load_initial_weights(
    network: NarrowNetwork, config: NarrowNetworkConfig, base_fingerprint: str
) -> None:
    """Load the weights of the run in `config.start`. Raise `InputError` if they do not apply."""
    directory = str(config.start)
    card = find_adapter(directory).card
    if card is None or card.config["objective"] != ARITHMETIC:
        raise InputError(f"{directory!r} is not the output of `relayloop train arithmetic`")
    if card.base_fingerprint != base_fingerprint:
        raise InputError(
            f"it was trained on {card.base_model!r}, whose weights differ from model.name"
        )
    for key in _SHAPE_KEYS:
        if card.config["narrow"][key] != getattr(config, key):
            raise InputError(
                f"it has narrow.{key}={card.config['narrow'][key]}, and this configuration has "
                f"{getattr(config, key)}"
            )
    path = Path(directory, NETWORK_FILE)
    with translate_load_errors(str(path)):
        network.load_state_dict(load_file(path))
