"""A stored weighting study: the slopes, errors and decisions that its replies give."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import expit, logit

from relayloop.bench.metrics.bootstrap import MetricSums, compute_estimates
from relayloop.bench.metrics.definitions import Metric
from relayloop.bench.scorer import CENSORED
from relayloop.bench.scorer_description import ScorerDescription
from relayloop.bench.targets import check_cutoff
from relayloop.bench.weighting.decisions import (
    classify_decisions,
    compute_mean_replies,
    extend_censored_log_odds,
)
from relayloop.bench.weighting.grid import FORMATS, RELIABILITIES, TOPICS
from relayloop.bench.weighting.reading import summarize_readings
from relayloop.bench.weighting.regression import fit_regression
from relayloop.common.manifest import Manifest, read_manifest
from relayloop.common.stored_tables import check_tables, list_table_files
from relayloop.common.study_directory import StudyDirectory

REPLIES_TABLE = "replies"
READINGS_TABLE = "readings"
DEFAULT_CUTOFF = 0.95
"""The default decision threshold, as a probability of YES."""
STATUSES = ("invalid", "ambiguous", CENSORED, "order-dependent", "unweighed")
"""The statuses of replies that the summary counts."""

_GROUP_COLUMNS = ["readout", "format", "reliability"]
_SINGLE_FORMAT = "single"
"""The format of the separate one-report cases with which grid version 1 checked reading."""
_ERROR_METRICS = {
    "log_odds_error": Metric("Signed error"),
    "probability_error": Metric("Signed error", "probability"),
}


class WeightingManifest(Manifest):
    """The manifest of `bench weighting`."""

    KIND: ClassVar[str] = "weighting study"
    FORMAT: ClassVar[int] = 2

    grid_version: int = 1
    """The version of the cases and their text. Results of different versions are not comparable."""
    label: str
    cutoff: float
    """The decision threshold of the stored summary."""
    readouts: list[str]
    shuffles: int
    most: int
    """The maximum number of reports in a case."""
    seed: int
    models: list[ScorerDescription] = Field(default_factory=list)

    def infer_table_files(self, directory: Path) -> list[str]:
        """Return the Parquet and CSV files of an earlier release, whose manifest lists none."""
        names = self._get_shuffle_counts()
        paths = [path for name in names for path in list_table_files(directory, f"{name}.parquet")]
        return [*paths, "summary.csv", "errors.csv", "accuracy.csv"]

    def find_missing_rows(self, directory: Path) -> list[str]:
        """Describe each table in `directory` that does not cover the cells of the grid."""
        problems = []
        for name, shuffle_count in self._get_shuffle_counts().items():
            rows = pd.read_parquet(directory / f"{name}.parquet")
            if rows.duplicated().any():
                problems.append(f"{name}.parquet has duplicate rows")
            count = len(rows.drop_duplicates(["domain", "reliability", "shuffle"]))
            expected_count = len(TOPICS) * len(RELIABILITIES) * shuffle_count
            if count != expected_count:
                problems.append(
                    f"{name}.parquet has {count} combinations of domain, reliability and shuffle, "
                    f"expected {expected_count}"
                )
        return problems

    def _get_shuffle_counts(self) -> dict[str, int]:
        """Return the number of shuffles that each stored table covers."""
        if self.grid_version == 1:
            return {REPLIES_TABLE: self.shuffles}
        return {REPLIES_TABLE: self.shuffles, READINGS_TABLE: 1}


@dataclass(frozen=True)
class Weighting(StudyDirectory[WeightingManifest]):
    """The results of `bench weighting`. Each table is read or computed on first access.

    Parameters
    ----------
    directory
        The study's output directory.
    manifest
        Its manifest.
    cutoff
        The decision threshold of `summary`, as a probability of YES.
    """

    cutoff: float = DEFAULT_CUTOFF

    @cached_property
    def replies(self) -> pd.DataFrame:
        """A row for each case and readout. `log_odds` is missing where a reply was unusable."""
        replies = pd.read_parquet(self.get_path(f"{REPLIES_TABLE}.parquet"))
        level_orders = {
            "readout": list(replies["readout"].unique()),
            "format": [*FORMATS, _SINGLE_FORMAT],
        }

        def get_sort_key(column: "pd.Series[Any]") -> "pd.Series[Any]":
            if column.name in level_orders:
                return column.map(level_orders[str(column.name)].index)
            return column

        sort_columns = [*_GROUP_COLUMNS, "domain", "observations", "yes", "shuffle"]
        return replies.sort_values(sort_columns, key=get_sort_key, ignore_index=True)

    @cached_property
    def readings(self) -> pd.DataFrame:
        """A row for each readout and checked report: its true `outcome`, and the `log_odds`."""
        if self.manifest.grid_version > 1:
            return pd.read_parquet(self.get_path(f"{READINGS_TABLE}.parquet"))
        singles = self.replies[self.replies["format"] == _SINGLE_FORMAT]
        singles = singles.drop(columns=["reports", "exact_log_odds"]).reset_index(drop=True)
        return singles.assign(report=1, outcome=singles["yes"] == 1)

    @cached_property
    def grid(self) -> pd.DataFrame:
        """The replies to the cases of `FORMATS`. The shuffles of one case share a `cluster`."""
        grid = self.replies[self.replies["format"].isin(FORMATS)]
        return grid.assign(cluster=grid.groupby(["domain", "observations", "yes"]).ngroup())

    @cached_property
    def means(self) -> pd.DataFrame:
        """The mean reported probability over domains and shuffles, and its decision at `cutoff`.

        There is a row for each readout, format, reliability, `observations` and `yes`.
        """
        key_columns = [*_GROUP_COLUMNS, "observations", "yes"]
        return compute_mean_replies(self.grid, key_columns, self.cutoff)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each readout, format and reliability.

        It has the regression of the scorer's log odds on the exact ones, the counts of wrong
        decisions at `cutoff` among replies and among `means`, and the count of each status.
        """
        means_by_key = dict(list(self.means.groupby(_GROUP_COLUMNS)))
        rows = []
        for key, replies in self.grid.groupby(_GROUP_COLUMNS, sort=False):
            row: dict[str, Any] = dict(zip(_GROUP_COLUMNS, key, strict=True))
            row |= fit_regression(replies.dropna(subset="log_odds"))
            row |= _count_decisions(replies, means_by_key[key], self.cutoff)
            row |= _count_statuses(replies)
            rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The mean errors by readout, format, reliability and `reports`, with intervals.

        Each is signed so that overconfidence is positive. Cases with exact log odds 0 are omitted.
        """
        key_columns = [*_GROUP_COLUMNS, "reports"]
        replies = _add_signed_errors(self.grid[self.grid["exact_log_odds"] != 0], key_columns)
        groups = replies.groupby(key_columns, sort=False)
        sums = [MetricSums.from_table(group, _ERROR_METRICS, "cluster") for _, group in groups]
        estimates = compute_estimates(sums, [(index, None) for index in range(len(sums))])
        table = groups["log_odds"].count().reset_index(name="usable").join(estimates)
        return table.sort_values("reports", kind="stable", ignore_index=True)

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """For each readout, the counts of correct `readings` and of the cases they recover."""
        return summarize_readings(self.readings)


def _add_signed_errors(replies: pd.DataFrame, key_columns: list[str]) -> pd.DataFrame:
    """Return `replies` with the columns of `_ERROR_METRICS`, to be averaged by `key_columns`."""
    log_odds = replies["log_odds"]
    exact = replies["exact_log_odds"]
    is_censored = replies["status"] == CENSORED
    probability = expit(extend_censored_log_odds(replies))
    # Omitting a censored value would bias a mean of log odds, so its whole group is omitted.
    group_is_censored = is_censored.groupby([replies[key] for key in key_columns]).transform("any")
    return replies.assign(
        log_odds_error=((log_odds - exact) * np.sign(exact)).mask(group_is_censored),
        probability_error=(probability - expit(exact)) * np.sign(exact),
    )


def _count_decisions(replies: pd.DataFrame, means: pd.DataFrame, cutoff: float) -> dict[str, float]:
    """Count the decisions of `replies`, and with the prefix `mean_` those of `means`."""
    decisions_by_prefix = {
        "": classify_decisions(
            extend_censored_log_odds(replies), replies["exact_log_odds"], cutoff
        ),
        "mean_": classify_decisions(
            means["mean_probability"].transform(logit), means["exact_log_odds"], cutoff
        ),
    }
    counts = {"cutoff": cutoff}
    for prefix, decisions in decisions_by_prefix.items():
        counts |= {prefix + name: int(decisions[name].sum()) for name in decisions.columns}
    return counts


def _count_statuses(replies: pd.DataFrame) -> dict[str, int]:
    counts = {"replies": len(replies)}
    for status in STATUSES:
        counts[status.replace("-", "_")] = int((replies["status"] == status).sum())
    return counts


def read_weighting(folder: str | Path, cutoff: float | None = None) -> Weighting:
    """Open the results of `bench weighting`.

    Parameters
    ----------
    folder
        The study's output directory.
    cutoff
        The decision threshold, as a probability of YES. By default, that of the stored summary.

    Returns
    -------
    Weighting
        The stored results.

    Raises
    ------
    InputError
        If `folder` does not hold a finished weighting study, one of its tables is damaged, or
        `cutoff` is not strictly between 0 and 1.
    """
    manifest = read_manifest(Path(folder), WeightingManifest)
    check_tables(Path(folder), manifest)
    if cutoff is None:
        cutoff = manifest.cutoff
    check_cutoff(cutoff)
    return Weighting(Path(folder), manifest, cutoff)
