"""What listeners make of a report when they are shown only its text."""

from dataclasses import replace
from statistics import fmean

from relayloop.bench.evidence.records import EvidenceContext, KnownReliability, Report
from relayloop.common.errors import InputError
from relayloop.sim.lineage import pose_as_observation
from relayloop.sim.message import Message

ANONYMOUS = "Anonymous"
"""The author that listeners see for every published report."""


def add_anonymous_source(context: EvidenceContext) -> EvidenceContext:
    """Return `context` with the source `ANONYMOUS`, whose reliability is the mean of the others'.

    Raises
    ------
    InputError
        If `context` has no source, or already has one of that name.
    """
    if not context.sources or ANONYMOUS in context.sources:
        raise InputError(f"wording.text_only needs a source, and none may be named {ANONYMOUS!r}")
    reliability = fmean(source.reliability for source in context.sources.values())
    source = KnownReliability(round(reliability, 6))  # a prompt shows every digit
    return replace(context, sources={**context.sources, ANONYMOUS: source})


def hide_lineage(message: Message, context: EvidenceContext) -> None:
    """Remove the author and the citations that listeners would see in the unrecorded `message`.

    A relay of an observation then looks like an observation, and any other report like hearsay.
    """
    report = message.report
    message.depth = 0
    if message.basis == "observation":
        pose_as_observation(message, ANONYMOUS, context)
    else:
        message.report = Report(
            report.id, ANONYMOUS, states=message.outcome, score=report.score, text=report.text
        )
