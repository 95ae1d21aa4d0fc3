"""Read results that an earlier release wrote, without changing them on disk."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from relayloop.common.stored_tables import list_table_files
from relayloop.sim.endpoints.definitions import ENDPOINTS
from relayloop.sim.results.columns import TABLE_NAMES, get_table_columns

_FORMAT_2_TABLES = ("transcripts", "group_runs")


def infer_part_files(directory: Path, format_version: int) -> list[str]:
    """Return the expected files of the per-run tables, in each of which every task has a part."""
    tables = [name for name in TABLE_NAMES if format_version > 1 or name not in _FORMAT_2_TABLES]
    files = [path for name in tables for path in list_table_files(directory, f"{name}.parquet")]
    if part_names := {Path(path).name for path in files if Path(path).match("*/part-???????.*")}:
        files = [f"{name}.parquet/{part}" for name in tables for part in sorted(part_names)]
    return files


def find_missing_runs(directory: Path, run_count: int | None) -> list[str]:
    """Describe how the stored runs differ from `run_count` runs, by default the summary's count."""
    if run_count is None:
        summary = pd.read_parquet(directory / "summary.parquet", columns=["runs"])
        run_count = int(summary["runs"].sum())
    dataset = ds.dataset(directory / "runs.parquet")
    row_filter = ds.field("episode") == 0 if "episode" in dataset.schema.names else None
    numbers = dataset.to_table(["run"], filter=row_filter)["run"].to_numpy()
    occurrences = np.bincount(numbers, minlength=run_count)
    if len(missing := np.flatnonzero(occurrences[:run_count] == 0)):
        return [f"runs.parquet lacks {len(missing):,} of {run_count:,} runs, from run {missing[0]}"]
    if len(numbers) > run_count:
        return [f"runs.parquet has {len(numbers):,} runs, expected {run_count:,}"]
    return []


def open_dataset(path: Path, table_name: str) -> Any:
    """Return the dataset at `path`. A column of `table_name` that a file lacks reads as null."""
    if table_name in _FORMAT_2_TABLES and not path.exists():
        dataset = ds.dataset([], schema=pa.schema({"run": pa.int64(), "episode": pa.int64()}))
    else:
        dataset = ds.dataset(path)
    schema = dataset.schema
    for name, column in get_table_columns(table_name).items():
        if name not in schema.names:
            schema = schema.append(pa.field(name, column.type))
    return dataset.replace_schema(schema)


def add_missing_episode(table: pd.DataFrame) -> pd.DataFrame:
    """Return a per-run `table` with the column `episode`, which is 0 throughout in format 1."""
    if "episode" not in table:
        table.insert(1, "episode", 0)
    return table


def add_missing_endpoints(table: pd.DataFrame) -> pd.DataFrame:
    """Return a summary or contrast `table` with NaN for each endpoint that it lacks."""
    columns = [name + suffix for name in ENDPOINTS for suffix in ("", "_low", "_high")]
    return table.reindex(columns=list(dict.fromkeys([*table.columns, *columns])))


def reconstruct_memory(reports: pd.DataFrame, agents: pd.DataFrame, agent: str) -> list[str]:
    """Derive an agent's memory for a run that has no rows in the `transcripts` table.

    Such runs are in format 1, in which agents and edges were constant. The result can be wrong
    for a custom agent class.

    Parameters
    ----------
    reports
        The run's reports up to the time of the belief.
    agents
        The run's agents, indexed by name.
    agent
        The agent's name.

    Returns
    -------
    list of str
        The ids of the remembered reports, oldest first.
    """
    [row] = agents.loc[[agent]].to_dict("records")
    speakers = reports["agent"]
    is_own = speakers == agent
    is_observation = (reports["observed"].map(len) > 0) & ~reports["posed"]
    is_private = is_observation & speakers.map(agents["kind"]).isin(["human", "model"])
    is_broadcast = speakers.isna()
    is_received = is_own | is_broadcast | (speakers.isin(row["hears"]) & ~is_private)
    received = reports.assign(is_delivered=~is_own)[is_received]
    # Within a turn, an agent's own reports precede those that are delivered to it.
    report_ids = list(received.sort_values(["turn", "is_delivered"], kind="stable")["id"])
    return report_ids if pd.isna(row["memory"]) else report_ids[-int(row["memory"]) :]
