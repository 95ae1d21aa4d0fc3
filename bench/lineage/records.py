"""The inputs and results of lineage inference, and the protocol of a reader."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Kind = Literal["observation", "relay", "irrelevant"]
FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.int64]
Features = dict[str, FloatArray]
"""Feature columns of equal length, by name."""


@dataclass(frozen=True, slots=True)
class Post:
    """A text whose lineage is unknown, and whatever the user has already coded.

    Parameters
    ----------
    id
        A unique identifier.
    author, text
        The author's name, and what they wrote.
    url
        The post's own address, to which later posts may link.
    cites
        The ids of its parents, if known. An empty tuple means that it has none.
    first_hand
        Whether it reports the author's own observation, if known.
    relevant
        Whether it bears on the question, if known.
    stance
        True if it is known to be for YES, and False for NO.
    """

    id: str
    author: str
    text: str
    url: str | None = None
    cites: tuple[str, ...] | None = None
    first_hand: bool | None = None
    relevant: bool | None = None
    stance: bool | None = None


@dataclass(frozen=True, slots=True)
class Proposal:
    """The inferred lineage of one post."""

    id: str
    cites: tuple[str, ...]
    """The proposed parents, likeliest first. A relay without any repeats an outside source."""
    kind: Kind
    confidence: float
    """The probability that both `kind` and the first of `cites` are right."""
    kind_probabilities: Mapping[Kind, float]
    parent_probabilities: Mapping[str, float]
    """The likeliest parents, each with its probability given that the post has a parent."""
    yes_probability: float | None
    """The probability that the post is for YES, if it is relevant. None without a question."""
    evidence: Mapping[str, str]
    """The words that support the proposal, under `cites`, `kind`, `relevant` and `stance`."""

    @property
    def stance(self) -> bool | None:
        """True if the post is more likely for YES than for NO. None without a question."""
        return None if self.yes_probability is None else self.yes_probability >= 0.5


@dataclass(frozen=True)
class Readings:
    """What a reader makes of each post's text. Each array has a row for each post."""

    first_hand: FloatArray
    """The log odds that a relevant post reports its author's own observation."""
    relevant: FloatArray | None = None
    """The log odds that the post bears on the question. None without a question."""
    stance: FloatArray | None = None
    """The log odds that a relevant post is for YES. None without a question."""
    embeddings: FloatArray | None = None
    """Unit vectors from the default sentence encoder, to which the link weights are fitted."""


class PostReader(Protocol):
    """Anything that reads a batch of posts."""

    def read_posts(self, posts: Sequence[Post], question: str | None) -> Readings:
        """Return the readings of `posts`, with respect to `question` if there is one."""
