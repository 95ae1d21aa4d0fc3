"""The order of training batches. Their features are costly, so recent batches are used again."""

from collections.abc import Callable
from typing import Generic, TypeVar

from relayloop.common.rng import KeyedRng
from relayloop.train.config import Config

_WINDOW_SIZE = 500

BatchT = TypeVar("BatchT")


class ReplayBuffer(Generic[BatchT]):
    """Introduces batches at a constant rate, and fills the other updates with recent ones.

    The order depends on the seed and the counts in `config`.
    """

    def __init__(self, config: Config, build_batch: Callable[[int], BatchT]) -> None:
        self._seed = config.seed
        self._update_count = config.optimiser.updates
        batch_count = -(-config.data.families // config.optimiser.families_per_update)
        self.batch_count = min(self._update_count, batch_count)
        self._build_batch = build_batch
        self._batches: dict[int, BatchT] = {}

    def get_batch(self, completed_updates: int) -> BatchT:
        """Return the batch of the update that follows `completed_updates` others."""
        previous, newest = (
            count * self.batch_count // self._update_count
            for count in (completed_updates - 1, completed_updates)
        )
        self._batches.pop(newest - _WINDOW_SIZE, None)
        index = newest
        if newest == previous:
            window = range(max(0, newest + 1 - _WINDOW_SIZE), newest + 1)
            index = KeyedRng(self._seed, "replay", completed_updates).choice(window)
        if index not in self._batches:
            self._batches[index] = self._build_batch(index)
        return self._batches[index]
