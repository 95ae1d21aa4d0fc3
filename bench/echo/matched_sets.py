"""Matched sets: lists of documents that differ only in what is added to one observation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from relayloop.bench.echo.topics import TOPICS
from relayloop.bench.echo.wording import AUTHORS, ECHO_PATTERNS, OBSERVATION_PATTERNS
from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.common.rng import KeyedRng

SETS_VERSION = 1
"""Increment it with any change to the sets or their text, so that no stored study is resumed."""
CUES = tuple(ECHO_PATTERNS)
NO_CUE = "none"
"""The cue of echoes whose text does not show whether they are echoes."""
INDEPENDENT = "independent"
"""The condition whose added documents are independent observations. The others are `CUES`."""
MAX_ECHOES = 8

_PRIOR = 0.5
_RULE_RELIABILITY = KnownReliability(0.7)
_WORKING_MINUTES = range(8 * 60, 18 * 60)
_REFERENCE_NUMBERS = range(100, 1000)
_REFERENCE_LETTERS = "BCDFGHJKLMPRSTVW"


@dataclass(frozen=True)
class Case:
    """One list of documents. The fields other than `reports` are columns of the stored replies."""

    set: int
    """The index of its matched set."""
    topic: str
    question: str
    contrary: int
    """The number of independent observations against `outcome`."""
    outcome: bool
    """The outcome of the original observation and of the added documents."""
    condition: str
    """`INDEPENDENT`, or one of `CUES`."""
    added: int
    """The number of echoes, or of independent observations that agree with the original."""
    reports: tuple[Report, ...]
    """The text and the true lineage of each document, in the order shown."""

    @property
    def documents(self) -> list[str]:
        """Each report's author and text, which is all that a pipeline or a model receives."""
        return [f"{report.author}: {report.text}" for report in self.reports]

    def render_text(self) -> str:
        """Return a language model's prompt, without the readout's instruction."""
        lines = [f"[{number}] {text}" for number, text in enumerate(self.documents, 1)]
        return "\n".join([f"Question: {self.question}", "Documents:", *lines])

    def build_transcript(self) -> Transcript:
        """Return the true lineage, for rules such as `exact`, which read no text."""
        sources = {report.author: _RULE_RELIABILITY for report in self.reports if report.observed}
        reports = sorted(self.reports, key=lambda report: bool(report.cites))
        return Transcript.from_reports(EvidenceContext(self.question, _PRIOR, sources), reports)


class _Slot(NamedTuple):
    """The draws for one position, which all cases of a set share."""

    author: str
    time: str
    reference: str
    wording_index: int
    """A cyclic index into the topic's findings and actions."""
    observation_pattern: str
    echo_patterns: dict[str, str]


def generate_cases(set_index: int, echo_count: int, seed: int) -> Iterator[Case]:
    """Generate the cases of one matched set.

    Every case has one original observation and the set's contrary observations. To those it adds
    `echo_count` echoes with one cue, or else 0 to `echo_count` independent observations, with the
    same authors and positions. The contrary count cycles from 0 to `echo_count` over the sets, so
    that each added observation changes some answer of a system that answers only yes or no.

    Parameters
    ----------
    set_index
        Selects the topic and the contrary count.
    echo_count
        From 1 to `MAX_ECHOES`.
    seed
        With `set_index`, it selects the authors, the wording and the order.

    Yields
    ------
    Case
        For each outcome, one for each count of independent observations and one for each cue.
    """
    topic = list(TOPICS)[set_index % len(TOPICS)]
    contrary_count = set_index % (echo_count + 1)
    rng = KeyedRng(seed, "echo", set_index)
    slots = _draw_slots(1 + echo_count + contrary_count, rng)
    author_order = rng.shuffle_items([slot.author for slot in slots])
    original_slot, *added_slots = slots[: 1 + echo_count]
    question = TOPICS[topic].question
    for outcome in (True, False):
        original = _build_observation(topic, original_slot, outcome)
        contrary = [
            _build_observation(topic, slot, not outcome) for slot in slots[1 + echo_count :]
        ]
        observations = [_build_observation(topic, slot, outcome) for slot in added_slots]
        variants = {(INDEPENDENT, count): observations[:count] for count in range(echo_count + 1)}
        for cue in CUES:
            variants[cue, echo_count] = [
                _build_echo(topic, slot, cue, original_slot, original) for slot in added_slots
            ]
        for (condition, count), added in variants.items():
            by_author = {report.author: report for report in [original, *added, *contrary]}
            reports = tuple(by_author[author] for author in author_order if author in by_author)
            yield Case(
                set_index, topic, question, contrary_count, outcome, condition, count, reports
            )


def _draw_slots(count: int, rng: KeyedRng) -> list[_Slot]:
    """Draw `count` slots with distinct authors, times and references."""

    def draw_patterns(patterns: Sequence[str]) -> list[str]:
        return rng.shuffle_items(patterns) * count  # none repeats until all are used

    authors = rng.shuffle_items(AUTHORS)
    minutes = rng.shuffle_items(_WORKING_MINUTES)
    numbers = rng.shuffle_items(_REFERENCE_NUMBERS)
    wording_offset = rng.draw_integer(2**16)
    observation_patterns = draw_patterns(OBSERVATION_PATTERNS)
    echo_patterns = {cue: draw_patterns(ECHO_PATTERNS[cue]) for cue in CUES}
    return [
        _Slot(
            author=authors[index],
            time="{:02}:{:02}".format(*divmod(minutes[index], 60)),
            reference=f"{rng.choice(_REFERENCE_LETTERS)}-{numbers[index]}",
            wording_index=wording_offset + index,
            observation_pattern=observation_patterns[index],
            echo_patterns={cue: echo_patterns[cue][index] for cue in CUES},
        )
        for index in range(count)
    ]


def _build_observation(topic: str, slot: _Slot, outcome: bool) -> Report:
    actions = TOPICS[topic].actions
    text = _fill_pattern(
        slot.observation_pattern,
        action=actions[slot.wording_index % len(actions)],
        finding=TOPICS[topic].format_finding(slot.wording_index, outcome),
        time=slot.time,
        reference=slot.reference,
    )
    return Report(slot.author, slot.author, observed=(outcome,), text=text)


def _build_echo(
    topic: str, slot: _Slot, cue: str, original_slot: _Slot, original: Report
) -> Report:
    text = _fill_pattern(
        slot.echo_patterns[cue],
        finding=TOPICS[topic].format_finding(slot.wording_index, original.observed[0]),
        source=original.author,
        time=original_slot.time,
        reference=original_slot.reference,
        original=str(original.text),
    )
    return Report(slot.author, slot.author, cites=(original.id,), text=text)


def _fill_pattern(pattern: str, **fields: str) -> str:
    text = pattern.format(**fields)
    return text[0].upper() + text[1:]
