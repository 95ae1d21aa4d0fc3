"""The body of `relayloop audit`, for files whose lineage is coded."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from relayloop import bench
from relayloop.bench.evidence.files import read_transcript_file
from relayloop.bench.evidence.table_layout import TableLayout
from relayloop.cli import audit_summary, terminal
from relayloop.cli.formatting import collapse_whitespace
from relayloop.models import load_scorer


def run_audit(
    files: Sequence[Path],
    output_directories: Sequence[Path],
    *,
    layout: TableLayout,
    scorer_options: Mapping[str, Any],
    prior: float | None,
    reliability: float | None,
    cutoff: float,
    as_json: bool,
) -> None:
    """Audit each of `files`, print it, and write it to its one of `output_directories`, if any."""
    transcripts, inferred_counts = zip(
        *(read_transcript_file(file, prior, reliability, layout) for file in files), strict=True
    )
    scorer = load_scorer(**scorer_options) if scorer_options.keys() - {"cache"} else None
    table = bench.audit(transcripts, scorer, cutoff)
    if any(inferred_counts):
        table["inferred_reports"] = inferred_counts
    rows = table.astype(object).where(table.notna(), None).to_dict("records")  # JSON has no NaN
    audits = list(zip(files, map(bench.Account, transcripts), rows, strict=True))
    report_paths = []
    if output_directories:  # before any result is printed, since they may be rejected
        from relayloop.cli.reports.audit import write_account

        for directory, (file, account, totals) in zip(output_directories, audits, strict=True):
            report_paths.append(write_account(account, directory, totals, source=file))
    for file, account, totals in audits:
        if as_json:
            observations = account.observations.to_dict("records")
            print(json.dumps({"file": str(file)} | totals | {"observations": observations}))
        else:
            question = collapse_whitespace(account.transcript.context.question)
            terminal.print_lines(f"{file}: {question}", "")
            if totals["distinct_observations"]:
                terminal.print_table(audit_summary.build_observation_table(account))
            terminal.print_lines(*audit_summary.list_findings(totals), "")
    for report_path in report_paths:
        print(f"Report: {report_path}", file=sys.stderr)
    if scorer:
        terminal.warn_of_precision_noise(scorer)
