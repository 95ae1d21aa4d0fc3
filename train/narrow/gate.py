"""The gate that the last stage trains. It decides how much of each token's term is counted."""

import torch
from torch import Tensor
from torch.nn.functional import linear, relu, softplus

from relayloop.train.narrow.initialization import compute_bias_reader
from relayloop.train.narrow.network import NarrowNetwork, NetworkInput, OutputHead

NEURON_COUNT = 12
_INITIAL_BIAS = -4.0
"""Times the bias reader, which is near 1. Every neuron starts inactive, so every term counts."""
_NEGLIGIBLE_LOGIT = -9.0
"""Relative to the first token's logit."""


class TokenGate:
    """Neurons of the input layer whose activations lower the output head's attention to a token.

    Parameters
    ----------
    network
        Supplies the output head. It is not changed.
    sample
        A few prompts, on which the gate's scale is measured.
    """

    @torch.no_grad()
    def __init__(self, network: NarrowNetwork, sample: NetworkInput) -> None:
        self.bias_reader = compute_bias_reader(sample.features[0, : sample.last_indices[0]])[None]
        """Multiplies each neuron. It is positive at every token, so the gate never adds weight."""
        _, head = network.forward(sample)
        is_attended = self._find_attended_tokens(head)
        self.key_scale = -1 / float(head.key_gains[is_attended].median())
        """Converts an activation to a key, so that a unit lowers a typical logit by about 1."""
        features = sample.features[is_attended].float()
        mean = features.mean(0)
        weight = torch.randn(NEURON_COUNT, len(mean)).to(mean)
        weight -= (weight @ mean)[:, None] * compute_bias_reader(features)
        self.weight = (weight + _INITIAL_BIAS * self.bias_reader).requires_grad_()

    def shift_logits(
        self, head: OutputHead, features: Tensor, sharpness: float | None = None
    ) -> OutputHead:
        """Return `head` with the gate applied to the tokens that have these `features`.

        With a `sharpness`, softplus replaces the ReLU, so that an inactive neuron has a gradient.
        """
        features = features.float()
        inputs = linear(features, self.weight)
        activations = (softplus(inputs, sharpness) if sharpness else relu(inputs)).sum(-1)
        keys = self.key_scale * activations * linear(features, self.bias_reader)[..., 0]
        return head._replace(logits=head.logits + head.key_gains * keys)

    def find_reachable_tokens(self, head: OutputHead, features: Tensor) -> Tensor:
        """Return whether each token has attention in some prompt, or could gain it by the gate."""
        biases = linear(features.float(), self.bias_reader)[..., 0]
        can_rise = self.key_scale * head.key_gains * biases > 0
        return (self._find_attended_tokens(head) | can_rise).any(0)

    @staticmethod
    def _find_attended_tokens(head: OutputHead) -> Tensor:
        return head.logits >= head.logits[:, :1] + _NEGLIGIBLE_LOGIT
