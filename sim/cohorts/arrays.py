"""Arrays with one element for each member of a cohort."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Values = Any
"""An array with an element for each member, or one value that all members share."""


def stack_values(values: Sequence[Any]) -> NDArray[Any]:
    """Return `values` as floats, or else as Python objects, since root masks exceed 64 bits."""
    return np.fromiter(values, float if isinstance(values[0], float) else object, len(values))


def map_members(member_count: int, function: Callable[..., Any], *arguments: Values) -> Values:
    """Call the scalar `function` for each member, with its elements of the arrays in `arguments`.

    Arrays may be nested in lists and tuples, which `function` receives as tuples.

    >>> map_members(2, max, [np.array([1.0, 5.0]), 3.0])
    array([3., 5.])
    """
    results = map(function, *map(_iter_elements, arguments))
    return stack_values(list(islice(results, member_count)))


def _iter_elements(values: Values) -> Iterable[Any]:
    if isinstance(values, np.ndarray):
        elements: list[Any] = values.tolist()
        return elements
    if isinstance(values, list | tuple) and values:
        return zip(*map(_iter_elements, values), strict=False)  # a shared value repeats endlessly
    return repeat(values)


class Interleaver:
    """Merges the cohorts' values into the order of the agents.

    `positions` has, for each cohort, the positions of its members among all agents.
    """

    def __init__(self, positions: Sequence[Indices]) -> None:
        self._positions = positions
        self.agent_count = sum(map(len, positions))

    def merge_values(self, values: Iterable[Values], dtype: Any = float) -> NDArray[Any]:
        """Return each agent's element of its cohort's entry in `values`."""
        merged = np.empty(self.agent_count, dtype)
        for positions, cohort_values in zip(self._positions, values, strict=True):
            merged[positions] = cohort_values
        return merged

    def merge_lists(
        self, lists: Sequence[Sequence[Values]], dtype: Any = np.intp
    ) -> tuple[Indices, NDArray[Any]]:
        """Return the offsets and the concatenation of each agent's elements of its cohort's list.

        >>> interleaver = Interleaver([np.array([0, 2]), np.array([1])])
        >>> interleaver.merge_lists([[np.array([10, 30]), 7], [np.array([20])]])
        (array([0, 2, 3, 5]), array([10,  7, 20, 30,  7]))
        """
        offsets = np.zeros(self.agent_count + 1, np.intp)
        np.cumsum(self.merge_values(map(len, lists), np.intp), out=offsets[1:])
        merged = np.empty(offsets[-1], dtype)
        for positions, cohort_list in zip(self._positions, lists, strict=True):
            starts = offsets[positions]
            for index, values in enumerate(cohort_list):
                merged[starts + index] = values
        return offsets, merged
