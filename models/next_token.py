"""Decide from a model's next-token distribution whether its next token is an answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Self

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.splits import draw_families

TokenProbabilities = Mapping[str, float]
"""The probabilities of the likeliest next tokens and of the labels, by the token's text."""

_PROBE_FAMILY_COUNT = 3
_MIN_LABEL_RATIO = 0.01


@cache
def get_probe_transcripts() -> list[Transcript]:
    """Return the fixed validation transcripts on which a model's next token is measured."""
    return [family.build_base_view() for family in draw_families("validation", _PROBE_FAMILY_COUNT)]


@dataclass(frozen=True)
class NextTokenSummary:
    """A model's next-token distribution, averaged over several prompts."""

    label_probability: float
    """The probability that the next token is either label."""
    collision_probability: float
    """The sum of squared probabilities, which is the expected probability of a sampled token."""
    top_token: str
    """The likeliest token after the first prompt."""
    has_both_labels: bool
    """Whether each label has a known probability after at least one prompt."""

    @classmethod
    def from_distributions(
        cls, distributions: Sequence[TokenProbabilities], labels: tuple[str, str]
    ) -> Self:
        """Summarize `distributions`, none of which is empty. A missing label counts as 0."""
        return cls(
            fmean(sum(tokens.get(label, 0) for label in labels) for tokens in distributions),
            fmean(sum(value**2 for value in tokens.values()) for tokens in distributions),
            max(distributions[0], key=distributions[0].__getitem__),
            all(any(label in tokens for tokens in distributions) for label in labels),
        )

    @property
    def is_answer(self) -> bool:
        """Whether the labels hold at least 1% of the expected probability of a sampled token.

        The threshold is relative so that it does not depend on the size of the vocabulary. It is
        1% for a model that is certain of one token, and lower for one that prefers none.
        """
        return self.label_probability >= _MIN_LABEL_RATIO * self.collision_probability

    def format_labels(self, labels: tuple[str, str]) -> str:
        """Return a clause that compares `labels` with the likeliest token, for a message."""
        return (
            f"the labels {labels[0]!r} and {labels[1]!r} hold {self.label_probability:.2g} of the "
            f"next token's probability, and the likeliest token is {self.top_token!r}"
        )
