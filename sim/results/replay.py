"""One stored episode, as provenance graphs and transcripts."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from relayloop.bench.evidence.files import ReportTable, parse_transcript
from relayloop.bench.evidence.provenance import Provenance
from relayloop.bench.evidence.transcript import Transcript
from relayloop.common.errors import InputError
from relayloop.sim.results.migration import reconstruct_memory


class TranscriptIndex:
    """Rebuilds the transcript behind each belief of an episode, from its `transcripts` rows."""

    def __init__(self) -> None:
        self._rows: list[tuple[Mapping[str, Any], int]] = []  # each with the end of its memory
        self._histories: dict[str, list[str]] = defaultdict(list)  # report ids, by agent
        self._pending_ids: dict[str, list[str]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def add_row(self, row: Mapping[str, Any], report_ids: Sequence[str]) -> None:
        """Append the next belief's `row`. `report_ids` are those of the episode, in order."""
        history = self._histories[row["agent"]]
        history.extend(report_ids[index] for index in row["added_reports"])
        self._rows.append((row, len(history)))
        self._pending_ids.pop(row["agent"], None)

    def set_pending_reports(self, agent: str, report_ids: list[str]) -> None:
        """Record the reports that entered the memory of `agent` since its latest row.

        In an unfinished episode, a private answer to that agent can already depend on them.
        """
        self._pending_ids[agent] = report_ids

    def build_transcript(self, position: int, provenance: Provenance, collapse: bool) -> Transcript:
        """Return the transcript of the row at `position`, without its relays if `collapse` is set.

        Raises
        ------
        InputError
            If the memory of the row's private listener is not recorded.
        """
        row, memory_end = self._rows[position]
        if row["custom_transcript"] is not None:
            return parse_transcript(json.loads(row["custom_transcript"]))
        report_ids = self._slice_memory(row["agent"], memory_end, row["memory_size"])
        if row["listener"] is not None:
            report_ids += self._slice_memory(
                row["listener"], row["listener_memory_end"], row["listener_memory_size"]
            )
        transcript = Transcript(provenance, tuple(report_ids))
        return transcript.drop_relays() if collapse else transcript

    def _slice_memory(self, agent: str, end: float, size: float) -> list[str]:
        history = self._histories[agent]
        if end > len(history):
            history = history + self._pending_ids.get(agent, [])
        if end > len(history):
            raise InputError(f"{agent!r} was removed before its memory was recorded")
        return history[int(end - size) : int(end)]


class RunReplay:
    """Rebuilds the transcripts of one `episode` of the run `run_number` from its stored rows.

    `read_table` returns its rows of a table by name. A failed run raises `InputError`.
    """

    def __init__(
        self, run_number: int, episode: int, read_table: Callable[[str], pd.DataFrame]
    ) -> None:
        self._run_number = run_number
        self._read_table = read_table
        worlds = read_table("worlds")
        if worlds.empty:
            raise InputError(
                f"run {run_number} failed, or its episode {episode} is not in these results"
            )
        self._context_fields = json.loads(worlds["setting"][0])
        self._reports = read_table("reports")

    @cached_property
    def beliefs(self) -> pd.DataFrame:
        """The run's rows of the `beliefs` table."""
        return self._read_table("beliefs")

    @cached_property
    def agents(self) -> pd.DataFrame:
        """The run's rows of the `agents` table, indexed by name."""
        return self._read_table("agents").set_index("agent")

    @cached_property
    def seen_graph(self) -> Transcript:
        """All reports, as agents saw them."""
        return self._parse_reports(_convert_to_rows(self._reports))

    @cached_property
    def true_graph(self) -> Transcript:
        """All reports, with their true lineage."""
        rows = _convert_to_rows(self._reports)
        for row in rows:
            if row["cites"] and not row["true_cites"]:  # an observation, inferred to be a relay
                row["observed"] = [row["states"]]
                row["states"] = None
            row["cites"] = row["true_cites"]
            if row["posed"]:
                row["observed"] = []
                row["author"] = row["agent"]
            row["author"] = row.get("true_author") or row["author"]  # older results lack the column
        return self._parse_reports(rows)

    @property
    def has_recorded_transcripts(self) -> bool:
        """False for a run in format 1, whose transcripts are reconstructed."""
        return len(self._transcript_index) > 0

    def build_transcript(
        self, round: int, agent: str | None = None, listener: str | None = None
    ) -> Transcript:
        """Return the transcript behind the belief of `agent` in `round`, for `listener`.

        `agent` and a private model's `listener` default to the first with a recorded belief.

        Raises
        ------
        InputError
            If no such belief is recorded.
        """
        name = agent or next(iter(self.beliefs["agent"]), "")
        position = self._belief_positions.get((round, name, listener))
        if position is None:
            audience = f" for {listener!r}" if listener else ""
            raise InputError(
                f"run {self._run_number} has no belief of {name!r}{audience} in round {round}"
            )
        provenance = self.seen_graph.provenance
        collapse = bool(self.agents["collapse"][name])
        if self.has_recorded_transcripts:
            return self._transcript_index.build_transcript(position, provenance, collapse)
        earlier_reports = self._reports[: self.beliefs["published"][position]]
        report_ids = reconstruct_memory(earlier_reports, self.agents, name)
        transcript = Transcript(provenance, tuple(report_ids))
        return transcript.drop_relays() if collapse else transcript

    @cached_property
    def _belief_positions(self) -> dict[tuple[int, str, str | None], int]:
        """Row positions by round, agent and listener. The listener None selects the first."""
        positions: dict[tuple[int, str, str | None], int] = {}
        keys = self.beliefs[["round", "agent", "listener"]].to_numpy().tolist()
        for position, (round_index, agent, listener) in enumerate(keys):
            positions.setdefault((round_index, agent, None), position)
            if isinstance(listener, str):
                positions[round_index, agent, listener] = position
        return positions

    @cached_property
    def _transcript_index(self) -> TranscriptIndex:
        """The index of the `transcripts` table, whose rows parallel those of `beliefs`."""
        index = TranscriptIndex()
        report_ids = list(self._reports["id"])
        for row in _convert_to_rows(self._read_table("transcripts")):
            index.add_row(row, report_ids)
        return index

    def _parse_reports(self, rows: list[dict[str, Any]]) -> Transcript:
        reports = [{key: row[key] for key in ReportTable.model_fields} for row in rows]
        return parse_transcript(self._context_fields | {"reports": reports})


def _convert_to_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table` as dictionaries, with None for missing values."""
    return list(pa.Table.from_pandas(table).to_pylist())
