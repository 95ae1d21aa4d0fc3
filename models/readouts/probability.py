"""Convert a probability, given as a number or as text, to a score."""

import re
from numbers import Real

from relayloop.bench.scorer import CENSORED, Failure, Score
from relayloop.bench.targets import logit

_DEFAULT_CERTAINTY = 0.9995  # the smallest probability that rounds to 1.000
_MAX_STATEMENT_LENGTH = 1000
_ROUNDING_TOLERANCE = 0.001
_NUMBER = r"(?P<number>(?:\d+(?:\.\d+)?|\.\d+)(?:e-?\d+)?) ?(?P<percent>\\?%)?"
_PREFIX = (
    "the|posterior|probability|that|answer|is|of|yes|p|approximately|approx|about|estimated?|final"
    "|so|thus|hence|therefore|my|boxed|text"
)
_STATEMENT = re.compile(
    rf"(?:(?:{_PREFIX})\b,?|[\s:=≈*`\"'()#$\\[{{}}])*{_NUMBER}[\s.*`\"'$\\\]}})]*", re.I | re.A
)
# Ends the reasoning that a server leaves in the reply: DeepSeek and Qwen, Mistral, gpt-oss, Gemma.
END_OF_REASONING = re.compile(r"</think>|\[/THINK\]|final<\|message\|>|<channel\|>")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!vs\.)\s+|\n")
_NEGATIVE_ANSWER = re.compile(r"\bNO\b|\b[Nn]o\W*$")
_UNFINISHED_QUALIFIER = re.compile(
    r"\b(?:not?|than|below|above|under|over|least|most|or|between|prior|odds)\b[^.!?]*$", re.I
)


def parse_probability(reply: str) -> float | Failure:
    """Return the number that ends `reply`, or a failure if other words could negate or bound it.

    >>> parse_probability("The probability of YES is **72.5%**."), parse_probability("0.6")
    (0.725, 0.6)
    >>> parse_probability("The prior is 0.5, and R2 only repeats R1. Final answer: 0.8")
    0.8
    >>> parse_probability("less than 0.5").is_ambiguous
    True
    """
    answer = END_OF_REASONING.split(reply)[-1]
    sentences = [text for text in _SENTENCE_BREAK.split(answer) if re.search(r"\w", text)]
    previous, last = ["", "", *sentences][-2:]
    probability = _parse_statement(last)
    is_reasoning = "<think>" in answer
    if not (probability is None or is_reasoning or _is_qualified(last, probability, previous)):
        return probability
    if re.search(r"\d", answer):
        message = f"the reply does not end in one plain probability: {answer[-80:]!r}"
        return Failure(message, is_ambiguous=True)
    return Failure(f"the reply has no number: {answer!r:.80}")


def _parse_statement(sentence: str) -> float | None:
    """Return the number in `sentence`, or None unless at most a plain lead-in precedes it."""
    if len(sentence) > _MAX_STATEMENT_LENGTH or not (match := _STATEMENT.fullmatch(sentence)):
        return None
    number = float(match["number"])
    return number / 100 if match["percent"] else number


def _is_qualified(statement: str, probability: float, previous: str) -> bool:
    """Return whether the sentence `previous` could change the meaning of `statement`."""
    if re.search(r"\byes\b", statement, re.I):
        return False
    if (previous_probability := _parse_statement(previous)) is not None:
        return abs(previous_probability - probability) > _ROUNDING_TOLERANCE
    ending = previous[-_MAX_STATEMENT_LENGTH:]
    return bool(_NEGATIVE_ANSWER.search(ending) or _UNFINISHED_QUALIFIER.search(ending))


def convert_to_score(reply: object, certainty: float | None) -> Score:
    """Convert a stated probability to log odds.

    Parameters
    ----------
    reply
        A number, text that states one, or a `Failure`.
    certainty
        The probability that replaces exactly 1, which has no finite log odds. None for 0.9995.

    Returns
    -------
    Score
        Flagged as `CENSORED` for 0 or 1, and with an error if `reply` is not a probability.
    """
    value = parse_probability(reply) if isinstance(reply, str) else reply
    if isinstance(value, Failure):
        return Score.from_failure(value)
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        message = f"the reply is not a probability from 0 to 1: {reply!r:.80}"
        return Score.from_failure(Failure(message))
    if float(value) in (0, 1):
        bound = logit(certainty or _DEFAULT_CERTAINTY)
        return Score(bound if value else -bound, CENSORED)
    return Score(logit(float(value)))
