"""The expected degrees of a generated network, computed without building its graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class EdgeProbabilities:
    """The probability of an edge between two nodes, which are in consecutive blocks."""

    block_sizes: Sequence[int]
    within: float
    between: float = 0.0
    directed: bool = False
    """Whether edges run only toward the higher index. This requires a single block."""

    @property
    def edge_count(self) -> float:
        """The expected number of edges, in which an undirected edge counts once."""
        within_pair_count = sum(size * (size - 1) for size in self.block_sizes) / 2
        node_count = sum(self.block_sizes)
        between_pair_count = node_count * (node_count - 1) / 2 - within_pair_count
        return self.within * within_pair_count + self.between * between_pair_count

    def count_speakers(self, is_speaker: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return each node's expected number of incoming edges from the nodes in `is_speaker`."""
        indicator = is_speaker.astype(np.float64)
        if self.directed:
            return self.within * (np.cumsum(indicator) - indicator)
        blocks = np.repeat(np.arange(len(self.block_sizes)), self.block_sizes)
        own_block_counts = np.bincount(blocks, indicator)[blocks].astype(np.float64)
        other_block_counts = float(indicator.sum()) - own_block_counts
        return self.within * (own_block_counts - indicator) + self.between * other_block_counts

    def count_listeners(self) -> NDArray[np.float64]:
        """Return each node's expected number of outgoing edges."""
        counts = self.count_speakers(np.ones(sum(self.block_sizes), dtype=np.bool_))
        return counts[::-1] if self.directed else counts
