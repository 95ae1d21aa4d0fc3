"""The lower layers of the base model, which encode the prompt and are never trained."""

from typing import Any

import torch
from torch import Tensor

from relayloop.common.errors import InputError
from relayloop.models.engine.linear import convert_to_onednn, has_onednn
from relayloop.models.local.weights import Backbone
from relayloop.train.config import NarrowNetworkConfig
from relayloop.train.narrow.network import HEAD_COUNT, compute_code_size
from relayloop.train.narrow.spelling import compute_spelling_codes

FEATURE_RMS = 0.3  # small, so that the many weights that read the features change slowly


class FrozenEncoder:
    """The first `config.frozen_layers` layers of `backbone`, and the next layer's attention.

    A few coordinates of the hidden state carry each token's spelling code unchanged. The encoder
    modifies the weights of `backbone` to that end.
    """

    def __init__(self, backbone: Backbone, config: NarrowNetworkConfig) -> None:
        self.model = backbone.model
        _check_architecture(self.model, config)
        self.layer_count = config.frozen_layers
        self._input_layer: Any = self.model.model.layers[self.layer_count]
        gains = self._input_layer.post_attention_layernorm.weight
        self.feature_scale = FEATURE_RMS * float(gains.square().mean().rsqrt())

        tokenizer = backbone.tokenizer
        self.token_texts: list[str] = tokenizer.batch_decode([[i] for i in range(len(tokenizer))])
        embeddings = self.model.get_input_embeddings().weight
        padding = [""] * (len(embeddings) - len(self.token_texts))
        code_size = compute_code_size(self.model)
        codes = compute_spelling_codes(self.token_texts + padding, code_size)
        self.spelling_codes = codes.to(embeddings) * embeddings.std()
        self.code_coordinates = gains.abs().argsort()[len(gains) // 2 :][:code_size]
        """Coordinates of median gain, since the extreme ones hold the base's outliers."""

        projections = [
            f"model.layers.{index}.{name}"
            for index in range(self.layer_count + 1)
            for name in ("self_attn.o_proj", "mlp.down_proj")
        ]
        self.zeroed_rows: dict[str, Tensor] = {}
        """The original rows by which each projection wrote to `code_coordinates`."""
        for name in projections[:-1]:
            weight = self.model.get_submodule(name).weight
            self.zeroed_rows[name] = weight[self.code_coordinates]
            weight[self.code_coordinates] = 0
        if self.model.device.type == "cpu" and has_onednn(torch.float32):
            frozen_layers = self.model.model.layers[: self.layer_count]
            convert_to_onednn([frozen_layers, self._input_layer.self_attn])

    @torch.no_grad()
    def compute_features(self, token_ids: Tensor, positions: Tensor, mask: Tensor | None) -> Tensor:
        """Return the input of the next layer's MLP for each of `token_ids`, in float16.

        `mask[query, key]` says whether a token attends to another. None means causal attention.
        """
        body, layer = self.model.model, self._input_layer
        hidden = body.embed_tokens(token_ids[None])
        hidden[0][:, self.code_coordinates] = self.spelling_codes[token_ids]
        rotation = body.rotary_emb(hidden, positions[None])
        bias = None if mask is None else torch.where(mask, 0.0, -torch.inf)[None, None]
        for frozen_layer in body.layers[: self.layer_count]:
            hidden = frozen_layer(hidden, attention_mask=bias, position_embeddings=rotation)
        hidden = hidden + layer.self_attn(layer.input_layernorm(hidden), rotation, bias)[0]
        features: Tensor = layer.post_attention_layernorm(hidden)[0] * self.feature_scale
        return features.half()


def _check_architecture(model: Any, narrow: NarrowNetworkConfig) -> None:
    config = model.config
    has_biases = any(name.endswith("bias") for name, _ in model.named_parameters())
    is_llama = config.model_type == "llama" and config.hidden_act == "silu"
    if (
        has_biases
        or not is_llama
        or config.num_key_value_heads < HEAD_COUNT
        or config.head_dim < 16
    ):
        raise InputError(
            "the narrow network needs a base of SmolLM2's shape: a Llama without biases, and "
            f"with at least {HEAD_COUNT} key-value heads"
        )
    if narrow.layer_count > config.num_hidden_layers:
        raise InputError(
            "narrow.frozen_layers and narrow.blocks, with the input and output layers, take "
            f"{narrow.layer_count} layers, and the base has {config.num_hidden_layers}"
        )
    min_width = 5 * compute_code_size(model)
    max_width = min(config.hidden_size - 1, config.intermediate_size // 3)
    if not min_width <= narrow.width <= max_width:
        raise InputError(
            f"narrow.width must be {min_width} to {max_width} for this base, got {narrow.width}"
        )
