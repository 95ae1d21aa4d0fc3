"""Random questions, priors and sources, without the values of the benchmark's held-out sets."""

from dataclasses import replace
from string import ascii_lowercase

from relayloop.bench.evidence.records import (
    Calibration,
    EvidenceContext,
    KnownReliability,
    Source,
)
from relayloop.bench.families.supports import BEYOND_SUPPORT, SHIFT_SUPPORTS, TRAINING_SUPPORT
from relayloop.bench.prompts.templates import WEIGHTING_TEMPLATE
from relayloop.bench.targets import sigmoid
from relayloop.common.rng import KeyedRng
from relayloop.train.wide import words
from relayloop.train.wide.vocabulary import Vocabulary
from relayloop.train.wide.writer import WideReportWriter

_HELD_OUT_PRIORS = set(SHIFT_SUPPORTS["prior"].priors)
_HELD_OUT_RECORDS = {*SHIFT_SUPPORTS["prior"].records, *BEYOND_SUPPORT.records}

_TEMPLATES = ("direct",) * 9 + ("contrast",) * 4 + (WEIGHTING_TEMPLATE,) * 3
_NEGATIONS = ("un", "un", "un", "in", "non", "dis", "de", "not ", "not ")
_SIMILAR_STATES_PROBABILITY = 0.5
_QUESTION_OPENINGS = ("Is the", "Is", "Does the", "Did", "Will the", "Has", "Are", "Was the", "Can")
_COUNT_BOUNDS = (4, 10, 10, 10, 13, 13, 21, 21, 100)
"""Exclusive bounds of the two counts in a calibration record."""
_RELIABILITY_LOG_ODDS = ((0, 0.5), (0, 1.4), (0, 1.4), (0, 2.5), (0, 3), (-2.2, 4.6))
_DECIMAL_COUNTS = (1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 16)
"""People type few decimals, and a value that a scenario samples has all of them."""


def draw_topic(
    rng: KeyedRng, vocabulary: Vocabulary, is_hard: bool
) -> tuple[WideReportWriter, bool]:
    """Return a writer whose `context` has a random question, and whether prompts have a legend.

    Without the legend only the question says which outcome word means YES, as in the benchmark.
    If `is_hard`, the two outcome words are often nearly equal.
    """
    domain = rng.choice(TRAINING_SUPPORT.domains)
    context = EvidenceContext(domain.question, 0.5, {}, domain.outcomes, domain.check)
    writer = WideReportWriter(rng, vocabulary.is_training, context)
    if rng.draw_bernoulli(0.1):
        return writer, True
    subject, *states = _draw_subject_and_states(writer, vocabulary)
    has_similar_states = is_hard and rng.draw_bernoulli(_SIMILAR_STATES_PROBABILITY)
    if has_similar_states:
        states = _draw_similar_states(rng, vocabulary)
    writer.change_topic(subject, *states)
    check = rng.choice(("check", writer.context.check, vocabulary.draw_phrase(rng, 2)))
    writer.context = replace(writer.context, check=check)
    has_legend = rng.draw_bernoulli(0.55) or has_similar_states
    is_yes_no = writer.context.outcomes[0] == "YES"
    if (has_legend or is_yes_no) and rng.draw_bernoulli(0.65):
        parts = [rng.choice(_QUESTION_OPENINGS), writer.subject, vocabulary.draw_phrase(rng, 10)]
        if rng.draw_bernoulli(0.15):
            parts.append(f"{vocabulary.draw_phrase(rng, 1)} {rng.draw_integer(2100)}")
        if is_yes_no or rng.draw_bernoulli(0.3):
            parts.append(writer.states[0])
        writer.context = replace(writer.context, question=" ".join(parts) + "?")
    return writer, has_legend


def draw_numbers(
    rng: KeyedRng,
    vocabulary: Vocabulary,
    topic: EvidenceContext,
    counts: tuple[int, int],
    is_hard: bool,
) -> EvidenceContext:
    """Return `topic` with a random template, prior and sources.

    `counts` are the numbers of sources if each has its own line, and if they share one. If
    `is_hard`, their names more often differ only by a number.
    """
    template = rng.choice(_TEMPLATES)
    sources: dict[str, Source]
    if template == WEIGHTING_TEMPLATE and rng.draw_bernoulli(0.8):
        names = vocabulary.draw_names(rng, counts[1], numbered_probability=0.7)
        sources = dict.fromkeys(names, _draw_known_reliability(rng))
    else:
        known_probability = rng.choice((0, 0, 0, 0.3, 1, 1))
        sources = {
            name: _draw_source(rng, known_probability)
            for name in vocabulary.draw_names(rng, counts[0], 0.55 if is_hard else 0.2)
        }
    return replace(topic, prior=_draw_prior(rng), sources=sources, template=template)


def _draw_subject_and_states(
    writer: WideReportWriter, vocabulary: Vocabulary
) -> tuple[str, str, str]:
    rng = writer.rng
    subject, yes, no = writer.draw_phrase(words.TOPICS).split()
    if rng.draw_bernoulli(0.75):
        subject, yes, no = (vocabulary.draw_word(rng, suffix_probability=0.15) for _ in range(3))
        if rng.draw_bernoulli(0.05):
            yes = f"{vocabulary.draw_phrase(rng, 1)} {yes}"
        if rng.draw_bernoulli(0.28) or no == yes:
            no = rng.choice(_NEGATIONS) + yes
        elif rng.draw_bernoulli(0.1) and no[0] != yes[0]:
            no = yes[0] + no  # so that the first letter does not identify the word
    if rng.draw_bernoulli(0.3) and " " not in no:  # so that no word always means YES
        yes, no = no, yes
    return subject, yes, no


def _draw_similar_states(rng: KeyedRng, vocabulary: Vocabulary) -> list[str]:
    """Return a word and its negation, or two words that differ by one letter."""
    word = vocabulary.draw_word(rng, suffix_probability=0.3)
    if rng.draw_bernoulli(0.15):
        word = f"{word} {vocabulary.draw_phrase(rng, 1)}"
    index = 1 + rng.draw_integer(len(word))
    other = word[:index] + rng.choice(ascii_lowercase) + word[index:]
    if rng.draw_bernoulli(0.55):
        other = rng.choice((*_NEGATIONS, word[0] + "e", "a", "im")) + word
    return rng.shuffle_items([word, other])


def _draw_prior(rng: KeyedRng) -> float:
    if rng.draw_bernoulli(0.12):
        return 0.5
    while True:
        prior = round(0.02 + 0.96 * rng.uniform(), rng.choice(_DECIMAL_COUNTS))
        if 0 < prior < 1 and prior not in _HELD_OUT_PRIORS:
            return prior


def _draw_source(rng: KeyedRng, known_probability: float) -> Source:
    if rng.draw_bernoulli(known_probability):
        return _draw_known_reliability(rng)
    while True:
        bound = rng.choice(_COUNT_BOUNDS)
        counts = [rng.draw_integer(bound), rng.draw_integer(rng.choice((bound, bound, 4, 10)))]
        if rng.draw_bernoulli(0.3):
            counts.sort(reverse=True)
        if Calibration(*counts) not in _HELD_OUT_RECORDS:
            return Calibration(*counts)


def _draw_known_reliability(rng: KeyedRng) -> KnownReliability:
    low, high = rng.choice(_RELIABILITY_LOG_ODDS)
    reliability = sigmoid(low + (high - low) * rng.uniform())
    return KnownReliability(min(round(reliability, rng.choice(_DECIMAL_COUNTS)), 0.99))
