"""Tokenise each distinct line of a batch once, where that equals tokenising each whole text."""

import re
import string
from array import array
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

_LINE_END_CHARACTERS = string.ascii_letters + string.digits + string.punctuation
_LINE_START_CHARACTERS = string.ascii_letters + string.digits + "\N{EN DASH}"
# A line break next to white space is never a boundary, since the two may form one token.
_BOUNDARY = re.compile(
    f"\n(?<=[{re.escape(_LINE_END_CHARACTERS)}]\n)(?=[{_LINE_START_CHARACTERS}])"
)


def can_tokenize_by_line(tokenizer: Any) -> bool:
    """Return whether `tokenizer` starts a new word at every boundary between two lines.

    No token spans two words, so the lines are then independent. The probe has each character and
    each added token on either side of a boundary.
    """
    if not tokenizer.is_fast:
        return False
    added_tokens = [token.content for token in tokenizer.added_tokens_decoder.values()]
    items = [*_LINE_END_CHARACTERS, "\N{EN DASH} a", *added_tokens]
    text = "".join(f"a{item}\na.\n1{item}\n1\n{item}\n" for item in items)
    whole = tokenizer(text, add_special_tokens=False, verbose=False)
    line_tokens = _tokenize_lines(tokenizer, _split_lines(text))
    if whole["input_ids"] != list(chain.from_iterable(line_tokens)):
        return False
    word_ids = whole.word_ids()
    boundaries = accumulate(map(len, line_tokens[:-1]))
    return all(word_ids[index - 1] != word_ids[index] for index in boundaries)


def tokenize_by_line(tokenizer: Any, texts: Sequence[str]) -> list["array[int]"]:
    """Return the tokens of each of `texts`, if `can_tokenize_by_line` holds for `tokenizer`."""
    lines_by_text = list(map(_split_lines, texts))
    distinct_lines = list(dict.fromkeys(chain.from_iterable(lines_by_text)))
    line_tokens = _tokenize_lines(tokenizer, distinct_lines)
    bytes_by_line = {
        line: array("i", tokens).tobytes()
        for line, tokens in zip(distinct_lines, line_tokens, strict=True)
    }
    return [array("i", b"".join(map(bytes_by_line.__getitem__, lines))) for lines in lines_by_text]


def _split_lines(text: str) -> list[str]:
    *lines, last_line = _BOUNDARY.split(text)
    return [*(f"{line}\n" for line in lines), last_line]


def _tokenize_lines(tokenizer: Any, lines: list[str]) -> list[list[int]]:
    encoding = tokenizer(
        lines, add_special_tokens=False, return_attention_mask=False, verbose=False
    )
    input_ids: list[list[int]] = encoding["input_ids"]
    return input_ids
