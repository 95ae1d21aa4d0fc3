"""Write an audit's directory: its report, its tables, and its graph for other tools."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from relayloop.bench.auditing.accounting import Account, audit
from relayloop.bench.auditing.exports import write_exports
from relayloop.bench.evidence.files import serialize_transcript
from relayloop.bench.evidence.transcript import Transcript
from relayloop.cli.audit_summary import list_findings
from relayloop.cli.figures.layout import needs_merging
from relayloop.cli.figures.provenance import plot_account_contributions, plot_provenance
from relayloop.cli.reports.audit_tables import build_audit_tables
from relayloop.cli.reports.page import FigureSpec, Lead, Section, write_page
from relayloop.cli.reports.terms import get_terms
from relayloop.common.garbage_collection import pause_garbage_collection
from relayloop.common.manifest import Manifest, convert_manifest, find_manifest, write_manifest
from relayloop.common.rng import hash_key
from relayloop.common.study_directory import acquire_output_directory, mark_finished


class AuditManifest(Manifest):
    """The manifest of `audit --out`."""

    KIND: ClassVar[str] = "audit"

    totals: dict[str, Any]
    source_hash: str | None = None
    """The hash of the audited file's absolute path."""


def write_audit(
    transcript: Transcript,
    out: str | Path,
    totals: dict[Any, Any] | None = None,
    source: str | Path | None = None,
) -> Path:
    """Write the audit of one transcript as a report, two CSV tables, GraphML and PROV-JSON.

    Parameters
    ----------
    transcript
        The transcript to audit.
    out
        The output directory.
    totals
        The transcript's row in the result of `bench.audit`. By default it is computed without a
        model.
    source
        The file from which `transcript` was read. An earlier audit of it in `out` is replaced.

    Returns
    -------
    Path
        The `report.html` in `out`.

    Raises
    ------
    InputError
        If `out` holds another study or other files.
    """
    totals = totals or audit([transcript]).to_dict("records")[0]
    return write_account(Account(transcript), Path(out), totals, source)


@pause_garbage_collection()
def write_account(
    account: Account, directory: Path, totals: dict[Any, Any], source: str | Path | None
) -> Path:
    """Do the work of `write_audit`, for a caller that also reads the tables of `account`."""
    transcript = account.transcript
    source_hash = None if source is None else f"{hash_key(Path(source).resolve().as_uri()):x}"
    manifest = AuditManifest.from_identity(
        serialize_transcript(transcript), totals=totals, source_hash=source_hash
    )
    sections = _build_sections(account, has_inferred_rows=bool(totals.get("inferred_reports")))
    with acquire_output_directory(directory, _find_earlier_audit(directory, manifest) or manifest):
        write_manifest(directory, manifest)
        for suffix in ("pdf", "png"):  # a transcript without observations has no such figure
            (directory / f"figures/contributions.{suffix}").unlink(missing_ok=True)
        write_exports(account, directory)
        title = transcript.context.question
        report_path = write_page(directory, title, _build_lead(totals), sections)
        mark_finished(directory, manifest)
    return report_path


def _find_earlier_audit(directory: Path, manifest: AuditManifest) -> AuditManifest | None:
    """Return the manifest in `directory` if it is of an audit of the same file as `manifest`."""
    stored = find_manifest(directory)
    if stored is None or stored.kind != AuditManifest.KIND or manifest.source_hash is None:
        return None
    earlier_audit = convert_manifest(stored, AuditManifest)
    return earlier_audit if earlier_audit.source_hash == manifest.source_hash else None


def _build_lead(totals: dict[Any, Any]) -> Lead:
    return Lead(
        question="How much of the support for an answer is evidence, and how much is repetition?",
        method="The audit follows each report's citations back to first-hand observations. It "
        "compares the probability of YES when each observation counts once with that when every "
        "echo counts too.",
        findings=list_findings(totals, has_full_table=True),
        terms=get_terms(
            "Observation", "Echo", "Hearsay", "Exact belief", "Naive reader", "Log odds", "Cut-off"
        ),
    )


def _build_sections(account: Account, *, has_inferred_rows: bool) -> list[Section]:
    observation_table, report_table = build_audit_tables(account)
    sections = [build_graph_section("Provenance", account.transcript)]
    if not observation_table.empty:
        bars = None
        if not has_inferred_rows:  # the figure labels its bars as exact
            bars = FigureSpec("contributions", partial(plot_account_contributions, account))
        caption = "What each adds to the log odds of YES: once, and if its echoes count too."
        sections.append(Section("Observations", [caption], bars, records=observation_table))
    caption = "Every report, with the reports whose observations it repeats."
    return [*sections, Section("Reports", [caption], records=report_table)]


def build_graph_section(title: str, transcript: Transcript, *notes: str) -> Section:
    """Return the section with the provenance graph of `transcript`, whose caption adds `notes`."""
    sentences = [
        "Each node is a report, to the right of those that it cites, in the colours of the "
        "observations that it carries. Its label is its id or, after #, its number in the table.",
        *notes,
    ]
    if needs_merging(transcript):
        sentences.append("Relays of the same observations are one node, which shows their count.")
    figure = FigureSpec("provenance", partial(plot_provenance, transcript))
    return Section(title, [" ".join(sentences)], figure)
