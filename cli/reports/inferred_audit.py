"""Write the directory of an audit with inferred lineage: its editable table and its report."""

import hashlib
from pathlib import Path
from typing import ClassVar

from relayloop.bench.lineage.inferred_audit import InferredAudit
from relayloop.bench.lineage.post_table import format_evidence
from relayloop.cli.inference_summary import (
    build_proposal_table,
    list_inference_findings,
)
from relayloop.cli.reports.audit import build_graph_section
from relayloop.cli.reports.page import Lead, Section, write_page
from relayloop.cli.reports.terms import get_terms
from relayloop.common.csv_writer import write_csv
from relayloop.common.errors import InputError
from relayloop.common.manifest import Manifest, convert_manifest, find_manifest
from relayloop.common.study_directory import acquire_output_directory, mark_finished

TABLE_FILE = "inferred.csv"


class InferredAuditManifest(Manifest):
    """The manifest of `audit --infer --out`. Its study is the audited file's absolute path."""

    KIND: ClassVar[str] = "inferred audit"

    table_hash: str | None = None
    """The SHA-256 of `inferred.csv`, if that file holds nothing that the audited file lacks."""


def check_table_replaceable(directory: Path, source: Path) -> None:
    """Raise `InputError` if an audit of `source` would overwrite corrections in `directory`."""
    path = directory / TABLE_FILE
    if not path.exists() or path.samefile(source):
        return
    manifest = _find_inference_manifest(directory)
    if manifest and manifest.table_hash != _hash_file(path):
        raise InputError(
            f"{path} has been edited, and would be overwritten; audit that file instead, or choose "
            "another --out"
        )


def write_inferred_audit(
    audit: InferredAudit, out: str | Path, source: str | Path, cutoff: float = 0.95
) -> Path:
    """Write `inferred.csv` and `report.html`.

    Parameters
    ----------
    audit
        The result of `bench.lineage.audit_posts`.
    out
        The output directory.
    source
        The file from which the posts were read. It may be the `inferred.csv` in `out`.
    cutoff
        The decision threshold, as a probability of YES.

    Returns
    -------
    Path
        The `report.html` in `out`.

    Raises
    ------
    InputError
        If `out` holds another study, other files, or an edited table that is not `source`.
    """
    directory, source = Path(out), Path(source)
    table_path = directory / TABLE_FILE
    manifest = InferredAuditManifest.from_identity(source.resolve().as_uri())
    is_in_place = table_path.exists() and table_path.samefile(source)
    if is_in_place:
        manifest = _find_inference_manifest(directory) or manifest
    with acquire_output_directory(directory, manifest):
        check_table_replaceable(directory, source)
        write_csv(audit.build_table(), table_path)
        table_hash = None if is_in_place else _hash_file(table_path)
        mark_finished(directory, manifest.model_copy(update={"table_hash": table_hash}))
        for suffix in ("pdf", "png"):  # an audit without a question has no figure
            (directory / f"figures/provenance.{suffix}").unlink(missing_ok=True)
        title = audit.question or source.name
        return write_page(directory, title, _build_lead(audit, cutoff), _build_sections(audit))


def _find_inference_manifest(directory: Path) -> InferredAuditManifest | None:
    stored = find_manifest(directory)
    if stored is None or stored.kind != InferredAuditManifest.KIND:
        return None
    return convert_manifest(stored, InferredAuditManifest)


def _hash_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _build_lead(audit: InferredAudit, cutoff: float) -> Lead:
    terms = ["Observation", "Relay", "Lineage", "Hearsay", "90% range"]
    if audit.question is not None:
        terms += ["Reliability", "Naive reader", "Cut-off"]
    return Lead(
        question="Which of these posts are first-hand, and which repeat another?",
        method="The audit proposes from each post's text whether it is a new observation, a relay "
        "of an earlier post, or irrelevant. It then counts each observation once.",
        findings=list_inference_findings(audit, cutoff, len(audit.proposals)),
        terms=get_terms(*terms),
    )


def _build_sections(audit: InferredAudit) -> list[Section]:
    sections = []
    if audit.transcript is not None:
        note = "Every link is a proposal, unless you coded it."
        sections.append(build_graph_section("The likeliest lineage", audit.transcript, note))
    table = build_proposal_table(audit, len(audit.proposals))
    table.insert(0, "No.", range(1, len(table) + 1))
    table["Text"] = [post.text for post in audit.table.posts]
    table["Supporting words"] = list(map(format_evidence, audit.proposals))
    instruction = f"Correct these in {TABLE_FILE}, and audit that file with --infer."
    return [*sections, Section("Proposals", [instruction], records=table)]
