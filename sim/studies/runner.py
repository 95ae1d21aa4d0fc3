"""Run or resume a study, and write its results directory."""

import json
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from relayloop.bench.metrics.definitions import LOOP_METRICS
from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.scorer_description import ScorerDescription
from relayloop.common.csv_writer import write_csv
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.stored_tables import record_csv_sizes, write_table
from relayloop.common.study_directory import choose_output_directory
from relayloop.execution.job import ExecutionOptions
from relayloop.execution.scheduler import run_job
from relayloop.sim.results.columns import TABLE_NAMES
from relayloop.sim.results.manifest import SimulationManifest
from relayloop.sim.results.reader import Results
from relayloop.sim.scenario.loader import ScenarioSource
from relayloop.sim.scenario.schema import Scenario
from relayloop.sim.studies.estimate import estimate
from relayloop.sim.studies.job import StudyJob
from relayloop.sim.studies.study import load_study
from relayloop.sim.studies.summary import summarize_study

_DEFAULT_NETWORK_ENDPOINTS = (
    "excess_confidence",
    "own_error",
    "reports_per_root",
    "accuracy",
    "brier",
    "threshold_errors",
)


class RunsFailed(InputError):
    """Some runs failed. The others finished, and the attribute `results` holds them all."""

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results


def run(
    scenario: ScenarioSource,
    values: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    ray: str | bool | None = None,
    shard: str | None = None,
    cache: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> Results:
    """Run all conditions of a scenario. The same call resumes a stopped study, or repairs one.

    Parameters
    ----------
    scenario
        A TOML file, the name of a shipped scenario, a dictionary or a `Scenario`.
    values
        Overrides by dotted key, as for `load_study`.
    out
        The output directory. By default `results/NAME`, or `results/NAME-HASH` if that holds
        another study.
    workers
        The number of worker processes or Ray actors.
    ray
        A Ray cluster's address, or True for a private cluster on this machine.
    shard
        "I/N", to run every N-th task.
    cache
        Whether language models use the score cache on disk.
    progress
        Called with a stage name, the completed units and the total units.

    Returns
    -------
    Results
        The stored tables. With `shard`, they are unfinished until all shards have run.

    Raises
    ------
    RunsFailed
        If some runs raised an error. The others are stored.
    InputError
        If the scenario is invalid or `out` holds another study or one of its files.
    """
    execution = ExecutionOptions(workers, ray, shard, cache)
    study = load_study(scenario, values)
    job = StudyJob(study)
    with prefix_errors(scenario if isinstance(scenario, str | Path) else study.name):
        for warning in estimate(study, is_remote=bool(ray) and ray not in (True, "local")).warnings:
            warnings.warn(warning, stacklevel=2)
        manifest = _create_manifest(job)
    directory = Path(out) if out else choose_output_directory(Path("results", study.name), manifest)
    finalize = partial(_write_summary, job, directory)
    results = Results(directory, run_job(job, directory, manifest, execution, progress, finalize))
    if results.finished and results.manifest.failed:
        first = results.failures.iloc[0]
        raise RunsFailed(
            f"{results.manifest.failed:,} of {study.run_count:,} runs failed, and "
            f"{directory / 'runs.parquet'} has each `error`. Run {first['run']}: {first['error']}",
            results,
        )
    return results


def _write_summary(
    job: StudyJob,
    directory: Path,
    manifest: SimulationManifest,
    scorer_descriptions: list[ScorerDescription],
) -> SimulationManifest:
    """Write the summary tables, and return the final manifest."""
    conditions = job.condition_table.to_pandas()
    tables = summarize_study(
        Results(directory, manifest), conditions, job.study.design, job.study.contrasts
    )
    row_counts = dict(manifest.row_counts)
    for name, table in tables.items():
        path = f"{name}.parquet"
        write_table(directory, manifest, path, pa.Table.from_pandas(table, preserve_index=False))
        row_counts[path] = len(table)
        write_csv(table, directory / f"{name}.csv")
    manifest = record_csv_sizes(directory, manifest, [f"{name}.csv" for name in tables])
    updates: dict[str, Any] = {"models": scorer_descriptions, "row_counts": row_counts}
    if manifest.failed == job.study.run_count:
        parquet_files = [f"{name}.parquet" for name in (*TABLE_NAMES, *tables)]
        updates["disposable"] = parquet_files + list(manifest.csv_sizes)
    return manifest.model_copy(update=updates)


def _create_manifest(job: StudyJob) -> SimulationManifest:
    study = job.study
    resolved_tables = [condition.compiled.to_resolved_table() for condition in study.conditions]
    # The resolved tables identify the models, without the keys that may change between resumes.
    explicit_tables = [
        json.dumps(condition.compiled.to_explicit_table(exclude={"models"}), sort_keys=True)
        for condition in study.conditions
    ]
    first_scenario = study.conditions[0].scenario
    has_several_families = any(other.scenario.world.family_count > 1 for other in study.conditions)
    return SimulationManifest.from_identity(
        [resolved_tables, explicit_tables, study.sweep, job.compute_input_digests(), PROMPT_FORMAT],
        name=study.name,
        scenario=resolved_tables[0] | {"sweep": study.sweep},
        written=study.table,
        factors={factor.name: len(factor.levels) for factor in study.design.factors},
        show=_select_shown_endpoints(first_scenario),
        unit="family" if has_several_families else "replicate",
        headline=study.headline,
        question=study.question,
        run_count=study.run_count,
        prompt_format=PROMPT_FORMAT,
    )


def _select_shown_endpoints(scenario: Scenario) -> list[str]:
    names = list(scenario.show or (_DEFAULT_NETWORK_ENDPOINTS if scenario.cast else LOOP_METRICS))
    if not scenario.show:
        names += scenario.endpoints
    if scenario.headline:
        names.append(scenario.headline.endpoint)
    if "feedback_drift" in names and scenario.cast:  # in the paper's loop the two are equal
        names.append("repetition_drift")
    if {"feedback_drift", "repetition_drift"} & set(
        names
    ):  # a model that ignores all evidence would also have no drift
        names += ["update_slope", "initial_mae"]
    return list(dict.fromkeys(names))
