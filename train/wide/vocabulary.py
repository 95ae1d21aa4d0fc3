"""Random words and names, in such variety that a model cannot memorise them."""

import re
from collections.abc import Iterable

from relayloop.bench.families.supports import SHIFT_SUPPORTS, TRAINING_SUPPORT
from relayloop.bench.prompts.templates import TEMPLATES
from relayloop.common.errors import InputError
from relayloop.common.rng import KeyedRng
from relayloop.train.reading.writer import select_split_entries
from relayloop.train.wide import words


def _extract_words(value: object) -> set[str]:
    return set(re.findall(r"\w+", repr(value).lower()))


def _extract_template_words(names: Iterable[str]) -> set[str]:
    return _extract_words([TEMPLATES[name] for name in names])


_DOMAIN_SHIFT = SHIFT_SUPPORTS["domain"]
_HELD_OUT_STEMS = {
    word[:6]
    for word in _extract_words(_DOMAIN_SHIFT.domains) - _extract_words(TRAINING_SUPPORT.domains)
}
_HELD_OUT_WORDS = _extract_words(_DOMAIN_SHIFT.names) | (
    _extract_template_words(SHIFT_SUPPORTS["template"].templates)
    - _extract_template_words(TRAINING_SUPPORT.templates)
)
_RESERVED_WORDS = {
    *("yes", "not", "new", "never", "without", "another", "other", "different", "unrelated")
}
"""As filler, these would change what a report says."""
_MIN_WORD_COUNT = 20
_SUFFIXES = ("ed", "ized", "ated", "ive", "al", "ing", "ous", "able")
_TITLES = ("The", "The", "Dr.", "A", "Mr", "Prof.")


def _is_allowed(text: str) -> bool:
    lower = text.lower()
    has_held_out_word = not _HELD_OUT_WORDS.isdisjoint(lower.split())
    return not has_held_out_word and not any(stem in lower for stem in _HELD_OUT_STEMS)


class Vocabulary:
    """The English words among `token_texts`, except those of the benchmark's held-out sets.

    Words that come early in `token_texts` count as common. If not `is_training`, the vocabulary
    has every fifth word and name, and otherwise all the others.
    """

    def __init__(self, token_texts: Iterable[str], is_training: bool) -> None:
        texts = (text for text in token_texts if re.fullmatch(" [A-Za-z][a-z]{2,}", text))
        distinct_words = dict.fromkeys(text[1:].lower() for text in texts)
        usable = [w for w in distinct_words if _is_allowed(w) and w not in _RESERVED_WORDS]
        if len(usable) < _MIN_WORD_COUNT:
            raise InputError(
                f"the base model's tokens include {len(usable)} English words, and training needs "
                f"at least {_MIN_WORD_COUNT}"
            )
        self.is_training = is_training
        self._words = select_split_entries(usable, is_training)
        self._names = select_split_entries(words.NAMES, is_training)

    def draw_word(self, rng: KeyedRng, suffix_probability: float = 0) -> str:
        """Return a random word, with a random suffix at `suffix_probability`."""
        while True:
            word = rng.choice(self._words)
            if rng.draw_bernoulli(suffix_probability):
                word += rng.choice(_SUFFIXES)
            if _is_allowed(word):
                return word

    def draw_phrase(self, rng: KeyedRng, max_word_count: int) -> str:
        """Return 1 to `max_word_count` random words, most of which are common."""
        quantiles = [rng.uniform() ** 3 for _ in range(1 + rng.draw_integer(max_word_count))]
        return " ".join(self._words[int(quantile * len(self._words))] for quantile in quantiles)

    def draw_names(self, rng: KeyedRng, count: int, numbered_probability: float) -> list[str]:
        """Return `count` distinct names, which at `numbered_probability` differ only by number."""
        if rng.draw_bernoulli(numbered_probability):
            word = self.draw_word(rng)
            stem = rng.choice((f"{word}-", f"{word.title()} ", f"{rng.choice(self._names)} "))
            numbers = list(range(1, 1 + max(count, rng.choice((0, 0, 12, 20)))))
            if len(numbers) > count:
                numbers = rng.shuffle_items(numbers)[:count]
            return [f"{stem}{number}" for number in numbers]
        names: dict[str, None] = {}
        while len(names) < count:
            name = self._draw_name(rng)
            if _is_allowed(name):
                names[name] = None
        return list(names)

    def insert_filler(self, rng: KeyedRng, text: str) -> str:
        """Return `text` with random words among, before or after its own."""
        parts = []
        for word in text.split():
            if rng.draw_bernoulli(0.04):
                parts.append(self.draw_phrase(rng, 2))
            parts.append(word)
        text = " ".join(parts)
        if rng.draw_bernoulli(0.25):
            separator = rng.choice((":", ".", ",", f": {self.draw_phrase(rng, 2)}."))
            text = f"{self.draw_phrase(rng, 4).capitalize()}{separator} {text}"
        if rng.draw_bernoulli(0.1):
            text = f"{text[:-1]} {self.draw_phrase(rng, 3)}."
        if rng.draw_bernoulli(0.05):
            text = f"{text} {self.draw_phrase(rng, 4).capitalize()}."
        return text

    def _draw_name(self, rng: KeyedRng) -> str:
        name = rng.choice(self._names)
        word = self.draw_word(rng)
        invented_name = (rng.choice(words.SYLLABLES) + rng.choice(words.SYLLABLES)).title()
        single_words = (name, name, name, name, word.title(), word, invented_name, invented_name)
        compounds = (
            f"{rng.choice(_TITLES)} {word.title()}",
            f"{name} {invented_name}",
            f"{word.title()} {self.draw_word(rng)}",
            f"{word.title()} {rng.choice('ABCDE')}",
        )
        return rng.choice(compounds if rng.draw_bernoulli(0.22) else single_words)
