"""The ranges of transcript features in which an adapter works, and a check against them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, Self, runtime_checkable

from relayloop.bench.evidence.graph import compute_depths
from relayloop.bench.evidence.records import Calibration
from relayloop.bench.evidence.transcript import Transcript

REPEATS_FEATURE = "observations by one calibrated source"
TEXT_FEATURES = ("question length", "name length", "outcome length", "check length")
"""The numbers of characters in the context's texts."""

_UNUSUAL_CHARACTER = re.compile(r"[^A-Za-z0-9 .-]")


@dataclass(frozen=True)
class TrainingRanges:
    """The permitted values of each feature. Field and feature names are card.json keys."""

    numbers: dict[str, tuple[float, float]]
    """The minimum and maximum of each numeric feature. An omitted feature permits no value."""
    words: dict[str, list[str]]
    """The values of each categorical feature. An omitted feature permits any value."""

    @classmethod
    def from_transcripts(cls, transcripts: Iterable[Transcript]) -> Self:
        """Return the smallest ranges that cover all `transcripts`."""
        numbers: dict[str, set[float]] = defaultdict(set)
        words: dict[str, set[str]] = defaultdict(set)
        for transcript in transcripts:
            for name, values in extract_numeric_features(transcript).items():
                numbers[name].update(values)
            for name, word in _extract_categorical_features(transcript).items():
                words[name].add(word)
        return cls(
            {name: (min(values), max(values)) for name, values in numbers.items() if values},
            {name: sorted(values) for name, values in words.items()},
        )

    def find_violations(self, transcript: Transcript) -> dict[str, str]:
        """Return a description of each value of `transcript` outside these ranges, by feature."""
        violations = {}
        for name, values in extract_numeric_features(transcript).items():
            if values and name not in self.numbers:
                violations[name] = f"`{name}` is {max(values):g}, and no value is permitted"
            elif values:
                minimum, maximum = self.numbers[name]
                value = min(values) if min(values) < minimum else max(values)
                if not minimum <= value <= maximum:
                    violations[name] = f"`{name}` is {value:g}, outside {minimum:g} to {maximum:g}"
        words = _extract_categorical_features(transcript)
        for name, permitted in self.words.items():
            if words[name] not in permitted:
                violations[name] = f"`{name}` is {words[name]!r}, not one of {permitted}"
        return violations


@runtime_checkable
class RangeLimitedScorer(Protocol):
    """A scorer whose results for some transcripts must not be shown as answers."""

    def list_reasons_to_decline(self, transcript: Transcript) -> list[str]:
        """Describe each value of `transcript` outside the ranges in which it is accurate."""


def extract_numeric_features(transcript: Transcript) -> dict[str, list[float]]:
    """Return the values of each numeric feature. A feature that does not occur has none."""
    context = transcript.context
    sources = context.sources
    reports = transcript.reports
    records = [source for source in sources.values() if isinstance(source, Calibration)]
    observations = [report for report in reports if report.observed]
    counts_by_source = Counter(root.source for root in transcript.roots)
    return {
        "prior": [context.prior],
        "correct": [record.correct for record in records],
        "incorrect": [record.incorrect for record in records],
        "known reliability": [
            source.reliability for source in sources.values() if not isinstance(source, Calibration)
        ],
        "sources": [len(sources)],
        "reports": [len(reports)],
        "observations": [sum(len(report.observed) for report in observations)],
        "observations at once": [
            len(report.observed) for report in observations if len(report.observed) > 1
        ],
        REPEATS_FEATURE: [
            count
            for name, count in counts_by_source.items()
            if count > 1 and isinstance(sources[name], Calibration)
        ],
        "observation with a verdict or score": [
            1 for report in observations if report.states is not None or report.score is not None
        ],
        "depth": [max(compute_depths(reports).values(), default=0)],
        "parents": [len(report.cites) for report in reports],
        "quoted score": [round(report.score, 3) for report in reports if report.score is not None],
        "own text": [len(report.text) for report in reports if report.text is not None],
        "question length": [len(context.question)],
        "check length": [len(context.check)],
        **_extract_word_features(tuple(sources), context.outcomes),
    }


@lru_cache(maxsize=256)  # every prompt of a run has the same words
def _extract_word_features(
    source_names: tuple[str, ...], outcomes: tuple[str, str]
) -> dict[str, list[float]]:
    """Return the features of the words that a reader of the prompt must match with each other."""
    unusual_counts = (len(_UNUSUAL_CHARACTER.findall(word)) for word in (*source_names, *outcomes))
    anagram_counts = [
        count
        for words in (source_names, outcomes)
        for count in Counter(tuple(sorted(word.lower())) for word in words).values()
    ]
    yes_letters, no_letters = (Counter(word.lower()) for word in outcomes)
    differing_count = (yes_letters - no_letters).total() + (no_letters - yes_letters).total()
    return {
        "name length": [len(name) for name in source_names],
        "outcome length": [len(word) for word in outcomes],
        "unusual characters in a name or outcome": [count for count in unusual_counts if count],
        "names or outcomes with the same characters": [c for c in anagram_counts if c > 1],
        "outcomes that differ by one character": [1] if differing_count == 1 else [],
    }


def _extract_categorical_features(transcript: Transcript) -> dict[str, str]:
    context = transcript.context
    return {
        "question": context.question,
        "outcomes": "/".join(context.outcomes).upper(),
        "template": context.template,
    }
