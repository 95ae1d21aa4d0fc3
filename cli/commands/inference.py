"""The body of `relayloop audit --infer`."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from relayloop.bench.evidence.records import check_probability
from relayloop.bench.lineage import InferredAudit, TableLayout, audit_posts, read_posts
from relayloop.bench.targets import check_cutoff
from relayloop.cli import inference_summary, terminal
from relayloop.cli.formatting import collapse_whitespace
from relayloop.cli.progress import show_progress
from relayloop.common.errors import InputError, prefix_errors
from relayloop.models.lineage import load_reader

_MAX_ROWS = 40


def run_inference(
    files: Sequence[Path],
    output_directories: Sequence[Path],
    *,
    layout: TableLayout,
    reader_options: Mapping[str, Any],
    lineage_only: bool,
    prior: float | None,
    reliability: float | None,
    cutoff: float,
    as_json: bool,
) -> None:
    """Audit each of `files`, print it, and write it to its one of `output_directories`, if any."""
    check_cutoff(cutoff)
    if reliability is not None:
        check_probability("reliability", reliability)
    if lineage_only and reader_options.keys() - {"cache"}:
        raise InputError("--lineage-only uses no model; remove it or the model's options")
    tables = [read_posts(file, prior=prior, layout=layout) for file in files]
    if output_directories:
        from relayloop.cli.reports import inferred_audit as report

        for directory, file in zip(output_directories, files, strict=True):
            report.check_table_replaceable(directory, file)
    audits = []
    with show_progress() as progress:
        reader = None if lineage_only else load_reader(progress=progress, **reader_options)
        for file, table in zip(files, tables, strict=True):
            with prefix_errors(file):
                audit = audit_posts(
                    table, reader, reliability=reliability, lineage_only=lineage_only
                )
                _ = audit.totals  # an error in them must precede any output
            audits.append(audit)
    report_paths = [
        report.write_inferred_audit(audit, directory, file, cutoff)
        for audit, directory, file in zip(audits, output_directories, files, strict=False)
    ]
    for file, audit in zip(files, audits, strict=True):
        if as_json:
            print(json.dumps({"file": str(file)} | inference_summary.serialize_audit(audit)))
        else:
            _print_audit(file, audit, cutoff)
    for path in report_paths:
        print(f"Report: {path}\nTo correct: {path.with_name(report.TABLE_FILE)}", file=sys.stderr)
    if not (report_paths or as_json):
        print("--out DIR writes a table to correct, with the supporting words.", file=sys.stderr)


def _print_audit(file: Path, audit: InferredAudit, cutoff: float) -> None:
    question = audit.question and collapse_whitespace(audit.question)
    terminal.print_lines(f"{file}: {question}" if question else str(file), "")
    terminal.print_table(inference_summary.build_proposal_table(audit, _MAX_ROWS))
    terminal.print_lines(*inference_summary.list_inference_findings(audit, cutoff, _MAX_ROWS), "")
