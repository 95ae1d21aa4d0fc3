"""The cases of the weighting study. Each builds a transcript, so any scorer can score it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.prompts.templates import WEIGHTING_TEMPLATE
from relayloop.common.rng import KeyedRng

GRID_VERSION = 2
"""Increment it with any change to the cases or their text, so that no stored study is resumed."""
OBSERVATION_COUNTS = (4, 8, 16, 32, 64)
"""The numbers of observations in a case."""
RELIABILITIES = (0.52, 0.55, 0.70)
YES_FRACTIONS = (0.25, 0.375, 0.5, 0.625, 0.75)
FORMATS = ("listed", "counts", "relays")
"""A report for each observation, one report with the totals, or listed reports with relays."""
RELAYS_PER_OBSERVATION = 3
"""Relays per observation in the `relays` format, so that it has four reports for each root."""

_PRIOR = 0.5
_COUNTS_ORDERINGS = 2  # the `counts` format states either the YES or the NO total first
_RELAY_PATTERN = "Repeating the cited report: {}."


@dataclass(frozen=True)
class Topic:
    """The question of one domain, and the authors and texts of its reports."""

    question: str
    outcomes: tuple[str, str]
    source_name: str
    """A number follows it, so that each observation has its own reporter."""
    observation_pattern: str
    """Formatted with the outcome's word."""
    counts_pattern: str
    """Formatted with the number of observations, then the count and the word of each outcome."""
    relayer_name: str


TOPICS = {
    "food": Topic(
        "Is the batch of food spoiled?",
        ("SPOILED", "FRESH"),
        "Inspector",
        "Inspected it independently: {}.",
        "{} inspectors each inspected it independently. {} found it {} and {} found it {}.",
        "Clerk",
    ),
    "reviews": Topic(
        "Is the kettle faulty?",
        ("FAULTY", "SOUND"),
        "Reviewer",
        "Tested it independently: {}.",
        "{} reviewers each tested it independently. {} rated it {} and {} rated it {}.",
        "Blogger",
    ),
    "scanners": Topic(
        "Is the beam cracked?",
        ("CRACKED", "INTACT"),
        "Scanner",
        "Scanned it independently: {}.",
        "{} scanners each scanned it independently. {} showed it {} and {} showed it {}.",
        "Technician",
    ),
}


@dataclass(frozen=True)
class Case:
    """One cell of the study's grid. The field names are columns of the stored replies."""

    domain: str
    """A key of `TOPICS`."""
    reliability: float
    format: str
    """One of `FORMATS`."""
    observations: int
    """The number of observations."""
    yes: int
    """The number of observations whose outcome is YES."""
    shuffle: int
    """The index of the random order of the observations."""

    @property
    def reports(self) -> int:
        """The number of observations and relays, even if one report states the totals."""
        return self.observations * (1 + self._relays_per_observation)

    @property
    def _relays_per_observation(self) -> int:
        return RELAYS_PER_OBSERVATION if self.format == "relays" else 0

    def build_transcript(self, seed: int) -> Transcript:
        """Return the transcript. `seed` and `shuffle` determine the order of its observations."""
        topic = TOPICS[self.domain]
        rng = KeyedRng(seed, "weighting", self.domain, self.observations, self.yes, self.shuffle)
        outcomes = rng.shuffle_items([True] * self.yes + [False] * (self.observations - self.yes))
        if self.format == "counts":
            reports = [self._build_counts_report(topic, outcomes)]
        else:
            reports = list(self._iter_listed_reports(topic, outcomes))
        observers = [report.author for report in reports if report.observed]
        sources = dict.fromkeys(observers, KnownReliability(self.reliability))
        context = EvidenceContext(
            topic.question, _PRIOR, sources, topic.outcomes, template=WEIGHTING_TEMPLATE
        )
        return Transcript.from_reports(context, reports)

    def _build_counts_report(self, topic: Topic, outcomes: list[bool]) -> Report:
        yes_word, no_word = topic.outcomes
        yes_total = (self.yes, yes_word)
        no_total = (self.observations - self.yes, no_word)
        if self.shuffle % _COUNTS_ORDERINGS == 0:
            text = topic.counts_pattern.format(self.observations, *yes_total, *no_total)
        else:
            text = topic.counts_pattern.format(self.observations, *no_total, *yes_total)
        author = f"{topic.source_name}s 1 to {self.observations}"
        return Report("R1", author, observed=tuple(outcomes), text=text)

    def _iter_listed_reports(self, topic: Topic, outcomes: list[bool]) -> Iterator[Report]:
        yes_word, no_word = topic.outcomes
        relay_count = self._relays_per_observation
        for index, outcome in enumerate(outcomes):
            report_id = f"O{index}"
            word = yes_word if outcome else no_word
            text = topic.observation_pattern.format(word)
            yield Report(
                report_id, f"{topic.source_name} {index + 1}", observed=(outcome,), text=text
            )
            for relay_index in range(relay_count):
                yield Report(
                    f"{report_id}-{relay_index}",
                    f"{topic.relayer_name} {index * relay_count + relay_index + 1}",
                    cites=(report_id,),
                    text=_RELAY_PATTERN.format(word),
                )


def generate_cases(
    domain: str, reliability: float, shuffle: int, max_reports: int
) -> Iterator[Case]:
    """Generate the cases of one domain, reliability and shuffle.

    Parameters
    ----------
    domain
        A key of `TOPICS`.
    reliability
        The source's known reliability.
    shuffle
        The index of the order of the observations. Totals have only two orders, so higher
        indices omit the format `counts`.
    max_reports
        Cases with more reports are omitted.

    Yields
    ------
    Case
        One for each format, count, and fraction of YES that gives a whole number of observations.
    """
    for format_name in FORMATS:
        if format_name == "counts" and shuffle >= _COUNTS_ORDERINGS:
            continue
        for count, yes_fraction in product(OBSERVATION_COUNTS, YES_FRACTIONS):
            if not (yes_fraction * count).is_integer():
                continue
            case = Case(domain, reliability, format_name, count, int(yes_fraction * count), shuffle)
            if case.reports <= max_reports:
                yield case
