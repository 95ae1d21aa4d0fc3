"""Convert examples to the network's inputs, and to the tensors of their auxiliary targets."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import rms_norm
from torch.nn.utils.rnn import pad_sequence

from relayloop.models.engine.packed_batch import PackedBatch
from relayloop.models.engine.tree import Tokens, build_branches
from relayloop.models.local.chat import ChatTokenizer
from relayloop.train.config import DataConfig
from relayloop.train.narrow.auxiliary_targets import CODE_TARGETS, generate_targets
from relayloop.train.narrow.encoder import FrozenEncoder
from relayloop.train.narrow.network import NetworkInput
from relayloop.train.wide.worlds import Example


class TargetTensors(NamedTuple):
    """The auxiliary targets of one kind, with one element or row for each."""

    prompt_indices: Tensor
    token_indices: Tensor
    values: Tensor
    """Numbers, spelling codes, or attention weights over a prompt's tokens."""


class BatchBuilder:
    """Tokenises examples with `chat_tokenizer`, and computes their features with `encoder`."""

    def __init__(
        self, chat_tokenizer: ChatTokenizer, encoder: FrozenEncoder, data: DataConfig
    ) -> None:
        self._chat_tokenizer = chat_tokenizer
        self._encoder = encoder
        self._data = data
        self._device = encoder.model.device

    def encode_examples(self, examples: Sequence[Example]) -> list[Tokens]:
        """Return each prompt's tokens. Raise `InputError` if one exceeds `data.max_length`."""
        prompts = self._chat_tokenizer.encode_prompts([example.prompt for example in examples])
        self._data.check_prompt_length("a training example", max(map(len, prompts)))
        return prompts

    def build_padded_input(self, prompts: Sequence[Tokens]) -> NetworkInput:
        """Return `prompts` as one padded row each."""
        positions = torch.arange(max(map(len, prompts)), device=self._device)
        features = [
            self._encoder.compute_features(self._to_tensor(tokens), positions[: len(tokens)], None)
            for tokens in prompts
        ]
        last_indices = self._to_tensor([len(tokens) - 1 for tokens in prompts])
        padded = pad_sequence(features, batch_first=True, padding_value=1)
        return NetworkInput(padded, positions, last_indices)

    def build_tree_input(self, prompts: Sequence[Tokens]) -> NetworkInput:
        """Return `prompts` as one prefix tree, in which a shared token is computed once."""
        batch = PackedBatch(build_branches(prompts), self._device)
        positions = batch.position_ids
        mask = torch.zeros(len(positions), len(positions), dtype=torch.bool, device=self._device)
        for branch in batch.branches:
            path = torch.as_tensor(branch.slots, device=self._device)
            new_rows = path[branch.cached_token_count :, None]
            mask[new_rows, path] = path <= new_rows
        features = self._encoder.compute_features(batch.input_ids, positions, mask)
        return NetworkInput(features[None], positions, batch.last_token_rows, mask)

    def build_targets(
        self, examples: Sequence[Example], prompts: Sequence[Tokens]
    ) -> dict[str, TargetTensors]:
        """Return the auxiliary targets of `examples`, whose tokens are `prompts`, by kind."""
        token_count = max(map(len, prompts))
        rows: dict[str, list[tuple[int, int, Tensor]]] = defaultdict(list)
        for index, (example, tokens) in enumerate(zip(examples, prompts, strict=True)):
            token_ends = self._chat_tokenizer.compute_token_end_offsets(example.prompt)
            codes = self._encoder.spelling_codes[list(tokens)].cpu()
            for kind, offset, value in generate_targets(example):
                if not isinstance(value, Sequence):
                    tensor = torch.tensor([float(value)])
                else:
                    selected = list({bisect_right(token_ends, character) for character in value})
                    if kind in CODE_TARGETS:  # at unit RMS, since the angle identifies the word
                        tensor = rms_norm(codes[selected].mean(0), codes.shape[1:])
                    else:
                        weights = np.zeros(token_count, dtype=np.float32)
                        weights[selected] = 1 / len(selected)
                        tensor = torch.from_numpy(weights)
                rows[kind].append((index, bisect_right(token_ends, offset), tensor))
        targets = {}
        for kind, kind_rows in rows.items():
            prompt_indices, token_indices, values = zip(*kind_rows, strict=True)
            targets[kind] = TargetTensors(
                self._to_tensor(prompt_indices),
                self._to_tensor(token_indices),
                torch.stack(values).to(self._device),
            )
        return targets

    def _to_tensor(self, integers: Sequence[int]) -> Tensor:
        return torch.tensor(list(integers), device=self._device)
