"""Storage for the keys and values of the tokens in the prefix cache."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

_Kind = Literal["keys", "values"]


class KVCache:
    """The keys and values of every layer, in `capacity` slots that persist between batches."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._tensors: dict[tuple[int, _Kind], Tensor] = {}

    @property
    def allocated_bytes(self) -> int:
        """The total size of the tensors. Each is allocated at its first write."""
        return sum(tensor.nbytes for tensor in self._tensors.values())

    def write_slots(self, layer_index: int, kind: _Kind, slots: Tensor, states: Tensor) -> Tensor:
        """Copy a layer's new keys or values into their slots.

        Parameters
        ----------
        layer_index
            The index of the layer.
        kind
            Whether `states` are keys or values.
        slots
            The slot of each row of `states`.
        states
            Shape (tokens, KV heads, head dimension).

        Returns
        -------
        Tensor
            All keys or values of the layer, with shape (capacity, KV heads, head dimension).
        """
        key = layer_index, kind
        if key not in self._tensors:
            self._tensors[key] = self._allocate_tensor(states)
        return self._tensors[key].index_copy_(0, slots, states)

    def _allocate_tensor(self, states: Tensor) -> Tensor:
        """Return an uninitialised tensor like `states`, with one row for each slot."""
        if not states.is_cpu:
            return states.new_empty((self._capacity, *states.shape[1:]))
        # numpy requests huge pages, which makes the first write eight times as fast.
        buffer = torch.from_numpy(np.empty(self._capacity * states[0].nbytes, dtype=np.uint8))
        return buffer.view(states.dtype).view(-1, *states.shape[1:])
