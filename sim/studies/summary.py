"""The summary tables of a study: by condition, by group and by episode, and their contrasts."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from relayloop.sim.endpoints.history import compute_checksum
from relayloop.sim.results.reader import Results
from relayloop.sim.scenario.design import Contrast, Design
from relayloop.sim.studies.cells import (
    AssignedRows,
    Cell,
    estimate_cells,
    estimate_differences,
    sum_cells,
)
from relayloop.sim.studies.responsiveness import list_responsive_keys
from relayloop.sim.studies.study_runs import FORECAST_COLUMNS, StudyRuns

MIN_RESPONSIVE_SLOPE = 0.25
_GROUP_KEYS = ["group", "kind", "model"]


def summarize_study(
    results: Results, conditions: pd.DataFrame, design: Design, contrasts: list[Contrast]
) -> dict[str, pd.DataFrame]:
    """Compute the summary tables. Failed runs are counted and excluded.

    Parameters
    ----------
    results
        The stored runs.
    conditions
        Each condition's model and swept values.
    design
        The study's design.
    contrasts
        The pairs of conditions to compare.

    Returns
    -------
    dict
        `summary`, `contrasts`, `groups` and `group_contrasts`, which pool all episodes, and
        `episodes` if there are several.
    """
    runs = StudyRuns(results, len(conditions))
    contrast_keys = pd.DataFrame(contrasts, columns=list(Contrast._fields))
    contrast_keys = contrast_keys.astype({"condition": int, "baseline": int})
    sums = _StudySums()
    for condition_range in runs.iter_condition_ranges():
        columns = [*_GROUP_KEYS, *FORECAST_COLUMNS, *runs.value_columns]
        group_values = runs.read_rows("group_runs", condition_range, columns)
        sums.add_conditions(runs, condition_range, runs.select_population_forecasts(group_values))
        sums.add_groups(runs, condition_range, group_values)
    tables = _summarize_conditions(runs, sums, design, contrast_keys)
    tables |= _summarize_groups(runs, sums, contrast_keys)
    return {name: _insert_swept_values(table, conditions) for name, table in tables.items()}


class _StudySums:
    """The cells of the conditions that have been read, and those of their groups."""

    def __init__(self) -> None:
        self.cells: list[Cell] = []
        self.checksums: list[float] = []
        self.episode_tables: list[pd.DataFrame] = []
        self.group_cells: list[Cell] = []
        self.group_key_tables: list[pd.DataFrame] = []

    def add_conditions(self, runs: StudyRuns, conditions: range, forecasts: AssignedRows) -> None:
        values = runs.read_population_values(conditions)
        failed_units = runs.failed_units[conditions.start : conditions.stop]
        self.cells += sum_cells(values, forecasts, runs.metrics, failed_units)
        run_checksums = pc.fill_null(values.rows["belief_checksum"], 0.0).to_numpy()
        boundaries = np.searchsorted(values.cell_ids, np.arange(1, len(conditions)))
        for part in np.split(run_checksums, boundaries):
            self.checksums.append(compute_checksum(part) if len(part) else np.nan)
        if runs.episode_count > 1:
            self.episode_tables.append(_summarize_episodes(runs, conditions, values, forecasts))

    def add_groups(self, runs: StudyRuns, conditions: range, values: AssignedRows) -> None:
        labels = values.rows.select(_GROUP_KEYS).add_column(
            0, "condition", pa.array(values.cell_ids + conditions.start)
        )
        row_keys = labels.to_pandas()
        groups = row_keys.groupby(["condition", *_GROUP_KEYS], sort=False, dropna=False)
        values = values._replace(cell_ids=np.asarray(groups.ngroup(), dtype=np.int64))
        _, first_rows = np.unique(values.cell_ids, return_index=True)
        keys = row_keys.iloc[first_rows]
        self.group_key_tables.append(keys)
        failed_units = [runs.failed_units[condition] for condition in keys["condition"]]
        if failed_units:
            self.group_cells += sum_cells(values, values, runs.metrics, failed_units)


def _summarize_conditions(
    runs: StudyRuns, sums: _StudySums, design: Design, contrast_keys: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    metrics = runs.metrics
    cells = sums.cells
    responsive_keys = list_responsive_keys(design, np.array(sums.checksums))
    summary = pd.DataFrame(
        {
            "condition": range(len(cells)),
            "population": runs.population,
            "responsive_keys": map(", ".join, responsive_keys),
            "runs": runs.run_counts,
            "failed": runs.failed_counts,
            "unit": runs.unit,
        }
    ).join(estimate_cells(cells, metrics))
    pairs = list(zip(contrast_keys["condition"], contrast_keys["baseline"], strict=True))
    tables = {
        "summary": summary.assign(responds=_compute_responsiveness(summary)),
        "contrasts": contrast_keys.join(estimate_differences(cells, pairs, metrics)),
    }
    if sums.episode_tables:
        tables["episodes"] = pd.concat(sums.episode_tables, ignore_index=True)
    return tables


def _summarize_episodes(runs: StudyRuns, conditions: range, *tables: AssignedRows) -> pd.DataFrame:
    """Return the endpoints of each of `conditions` in each of its episodes."""
    values, forecasts = (
        table._replace(
            cell_ids=table.cell_ids * runs.episode_count + table.rows["episode"].to_numpy()
        )
        for table in tables
    )
    keys = pd.MultiIndex.from_product(
        [conditions, range(runs.episode_count)], names=["condition", "episode"]
    ).to_frame(index=False)
    failed_units = [runs.failed_units[condition] for condition in keys["condition"]]
    cells = sum_cells(values, forecasts, runs.metrics, failed_units)
    return keys.join(estimate_cells(cells, runs.metrics)).query("units > 0")


def _summarize_groups(
    runs: StudyRuns, sums: _StudySums, contrast_keys: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    cells = sums.group_cells
    keys = pd.concat(sums.group_key_tables, ignore_index=True)
    indexed = keys.reset_index(names="cell")
    baselines = indexed.rename(columns={"condition": "baseline", "cell": "baseline_cell"})
    matches = contrast_keys.merge(indexed).merge(baselines)
    pairs = list(zip(matches.pop("cell"), matches.pop("baseline_cell"), strict=True))
    return {
        "groups": keys.join(estimate_cells(cells, runs.metrics)),
        "group_contrasts": matches.join(estimate_differences(cells, pairs, runs.metrics)),
    }


def _insert_swept_values(table: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the swept values of its conditions and baselines after its indices."""
    if "group" in table:  # `model` is then the group's own
        conditions = conditions.rename(columns={"model": "condition_model"})
    index_columns = [name for name in (*Contrast._fields, "episode") if name in table]
    keys = table[index_columns].join(conditions, on="condition")
    if "baseline" in table:
        keys = keys.join(conditions.add_prefix("baseline."), on="baseline")
    return keys.join(table.drop(columns=index_columns)).reset_index(drop=True)


def _compute_responsiveness(summary: pd.DataFrame) -> "pd.Series[Any]":
    """Return whether each condition's beliefs respond to the probe. Missing without a slope."""
    slope = summary["update_slope"]
    responds = (slope >= MIN_RESPONSIVE_SLOPE) & ~(summary["update_slope_low"] <= 0)
    return responds.astype("boolean").mask(slope.isna())
