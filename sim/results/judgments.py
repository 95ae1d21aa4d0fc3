"""Export the humans' recorded beliefs, with their transcripts, as a judgments file."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
import pandas as pd

from relayloop.bench.judgments import Judgment, encode_judgment
from relayloop.common.atomic_write import write_atomically
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.input_files import MAX_FILE_BYTES
from relayloop.sim.results.replay import RunReplay

_EPISODE_KEYS = ["run", "episode"]
_JUDGMENT_COLUMNS = [
    *_EPISODE_KEYS,
    "round",
    "agent",
    "group",
    "unit",
    "log_odds",
    "exact_log_odds",
]
_REPLAY_TABLES = ("worlds", "reports", "agents", "beliefs", "transcripts")
_MAX_ROWS_PER_READ = 2**18

_ESTIMATE_AFTER_BYTES = 2**21  # a smaller export is finished sooner than its size is estimated
_ESTIMATE_SAMPLE_SIZE = 256
_ESTIMATE_STANDARD_ERRORS = 4
_MIN_LINE_BYTES = 256  # a line's keys and its prompt's fixed text are longer


class StudyTables(Protocol):
    """The members of `Results` that the export uses. Importing that class would form a cycle."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each condition."""

    def read_table(self, name: str, runs: range) -> pd.DataFrame:
        """Return the rows of `runs` in the table `name`."""

    def count_rows(self, name: str, runs: range) -> int:
        """Return the number of rows that `read_table` would return."""


def write_judgments(results: StudyTables, path: Path, *, all_rounds: bool) -> None:
    """Write the judgments file of `results` to `path`, as `Results.export_judgments` describes."""
    with prefix_errors(path):
        _check_path_is_unused(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                with temporary_path.open("wb") as file:
                    _write_lines(results, file, all_rounds)
                _check_path_is_unused(path)  # another process may have created it since
        except OSError as error:
            raise InputError(f"the export failed: {error}") from None


def _check_path_is_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError("already exists; delete it, or choose another path")


def _write_lines(results: StudyTables, file: BinaryIO, all_rounds: bool) -> None:
    byte_count = 0
    for beliefs in _iter_human_beliefs(results, all_rounds):
        for judgment in _iter_judgments(results, beliefs):
            line = encode_judgment(judgment)
            if byte_count < _ESTIMATE_AFTER_BYTES <= byte_count + len(line):
                _check_size(_estimate_min_size(results, all_rounds), all_rounds)
            byte_count += len(line)
            _check_size(byte_count, all_rounds)
            file.write(line)
    if byte_count == 0:
        raise InputError(
            "no finished run has a human's belief to export; give the scenario a group of humans "
            "in `cast`, or a [belief] table for the paper's crowd, and run it again"
        )


def _check_size(byte_count: float, all_rounds: bool) -> None:
    if byte_count > MAX_FILE_BYTES:
        remedy = "run a study with fewer runs, episodes or humans"
        if all_rounds:
            remedy = f"export without all_rounds, or {remedy}"
        raise InputError(
            f"the export would take {byte_count / 2**20:,.0f} MiB or more, and a judgments file "
            f"is limited to {MAX_FILE_BYTES >> 20} MiB; {remedy}"
        )


def _estimate_min_size(results: StudyTables, all_rounds: bool) -> float:
    """Return a lower confidence bound on the export's bytes, from a uniform sample of its lines."""
    rng = np.random.default_rng(0)
    sample = pd.DataFrame()
    judgment_count = 0
    for range_index, beliefs in enumerate(_iter_human_beliefs(results, all_rounds)):
        candidates = beliefs.assign(range_index=range_index, priority=rng.random(len(beliefs)))
        sample = pd.concat([sample, candidates]).nsmallest(_ESTIMATE_SAMPLE_SIZE, "priority")
        judgment_count += len(beliefs)
        if judgment_count * _MIN_LINE_BYTES > MAX_FILE_BYTES:
            break  # the lines counted so far exceed the limit, whatever the sample
    line_sizes = [
        len(encode_judgment(judgment))
        for _, beliefs in sample.sort_values(_EPISODE_KEYS).groupby("range_index")
        for judgment in _iter_judgments(results, beliefs)
    ]
    margin = _ESTIMATE_STANDARD_ERRORS * np.std(line_sizes) / np.sqrt(len(line_sizes))
    return judgment_count * max(float(np.mean(line_sizes) - margin), _MIN_LINE_BYTES)


def _iter_human_beliefs(results: StudyTables, all_rounds: bool) -> Iterator[pd.DataFrame]:
    """Yield the `_JUDGMENT_COLUMNS` of the beliefs to export, for one range of runs at a time."""
    for runs in _split_runs(results, range(results.summary["runs"].sum())):
        agents = results.read_table("agents", runs)
        humans = agents.loc[agents["kind"] == "human", [*_EPISODE_KEYS, "agent", "group"]]
        beliefs = results.read_table("beliefs", runs)
        if not all_rounds:
            beliefs = _select_final_beliefs(beliefs, results.read_table("reports", runs))
        beliefs = beliefs.merge(humans, on=[*_EPISODE_KEYS, "agent"])
        if not beliefs.empty:
            yield beliefs.merge(_read_units(results, runs), on="run")[_JUDGMENT_COLUMNS]


def _split_runs(results: StudyTables, runs: range) -> Iterator[range]:
    """Bisect `runs` until each range has one run or at most `_MAX_ROWS_PER_READ` rows."""
    row_counts = (results.count_rows(name, runs) for name in _REPLAY_TABLES)
    if len(runs) == 1 or sum(row_counts) <= _MAX_ROWS_PER_READ:
        yield runs
    else:
        middle = len(runs) // 2
        yield from _split_runs(results, runs[:middle])
        yield from _split_runs(results, runs[middle:])


def _select_final_beliefs(beliefs: pd.DataFrame, reports: pd.DataFrame) -> pd.DataFrame:
    """Return the `beliefs` of each episode's last round without a probe.

    `rounds` and `world.probe` may differ between conditions, so that round is found in the rows.
    """
    round_keys = [*_EPISODE_KEYS, "round"]
    is_probe = reports["agent"].isna() & (reports["round"] > 0)  # an initial report has round 0
    probe_rounds = pd.MultiIndex.from_frame(reports.loc[is_probe, round_keys])
    beliefs = beliefs[~pd.MultiIndex.from_frame(beliefs[round_keys]).isin(probe_rounds)]
    return beliefs[beliefs["round"] == beliefs.groupby(_EPISODE_KEYS)["round"].transform("max")]


def _read_units(results: StudyTables, runs: range) -> pd.DataFrame:
    """Return the columns `run` and `unit`, which is the run's family or else its replicate."""
    table = results.read_table("runs", runs).drop_duplicates("run")
    return table[["run"]].assign(unit=table["family"].fillna(table["replicate"].astype(str)))


def _iter_judgments(results: StudyTables, beliefs: pd.DataFrame) -> Iterator[Judgment]:
    """Yield each row of `beliefs` with its transcript. Each table is read once."""
    runs = range(beliefs["run"].min(), beliefs["run"].max() + 1)
    tables = {name: results.read_table(name, runs) for name in _REPLAY_TABLES}
    row_indices = {name: table.groupby(_EPISODE_KEYS).indices for name, table in tables.items()}

    def select_rows(episode_key: tuple[int, int], name: str) -> pd.DataFrame:
        indices = np.asarray(row_indices[name].get(episode_key, []), dtype=int)
        return tables[name].take(indices).reset_index(drop=True)

    rows: list[Any] = beliefs[_JUDGMENT_COLUMNS].to_dict("records")
    for (run, episode), episode_rows in groupby(rows, itemgetter(*_EPISODE_KEYS)):
        replay = RunReplay(run, episode, partial(select_rows, (run, episode)))
        for row in episode_rows:
            yield Judgment(replay.build_transcript(row["round"], row["agent"]), **row)
