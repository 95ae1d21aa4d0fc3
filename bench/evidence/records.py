"""The value types of the evidence model. An outcome is True for YES and False for NO."""

from collections.abc import Mapping
from dataclasses import dataclass

from relayloop.common.errors import InputError

OUTCOME_NAMES = {True: "yes", False: "no"}
"""How files and tables write each outcome."""


def check_probability(name: str, value: float) -> None:
    """Raise `InputError`, naming the parameter `name`, unless 0 < `value` < 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} must be strictly between 0 and 1, got {value}")


@dataclass(frozen=True, slots=True)
class Calibration:
    """A source with a calibration record. Its reliability is Beta(correct + 1, incorrect + 1).

    Parameters
    ----------
    correct, incorrect
        The numbers of the source's earlier measurements that were correct and incorrect.

    Raises
    ------
    InputError
        If either count is negative.
    """

    correct: int
    incorrect: int

    def __post_init__(self) -> None:
        if min(self.correct, self.incorrect) < 0:
            raise InputError(
                "correct and incorrect must be at least 0, got "
                f"correct={self.correct} and incorrect={self.incorrect}"
            )

    @property
    def reliability(self) -> float:
        """The mean of the Beta distribution."""
        return (self.correct + 1) / (self.correct + self.incorrect + 2)


@dataclass(frozen=True, slots=True)
class KnownReliability:
    """A source whose reliability is known exactly.

    Parameters
    ----------
    reliability
        The probability that each of its observations is correct.

    Raises
    ------
    InputError
        If `reliability` is not strictly between 0 and 1.
    """

    reliability: float

    def __post_init__(self) -> None:
        check_probability("reliability", self.reliability)


Source = Calibration | KnownReliability


@dataclass(frozen=True, slots=True)
class EvidenceContext:
    """The information that precedes all reports, and the words that a prompt uses for it.

    Parameters
    ----------
    question
        A yes-or-no question.
    prior
        The prior probability of YES.
    sources
        The calibration record or known reliability of each author who observes, by name.
    outcomes
        The words for YES and NO.
    check
        The noun for one measurement, such as "signal check".
    template
        The name of the template in which reports are rendered.

    Raises
    ------
    InputError
        If `prior` is not strictly between 0 and 1.
    """

    question: str
    prior: float
    sources: Mapping[str, Source]
    outcomes: tuple[str, str] = ("YES", "NO")
    check: str = "check"
    template: str = "direct"

    def __post_init__(self) -> None:
        check_probability("prior", self.prior)


@dataclass(frozen=True, slots=True)
class Report:
    """One node of the provenance graph.

    Parameters
    ----------
    id
        An identifier that is unique in the graph.
    author
        The author's name. The author of a relevant observation must be a source.
    cites
        The ids of the parent reports, whose roots this report inherits.
    observed
        The outcomes of the author's own observations. Each relevant one is a new root.
    relevant
        False if the author's own observations are not about the question.
    states
        The outcome that the report asserts, if not the inherited one.
    score
        A quoted YES score, from 0 to 1.
    text
        Custom text, which a prompt shows instead of the template's sentence.
    """

    id: str
    author: str
    cites: tuple[str, ...] = ()
    observed: tuple[bool, ...] = ()
    relevant: bool = True
    states: bool | None = None
    score: float | None = None
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Root:
    """One distinct observation that is relevant to the question."""

    report: str
    """The id of the report that introduced it."""
    source: str
    outcome: bool
