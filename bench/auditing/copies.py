"""Find the reports that may repeat another report's observation as their own."""

import re
from collections.abc import Collection

from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.records import Report
from relayloop.bench.evidence.spellings import normalize_name
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.targets import compute_posterior_log_odds

_REPOST_DECORATION = re.compile(r"^(?:(?:rt @\w+|fwd?|re): ?)+|https?://\S+")
_MIN_SHARED_TEXT_LENGTH = 20
"""Different authors may write a shorter text, such as "Looks unsafe", independently."""


def find_copies(transcript: Transcript) -> dict[str, str]:
    """Map the id of each report whose observations look like copies to the id of the original.

    They do if a report that it cites already carries them, or if an earlier report has the same
    outcomes and the same text, apart from letter case, punctuation, links and a repost's prefix.
    """
    copies = {}
    first_id_by_content: dict[tuple[object, ...], str] = {}
    for report in transcript.reports:
        if not (report.observed and report.relevant):
            continue
        original_id = report.id
        if text := _normalize_text(report.text or ""):
            author = report.author if len(text) < _MIN_SHARED_TEXT_LENGTH else None
            original_id = first_id_by_content.setdefault((text, report.observed, author), report.id)
        if original_id == report.id:
            original_id = _find_carrying_parent(report, transcript.provenance) or report.id
        if original_id != report.id:
            copies[report.id] = original_id
    return copies


def compute_log_odds_without(transcript: Transcript, report_ids: Collection[str]) -> float:
    """Return the exact log odds without the observations that `report_ids` introduced."""
    provenance = transcript.provenance
    mask = provenance.get_root_mask(transcript.report_ids)
    if report_ids:
        roots = enumerate(provenance.roots)
        mask &= ~sum(1 << index for index, root in roots if root.report in report_ids)
    return compute_posterior_log_odds(provenance, mask)


def _normalize_text(text: str) -> str:
    return " ".join(re.findall(r"\w+", _REPOST_DECORATION.sub("", normalize_name(text))))


def _find_carrying_parent(report: Report, provenance: Provenance) -> str | None:
    """Return the first parent that carries as many of each outcome as `report` observed."""
    yes_count = sum(report.observed)
    no_count = len(report.observed) - yes_count
    for parent_id in report.cites:
        mask = provenance.root_masks[parent_id]
        parent_yes_count = (mask & provenance.yes_mask).bit_count()
        if parent_yes_count >= yes_count and mask.bit_count() - parent_yes_count >= no_count:
            return parent_id
    return None
