"""A short vector for each token's letters, whatever their case.

The vectors of a word's tokens have the same sum however the word is split, so `ACTIVE` matches
`active`. The base model's own features distinguish only about 19 in 20 such pairs from other words.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_CLASS_COUNT = 36  # the digits and the letters a to z; other alphabets share these
_INITIAL_WEIGHT = 2.0
_DIGIT_WEIGHT = 2.5


def compute_spelling_codes(token_texts: Sequence[str], code_size: int) -> Tensor:
    """Return a random projection of each token's character counts, to `code_size` dimensions.

    Among the tokens that start a word, each dimension has mean 0 and variance 1.
    """
    counts = torch.tensor([_count_characters(text) for text in token_texts])
    word_counts = counts[counts[:, _CLASS_COUNT:].any(1)]
    mean = word_counts.mean(0)
    generator = torch.Generator().manual_seed(0)
    projection = torch.randn(2 * _CLASS_COUNT, code_size, generator=generator)
    projection -= mean[:, None] * (mean @ projection) / mean.square().sum()
    cholesky_factor = torch.linalg.cholesky((word_counts @ projection).T.cov())
    codes: Tensor = torch.linalg.solve(cholesky_factor, (counts @ projection).T).T
    return codes


def _count_characters(text: str) -> list[float]:
    """Return the weighted count of each character class, and then of each class as an initial."""
    counts = [0.0] * 2 * _CLASS_COUNT
    lower = text.lower()
    for character in filter(str.isalnum, lower):
        counts[_classify_character(character)] += _DIGIT_WEIGHT if character.isdigit() else 1
    if lower[:1] == " " and lower[1:2].isalpha():
        counts[_CLASS_COUNT + _classify_character(lower[1])] = _INITIAL_WEIGHT
    return counts


def _classify_character(character: str) -> int:
    return int(character, _CLASS_COUNT) if character.isascii() else ord(character) % _CLASS_COUNT
