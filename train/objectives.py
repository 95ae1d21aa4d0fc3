"""The training objectives: those of table 3, `all-views`, `reading` and `judgments`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from relayloop.bench.families.family import (
    INVARIANCE_EDGES,
    ORDER_EDGE,
    SUPERVISED_VIEWS,
    UPDATE_EDGES,
    Edge,
    Family,
)
from relayloop.bench.prompts.render import render
from relayloop.bench.targets import exact_log_odds
from relayloop.train.judgment_data import JudgmentSample
from relayloop.train.reading.examples import generate_reading_examples

JUDGMENTS = "judgments"
"""The name of the objective that trains on a judgments file."""
ARITHMETIC = "arithmetic"
"""The name of the narrow network's first stage, which trains on transcripts without relays."""

SampleT = TypeVar("SampleT")
"""An element of a batch, which has a loss of its own: a family or a judgment."""


@dataclass(frozen=True)
class RelationalTerm:
    """A weighted Huber loss on the change in the score along `edges`, which are pairs of views.

    An edge's residual is the change in the score minus the exact change. The exact change is zero
    on invariance and order edges. On update edges it equals the target of equation 12, by
    equations 7 and 16.
    """

    weight: float
    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class Objective(ABC, Generic[SampleT]):
    """The prompts of a sample that training scores, and the terms of the loss on them."""

    pointwise_views: tuple[str, ...] = ()
    """The views that have a cross-entropy loss (equation 9). Without views, all prompts have."""
    relational_terms: Mapping[str, RelationalTerm] = field(default_factory=dict)
    """The other terms of the loss, by column of the history."""

    @property
    def views(self) -> tuple[str, ...]:
        """The names of all views that the loss uses, starting with `pointwise_views`."""
        names = list(self.pointwise_views)
        for term in self.relational_terms.values():
            for edge in term.edges:
                names.extend(edge)
        return tuple(dict.fromkeys(names))

    @property
    def includes_relays(self) -> bool:
        """Whether the loss uses a view with relays."""
        return "h10" in self.views

    @property
    def validation_objective(self) -> "Objective[SampleT]":
        """The objective that validation measures."""
        return self

    @abstractmethod
    def describe_sample(self, sample: SampleT, /) -> str:
        """Return the name of `sample` in error messages."""

    @abstractmethod
    def build_examples(self, sample: SampleT, /) -> list[tuple[str, float]]:
        """Return the prompts for `sample` with their target log odds."""


class FamilyObjective(Objective[Family]):
    """An objective on the views of a family, whose targets are the exact log odds."""

    @property
    def validation_objective(self) -> Objective[Family]:
        """LQET, so that runs are comparable."""
        return _LQET

    def describe_sample(self, family: Family) -> str:
        """Return the name of `family` in error messages."""
        return f"the family {family.id}"

    def build_examples(self, family: Family) -> list[tuple[str, float]]:
        """Return the prompts for `family` with their target log odds, in the order of `views`."""
        transcripts = family.views()
        return [
            (render(transcripts[name]), exact_log_odds(transcripts[name])) for name in self.views
        ]


class ReadingObjective(FamilyObjective):
    """Cross-entropy on yes-or-no questions about single reports. It has no views."""

    @property
    def validation_objective(self) -> Objective[Family]:
        """This objective, since a reading adapter does not score whole transcripts."""
        return self

    def build_examples(self, family: Family) -> list[tuple[str, float]]:
        """Return the questions about the reports of `family`, with their target log odds."""
        return list(generate_reading_examples(family))


class JudgmentObjective(Objective[JudgmentSample]):
    """Cross-entropy to a human's probability. It has no views."""

    def describe_sample(self, sample: JudgmentSample) -> str:
        """Return the file and the line number of `sample`."""
        return sample.origin

    def build_examples(self, sample: JudgmentSample) -> list[tuple[str, float]]:
        """Return the one prompt of `sample`, with the human's log odds."""
        return [(sample.judgment.prompt, sample.judgment.log_odds)]


_INVARIANCE_TERM = RelationalTerm(weight=4, edges=INVARIANCE_EDGES)
_LQET_TERMS = {
    "invariance": _INVARIANCE_TERM,
    "update": RelationalTerm(weight=2, edges=UPDATE_EDGES),
    "order": RelationalTerm(weight=1, edges=(ORDER_EDGE,)),
}
_LQET = FamilyObjective(SUPERVISED_VIEWS, _LQET_TERMS)

OBJECTIVES = {
    "task-only": FamilyObjective(SUPERVISED_VIEWS),
    "pair-invariance": FamilyObjective(SUPERVISED_VIEWS, {"invariance": _INVARIANCE_TERM}),
    # With weight 0 and not omitted, so that this ablation scores the same views as LQET.
    "no-order": FamilyObjective(
        SUPERVISED_VIEWS, _LQET_TERMS | {"order": RelationalTerm(weight=0, edges=(ORDER_EDGE,))}
    ),
    "lqet": _LQET,
    "all-views": FamilyObjective(_LQET.views),
    "reading": ReadingObjective(),
}
"""The objectives on families, by name. `arithmetic` and `judgments` have recipes of their own."""
