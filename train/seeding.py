"""Seed torch from a key, so that a resumed run makes the same random draws."""

import torch

from relayloop.common.rng import hash_key

_SEED_BITS = 63


def seed_torch(*key: object) -> None:
    """Seed torch's global generators from the JSON-serializable values `key`."""
    torch.manual_seed(hash_key(*key) % 2**_SEED_BITS)
