"""Express the narrow network as a plain LoRA adapter of the base's own layers.

The input layer writes the narrow hidden state into a few coordinates, at such a scale that the rest
of the base's hidden state, and all that its later weights add, is lost in rounding. Each projection
of the next layers then sees only those coordinates, and a LoRA of that rank can replace its effect
on them. The output head writes at a larger scale still, so the remaining layers change nothing.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, block_diag
from torch.nn.functional import normalize, pad

from relayloop.models.adapters.lora import peft
from relayloop.train.narrow.encoder import FrozenEncoder
from relayloop.train.narrow.gate import TokenGate
from relayloop.train.narrow.network import (
    OUTPUT_LOGIT_SCALE,
    NarrowNetwork,
    compute_score_direction,
)

_INPUT_SCALE = 2.0**11  # dominates the base's neurons, and makes their SiLU a ReLU
_HIDDEN_SCALE = 2.0**36
_GATE_SCALE = 2.0**-7  # relative to the hidden state, whose norm it must hardly change
_OUTPUT_SCALE = 2.0**60  # its square must stay within float32

_EMBEDDINGS = "model.embed_tokens"


class _LoraFactors(NamedTuple):
    module_name: str
    b: Tensor
    a: Tensor


@torch.no_grad()
def convert_to_lora(
    network: NarrowNetwork,
    gate: TokenGate | None,
    encoder: FrozenEncoder,
    label_ids: tuple[int, int],
) -> tuple[Any, dict[str, Tensor]]:
    """Return peft's configuration and weights. Scales go into `alpha`, so float16 suffices."""
    ranks, alphas, weights = {}, {}, {}
    for name, b, a in _Converter(network, gate, encoder, label_ids).generate_factors():
        ranks[name] = len(a)
        alphas[name] = float(len(a))
        for letter, factor in (("B", b), ("A", a)):
            scale = 2.0 ** math.frexp(factor.abs().max())[1]
            alphas[name] *= scale
            key = f"embedding_{letter}" if name == _EMBEDDINGS else f"{letter}.weight"
            weights[f"base_model.model.{name}.lora_{key}"] = (factor / scale).contiguous()
    peft_config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=max(ranks.values()),
        target_modules=list(ranks),
        rank_pattern=ranks,
        alpha_pattern=alphas,
    )
    return peft_config, weights


class _Converter:
    def __init__(
        self,
        network: NarrowNetwork,
        gate: TokenGate | None,
        encoder: FrozenEncoder,
        label_ids: tuple[int, int],
    ) -> None:
        self._network = network
        self._gate = gate
        self._encoder = encoder
        self._label_ids = label_ids
        self._model = encoder.model
        self._config = encoder.model.config
        self._first_block_layer = encoder.layer_count + 1
        self._output_layer = self._first_block_layer + len(network.qkv)
        layers = self._model.model.layers[self._first_block_layer : self._output_layer + 1]
        gains = torch.stack(
            [
                norm.weight.abs()
                for layer in layers
                for norm in (layer.input_layernorm, layer.post_attention_layernorm)
            ]
        )
        coordinates = gains.amin(0).topk(network.width + 1).indices
        self._selector = torch.eye(gains.shape[1], device=gains.device)[coordinates]
        """Selects the narrow hidden state and then the gate, where no norm scales to nearly 0."""

    def generate_factors(self) -> Iterator[_LoraFactors]:
        yield from self._convert_spelling_codes()
        yield from self._convert_input_layer(f"model.layers.{self._encoder.layer_count}.mlp")

        network = self._network
        half = self._config.head_dim // 2
        dims = [pair + offset for pair in network.rotary_pairs for offset in (0, half)]
        for block, index in enumerate(range(self._first_block_layer, self._output_layer)):
            layer = f"model.layers.{index}"
            queries, keys, values = network.qkv[block].chunk(3)
            yield from self._convert_qkv(layer, dims, queries / len(dims) ** 0.5, keys, values)
            out = self._embed_heads(network.out[block].T, dims, "q")
            yield self._convert_writer(f"{layer}.self_attn.o_proj", out)
            for name, weight in (("gate", network.gate[block]), ("up", network.up[block])):
                yield self._convert_reader(layer, f"mlp.{name}_proj", self._pad_neurons(weight))
            down = self._pad_neurons(network.down[block].T)
            yield self._convert_writer(f"{layer}.mlp.down_proj", down)
        yield from self._convert_output_head(f"model.layers.{self._output_layer}", dims[-2:])

    def _convert_spelling_codes(self) -> Iterator[_LoraFactors]:
        coordinates = self._encoder.code_coordinates
        embeddings = self._model.get_input_embeddings().weight
        selector = torch.eye(embeddings.shape[1], device=embeddings.device)[:, coordinates]
        difference = self._encoder.spelling_codes - embeddings[:, coordinates]
        yield _LoraFactors(_EMBEDDINGS, selector, difference.T)
        for name, rows in self._encoder.zeroed_rows.items():
            yield _LoraFactors(name, selector, -rows)

    def _convert_input_layer(self, mlp: str) -> Iterator[_LoraFactors]:
        """The first neurons of `mlp` copy the spelling code, and the last are the token gate."""
        network = self._network
        scale = _INPUT_SCALE * self._encoder.feature_scale
        identity = torch.eye(len(network.code_reader), device=network.code_reader.device)
        token_gate = bias_reader = torch.zeros_like(network.code_gate)
        if self._gate:
            token_gate, bias_reader = self._gate.weight, self._gate.bias_reader
        ones = torch.ones_like(token_gate[:, :1])
        gate_a = torch.cat([network.code_gate, network.input_gate_a, token_gate])
        gate_b = block_diag(identity.sum(1, keepdim=True), network.input_gate_b, ones[:, 0].diag())
        yield _LoraFactors(f"{mlp}.gate_proj", self._pad_neurons(gate_b) * scale, gate_a)
        up_a = torch.cat([network.code_reader, network.input_up_a, bias_reader])
        up_b = block_diag(identity, network.input_up_b, ones)
        yield _LoraFactors(f"{mlp}.up_proj", self._pad_neurons(up_b) * scale, up_a)
        down = block_diag(identity, network.input_down.T, _GATE_SCALE * ones)
        down = self._pad_neurons(down) / _INPUT_SCALE**2
        # The gate's coordinate is too small to hide what the base's own weights write to it.
        base_weight = self._model.get_submodule(f"{mlp}.down_proj").weight
        down[:, -1] -= self._selector[-1] @ base_weight / _HIDDEN_SCALE
        yield self._convert_writer(f"{mlp}.down_proj", down)

    def _convert_output_head(self, layer: str, dims: list[int]) -> Iterator[_LoraFactors]:
        head = pad(self._network.output_head, (0, 1))
        query, key = head[:2]
        key[-1] = self._gate.key_scale / _GATE_SCALE if self._gate else 0
        queries = torch.stack([OUTPUT_LOGIT_SCALE * query, torch.zeros_like(query)])
        keys = torch.stack([key, torch.zeros_like(key)])
        yield from self._convert_qkv(layer, dims, queries, keys, head[2:])
        selector = self._embed_heads(torch.eye(2, device=key.device), dims, "q")
        directions = self._compute_output_directions() * _OUTPUT_SCALE
        yield _LoraFactors(f"{layer}.self_attn.o_proj", directions, selector.T)

    def _convert_qkv(
        self, layer: str, dims: list[int], queries: Tensor, keys: Tensor, values: Tensor
    ) -> Iterator[_LoraFactors]:
        unscaled_queries = queries * self._config.head_dim**0.5
        for kind, rows in zip("qkv", (unscaled_queries, keys, values), strict=True):
            embedded = self._embed_heads(rows, dims, kind)
            yield self._convert_reader(layer, f"self_attn.{kind}_proj", embedded)

    def _embed_heads(self, rows: Tensor, dims: list[int], kind: str) -> Tensor:
        """Put each narrow head into `dims` of the first head of one of the base's groups."""
        group_count = self._config.num_key_value_heads
        heads_per_group = self._config.num_attention_heads // group_count if kind == "q" else 1
        group_size = heads_per_group * self._config.head_dim
        embedded = rows.new_zeros(group_count, group_size, rows.shape[1])
        embedded[: len(rows) // len(dims), dims] = rows.unflatten(0, (-1, len(dims)))
        return embedded.flatten(0, 1)

    def _pad_neurons(self, rows: Tensor) -> Tensor:
        return pad(rows, (0, 0, 0, self._config.intermediate_size - len(rows)))

    def _convert_reader(self, layer: str, projection: str, rows: Tensor) -> _LoraFactors:
        """Replace the base's weights on the narrow hidden state with `rows`."""
        modules = self._model.get_submodule(layer)
        norm = modules.post_attention_layernorm if "mlp" in projection else modules.input_layernorm
        coordinate_count, hidden_size = self._selector.shape
        rows = pad(rows, (0, coordinate_count - rows.shape[1]))
        rms_ratio = (self._network.width / hidden_size) ** 0.5
        new_weight = rows * rms_ratio / (self._selector @ norm.weight)
        base_weight = modules.get_submodule(projection).weight @ self._selector.T
        return _LoraFactors(f"{layer}.{projection}", new_weight - base_weight, self._selector)

    def _convert_writer(self, name: str, columns: Tensor) -> _LoraFactors:
        return _LoraFactors(name, self._selector[: columns.shape[1]].T * _HIDDEN_SCALE, columns.T)

    def _compute_output_directions(self) -> Tensor:
        """The value separates the two labels, and the divisor raises both above other tokens."""
        score_direction = compute_score_direction(self._model, self._label_ids)
        tokens = self._model.get_output_embeddings().weight * self._model.model.norm.weight
        covariance = tokens.T.cov()
        covariance.diagonal().add_(covariance.diagonal().mean())
        label_offset = tokens[list(self._label_ids)].mean(0) - tokens.mean(0)
        right_sides = torch.stack([label_offset, score_direction], 1)
        shared, correction = torch.linalg.solve(covariance, right_sides).T
        shared = shared - correction * (shared @ score_direction) / (correction @ score_direction)
        value_direction = score_direction / score_direction.square().sum()
        return torch.stack([value_direction, normalize(shared, dim=0)], 1)
