"""Export an audited provenance graph as CSV tables, GraphML or W3C PROV-JSON."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from relayloop.bench.auditing.accounting import Account
from relayloop.bench.auditing.audited_graph import AuditedGraph
from relayloop.bench.auditing.graphml_writer import serialize_graphml
from relayloop.bench.auditing.prov_writer import serialize_prov
from relayloop.common.atomic_write import write_atomically
from relayloop.common.csv_writer import write_csv


def graphml(account: Account) -> str:
    """Export a provenance graph as GraphML.

    Parameters
    ----------
    account
        The audit of one transcript.

    Returns
    -------
    str
        The XML document. Each node has its report's fields, `kind` and any `contribution`, and an
        edge to each report that cites it. Characters that XML forbids become U+FFFD.
    """
    return b"".join(serialize_graphml(AuditedGraph.from_account(account))).decode()


def prov_json(account: Account) -> dict[str, Any]:
    """Export a provenance graph as W3C PROV-JSON.

    Parameters
    ----------
    account
        The audit of one transcript.

    Returns
    -------
    dict
        A document in which reports are entities, authors are agents and citations are derivations.
    """
    return dict(json.loads(b"".join(serialize_prov(AuditedGraph.from_account(account)))))


def write_exports(account: Account, directory: Path) -> None:
    """Write `observations.csv`, `reports.csv`, `graph.graphml` and `prov.json` in `directory`."""
    write_csv(_join_id_lists(account.observations, "echoed_by"), directory / "observations.csv")
    write_csv(_join_id_lists(account.reports, "echo_of"), directory / "reports.csv")
    graph = AuditedGraph.from_account(account)
    for name, serialize in (("graph.graphml", serialize_graphml), ("prov.json", serialize_prov)):
        with (
            write_atomically(directory / name) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            file.writelines(serialize(graph))


def _join_id_lists(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return `table` with each list of ids in `column` joined into one string."""
    return table.assign(**{column: list(map("; ".join, table[column].tolist()))})
