"""Convert finished runs to the Arrow tables of one task."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from relayloop.common.stored_tables import ROW_GROUP_SIZE
from relayloop.execution.spooled_table import SpooledTable
from relayloop.sim.episode_record import EpisodeRecord, RoundRecord
from relayloop.sim.results.columns import (
    DETAIL_TABLES,
    TABLE_NAMES,
    Chunk,
    Columns,
    get_table_columns,
)

_BATCH_ROW_COUNT = 2**14
_SPOOLED_ROW_COUNT = ROW_GROUP_SIZE


def _serialize_slots(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__slots__}


# This is several times as fast as `dataclasses.asdict`, and is called for every run.
_CONTEXT_ENCODER = json.JSONEncoder(default=_serialize_slots)


class Run(NamedTuple):
    """The indices that identify one run of a study."""

    number: int
    condition: int
    family: int
    replicate: int


class _WorldRow(NamedTuple):
    truth: bool
    prior: float
    setting: str


class _TableBuffer:
    """Accumulates one table's rows, and converts them to Arrow in batches.

    With a `stamp`, all rows must be of one run, and full batches go to a temporary file.
    """

    def __init__(self, columns: Columns, stamp: bytes | None) -> None:
        self._columns = columns
        self._stamp = stamp
        self._spool: SpooledTable | None = None
        types = {"run": pa.int64(), "episode": pa.int64()}
        self._schema = pa.schema(types | {name: column.type for name, column in columns.items()})
        self._tables: list[pa.Table] = []
        self._held_row_count = 0
        self._pending_chunks: list[Chunk] = []
        self._pending_keys: list[tuple[int, int, int]] = []  # run number, episode and row count
        self._pending_row_count = 0

    def add_chunk(self, run_number: int, episode: int, chunk: Chunk) -> None:
        """Append the next rows of one run. The chunks of different runs may alternate."""
        row_count = len(chunk)
        if isinstance(chunk, pa.Table):
            self._convert_pending_chunks()
            self._add_table(self._complete_table(run_number, episode, chunk))
        elif row_count > _BATCH_ROW_COUNT:
            for start in range(0, row_count, _BATCH_ROW_COUNT):
                self.add_chunk(run_number, episode, chunk[start : start + _BATCH_ROW_COUNT])
        elif row_count:
            self._pending_keys.append((run_number, episode, row_count))
            self._pending_chunks.append(chunk)
            self._pending_row_count += row_count
            if self._pending_row_count >= _BATCH_ROW_COUNT:
                self._convert_pending_chunks()

    def build_table(
        self, run_numbers: Sequence[int], source_numbers: Sequence[int]
    ) -> pa.Table | SpooledTable:
        """Return, for each of `run_numbers`, the rows of the run in `source_numbers`."""
        self._convert_pending_chunks()
        table = pa.concat_tables([self._schema.empty_table(), *self._tables])
        if self._spool is not None and source_numbers == run_numbers:
            self._spool.append_table(table)
            return self._spool
        stored_numbers = table["run"].to_numpy()
        order = np.argsort(stored_numbers, kind="stable")
        source_starts = np.searchsorted(stored_numbers, source_numbers, "left", order)
        row_counts = np.searchsorted(stored_numbers, source_numbers, "right", order) - source_starts
        target_starts = np.cumsum(row_counts) - row_counts
        offsets = np.repeat(source_starts - target_starts, row_counts)
        table = table.take(order[np.arange(row_counts.sum()) + offsets])
        return table.set_column(0, "run", pa.array(np.repeat(run_numbers, row_counts)))

    def _add_table(self, table: pa.Table) -> None:
        self._tables.append(table)
        self._held_row_count += len(table)
        if self._stamp and self._held_row_count >= _SPOOLED_ROW_COUNT:
            if self._spool is None:
                self._spool = SpooledTable(self._schema, self._stamp)
            self._spool.append_table(pa.concat_tables(self._tables))
            self._tables = []
            self._held_row_count = 0

    def _complete_table(self, run_number: int, episode: int, table: pa.Table) -> pa.Table:
        """Return `table` with this table's columns, of which those that it lacks are null."""
        row_count = len(table)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {"run": np.full(row_count, run_number), "episode": np.full(row_count, episode)}
        arrays = [
            columns[field.name] if field.name in columns else pa.nulls(row_count, field.type)
            for field in self._schema
        ]
        return pa.table(arrays, self._schema)

    def _convert_pending_chunks(self) -> None:
        if not self._pending_chunks:
            return
        run_numbers, episodes, row_counts = np.array(self._pending_keys, np.int64).T
        arrays = {
            "run": np.repeat(run_numbers, row_counts),
            "episode": np.repeat(episodes, row_counts),
        }
        for name, column in self._columns.items():
            arrays[name] = pa.array(column.extract_values(self._pending_chunks), column.type)
        self._pending_chunks = []
        self._pending_keys = []
        self._pending_row_count = 0
        self._add_table(pa.table(arrays))


class TableBuilder:
    """Collects the runs of one task, in any order. `user_endpoints` are further columns.

    A task of several runs has a bounded number of rows. A task of one run has no bound, so it
    passes its `stamps`, with which large tables are spooled to disk.
    """

    def __init__(self, user_endpoints: Sequence[str], stamps: Mapping[str, bytes]) -> None:
        self._buffers = {
            name: _TableBuffer(
                get_table_columns(name, user_endpoints),
                stamps.get(name) if name in DETAIL_TABLES else None,
            )
            for name in TABLE_NAMES
        }
        self._source_by_run: dict[Run, int] = {}  # the number of the run that has its rows
        self._replayed_trust: dict[int, list[float]] = {}

    def add_rounds(self, run: Run, record: RoundRecord) -> None:
        """Add the next logs of `run`."""
        buffers = self._buffers
        buffers["beliefs"].add_chunk(run.number, record.episode, record.beliefs)
        buffers["transcripts"].add_chunk(run.number, record.episode, record.beliefs)
        buffers["trust"].add_chunk(run.number, record.episode, record.trust)
        buffers["reports"].add_chunk(run.number, record.episode, record.messages)

    def add_episode(self, run: Run, family_id: str | None, record: EpisodeRecord) -> None:
        """Add the next finished episode of `run`."""
        self.add_rounds(run, record)
        context_json = _CONTEXT_ENCODER.encode(record.context)
        chunks: dict[str, Chunk] = {
            "runs": [{"family": family_id, **record.endpoints}],
            "group_runs": record.group_endpoints,
            "agents": record.agents,
            "worlds": [_WorldRow(record.truth, record.context.prior, context_json)],
        }
        for name, chunk in chunks.items():
            self._buffers[name].add_chunk(run.number, record.episode, chunk)
        self._source_by_run[run] = run.number

    def add_duplicate(self, run: Run, source_number: int, trust_values: list[float]) -> None:
        """Add `run` as a copy of the run `source_number`, with its own `trust_values`."""
        self._source_by_run[run] = source_number
        self._replayed_trust[run.number] = trust_values

    def add_failure(self, run: Run, family_id: str | None, error: str) -> None:
        """Replace all rows of `run` with one that has its `error`."""
        # The row gets a number of its own, so the rows that the run has added are not selected.
        number = self._source_by_run[run] = -1 - run.number
        self._buffers["runs"].add_chunk(number, 0, [{"family": family_id, "error": error}])

    def build_tables(self, conditions: pa.Table) -> dict[str, pa.Table | SpooledTable]:
        """Return all tables by name. `conditions` has each condition's model and swept values."""
        runs = sorted(self._source_by_run)
        run_numbers = [run.number for run in runs]
        source_numbers = [self._source_by_run[run] for run in runs]
        tables = {
            name: buffer.build_table(run_numbers, source_numbers)
            for name, buffer in self._buffers.items()
        }
        if self._replayed_trust:
            tables["trust"] = self._insert_replayed_trust(tables["trust"])
        tables["runs"] = _add_run_keys(tables["runs"], runs, conditions)
        return tables

    def _insert_replayed_trust(self, table: pa.Table) -> pa.Table:
        trust = table["trust"].to_numpy().copy()
        starts = np.searchsorted(table["run"].to_numpy(), list(self._replayed_trust))
        for start, values in zip(starts.tolist(), self._replayed_trust.values(), strict=True):
            trust[start : start + len(values)] = values
        return table.set_column(table.column_names.index("trust"), "trust", [trust])


def _add_run_keys(table: pa.Table, runs: Sequence[Run], conditions: pa.Table) -> pa.Table:
    """Put the columns that identify each run and its condition before the endpoints."""
    positions = np.searchsorted([run.number for run in runs], table["run"].to_numpy())
    condition_indices = np.array([run.condition for run in runs])[positions]
    columns = {
        "run": table["run"],
        "episode": table["episode"],
        "condition": condition_indices,
        "family": table["family"],
        "replicate": np.array([run.replicate for run in runs])[positions],
    }
    for part in (conditions.take(condition_indices), table):
        columns.update(zip(part.column_names, part.columns, strict=True))
    return pa.table(columns)
