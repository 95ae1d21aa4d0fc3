"""Keyed random numbers, which are equal on every machine and Python version."""

import hashlib
import json
import random
from collections.abc import Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

_HASH_BITS = 256
_MANTISSA_BITS = 53


def hash_key(*key: object) -> int:
    """Return the SHA-256 of the JSON-serializable values `key`, as an integer."""
    return int.from_bytes(hashlib.sha256(json.dumps(key).encode()).digest())


def draw_uniform(*key: object) -> float:
    """Return one draw from [0, 1) that depends only on `key`."""
    fraction: float = (hash_key(*key) >> (_HASH_BITS - _MANTISSA_BITS)) / 2**_MANTISSA_BITS
    return fraction


class KeyedRng:
    """A random number generator seeded by a key, such as (seed, family, purpose).

    Every method uses only `random.random`, the one method whose sequence Python keeps stable.
    `uniform`, `choice` and `beta` are named as in the standard library and numpy.

    >>> KeyedRng(17, "graph").draw_integer(1000) == KeyedRng(17, "graph").draw_integer(1000)
    True
    """

    def __init__(self, *key: object) -> None:
        self.uniform = random.Random(hash_key(*key)).random

    def draw_integer(self, bound: int) -> int:
        """Return an integer from 0 to `bound` - 1."""
        return int(self.uniform() * bound)

    def draw_bernoulli(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return self.uniform() < probability

    def choice(self, options: Sequence[T]) -> T:
        """Return one of `options`, each with equal probability."""
        return options[self.draw_integer(len(options))]

    def shuffle_items(self, items: Sequence[T]) -> list[T]:
        """Return a new list of `items` in random order."""
        return sorted(items, key=lambda _: self.uniform())

    def beta(self, alpha: int, beta: int) -> float:
        """Return a Beta(alpha, beta) draw: the alpha-th smallest of alpha + beta - 1 uniforms."""
        return sorted(islice(iter(self.uniform, None), alpha + beta - 1))[alpha - 1]
