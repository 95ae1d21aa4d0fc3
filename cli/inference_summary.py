"""The table, the sentences and the JSON of an audit with inferred lineage."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from relayloop.bench.evidence.records import OUTCOME_NAMES
from relayloop.bench.lineage.inferred_audit import InferredAudit
from relayloop.bench.lineage.post_table import format_confidence
from relayloop.bench.lineage.records import Proposal
from relayloop.bench.lineage.uncertainty import RANGE_LEVEL
from relayloop.bench.targets import meets_threshold, sigmoid
from relayloop.cli.formatting import collapse_whitespace

_MAX_LISTED_POSTS = 20
_MAX_CERTAIN_STANCE_ERROR = 0.2


def _select_least_confident(audit: InferredAudit, count: int) -> list[int]:
    indices = sorted(range(len(audit.proposals)), key=lambda i: audit.proposals[i].confidence)
    return sorted(indices[:count])


def build_proposal_table(audit: InferredAudit, max_rows: int) -> pd.DataFrame:
    """Return the formatted proposals. Past `max_rows`, the least confident ones are selected."""
    rows = []
    for index in _select_least_confident(audit, max_rows):
        post, proposal = audit.table.posts[index], audit.proposals[index]
        row = {
            "Post": post.id,
            "Author": collapse_whitespace(post.author),
            "Kind": proposal.kind,
            "Cites": ", ".join(proposal.cites),
            "Confidence": format_confidence(proposal.confidence),
        }
        if audit.question is not None:
            row["Says"] = _format_stance(proposal)
        rows.append(row)
    return pd.DataFrame(rows)


def _format_stance(proposal: Proposal) -> str:
    if proposal.kind == "irrelevant" or proposal.yes_probability is None:
        return ""
    confidence = max(proposal.yes_probability, 1 - proposal.yes_probability)
    return f"{OUTCOME_NAMES[bool(proposal.stance)]} ({format_confidence(confidence)})"


def serialize_audit(audit: InferredAudit) -> dict[str, Any]:
    """Return the totals of `audit` and its `reports` as JSON values."""
    reports = [
        {
            "id": proposal.id,
            "cites": proposal.cites,
            "kind": proposal.kind,
            "confidence": proposal.confidence,
            "kind_probabilities": proposal.kind_probabilities,
            "parent_probabilities": proposal.parent_probabilities,
            "yes_probability": proposal.yes_probability,
            "evidence": proposal.evidence,
        }
        for proposal in audit.proposals
    ]
    return {"inferred": True} | audit.totals | {"reports": reports}


def list_inference_findings(audit: InferredAudit, cutoff: float, max_rows: int) -> list[str]:
    """Return the sentences that describe `audit`, beside a table of at most `max_rows` posts."""
    totals = audit.totals
    size = f"Posts: {totals['report_count']:,}"
    if totals["report_count"] > max_rows:
        size += f"; the table has the {max_rows} least certain"
    return [
        f"{size}. Their lineage is inferred from the text, and may be wrong.",
        f"Independent observations: about {totals['distinct_observations']:,} "
        f"({_format_range(totals, 'distinct_observations', ',')}).",
        *_iter_probability_findings(audit, cutoff),
        *_iter_hearsay_findings(audit),
        *_iter_check_findings(audit),
    ]


def _format_range(totals: dict[str, Any], key: str, format_spec: str) -> str:
    low, high = (format(totals[f"{key}_{end}"], format_spec) for end in ("low", "high"))
    return f"{RANGE_LEVEL:.0%} range {low} to {high}"


def _iter_probability_findings(audit: InferredAudit, cutoff: float) -> Iterator[str]:
    totals = audit.totals
    if audit.question is None:
        if audit.table.question is None:
            yield "For relevance, stances and a probability, give a yes-or-no --question."
        return
    yield (
        f"The probability of YES is about {totals['probability']:.2f} "
        f"({_format_range(totals, 'probability', '.2f')})."
    )
    if count := totals["observers_with_default_reliability"]:
        yield (
            f"Observers with no reliability in the file: {count:,}. Each is taken to be right with "
            f"probability {totals['default_reliability']:g}, and the range excludes doubt about it."
        )
    yield f"A naive reader, who counts every echo, gets {sigmoid(totals['naive_log_odds']):.3f}."
    if totals["probability_low"] < cutoff <= totals["probability_high"]:
        yield f"The range includes the cut-off of {cutoff:g}, so check the lineage before you act."
    elif meets_threshold(totals["naive_log_odds"], cutoff) != (totals["probability"] >= cutoff):
        yield f"That reader and the range are on opposite sides of the cut-off of {cutoff:g}."


def _iter_hearsay_findings(audit: InferredAudit) -> Iterator[str]:
    ids = [p.id for p in audit.proposals if p.kind == "relay" and not p.cites]
    if ids:
        yield (
            f"Second-hand posts with no source in the file: {_format_ids(ids)}. They are not "
            "counted. If an observation stands behind one, fill in its 'observed'."
        )


def _iter_check_findings(audit: InferredAudit) -> Iterator[str]:
    if check := audit.totals["check"]:
        alternative = f"does it repeat {check['parent']}" if check["parent"] else "is it hearsay"
        if check["alternative"] == "irrelevant":
            alternative = "is it irrelevant"
        first_hand = f"{check['first_hand_probability']:.0%} likely"
        text = f"Check first: is {check['id']} first-hand ({first_hand}), or {alternative}?"
        if check["probability_if_first_hand"] is not None:
            text += (
                f" The probability is {check['probability_if_first_hand']:.2f} if it is "
                f"first-hand, and {check['probability_otherwise']:.2f} if not."
            )
        yield text
    doubtful_ids = [
        proposal.id
        for proposal in audit.proposals
        if proposal.kind == "observation"
        and proposal.yes_probability is not None
        and _MAX_CERTAIN_STANCE_ERROR < proposal.yes_probability < 1 - _MAX_CERTAIN_STANCE_ERROR
    ]
    if doubtful_ids:
        yield f"Observations whose outcome is in doubt: {_format_ids(doubtful_ids)}."


def _format_ids(ids: list[str]) -> str:
    text = ", ".join(ids[:_MAX_LISTED_POSTS])
    return f"{text}, … ({len(ids):,} in all)" if len(ids) > _MAX_LISTED_POSTS else text
