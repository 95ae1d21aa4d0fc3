"""The scorer protocol, and the `Score` record in which results travel inside relayloop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeVar

from relayloop.bench.evidence.transcript import Transcript
from relayloop.common.errors import InputError

T = TypeVar("T")

CENSORED = "censored"
"""The flag of a stated probability of exactly 0 or 1."""


@dataclass(frozen=True)
class Failure:
    """Why one prompt of a batch has no usable result."""

    message: str
    is_ambiguous: bool = False
    """Whether the reply has several interpretations, as opposed to none."""
    is_server_fault: bool = False
    """Whether the cause is the server, so that the failure says nothing about the model."""

    @classmethod
    def from_truncated_reply(cls, reply: str) -> Self:
        """Return the failure for a `reply` that reached its token limit."""
        return cls(f"the reply does not end within `max_tokens` or the context: {reply!r:.80}")

    def __str__(self) -> str:
        return self.message


class ScoringError(InputError):
    """A prompt has no usable result, and the caller requires one."""


class Score(NamedTuple):
    """A scorer's result for one transcript."""

    log_odds: float
    """The log odds of YES. NaN if `error` is set."""
    flag: str | None = None
    """A caveat to store with the result, such as `CENSORED`."""
    error: Failure | None = None
    outside_training: bool | None = None
    """Whether the transcript is outside the adapter's training ranges. None if not known."""

    @classmethod
    def from_failure(cls, failure: Failure) -> Self:
        """Return a score that has `failure` as its error and no log odds."""
        return cls(math.nan, error=failure)


class Scorer(Protocol):
    """Any object that maps a batch of transcripts to log odds.

    It may also have `describe() -> dict`, whose result is stored in the manifest.
    """

    def score(self, transcripts: Sequence[Transcript], /) -> Sequence[float]:
        """Return the log odds of YES for each of `transcripts`, in the same order."""


class FallibleScorer(ABC):
    """A scorer that returns `Score` records, so that one failure does not discard a batch."""

    @abstractmethod
    def try_score(self, transcripts: Sequence[Transcript]) -> list[Score]:
        """Return a score for each of `transcripts`, with `error` set where there is no result."""

    def score(self, transcripts: Sequence[Transcript]) -> list[float]:
        """Return the log odds of each of `transcripts`. Raise `ScoringError` if any has none."""
        return [score.log_odds for score in score_transcripts(self, transcripts)]

    def clear_memory_cache(self) -> None:  # noqa: B027 (optional for subclasses)
        """Discard the results that are cached in memory."""


def try_score_transcripts(scorer: Scorer, transcripts: Sequence[Transcript]) -> list[Score]:
    """Score a batch with any scorer.

    Parameters
    ----------
    scorer
        A `FallibleScorer`, or an object whose `score` method returns plain numbers.
    transcripts
        The batch.

    Returns
    -------
    list of Score
        One for each transcript. `error` is set where there is no usable result.

    Raises
    ------
    InputError
        If the scorer returns a non-finite number or the wrong number of results.
    """
    if isinstance(scorer, FallibleScorer):
        scores = scorer.try_score(transcripts)
        check_finite([score.log_odds for score in scores if score.error is None])
    else:
        scores = list(map(Score, check_finite(scorer.score(transcripts))))
    if len(scores) != len(transcripts):
        raise InputError(
            f"the scorer returned {len(scores)} scores for {len(transcripts)} transcripts"
        )
    return scores


def score_transcripts(scorer: Scorer, transcripts: Sequence[Transcript]) -> list[Score]:
    """Return the result of `try_score_transcripts`. Raise `ScoringError` if any score failed."""
    return check_scores(try_score_transcripts(scorer, transcripts))


def check_scores(scores: list[Score]) -> list[Score]:
    """Return `scores`. Raise `ScoringError` for the first one that has an error."""
    for score in scores:
        if score.error:
            raise ScoringError(score.error.message)
    return scores


def check_results(results: Iterable[T | Failure]) -> list[T]:
    """Return `results` as a list. Raise `ScoringError` for the first one that is a `Failure`."""
    values: list[T] = []
    for result in results:
        if isinstance(result, Failure):
            raise ScoringError(result.message)
        values.append(result)
    return values


def check_finite(log_odds: Sequence[float]) -> list[float]:
    """Return `log_odds` as floats. Raise `InputError` for an infinity or NaN."""
    for value in log_odds:
        if not math.isfinite(value):
            raise InputError(
                f"the model returned a non-finite score ({value}); check its weights, or use "
                "float32"
            )
    return list(map(float, log_odds))
