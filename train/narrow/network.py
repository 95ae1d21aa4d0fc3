"""The narrow network. It reads one hidden state of the frozen base model, and returns a score."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention, silu

from relayloop.train.config import NarrowNetworkConfig

OUTPUT_LOGIT_SCALE = 4
"""Multiplies the attention logits of the output head."""
HEAD_COUNT = 3
MASKED_LOGIT = -1e9


class NetworkInput(NamedTuple):
    """Prompts, either as one row each or as a single row that holds their prefix tree."""

    features: Tensor
    """Of shape (rows, tokens, the base's hidden size)."""
    positions: Tensor
    """The position of each token in its prompt, which is the same in all rows."""
    last_indices: Tensor
    """The index of each prompt's last token."""
    tree_mask: Tensor | None = None
    """For a prefix tree, whether each token (row) descends from each other (column)."""


class Activations(NamedTuple):
    """The values inside the blocks, which auxiliary losses read."""

    hidden_states: list[Tensor]
    """Normalised, before the first block and after each."""
    queries: list[Tensor]
    keys: list[Tensor]


class OutputHead(NamedTuple):
    """The last token's attention in the output layer. Each field has shape (prompts, tokens)."""

    logits: Tensor
    values: Tensor
    divisors: Tensor
    key_gains: Tensor
    """The change in each logit for a unit added to its token's key, before normalisation."""


def compute_code_size(model: Any) -> int:
    """Return the size of a spelling code, which leaves a head some dimensions for other uses."""
    return int(7 * model.config.head_dim // 32)


def compute_score_direction(model: Any, label_ids: tuple[int, int]) -> Tensor:
    """Return the vector whose product with the last hidden state, at unit length, is the score."""
    yes, no = model.get_output_embeddings().weight[list(label_ids)]
    direction: Tensor = (yes - no) * model.model.norm.weight * len(yes) ** 0.5
    return direction


class NarrowNetwork(nn.Module):
    """A gated input layer, Llama blocks, and one attention head that computes a sum.

    Each weight of the blocks is a stack with one matrix for each block.
    """

    def __init__(self, base: Any, label_ids: tuple[int, int], config: NarrowNetworkConfig) -> None:
        super().__init__()
        frequencies = base.model.rotary_emb.inv_freq
        pair_count = len(frequencies)
        self.static_size = 2 * (5 * pair_count // 16)
        """A head's last so many dimensions hardly rotate with position, and can match words."""
        fast_pairs = torch.linspace(0, 1, 3 * pair_count // 16) ** 1.25 * (7 * pair_count // 16)
        static_pairs = range(pair_count - self.static_size // 2, pair_count)
        self.rotary_pairs = [*map(round, fast_pairs.tolist()), *static_pairs]
        """The rotary pairs of a base head that a narrow head uses."""
        self._frequencies = frequencies[self.rotary_pairs]
        self._max_score = float(compute_score_direction(base, label_ids).norm())

        hidden_size, width, blocks = base.config.hidden_size, config.width, config.blocks
        attention_size = 2 * len(self.rotary_pairs) * HEAD_COUNT
        gate_rank, up_rank = 2 * width // 3, 8 * width // 5
        code_size = compute_code_size(base)
        self.width = width
        self.register_buffer("code_reader", torch.zeros(code_size, hidden_size))
        self.code_reader: Tensor
        """Extracts a token's spelling code from its features. It is not trained."""
        self.code_gate = _create_weight(1, hidden_size)
        self.input_gate_a = _create_weight(gate_rank, hidden_size)
        self.input_gate_b = _create_weight(2 * width, gate_rank)
        self.input_up_a = _create_weight(up_rank, hidden_size)
        self.input_up_b = _create_weight(2 * width, up_rank)
        self.input_down = _create_weight(width - code_size, 2 * width)
        self.qkv = _create_weight(blocks, 3 * attention_size, width)
        self.out = _create_weight(blocks, width, attention_size, gain=0.1)
        self.gate = _create_weight(blocks, 2 * width, width)
        self.up = _create_weight(blocks, 2 * width, width)
        self.down = _create_weight(blocks, width, 2 * width, gain=0.1)
        self.output_head = _create_weight(4, width, gain=0.1)
        """The rows for the query, key, value and divisor."""

    def forward(self, inputs: NetworkInput) -> tuple[Activations, OutputHead]:
        """Return the blocks' activations, and the output layer's attention."""
        hidden = self._embed_features(inputs.features.float())
        angles = inputs.positions[:, None, None] * self._frequencies
        rotation = torch.polar(torch.ones_like(angles), angles)
        mask = inputs.tree_mask
        activations = Activations([_normalize_rms(hidden)], [], [])
        blocks = zip(self.qkv, self.out, self.gate, self.up, self.down, strict=True)
        for qkv, out, gate, up, down in blocks:
            queries, keys, values = (
                linear(activations.hidden_states[-1], weight).unflatten(-1, (HEAD_COUNT, -1))
                for weight in qkv.chunk(3)
            )
            queries = _rotate(queries, rotation).transpose(1, 2)
            keys = _rotate(keys, rotation).transpose(1, 2)
            attended = scaled_dot_product_attention(
                queries, keys, values.transpose(1, 2), mask, is_causal=mask is None
            )
            hidden = hidden + linear(attended.transpose(1, 2).flatten(2), out)
            normalized = _normalize_rms(hidden)
            hidden = hidden + linear(silu(linear(normalized, gate)) * linear(normalized, up), down)
            activations.hidden_states.append(_normalize_rms(hidden))
            activations.queries.append(queries)
            activations.keys.append(keys)
        return activations, self._attend_from_last_token(hidden, inputs)

    def compute_terms(self, head: OutputHead) -> Tensor:
        """Return each token's term in each prompt's score, which is their sum.

        Attention gives a mean of values, which the base's last norm divides by that of divisors.
        So uniform attention, with a divisor of 1 at the first token alone, sums all the terms.
        """
        weights = head.logits.softmax(1)
        weighted_values = weights * head.values
        mean_value = weighted_values.sum(1, keepdim=True)
        mean_divisor = (weights * head.divisors).sum(1, keepdim=True)
        return weighted_values / mean_divisor.hypot(mean_value / self._max_score)

    def _embed_features(self, features: Tensor) -> Tensor:
        gate = linear(linear(features, self.input_gate_a), self.input_gate_b).relu()
        up = linear(linear(features, self.input_up_a), self.input_up_b)
        code = linear(features, self.code_gate).relu() * linear(features, self.code_reader)
        return torch.cat([code, linear(gate * up, self.input_down)], -1)

    def _attend_from_last_token(self, hidden: Tensor, inputs: NetworkInput) -> OutputHead:
        positions, last_indices = inputs.positions, inputs.last_indices
        projected = linear(_normalize_rms(hidden), self.output_head).expand(
            len(last_indices), -1, -1
        )
        queries, keys, values, divisors = projected.unbind(-1)
        distances = positions[last_indices, None] - positions
        factors = OUTPUT_LOGIT_SCALE * queries.gather(1, last_indices[:, None])
        factors = factors * (distances * self._frequencies[-1]).cos()
        is_visible = distances >= 0 if inputs.tree_mask is None else inputs.tree_mask[last_indices]
        logits = (factors * keys).masked_fill(~is_visible, MASKED_LOGIT)
        return OutputHead(logits, values, divisors, factors * _compute_inverse_rms(hidden)[..., 0])


def _create_weight(*shape: int, gain: float = 1) -> nn.Parameter:
    return nn.Parameter(torch.randn(*shape) * gain / shape[-1] ** 0.5)


def _compute_inverse_rms(hidden: Tensor) -> Tensor:
    # A token that closes every gate of the input layer has a hidden state of zeros.
    return hidden.square().mean(-1, keepdim=True).clamp(min=1e-12).rsqrt()


def _normalize_rms(hidden: Tensor) -> Tensor:
    return hidden * _compute_inverse_rms(hidden)


def _rotate(heads: Tensor, rotation: Tensor) -> Tensor:
    pairs = torch.view_as_complex(heads.unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * rotation).flatten(-2)
