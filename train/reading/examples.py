"""Training examples for the `reading` objective: questions about one family's reports."""

from collections.abc import Iterator
from dataclasses import replace

from relayloop.bench.evidence.records import EvidenceContext, Report
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.family import Family
from relayloop.bench.prompts.reading import ReadingFields, build_questions
from relayloop.bench.prompts.render import render_report_text
from relayloop.common.rng import KeyedRng
from relayloop.train.reading import phrases
from relayloop.train.reading.writer import ReportWriter

_YES_LOG_ODDS = 9.0
"""The target for the answer yes. The target for no is its negative."""
_DEFAULT_WORDING_PROBABILITY = 0.2
"""The probability that a family keeps the benchmark's topic, and that a report keeps its text."""
_SOURCE_VIEWS = ("h00", "h11", "irrelevant", "counter", "matched-copy", "h10")
"""The last reports of these views include every kind of report in a family."""
_PARENT_NUMBER = 0
_PARENT_IDS = (f"R{_PARENT_NUMBER}",)
"""The only citation in an example. It refers to the family's base observation."""

_QUOTED_SCORE_PROBABILITY = 0.5
_VERDICT_CITATION_PROBABILITY = 0.7


def generate_reading_examples(family: Family) -> Iterator[tuple[str, float]]:
    """Yield the questions about seven reports of `family`, each with its target log odds."""
    rng = KeyedRng(family.id, "reading")
    writer = ReportWriter(rng, family.split == "train", family.context)
    if not rng.draw_bernoulli(_DEFAULT_WORDING_PROBABILITY):
        writer.change_topic(*writer.draw_phrase(phrases.TOPICS).split())
    for report in _generate_reports(family, rng):
        outcome = _get_stated_outcome(report, family)
        if not rng.draw_bernoulli(_DEFAULT_WORDING_PROBABILITY):
            report = replace(report, text=writer.draw_report_text(report, outcome))
        text = _render_report(report, family, writer.context)
        questions = build_questions(writer.context, report.author, text)
        answers = ReadingFields(bool(report.observed), report.relevant, outcome)
        yield from _select_examples(questions, answers)


def _generate_reports(family: Family, rng: KeyedRng) -> Iterator[Report]:
    """Yield each kind of report in the views of `family`, and then a verdict.

    The caller draws from `rng` between reports, so collecting them first would change the data.
    """
    views = family.views()
    for name in _SOURCE_VIEWS:
        report = views[name].reports[-1]
        yield replace(report, cites=_PARENT_IDS if report.cites else ())
    yield _draw_verdict(family.relayer_names[-1], rng)


def _draw_verdict(author: str, rng: KeyedRng) -> Report:
    """Draw a report that states an outcome and may quote a score, as only simulations produce."""
    score = None
    if rng.draw_bernoulli(_QUOTED_SCORE_PROBABILITY):
        score = round(rng.uniform(), 3)
    cites = _PARENT_IDS if rng.draw_bernoulli(_VERDICT_CITATION_PROBABILITY) else ()
    return Report("R1", author, cites, states=rng.draw_bernoulli(0.5), score=score)


def _get_stated_outcome(report: Report, family: Family) -> bool:
    """Return the outcome that `report` observes or states, or else the one that it relays."""
    if report.observed:
        return report.observed[0]
    if report.states is not None:
        return report.states
    return family.base.outcome


def _render_report(report: Report, family: Family, context: EvidenceContext) -> str:
    parent = family.base.to_report(_PARENT_NUMBER)
    provenance = Transcript.from_reports(context, [parent, report]).provenance
    return render_report_text(report, provenance)


def _select_examples(
    questions: ReadingFields[str], answers: ReadingFields[bool]
) -> Iterator[tuple[str, float]]:
    """Yield questions and targets up to the first no, after which the others do not apply."""
    for question, answer in zip(questions, answers, strict=True):
        yield question, _YES_LOG_ODDS if answer else -_YES_LOG_ODDS
        if not answer:
            return
