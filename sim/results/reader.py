"""A study's results directory, as DataFrames and transcripts."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.metrics.definitions import Metric
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.common.manifest import read_manifest
from relayloop.common.stored_tables import check_tables
from relayloop.common.study_directory import StudyDirectory
from relayloop.sim.endpoints.definitions import HUMANS, MODELS, get_metrics
from relayloop.sim.results.calibration import compute_reliability, read_population_forecasts
from relayloop.sim.results.judgments import write_judgments
from relayloop.sim.results.manifest import SimulationManifest
from relayloop.sim.results.migration import add_missing_endpoints, add_missing_episode, open_dataset
from relayloop.sim.results.replay import RunReplay
from relayloop.sim.results.units import compute_unit_ids
from relayloop.sim.scenario.design import LABEL_KEY


class Results(StudyDirectory[SimulationManifest]):
    """The results of `run`. Each table is read on first use; docs/formats.md has the columns."""

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each condition, with each endpoint and its interval."""
        summary = add_missing_endpoints(pd.read_parquet(self.get_path("summary.parquet")))
        return summary if "failed" in summary else summary.assign(failed=0)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The title and unit of each endpoint, the user's included."""
        return get_metrics(self.manifest.user_endpoints)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row for each condition, cast group and model. Empty for results of format 1."""
        return self._read_optional_table("groups", ["condition", "group", "kind", "model"])

    @cached_property
    def group_contrasts(self) -> pd.DataFrame:
        """The paired differences within each group and model. Empty for results of format 1."""
        columns = ["factor", "condition", "baseline", "group", "kind", "model"]
        return self._read_optional_table("group_contrasts", columns)

    @cached_property
    def inert_keys(self) -> list[str]:
        """The varied keys that changed no belief of the summary's `population` in any condition."""
        if "responsive_keys" not in self.summary:  # format 1 does not record them
            return []
        responsive = {key for keys in self.summary["responsive_keys"] for key in keys.split(", ")}
        varied = [key for key, values in self.manifest.sweep.items() if len(values) > 1]
        return [key for key in varied if key not in responsive and key != LABEL_KEY]

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """The paired differences between conditions. Empty for results of release 0.1.0."""
        contrasts = self._read_optional_table("contrasts", ["factor"])
        return contrasts if "dropped_units" in contrasts else contrasts.assign(dropped_units=0)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each condition and episode, with each endpoint and its interval."""
        path = self.get_path("episodes.parquet")
        if not path.exists():  # with one episode it equals the summary, and is not stored
            return self.summary.assign(episode=0)
        return add_missing_endpoints(pd.read_parquet(path))

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run and episode, with its endpoints."""
        return self.read_table("runs")

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The rows of `runs` that have an `error`."""
        return self._read_rows("runs", ds.field("error").is_valid())

    @cached_property
    def beliefs(self) -> pd.DataFrame:
        """A row for each run, episode, round and agent with a recorded belief."""
        return self.read_table("beliefs")

    @cached_property
    def trust(self) -> pd.DataFrame:
        """A row for each encounter of a human with a speaker."""
        return self.read_table("trust")

    @cached_property
    def reports(self) -> pd.DataFrame:
        """A row for each report."""
        return self.read_table("reports")

    @cached_property
    def agents(self) -> pd.DataFrame:
        """A row for each run, episode and agent."""
        return self.read_table("agents")

    def graph(self, run: int, true: bool = False, *, episode: int = 0) -> Transcript:
        """Rebuild all reports of one episode of a run.

        Parameters
        ----------
        run
            The run's number.
        true
            Use the true lineage, and not the one that agents saw.
        episode
            The episode's index.

        Returns
        -------
        Transcript
            Its `graph` is the networkx DAG.

        Raises
        ------
        InputError
            If the run failed or does not exist.
        """
        replay = self.load_replay(run, episode)
        return replay.true_graph if true else replay.seen_graph

    def transcript(
        self,
        run: int,
        round: int,
        agent: str | None = None,
        *,
        episode: int = 0,
        listener: str | None = None,
    ) -> Transcript:
        """Rebuild the transcript from which an agent formed a belief.

        Parameters
        ----------
        run
            The run's number.
        round
            The round of the belief.
        agent
            The agent's name. By default the first with a recorded belief.
        episode
            The episode's index.
        listener
            The agent that a model with a private audience answered. By default the first.

        Returns
        -------
        Transcript
            For a model agent, exactly what its scorer was given.

        Raises
        ------
        InputError
            If no such belief is recorded.
        """
        return self.load_replay(run, episode).build_transcript(round, agent, listener)

    def compute_reliability(self, condition: int) -> pd.DataFrame:
        """Return the reliability diagram of the summary's `population` in one condition.

        Parameters
        ----------
        condition
            The condition's index in `summary`.

        Returns
        -------
        pandas.DataFrame
            A row for each tenth of the probability of YES that holds any final belief: `bin`, its
            `share` of the beliefs, their mean `probability`, and the `frequency` of YES with `_low`
            and `_high`. It is empty for results of format 1.

        Raises
        ------
        InputError
            If there is no such condition.
        """
        run_numbers = self.get_condition_runs(condition)
        population = HUMANS if HUMANS in set(self.summary.get("population", ())) else MODELS
        runs = self.get_dataset("runs").to_table(
            ["run", "family", "replicate"], filter=self._build_filter("runs", run_numbers, 0)
        )
        unit_ids = compute_unit_ids(runs.sort_by("run"), self.manifest.unit)
        group_runs = self.get_dataset("group_runs")
        forecasts = read_population_forecasts(group_runs, population, run_numbers, unit_ids)
        return compute_reliability(*forecasts)

    def get_condition_runs(self, condition: int) -> range:
        """Return the run numbers of `condition`. Raise `InputError` if there is no such index."""
        run_counts = self.summary["runs"]
        if condition not in run_counts.index:
            raise InputError(f"condition must be 0 to {len(run_counts) - 1}, got {condition!r}")
        first_run = int(run_counts[:condition].sum())
        return range(first_run, first_run + int(run_counts[condition]))

    def export_judgments(self, path: str | Path, all_rounds: bool = False) -> Path:
        """Write the humans' beliefs with their transcripts, for the `judgments` objective.

        The file covers every episode of every finished run. docs/retraining.md lists its keys.

        Parameters
        ----------
        path
            The JSON Lines file to create. It appears only when it is complete.
        all_rounds
            Export every recorded belief of a human. By default only the one after the last round
            of speech and before the probe.

        Returns
        -------
        Path
            `path`.

        Raises
        ------
        InputError
            If `path` exists or cannot be written, no human's belief is recorded, or the file would
            exceed the reader's size limit.
        """
        write_judgments(self, Path(path), all_rounds=all_rounds)
        return Path(path)

    def load_replay(self, run: int, episode: int = 0) -> RunReplay:
        """Return an object that rebuilds many transcripts of one `episode` of `run`."""
        return RunReplay(run, episode, partial(self.read_table, runs=run, episode=episode))

    def read_table(
        self,
        name: str,
        runs: int | range | None = None,
        episode: int | None = None,
        columns: list[str] | None = None,
    ) -> pd.DataFrame:
        """Return the table `name`, sorted by run, for the given `runs` and `episode` or for all.

        With `columns`, only these and `run` and `episode` are read.
        """
        if columns is not None:
            known_columns = self.get_dataset(name).schema.names
            for column in columns:
                if column not in known_columns:
                    raise make_unknown_name_error(f"column of {name}:", column, known_columns)
            keys = [key for key in ("run", "episode") if key in known_columns]
            columns = list(dict.fromkeys([*keys, *columns]))
        return self._read_rows(name, self._build_filter(name, runs, episode), columns)

    def compute_means(
        self, name: str, columns: list[str], runs: range, by: str = "round"
    ) -> pd.DataFrame:
        """Return the means of `columns` of the table `name` in `runs`, indexed by the column `by`.

        The table is read in batches, so it need not fit in memory.
        """
        batches = self.get_dataset(name).to_batches(
            [by, *columns], filter=self._build_filter(name, runs, None)
        )
        aggregations = [(column, function) for column in columns for function in ("sum", "count")]
        totals = [
            pa.table(batch).group_by(by, use_threads=False).aggregate(aggregations)
            for batch in batches
        ]
        if not totals:
            return pd.DataFrame(columns=columns, dtype=float)
        total = pa.concat_tables(totals).to_pandas().groupby(by).sum()
        return pd.DataFrame(
            {name: total[f"{name}_sum"] / total[f"{name}_count"] for name in columns}
        )

    def count_rows(
        self, name: str, runs: int | range | None = None, episode: int | None = None
    ) -> int:
        """Return the number of rows that `read_table` would return."""
        row_filter = self._build_filter(name, runs, episode)
        return int(self.get_dataset(name).count_rows(filter=row_filter))

    def get_dataset(self, name: str) -> Any:
        """Return the table `name` as a pyarrow dataset, for reads of some rows or columns."""
        if name not in self._datasets:  # a dataset caches which runs each of its files holds
            self._datasets[name] = open_dataset(self.get_path(f"{name}.parquet"), name)
        return self._datasets[name]

    @cached_property
    def _datasets(self) -> dict[str, Any]:
        return {}

    def _read_optional_table(self, name: str, key_columns: list[str]) -> pd.DataFrame:
        path = self.get_path(f"{name}.parquet")
        table = pd.read_parquet(path) if path.exists() else pd.DataFrame(columns=key_columns)
        return add_missing_endpoints(table)

    def _read_rows(
        self, name: str, row_filter: Any, columns: list[str] | None = None
    ) -> pd.DataFrame:
        rows: pd.DataFrame = self.get_dataset(name).to_table(columns, filter=row_filter).to_pandas()
        if not rows["run"].is_monotonic_increasing:  # sorting would copy the table
            rows = rows.sort_values("run", kind="stable", ignore_index=True)
        return add_missing_episode(rows)

    def _build_filter(self, name: str, runs: int | range | None, episode: int | None) -> Any:
        row_filter = ds.field("run").is_valid()
        if isinstance(runs, range):
            row_filter = (ds.field("run") >= runs.start) & (ds.field("run") < runs.stop)
        elif runs is not None:
            row_filter = ds.field("run") == runs
        if episode is None:
            return row_filter
        if "episode" not in self.get_dataset(name).schema.names:
            return row_filter & ds.scalar(episode == 0)
        return row_filter & (ds.field("episode") == episode)


def read_results(folder: str | Path) -> Results:
    """Open the results of a finished study.

    Parameters
    ----------
    folder
        The study's output directory.

    Returns
    -------
    Results
        Its tables, which are read on first use.

    Raises
    ------
    InputError
        If the directory does not hold a finished simulation study, or a part of a table is missing,
        truncated or from another study.
    """
    directory = Path(folder)
    manifest = read_manifest(directory, SimulationManifest)
    check_tables(directory, manifest)
    return Results(directory, manifest)
