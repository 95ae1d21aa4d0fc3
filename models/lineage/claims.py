"""Turn an English yes-or-no question into the statement that an entailment model expects."""

import re

_DO = ("do", "does", "did")
_AUXILIARIES = frozenset(
    ["is", "are", "was", "were", "has", "have", "had", "will", "would", "can", "could", "should"]
)
_DETERMINERS = ("the", "a", "an", "this", "that", "these", "those", "our", "my")
_PREDICATE_START = re.compile(r"[a-z]{2,}(?:ed|ing|en)|an?|at|on|in|out|be|true|safe")


def convert_question(question: str) -> str:
    """Return `question` as a statement. Text that starts with no auxiliary verb is kept.

    The end of the subject is found from word endings, so the grammar is only approximate.

    >>> convert_question("Has the fire reached Pine Hollow?")
    'The fire has reached Pine Hollow.'
    >>> convert_question("Is there a gas leak?"), convert_question("Did the plant leak?")
    ('There is a gas leak.', 'The plant leak.')
    """
    first_word, *words = question.strip().rstrip("?").split() or [""]
    auxiliary = first_word.casefold()
    if not words or auxiliary not in (*_DO, *_AUXILIARIES):
        return question
    if auxiliary not in _DO:
        words.insert(_find_predicate(words), auxiliary)
    statement = " ".join(words)
    return f"{statement[0].upper()}{statement[1:]}."


def _find_predicate(words: list[str]) -> int:
    if words[0] in ("there", "it"):
        return 1
    start = 2 if words[0] in _DETERMINERS else 1
    indices = (i for i in range(start, len(words)) if _PREDICATE_START.fullmatch(words[i]))
    return next(indices, max(1, len(words) - 1))
