"""A replacement for the language-model head that computes only the logits that are needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.functional import linear

from relayloop.models.engine.linear import multiply_transposed


class LabelHead(torch.nn.Module):
    """A wrapper that restricts a head to some positions and tokens.

    It runs inside the model, so that any soft cap or scale after the head still applies.

    Parameters
    ----------
    head
        The model's own head.
    rows
        The positions in the input sequence at which to compute logits.
    label_ids
        The tokens whose logits to compute. None selects the whole vocabulary.
    """

    def __init__(self, head: Any, rows: torch.Tensor, label_ids: list[int] | None) -> None:
        super().__init__()
        self.head = head
        self.rows = rows
        self.label_ids = label_ids

    @property
    def weight(self) -> Any:
        """The wrapped head's weight, whose dtype some models read."""
        return self.head.weight

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        """Return the float32 logits of `hidden_states`, with shape (1, rows, labels)."""
        hidden_states = hidden_states[:, self.rows]
        head = self.head
        is_plain_linear = type(head) is torch.nn.Linear  # an adapter may wrap the head
        if self.label_ids is None and is_plain_linear and head.bias is None and head.weight.is_cpu:
            # With few rows, a CPU is a third faster with the weight as the left operand.
            return multiply_transposed(head.weight, hidden_states[0]).T[None].float()
        if self.label_ids is None or not is_plain_linear:
            logits: torch.Tensor = head(hidden_states).float()
            return logits if self.label_ids is None else logits[..., self.label_ids]
        bias = None if head.bias is None else head.bias[self.label_ids].float()
        with torch.autocast(hidden_states.device.type, enabled=False):
            return linear(hidden_states.float(), head.weight[self.label_ids].float(), bias)


@contextmanager
def patch_head(model: Any, rows: torch.Tensor, label_ids: list[int] | None) -> Iterator[None]:
    """Replace the head of `model` by a `LabelHead` for `rows` and `label_ids`, within the block."""
    head = model.get_output_embeddings()
    model.set_output_embeddings(LabelHead(head, rows, label_ids))
    try:
        yield
    finally:
        model.set_output_embeddings(head)
