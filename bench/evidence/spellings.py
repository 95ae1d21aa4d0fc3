"""The spellings of outcomes, authors and report ids that users' files treat as equal."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from relayloop.common.errors import InputError

_OUTCOME_SYNONYMS = (("true", "false"), ("y", "n"), ("t", "f"), ("1", "0"), ("1.0", "0.0"))
BOOLEAN_WORDS = frozenset({"true", "false", "t", "f", "1", "0", "1.0", "0.0"})
"""The synonyms that could also say whether there was an observation."""
_WHOLE_NUMBER = re.compile(r"(?P<digits>\d+)(?:\.0+)?")


def map_outcome_words(outcomes: tuple[str, str] = ("yes", "no")) -> dict[str, bool]:
    """Return the outcome that each accepted case-folded word denotes.

    Raises
    ------
    InputError
        If `outcomes`, the words for YES and NO, are equal or reversed.
    """
    yes_word, no_word = (word.casefold() for word in outcomes)
    if yes_word == no_word or yes_word == "no" or no_word == "yes":
        raise InputError(
            f"outcomes: give two different words, first the one for yes, got {list(outcomes)}"
        )
    outcome_by_word = {"yes": True, "no": False, yes_word: True, no_word: False}
    for synonyms in _OUTCOME_SYNONYMS:
        # With the outcomes "0" and "1", the synonym "1.0" would denote the opposite of "1".
        if {yes_word, no_word}.isdisjoint(map(normalize_id, synonyms)):
            outcome_by_word.update(zip(synonyms, (True, False), strict=True))
    return outcome_by_word


def normalize_name(name: str) -> str:
    """Return `name` without differences of letter case, white space and Unicode composition.

    >>> normalize_name("Ava  LOPEZ")
    'ava lopez'
    """
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def normalize_id(report_id: str) -> str:
    """Return `report_id` as `normalize_name` does, and a whole number without its padding.

    >>> normalize_id("R1"), normalize_id("07.0")
    ('r1', '7')
    """
    if match := _WHOLE_NUMBER.fullmatch(report_id):
        return match["digits"].lstrip("0") or "0"
    return normalize_name(report_id)


def match_ids(cited_ids: Iterable[str], report_ids: Iterable[str]) -> dict[str, str]:
    """Map each of `cited_ids` that is a spelling of exactly one of `report_ids` to that id."""
    ids_by_key = defaultdict(list)
    for report_id in report_ids:
        ids_by_key[normalize_id(report_id)].append(report_id)
    candidates = {cited_id: ids_by_key[normalize_id(cited_id)] for cited_id in cited_ids}
    return {cited_id: ids[0] for cited_id, ids in candidates.items() if len(ids) == 1}
