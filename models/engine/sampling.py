"""Seeded sampling of the next token, in which no sequence's draws depend on its batch."""

import math
from collections.abc import Container, Mapping
from random import Random

import torch

from relayloop.bench.scorer import check_finite

TOP_K = 50
"""The number of likeliest tokens that are sampled from. It is transformers' default."""


def select_top_logits(logits: torch.Tensor) -> list[dict[int, float]]:
    """Return the `TOP_K` largest logits of each row of `logits`, by token id."""
    values, token_ids = logits.topk(min(TOP_K, logits.shape[-1]))
    check_finite(values[:, 0].tolist())  # NaN sorts first
    rows = zip(token_ids.tolist(), values.tolist(), strict=True)
    return [dict(zip(*row, strict=True)) for row in rows]


def sample_token(
    top_logits: Mapping[int, float], temperature: float, rng: Random, excluded: Container[int]
) -> int:
    """Draw a token id that is not in `excluded`, from one row of `select_top_logits`."""
    candidates = {token: logit for token, logit in top_logits.items() if token not in excluded}
    max_logit = max(candidates.values())
    # In order of id, so that rounding noise cannot swap two tokens whose logits are nearly equal.
    token_ids = sorted(candidates)
    weights = [math.exp((candidates[token] - max_logit) / temperature) for token in token_ids]
    return rng.choices(token_ids, weights)[0]
