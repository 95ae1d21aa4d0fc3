"""A stored benchmark evaluation: its scores, each family's metrics and the pooled metrics."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from relayloop.bench.families.supports import BEYOND_SPLIT, SHIFT_SUPPORTS
from relayloop.bench.metrics.bootstrap import MetricSums, compute_estimates
from relayloop.bench.metrics.definitions import (
    LOOP_METRICS,
    METRICS,
    compute_recursive_metrics,
    compute_static_metrics,
)
from relayloop.bench.metrics.no_evidence import (
    build_no_evidence_scores,
    compute_no_evidence_loop_metrics,
    is_worse_than_no_evidence,
)
from relayloop.bench.scorer_description import LanguageModelDescription, ScorerDescription
from relayloop.common.manifest import Manifest, read_manifest
from relayloop.common.stored_tables import check_tables, list_table_files
from relayloop.common.study_directory import StudyDirectory

# The names of the parquet files, without the suffix.
SCORES_TABLE = "scores"
LOOP_TABLE = "loop"
READINGS_TABLE = "readings"

READER_READOUT = "read"
"""The name of the readout whose evaluations have `READINGS_TABLE`."""
LOOP_INITIAL_TRUSTS = (0.2, 0.8)
_MAX_LOOP_FAMILY_COUNT = 64

POOLED_SET = "shifts"
"""The name of the test set that pools the five distribution shifts."""
STATIC_SETS = ("iid", *SHIFT_SUPPORTS, POOLED_SET, BEYOND_SPLIT)
"""The names of the test sets in which each family is scored on its 14 views."""


class EvaluationManifest(Manifest):
    """The manifest of `bench evaluate`."""

    KIND: ClassVar[str] = "benchmark evaluation"

    label: str
    seed: int
    sizes: dict[str, int]
    """The number of families in each test set."""
    model: ScorerDescription | None = None
    """None until the evaluation is finished."""

    @property
    def training(self) -> dict[str, Any]:
        """The training configuration of the evaluated adapter. Empty if there is none."""
        if isinstance(self.model, LanguageModelDescription) and self.model.training:
            return self.model.training
        return {}

    @property
    def is_fresh(self) -> bool:
        """Whether the test sets are the second, disjoint draw of appendix G."""
        return all(split.startswith("fresh-") for split in self.sizes)

    def infer_table_files(self, directory: Path) -> list[str]:
        """Return the Parquet and CSV files of an earlier release, whose manifest lists none."""
        names = [SCORES_TABLE, LOOP_TABLE]
        if self._has_readings(directory):
            names.append(READINGS_TABLE)
        paths = [path for name in names for path in list_table_files(directory, f"{name}.parquet")]
        return [*paths, "metrics.csv"]

    def find_missing_rows(self, directory: Path) -> list[str]:
        """Describe each table in `directory` that does not cover the families of `sizes`."""
        expected_counts = {SCORES_TABLE: self.sizes}
        if self._has_readings(directory):
            expected_counts[READINGS_TABLE] = {
                split: size for split, size in self.sizes.items() if not split.endswith("recursive")
            }
        problems = []
        for name, sizes in expected_counts.items():
            rows = pd.read_parquet(directory / f"{name}.parquet")
            if rows.duplicated().any():
                problems.append(f"{name}.parquet has duplicate rows")
            counts = rows.groupby("set")["family"].nunique()
            problems += [
                f"{name}.parquet has {counts.get(split, 0)} families of {split}, expected {size}"
                for split, size in sizes.items()
                if counts.get(split, 0) != size
            ]
        runs = pd.read_parquet(directory / f"{LOOP_TABLE}.parquet", columns=["run"])["run"]
        run_count = len(LOOP_INITIAL_TRUSTS) * get_loop_family_count(self.sizes)
        if sorted(runs) != list(range(run_count)):
            problems.append(f"{LOOP_TABLE}.parquet does not hold runs 0 to {run_count - 1}")
        return problems

    def _has_readings(self, directory: Path) -> bool:
        is_reader = getattr(self.model, "readout", None) == READER_READOUT
        return is_reader or (directory / f"{READINGS_TABLE}.parquet").exists()


def get_loop_family_count(sizes: dict[str, int]) -> int:
    """Return the number of families in the closed loop, given the `sizes` of the test sets."""
    return min(_MAX_LOOP_FAMILY_COUNT, *sizes.values())


class Evaluation(StudyDirectory[EvaluationManifest]):
    """The results of `bench evaluate`. Each table is read or computed on first access.

    Parameters
    ----------
    directory
        The evaluation's output directory.
    manifest
        Its manifest.
    """

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scorer's and the exact log odds, with a row for each view of each family."""
        return pd.read_parquet(self.get_path(f"{SCORES_TABLE}.parquet"))

    @cached_property
    def sets(self) -> dict[str, pd.DataFrame]:
        """The metrics of each test set, with a row for each family, or for each run of `loop`."""
        return _compute_set_metrics(self.scores, self._read_loop_metrics())

    @cached_property
    def no_evidence_sets(self) -> dict[str, pd.DataFrame]:
        """The tables of `sets` for a scorer that ignores every report and returns the prior."""
        scores = build_no_evidence_scores(self.scores, self.manifest.seed)
        loop_metrics = compute_no_evidence_loop_metrics(self.sets["loop"], scores)
        return _compute_set_metrics(scores, loop_metrics)

    @cached_property
    def reading(self) -> pd.DataFrame | None:
        """A reader's `reports`, `misread` and `accuracy` for each `set`. None for other scorers."""
        path = self.get_path(f"{READINGS_TABLE}.parquet")
        if not path.exists():
            return None
        readings = pd.read_parquet(path)
        readings = readings.assign(reports=1, misread=readings["declared"] != readings["read"])
        set_names = readings["set"].str.removeprefix("fresh-")
        counts = readings.groupby(set_names, sort=False)[["reports", "misread"]].sum()
        counts.loc[POOLED_SET] = counts.loc[list(SHIFT_SUPPORTS)].sum()
        return counts.assign(accuracy=1 - counts["misread"] / counts["reports"]).reset_index()

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The pooled metrics, in the columns `set`, `metric`, `value` and `families`.

        `no_evidence` is the value of a scorer that ignores every report and returns the prior.
        `worse_than_no_evidence` is True for an error that is larger than that scorer's.
        """
        tables = []
        for set_name in self.sets:
            sums = self.compute_metric_sums(set_name)
            columns = {
                "set": set_name,
                "metric": list(sums.metrics),
                "value": sums.pool_units(),
                "families": len(sums.units),
                "no_evidence": self.compute_no_evidence_sums(set_name).pool_units(),
            }
            tables.append(pd.DataFrame(columns))
        metrics = pd.concat(tables, ignore_index=True)
        return metrics.assign(worse_than_no_evidence=is_worse_than_no_evidence(metrics, "value"))

    def compute_metric_sums(self, set_name: str) -> MetricSums:
        """Return the per-family sums of all metrics of the test set `set_name`, a key of `sets`."""
        return _sum_by_family(self.sets[set_name])

    def compute_no_evidence_sums(self, set_name: str) -> MetricSums:
        """Return the result of `compute_metric_sums` for the no-evidence scorer."""
        return _sum_by_family(self.no_evidence_sets[set_name])

    def estimate_no_evidence_differences(self, set_name: str) -> dict[str, float]:
        """Estimate each metric minus that of the no-evidence scorer, paired by family.

        Parameters
        ----------
        set_name
            A key of `sets`.

        Returns
        -------
        dict
            The difference NAME, and its 95% interval NAME_low to NAME_high, for each metric.
        """
        sums = [self.compute_metric_sums(set_name), self.compute_no_evidence_sums(set_name)]
        estimates = compute_estimates(sums, [(0, 1)])
        return {column: estimates[column].item() for column in estimates.columns}

    def _read_loop_metrics(self) -> pd.DataFrame:
        runs = pd.read_parquet(self.get_path(f"{LOOP_TABLE}.parquet"))
        runs = runs.sort_values("run", ignore_index=True)
        # An evaluation by an earlier release may lack a column, which `reindex` fills with NaN.
        metrics = runs.reindex(columns=[*LOOP_METRICS, "update_weight", "outside_training"])
        return runs[["family"]].join(metrics).assign(stratum="loop")


def _sum_by_family(table: pd.DataFrame) -> MetricSums:
    metrics = {name: metric for name, metric in METRICS.items() if name in table}
    return MetricSums.from_table(table, metrics, "family")


def _compute_set_metrics(
    scores: pd.DataFrame, loop_metrics: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Return the tables of `Evaluation.sets` for one scorer's `scores` and `loop_metrics`."""
    tables = {"loop": loop_metrics}
    for split, set_scores in scores.groupby("set", sort=False):
        set_name = str(split).removeprefix("fresh-")
        tables[set_name] = _compute_family_metrics(set_name, set_scores)
    tables[POOLED_SET] = pd.concat([tables[name] for name in SHIFT_SUPPORTS], ignore_index=True)
    return {name: tables[name] for name in (*STATIC_SETS, "recursive", "loop") if name in tables}


def _compute_family_metrics(set_name: str, scores: pd.DataFrame) -> pd.DataFrame:
    if set_name == "recursive":
        metrics = compute_recursive_metrics(scores)
    else:
        metrics = compute_static_metrics(scores)
    outside_fraction = scores["outside_training"].astype("Float64").groupby(scores["family"]).mean()
    return metrics.assign(outside_training=outside_fraction, stratum=set_name).reset_index()


def read_evaluation(directory: str | Path) -> Evaluation:
    """Open the results of `bench evaluate`.

    Parameters
    ----------
    directory
        The evaluation's output directory.

    Returns
    -------
    Evaluation
        The stored results.

    Raises
    ------
    InputError
        If `directory` does not hold a finished evaluation, or one of its tables is damaged.
    """
    manifest = read_manifest(Path(directory), EvaluationManifest)
    check_tables(Path(directory), manifest)
    return Evaluation(Path(directory), manifest)
