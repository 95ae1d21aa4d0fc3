"""Compare two methods over paired seeds: effects, intervals and the criterion of section 4."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from relayloop.bench.metrics.bootstrap import bootstrap_crossed_effects, compute_percentile_interval
from relayloop.bench.metrics.definitions import FloatArray
from relayloop.bench.metrics.evaluation import (
    POOLED_SET,
    Evaluation,
    EvaluationManifest,
    read_evaluation,
)
from relayloop.bench.metrics.no_evidence import is_worse_than_no_evidence
from relayloop.common.errors import InputError
from relayloop.common.manifest import Manifest, read_manifest
from relayloop.common.stored_tables import find_damaged_csv_files, format_problems

KL_MARGIN = 0.02
"""The non-inferiority margin: the largest effect on `supervised_kl` that passes, in nats."""
MAX_REPLICATES = 1_000_000

PRIMARY_ENDPOINTS = (
    (POOLED_SET, "update_rmse"),
    ("recursive", "drift_8"),
    (POOLED_SET, "supervised_kl"),
)
"""The test set and the metric of each primary endpoint."""
COMPONENT_ENDPOINTS = (*PRIMARY_ENDPOINTS, (POOLED_SET, "order_gap"))
"""The endpoints by which the components of the training loss are compared."""
SELECTIVITY_METRICS = (
    "relay_drift",
    "copy_drift",
    "new_root_rmse",
    "matched_new_rmse",
    "copy_new_rmse",
    "copy_new_slope",
)
"""The metrics that show whether a scorer ignores copies but responds to new roots."""
AGENT_COLUMNS = ("baseline", "method")
"""The columns with the values of the two compared methods, in the order of `Comparison.names`."""


class ComparisonManifest(Manifest):
    """The manifest of `bench compare`."""

    KIND: ClassVar[str] = "comparison"

    names: tuple[str, str]
    replicates: int
    criteria: dict[str, bool]
    t_criteria: dict[str, bool] | None = None
    """The criteria by the t interval over seeds. None with one seed."""
    verdict: str
    evaluations: list[EvaluationManifest]

    def infer_table_files(self, directory: Path) -> list[str]:
        """Return the files that `read_comparison` reads, which are the same in every release."""
        return ["effects.csv", "by-seed.csv"]


@dataclass(frozen=True)
class Comparison:
    """The effects of a method relative to a baseline. An effect is method minus baseline.

    Parameters
    ----------
    names
        The names of the baseline and of the method.
    effects
        A row for each `set` and `metric`, with the means over seeds `baseline`, `method` and
        `effect`. The effect's 95% interval is `low` to `high` by the paper's crossed bootstrap,
        and `t_low` to `t_high` by Student's t over seeds, which is NaN with one seed.
        `no_evidence` is the value of a scorer that ignores every report and returns the prior.
        `baseline_worse_than_no_evidence` and `method_worse_than_no_evidence` are True for an
        error that is larger than that scorer's.
    by_seed
        A row for each `set`, `metric` and `seed`, with the same columns except the intervals.
    replicates
        The number of bootstrap replicates.
    evaluations
        The manifests of the baseline's evaluations, then those of the method's.
    """

    names: tuple[str, str]
    effects: pd.DataFrame
    by_seed: pd.DataFrame
    replicates: int
    evaluations: list[EvaluationManifest]

    @property
    def seed_count(self) -> int:
        """The number of paired training seeds."""
        return self.by_seed["seed"].nunique()

    @property
    def criteria(self) -> dict[str, bool]:
        """Whether each primary endpoint passes, in every seed and by the crossed bootstrap."""
        return self._check_criteria("high")

    @property
    def t_criteria(self) -> dict[str, bool] | None:
        """`criteria` with the t interval instead of the bootstrap's. None with one seed."""
        if self.seed_count == 1:
            return None
        return self._check_criteria("t_high")

    @property
    def passed(self) -> bool:
        """Whether the paper's conjunctive criterion holds: all of `criteria` are True."""
        return all(self.criteria.values())

    @property
    def t_passed(self) -> bool | None:
        """Whether all of `t_criteria` are True. None with one seed."""
        criteria = self.t_criteria
        return None if criteria is None else all(criteria.values())

    @property
    def verdict(self) -> str:
        """Sentences that state whether the criterion holds by each interval, and what fails."""
        baseline, method = self.names
        result = _describe_criteria(self.criteria, "the paper's crossed bootstrap")
        text = f"Against {baseline}, {method} {result}."
        if self.t_criteria is None:
            return (
                f"{text} With one seed, the intervals cover the choice of test families, and not "
                "the variation between training runs. A t interval needs at least 2 seeds."
            )
        t_result = _describe_criteria(self.t_criteria, f"a t interval over {self.seed_count} seeds")
        return f"{text} It {t_result}."

    def _check_criteria(self, upper_end_column: str) -> dict[str, bool]:
        """Test each primary endpoint's effect in every seed, and in `upper_end_column`."""
        upper_ends = self.effects.set_index(["set", "metric"])[upper_end_column]
        worst_effects = self.by_seed.groupby(["set", "metric"])["effect"].max()
        criteria = {}
        for set_name, metric in PRIMARY_ENDPOINTS:
            # Unlike `max`, `np.max` propagates NaN, which then fails the criterion.
            bound = float(np.max([upper_ends[set_name, metric], worst_effects[set_name, metric]]))
            if metric == "supervised_kl":
                criteria[metric] = bound <= KL_MARGIN
            else:
                criteria[metric] = bound < 0
        return criteria


def _describe_criteria(criteria: dict[str, bool], interval_name: str) -> str:
    failed_metrics = [metric for metric, passed in criteria.items() if not passed]
    if not failed_metrics:
        return f"meets the conjunctive criterion by {interval_name}"
    listing = " and ".join(failed_metrics)
    return f"does not meet the conjunctive criterion by {interval_name}: it fails on {listing}"


def compute_t_interval(values: FloatArray) -> tuple[float, float]:
    """Return Student's 95% interval for the mean of `values`, or NaN if there is only one.

    >>> [round(bound, 3) for bound in compute_t_interval(np.array([1.0, 2.0, 3.0]))]
    [-0.484, 4.484]
    """
    count = len(values)
    if count < 2:
        return np.nan, np.nan
    half_width = stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count)
    return float(values.mean() - half_width), float(values.mean() + half_width)


def compare(
    baseline: Sequence[str | Path],
    method: Sequence[str | Path],
    *,
    names: tuple[str, str] | None = None,
    replicates: int = 10_000,
) -> Comparison:
    """Compare a method with a baseline on the test sets that all their evaluations have.

    Parameters
    ----------
    baseline, method
        The directories of the evaluations, one for each training seed. They are paired by their
        adapters' training seeds if all have one, and otherwise in the order given.
    names
        The names of the baseline and of the method. By default, their objectives or labels.
    replicates
        The number of bootstrap replicates, from 1 to 1,000,000.

    Returns
    -------
    Comparison
        The effects, their intervals and the verdict.

    Raises
    ------
    InputError
        If a directory holds no finished evaluation, the evaluations cannot be paired or scored
        different families, or `replicates` is out of range.
    """
    if len(baseline) != len(method) or not baseline:
        raise InputError(
            "give one evaluation of the baseline and one of the method for each seed, "
            f"got {len(baseline)} and {len(method)}"
        )
    if not 1 <= replicates <= MAX_REPLICATES:
        raise InputError(f"replicates must be 1 to {MAX_REPLICATES:,}, got {replicates}")
    pairs = _pair_by_seed(list(map(read_evaluation, baseline)), list(map(read_evaluation, method)))
    evaluations = [*pairs.baseline, *pairs.method]
    effect_tables = []
    seed_tables = []
    for set_name in evaluations[0].sets:
        if all(set_name in evaluation.sets for evaluation in evaluations):
            _check_same_families(evaluations, set_name)
            effects, by_seed = _compare_on_set(pairs, set_name, replicates)
            effect_tables.append(effects)
            seed_tables.append(by_seed)
    by_seed = pd.concat(seed_tables, ignore_index=True)
    effects = _add_t_intervals(pd.concat(effect_tables, ignore_index=True), by_seed)
    no_evidence = evaluations[0].metrics.set_index(["set", "metric"])["no_evidence"]
    return Comparison(
        names=names or _choose_names(pairs.baseline[0].manifest, pairs.method[0].manifest),
        effects=_add_no_evidence_flags(effects.join(no_evidence, on=["set", "metric"])),
        by_seed=_add_no_evidence_flags(by_seed.join(no_evidence, on=["set", "metric"])),
        replicates=replicates,
        evaluations=[evaluation.manifest for evaluation in evaluations],
    )


def read_comparison(directory: str | Path) -> Comparison:
    """Read the output of `bench compare` in `directory`. Raise `InputError` unless intact."""
    manifest = read_manifest(Path(directory), ComparisonManifest)
    if problems := find_damaged_csv_files(Path(directory), manifest):
        raise InputError(format_problems(Path(directory), problems))
    effects = pd.read_csv(Path(directory, "effects.csv"))
    by_seed = pd.read_csv(Path(directory, "by-seed.csv"))
    if "t_low" not in effects:  # releases before 0.4.0 stored neither this nor `no_evidence`
        effects = _add_t_intervals(effects, by_seed)
        effects = _add_no_evidence_flags(effects.assign(no_evidence=np.nan))
        by_seed = _add_no_evidence_flags(by_seed.assign(no_evidence=np.nan))
    return Comparison(manifest.names, effects, by_seed, manifest.replicates, manifest.evaluations)


@dataclass(frozen=True)
class _PairedEvaluations:
    """Three lists of equal length, with one entry for each training seed."""

    seeds: list[int]
    baseline: list[Evaluation]
    method: list[Evaluation]


def _pair_by_seed(baseline: list[Evaluation], method: list[Evaluation]) -> _PairedEvaluations:
    """Pair by the adapters' training seeds if all have one, and otherwise in the order given."""
    _check_one_method(baseline)
    _check_one_method(method)
    if len(baseline) == 1:
        return _PairedEvaluations([baseline[0].manifest.training.get("seed", 0)], baseline, method)
    if not all(evaluation.manifest.training for evaluation in [*baseline, *method]):
        return _PairedEvaluations(list(range(len(baseline))), baseline, method)
    baseline = sorted(baseline, key=_get_training_seed)
    method = sorted(method, key=_get_training_seed)
    baseline_seeds = list(map(_get_training_seed, baseline))
    method_seeds = list(map(_get_training_seed, method))
    if baseline_seeds != method_seeds or len(set(baseline_seeds)) < len(baseline_seeds):
        raise InputError(
            f"the training seeds {baseline_seeds} and {method_seeds} do not pair one to one"
        )
    return _PairedEvaluations(baseline_seeds, baseline, method)


def _get_training_seed(evaluation: Evaluation) -> int:
    seed: int = evaluation.manifest.training["seed"]
    return seed


def _check_one_method(evaluations: list[Evaluation]) -> None:
    """Raise `InputError` unless `evaluations` are distinct and have one training objective."""
    manifests = [evaluation.manifest for evaluation in evaluations]
    if len({manifest.study for manifest in manifests}) < len(manifests):
        raise InputError("one method has the same evaluation twice; give each seed once")
    objectives = [manifest.training.get("objective") for manifest in manifests]
    if len(set(objectives)) > 1:
        raise InputError(
            f"one method's evaluations come from different training objectives, got {objectives}; "
            "list all of the baseline's evaluations, then all of the method's"
        )


def _check_same_families(evaluations: list[Evaluation], set_name: str) -> None:
    first, *others = evaluations
    for other in others:
        if not other.sets[set_name]["family"].equals(first.sets[set_name]["family"]):
            raise InputError(
                f"{other.directory} and {first.directory} scored different families; "
                "evaluate both with the same --seed, --quick and --fresh"
            )


def _compare_on_set(
    pairs: _PairedEvaluations, set_name: str, replicate_count: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rows of `Comparison.effects` and of `Comparison.by_seed` for one test set."""
    baseline_sums = [evaluation.compute_metric_sums(set_name) for evaluation in pairs.baseline]
    method_sums = [evaluation.compute_metric_sums(set_name) for evaluation in pairs.method]
    strata = pairs.baseline[0].sets[set_name].groupby("stratum", sort=False)
    stratum_sizes = strata["family"].nunique().tolist()
    low, high = compute_percentile_interval(
        bootstrap_crossed_effects(baseline_sums, method_sums, stratum_sizes, replicate_count)
    )
    baseline_values = [sums.pool_units() for sums in baseline_sums]
    method_values = [sums.pool_units() for sums in method_sums]
    keys = pd.DataFrame({"set": set_name, "metric": list(baseline_sums[0].metrics)})
    seed_tables = [
        _add_effect_columns(keys.assign(seed=seed), baseline, method)
        for seed, baseline, method in zip(pairs.seeds, baseline_values, method_values, strict=True)
    ]
    effects = _add_effect_columns(
        keys, np.mean(baseline_values, axis=0), np.mean(method_values, axis=0)
    )
    return effects.assign(low=low, high=high), pd.concat(seed_tables)


def _add_effect_columns(
    table: pd.DataFrame, baseline: FloatArray, method: FloatArray
) -> pd.DataFrame:
    return table.assign(baseline=baseline, method=method, effect=method - baseline)


def _add_t_intervals(effects: pd.DataFrame, by_seed: pd.DataFrame) -> pd.DataFrame:
    seed_effects = by_seed.pivot(index=["set", "metric"], columns="seed", values="effect")
    bounds = pd.DataFrame(
        [compute_t_interval(values) for values in seed_effects.to_numpy()],
        index=seed_effects.index,
        columns=["t_low", "t_high"],
    )
    return effects.join(bounds, on=["set", "metric"])


def _add_no_evidence_flags(table: pd.DataFrame) -> pd.DataFrame:
    flags = {
        f"{column}_worse_than_no_evidence": is_worse_than_no_evidence(table, column)
        for column in AGENT_COLUMNS
    }
    return table.assign(**flags)


def _choose_names(baseline: EvaluationManifest, method: EvaluationManifest) -> tuple[str, str]:
    """Return the training objectives if they differ, else the labels if they do, else defaults."""
    objectives = (baseline.training.get("objective"), method.training.get("objective"))
    labels = (baseline.label, method.label)
    for baseline_name, method_name in (objectives, labels):
        if baseline_name and method_name and baseline_name != method_name:
            return baseline_name, method_name
    return "baseline", "method"
