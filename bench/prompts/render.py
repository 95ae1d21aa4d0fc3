"""Render a transcript as the prompt of appendix C.3. All packages use this one renderer."""

from collections.abc import Sequence
from decimal import Decimal

from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.records import (
    Calibration,
    EvidenceContext,
    KnownReliability,
    Report,
    Source,
)
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.supports import OUTCOMES_BY_QUESTION
from relayloop.bench.prompts import templates


def render(transcript: Transcript, instruction: str = templates.INSTRUCTION) -> str:
    """Render a transcript as a prompt.

    Parameters
    ----------
    transcript
        Its reports are numbered R1, R2, ... in order of appearance, whatever their ids.
    instruction
        The last line of the prompt.

    Returns
    -------
    str
        The prompt, with one line for each source and report, and no final newline.
    """
    context = transcript.context
    lines = [
        f"Question: {context.question}",
        *_render_outcome_legend(context),
        f"Prior probability of YES: {_format_probability(context.prior)}",
        *_render_evidence_model(context),
        "Reports:",
    ]
    number_by_id = {report.id: number for number, report in enumerate(transcript.reports, 1)}
    for number, report in enumerate(transcript.reports, 1):
        citations = ", ".join(f"R{number_by_id[parent]}" for parent in report.cites) or "none"
        text = render_report_text(report, transcript.provenance)
        lines.append(f"{number}. [R{number}] {report.author}: Cites: {citations}. {text}")
    return join_normalized_lines([*lines, instruction])


def join_normalized_lines(lines: Sequence[str]) -> str:
    """Join `lines`, collapsing the white space in each so that user text cannot add a line."""
    return "\n".join(" ".join(line.split()) for line in lines)


def _render_outcome_legend(context: EvidenceContext) -> list[str]:
    """Return the line that defines the outcome words, or no line if they are implied."""
    yes_word, no_word = (word.upper() for word in context.outcomes)
    if (yes_word, no_word) in (("YES", "NO"), OUTCOMES_BY_QUESTION.get(context.question)):
        return []
    return [f"Outcomes: {yes_word} means YES and {no_word} means NO."]


def _render_evidence_model(context: EvidenceContext) -> list[str]:
    """Return the line of the template's assumptions, if it has one, and the sources' records."""
    lines = []
    sources = context.sources
    if assumptions := templates.TEMPLATES[context.template].assumptions:
        lines.append(assumptions)
        # Equal calibration records are not merged, since each has its own unknown reliability.
        match list(set(sources.values())):
            case [KnownReliability() as shared_source]:
                sources = {templates.SHARED_SOURCE_NAME: shared_source}
    lines.append("Calibration records:")
    lines += [f"\N{EN DASH} {name} {_render_source(source)}" for name, source in sources.items()]
    return lines


def _format_probability(value: float) -> str:
    """Format `value` with three decimals, or more if three would round it.

    >>> _format_probability(0.65), _format_probability(0.00001)
    ('0.650', '0.00001')
    """
    return f"{Decimal(str(value)):f}".ljust(len("0.000"), "0")


def _render_source(source: Source) -> str:
    if isinstance(source, Calibration):
        counts = f"{source.correct} correct and {source.incorrect} incorrect"
        return f"previously made {counts} measurements."
    return f"is correct with known probability {_format_probability(source.reliability)}."


def render_report_text(report: Report, provenance: Provenance) -> str:
    """Return the text that follows the number, author and citations of `report` in a prompt."""
    context = provenance.context
    template = templates.TEMPLATES[context.template]
    stated_outcomes = () if report.states is None else (report.states,)
    if report.text is not None:
        text = report.text
    elif report.observed:
        pattern = template.mixed if report.cites else template.observation
        text = _fill_pattern(pattern, report, report.observed, context)
        if stated_outcomes:
            text += _fill_pattern(templates.VERDICT, report, stated_outcomes, context)
    elif report.cites:
        outcomes = stated_outcomes or provenance.get_outcomes(provenance.root_masks[report.id])
        pattern = template.relay if outcomes else templates.EMPTY_RELAY
        text = _fill_pattern(pattern, report, outcomes, context)
    else:
        text = _fill_pattern(templates.HEARSAY, report, stated_outcomes, context)
    if report.score is not None:
        text += templates.QUOTED_SCORE.format(author=report.author, score=report.score)
    return text


def _fill_pattern(
    pattern: str, report: Report, outcomes: Sequence[bool], context: EvidenceContext
) -> str:
    """Substitute the placeholders of `pattern`, in the singular or plural."""
    is_plural = len(outcomes) > 1
    checks = f"{len(outcomes)} new {context.check}s" if is_plural else f"a new {context.check}"
    if not report.relevant:
        checks += templates.IRRELEVANT_SUFFIX
    yes_word, no_word = context.outcomes
    return pattern.format(
        author=report.author,
        checks=checks,
        report="reports" if len(report.cites) > 1 else "report",
        outcome="outcomes" if is_plural else "outcome",
        was="were" if is_plural else "was",
        values=" and ".join((yes_word if outcome else no_word).upper() for outcome in outcomes),
    )
