"""The equally spaced answers, from 0 to 1, among which people chose."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]

_MAX_COARSE_STEP_COUNT = 20
_MIN_MARGIN = 0.01
_TOLERANCE = 1e-3
_OUTER_EDGE = 1e4  # finite, so that derivatives at the end levels are 0 and not NaN


@dataclass(frozen=True)
class ResponseScale:
    """The answers k / `step_count`. Each stands for the probabilities that round to it."""

    step_count: int = 100

    @classmethod
    def from_answers(cls, answers: FloatArray) -> Self:
        """Return the coarsest scale of up to 20 steps that has all `answers`, or else percentages.

        >>> ResponseScale.from_answers(np.array([0, 0.167, 0.5]))
        ResponseScale(step_count=6)
        """
        distinct = np.unique(answers[~np.isnan(answers)])
        for step_count in range(1, _MAX_COARSE_STEP_COUNT + 1):
            scale = cls(step_count)
            if np.allclose(scale.round_answers(distinct), distinct, rtol=0, atol=_TOLERANCE):
                return scale
        return cls()

    @property
    def answers(self) -> FloatArray:
        """The probability of each level."""
        return np.arange(self.step_count + 1) / self.step_count

    @property
    def edges(self) -> FloatArray:
        """Level k covers the log odds from `edges[k]` to `edges[k + 1]`."""
        inner_edges = logit((np.arange(self.step_count) + 0.5) / self.step_count)
        return np.concatenate([[-_OUTER_EDGE], inner_edges, [_OUTER_EDGE]])

    def to_levels(self, probabilities: ArrayLike) -> IntArray:
        """Return the index of the nearest answer to each of `probabilities`."""
        return np.rint(np.multiply(probabilities, self.step_count)).astype(np.int64)

    def round_answers(self, probabilities: ArrayLike) -> FloatArray:
        """Return the nearest answer to each of `probabilities`. NaN stays NaN."""
        rounded: FloatArray = np.rint(np.multiply(probabilities, self.step_count))
        return rounded / self.step_count

    def to_log_odds(self, probabilities: ArrayLike) -> FloatArray:
        """Return log odds. 0 and 1 count as a quarter step from certainty, and at least 0.01."""
        margin = max(0.25 / self.step_count, _MIN_MARGIN)
        return np.asarray(logit(np.clip(probabilities, margin, 1 - margin)), dtype=float)
