"""The tables of an audit's page, which list every report and every observation."""

from collections import defaultdict

import pandas as pd

from relayloop.bench.auditing.accounting import Account
from relayloop.cli.audit_summary import format_observations

_MAX_COMPLETE_PAIRS = 1_000_000
"""With more reports times observations, lists of echoes are those of `Account`, which are cut."""


def build_audit_tables(account: Account) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of the observations, most echoed first, and that of the reports."""
    observations = account.observations.sort_values("echoes", ascending=False, kind="stable")
    reports = account.reports
    if len(reports) * len(observations) <= _MAX_COMPLETE_PAIRS:
        echoed_by, echo_of = _list_all_echoes(account, observations)
    else:
        echoed_by = _join_cut_lists(observations["echoed_by"], observations["echoes"], "echoes")
        echo_of = _join_cut_lists(
            reports["echo_of"], reports["echoed_observations"], "observations"
        )
    report_table = pd.DataFrame(
        {
            "No.": range(1, len(reports) + 1),
            "Report": reports["id"],
            "Author": reports["author"],
            "Kind": reports["kind"],
            "Cites": [", ".join(report.cites) for report in account.transcript.reports],
            "Echoes the observations of": echo_of,
        }
    )
    if reports["possible_copy_of"].ne("").any():
        report_table["Looks like a copy of"] = reports["possible_copy_of"]
    return format_observations(observations, echoed_by), report_table


def _list_all_echoes(account: Account, observations: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the ids of all echoes of each observation, and of all origins of each report."""
    echo_ids = {
        origin_id: account.echoes(origin_id)
        for origin_id in account.observations["report"].unique()
    }
    origin_ids = defaultdict(list)
    for origin_id, report_ids in echo_ids.items():
        for report_id in report_ids:
            origin_ids[report_id].append(origin_id)
    return (
        [", ".join(echo_ids[origin_id]) for origin_id in observations["report"]],
        [", ".join(origin_ids[report.id]) for report in account.transcript.reports],
    )


def _join_cut_lists(id_lists: pd.Series, counts: "pd.Series[int]", noun: str) -> list[str]:
    return [
        ", ".join(ids) + (f" ({count:,} {noun} in all)" if count > len(ids) else "")
        for ids, count in zip(id_lists.tolist(), counts.tolist(), strict=True)
    ]
