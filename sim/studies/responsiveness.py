"""Find the varied keys that changed any belief."""

import json
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from relayloop.bench.metrics.definitions import FloatArray
from relayloop.sim.scenario.design import LABEL_KEY, Design, Factor, remove_duplicates

_CHECKSUM_TOLERANCE = 1e-5


def list_responsive_keys(design: Design, checksums: FloatArray) -> list[list[str]]:
    """Return, for each condition, the keys that change a belief with the other factors held fixed.

    Parameters
    ----------
    design
        The study's design.
    checksums
        A checksum of each condition's beliefs. NaN differs from everything.

    Returns
    -------
    list of list of str
        Keys that only vary together are listed together, since their effects cannot be separated.
    """
    grid = checksums.reshape([len(factor.levels) for factor in design.factors])
    keys: list[list[str]] = [[] for _ in checksums]
    for axis, factor in enumerate(design.factors):
        for key, level_sets in _iter_comparable_levels(factor):
            is_inert = np.ones(grid.shape, dtype=bool)
            for levels in level_sets:
                spread = np.ptp(grid.take(levels, axis), axis, keepdims=True)
                is_inert &= spread <= _CHECKSUM_TOLERANCE
            for condition in np.flatnonzero(~is_inert):
                keys[condition].append(key)
    return keys


def _iter_comparable_levels(factor: Factor) -> Iterator[tuple[str, list[list[int]]]]:
    """Yield each varied key, with the sets of levels that differ in it alone, or else all."""
    keys = dict.fromkeys(key for level in factor.levels for key in level if key != LABEL_KEY)
    for key in keys:
        if len(remove_duplicates([level.get(key) for level in factor.levels])) == 1:
            continue
        levels_by_others = defaultdict(list)
        for index, level in enumerate(factor.levels):
            others = [level.get(other) for other in keys if other != key]
            levels_by_others[json.dumps(others, sort_keys=True)].append(index)
        level_sets = [levels for levels in levels_by_others.values() if len(levels) > 1]
        yield key, level_sets or [list(range(len(factor.levels)))]
