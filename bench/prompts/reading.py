"""Three yes-or-no questions that classify one report from its text.

A reader is a scorer that asks a model these questions, and computes the log odds from the answers.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from relayloop.bench.evidence.records import EvidenceContext, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.render import join_normalized_lines, render_report_text
from relayloop.bench.scorer import Failure

T = TypeVar("T")


class ReadingFields(NamedTuple, Generic[T]):
    """One value for each question, such as its prompt or its answer."""

    own_observation: T
    """Whether the author made their own observation. The other questions apply only if so."""
    relevant: T
    """Whether the observation is about the item in the question."""
    outcome: T
    """Whether its outcome is YES."""


def build_questions(context: EvidenceContext, author: str, text: str) -> ReadingFields[str]:
    """Return the prompts for a report by `author`. They show its `text`, but not its lineage."""
    yes_word, no_word = (word.upper() for word in context.outcomes)
    header = [f"Question: {context.question}", f"Report by {author}: {text}"]
    return ReadingFields(
        own_observation=join_normalized_lines(
            [*header, "Did the author make their own observation?"]
        ),
        relevant=join_normalized_lines([*header, "Is it about the item in the question?"]),
        outcome=join_normalized_lines([*header, f"Is the result {yes_word}, not {no_word}?"]),
    )


def build_report_questions(transcript: Transcript) -> list[ReadingFields[str]]:
    """Return the prompts for each report of `transcript`, with the text that `render` gives it."""
    provenance = transcript.provenance
    return [
        build_questions(provenance.context, report.author, render_report_text(report, provenance))
        for report in transcript.reports
    ]


class Reading(StrEnum):
    """The classification of a report by what it adds to the evidence."""

    RELAY = "relay"
    IRRELEVANT = "irrelevant"
    YES = "yes"
    NO = "no"

    @classmethod
    def from_answers(cls, answers: ReadingFields[bool]) -> "Reading":
        """Return the reading that the three `answers` imply."""
        if not answers.own_observation:
            return cls.RELAY
        if not answers.relevant:
            return cls.IRRELEVANT
        return cls.YES if answers.outcome else cls.NO

    @classmethod
    def from_report(cls, report: Report) -> "Reading":
        """Return the correct reading, according to the declared fields of `report`."""
        answers = ReadingFields(
            own_observation=bool(report.observed),
            relevant=report.relevant,
            outcome=any(report.observed),
        )
        return cls.from_answers(answers)


class ReportReader(ABC):
    """A scorer that also exposes its reading of each report."""

    @abstractmethod
    def read_reports(self, transcripts: Sequence[Transcript]) -> list[list[Reading | Failure]]:
        """Return, for each of `transcripts`, the reading of each report or why there is none."""
