"""Read the stored runs of a study, a few conditions at a time, for its summary."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pyarrow.dataset as ds

from relayloop.bench.metrics.bootstrap import IntArray
from relayloop.bench.metrics.definitions import UNIT_INTERVAL
from relayloop.sim.endpoints.definitions import (
    CROWD_ENDPOINTS,
    HUMANS,
    LOOP_ENDPOINTS,
    MODELS,
    list_run_columns,
)
from relayloop.sim.results.calibration import build_population_filter
from relayloop.sim.results.reader import Results
from relayloop.sim.results.units import compute_unit_ids
from relayloop.sim.studies.cells import (
    AssignedRows,
)

FORECAST_COLUMNS = ["probabilities", "truth"]
"""The columns of `group_runs` from which calibration is computed."""

_ROWS_PER_READ = 2**15  # unless one condition has more
_POPULATION_COLUMNS = ["population", "loop_population"]


class StudyRuns:
    """The populations, units and failures of `results`, which has `condition_count` conditions."""

    def __init__(self, results: Results, condition_count: int) -> None:
        self._results = results
        self.unit = results.manifest.unit
        self.value_columns = list_run_columns(results.manifest.user_endpoints)
        columns = [
            "run",
            "episode",
            "condition",
            "family",
            "replicate",
            "error",
            *_POPULATION_COLUMNS,
        ]
        rows = results.get_dataset("runs").to_table(columns + results.manifest.user_endpoints)
        self.metrics = dict(results.metrics)
        for name in results.manifest.user_endpoints:
            values = rows[name].to_numpy()
            if np.isin(values[~np.isnan(values)], (0, 1)).all():  # a yes-or-no outcome
                self.metrics[name] = replace(self.metrics[name], bounds=UNIT_INTERVAL)
        self.episode_count: int = pc.max(rows["episode"]).as_py() + 1
        self.population = HUMANS if HUMANS in rows["population"].unique().to_pylist() else MODELS
        has_models = MODELS in rows["loop_population"].unique().to_pylist()
        self.loop_population = MODELS if has_models else HUMANS

        runs = rows.filter(ds.field("episode") == 0).sort_by("run")
        self._condition_by_run = runs["condition"].to_numpy()
        self._unit_by_run = compute_unit_ids(runs, self.unit)
        has_failed = pc.is_valid(runs["error"]).to_numpy()
        self.run_counts = np.bincount(self._condition_by_run, minlength=condition_count)
        self.failed_counts = np.bincount(
            self._condition_by_run[has_failed], minlength=condition_count
        )
        self.failed_units: list[IntArray] = np.split(
            self._unit_by_run[has_failed], np.cumsum(self.failed_counts)[:-1]
        )

    def iter_condition_ranges(self) -> Iterator[range]:
        """Yield ranges of conditions whose rows are few enough to read at once."""
        step = max(1, _ROWS_PER_READ // (self.run_counts.max() * self.episode_count))
        for start in range(0, len(self.run_counts), step):
            yield range(start, min(start + step, len(self.run_counts)))

    def read_rows(self, name: str, conditions: range, columns: Sequence[str]) -> AssignedRows:
        """Return the finished runs of `conditions` in the table `name`, with a cell for each."""
        runs = self._get_run_numbers(conditions)
        row_filter = (ds.field("run") >= runs.start) & (ds.field("run") < runs.stop)
        if name == "runs":
            row_filter &= ds.field("error").is_null()
        else:
            row_filter &= ds.field("probabilities").is_valid()
        dataset = self._results.get_dataset(name)
        rows = dataset.to_table(["run", "episode", *columns], filter=row_filter)
        rows = rows.sort_by([("run", "ascending"), ("episode", "ascending")])
        numbers = rows["run"].to_numpy()
        cell_ids = self._condition_by_run[numbers] - conditions.start
        return AssignedRows(rows, self._unit_by_run[numbers], cell_ids)

    def read_population_values(self, conditions: range) -> AssignedRows:
        """Return the runs of `conditions`, without any endpoint that covers another population."""
        values = self.read_rows(
            "runs", conditions, [*self.value_columns, *_POPULATION_COLUMNS, "belief_checksum"]
        )
        rows = values.rows
        for label, population, names in (
            ("population", self.population, [*CROWD_ENDPOINTS, "belief_checksum"]),
            ("loop_population", self.loop_population, LOOP_ENDPOINTS),
        ):
            is_covered = pc.fill_null(pc.equal(rows[label], population), fill_value=False)
            for name in set(names) & set(rows.column_names):
                column = pc.if_else(is_covered, rows[name], None)
                rows = rows.set_column(rows.column_names.index(name), name, column)
        return values._replace(rows=rows)

    def select_population_forecasts(self, group_values: AssignedRows) -> AssignedRows:
        """Return the final probabilities of the study's population, from rows of `group_runs`."""
        rows = group_values.rows.select(["episode", "kind", *FORECAST_COLUMNS])
        rows = rows.append_column("index", [np.arange(len(rows))])
        rows = rows.filter(build_population_filter(self.population))
        indices = rows["index"].to_numpy()
        return AssignedRows(rows, group_values.unit_ids[indices], group_values.cell_ids[indices])

    def _get_run_numbers(self, conditions: range) -> range:
        return range(*np.searchsorted(self._condition_by_run, [conditions.start, conditions.stop]))
