"""Evaluate a scorer on the static sets, the recursive relays and the closed loop."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from relayloop.bench.families.splits import DATA_SEED, SPLITS, draw_family
from relayloop.bench.families.supports import BEYOND_SPLIT, SHIFT_SUPPORTS
from relayloop.bench.metrics.evaluation import (
    LOOP_INITIAL_TRUSTS,
    LOOP_TABLE,
    READER_READOUT,
    READINGS_TABLE,
    SCORES_TABLE,
    Evaluation,
    EvaluationManifest,
    get_loop_family_count,
)
from relayloop.bench.metrics.scoring import (
    score_readings,
    score_recursive_chains,
    score_static_views,
)
from relayloop.bench.prompts.reading import ReportReader
from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.scorer import Scorer
from relayloop.bench.scorer_description import ScorerDescription, describe_scorer
from relayloop.common.csv_writer import write_csv
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.stored_tables import record_csv_sizes
from relayloop.common.study_directory import choose_output_directory
from relayloop.execution.job import ExecutionOptions, Tables, Task, TaskProgressCallback
from relayloop.execution.scheduler import run_job
from relayloop.models.loading import load_scorers
from relayloop.models.resolution import compute_model_digests, create_model_spec
from relayloop.sim.studies.job import StudyJob
from relayloop.sim.studies.study import load_study

_QUICK_FAMILY_COUNT = 8
_FAMILIES_PER_TASK = 16


@dataclass(frozen=True)
class _EvaluationJob:
    set_sizes: dict[str, int]
    seed: int
    loop_job: StudyJob

    def plan_tasks(self) -> list[Task]:
        loop_tasks = [
            replace(task, primary_table=LOOP_TABLE, detail_tables=())
            for task in self.loop_job.plan_tasks()
        ]
        [spec] = loop_tasks[0].specs.values()
        static_tables = (READINGS_TABLE,) if spec.readout == READER_READOUT else ()
        set_tasks = [
            Task(
                name=f"{set_index}-{split}-{start:04}",
                primary_table=SCORES_TABLE,
                stage="Scoring sets",
                size=1,
                specs=loop_tasks[0].specs,
                payload=(split, range(start, min(start + _FAMILIES_PER_TASK, size))),
                detail_tables=() if split.endswith("recursive") else static_tables,
            )
            for set_index, (split, size) in enumerate(self.set_sizes.items())
            for start in range(0, size, _FAMILIES_PER_TASK)
        ]
        return set_tasks + loop_tasks

    def compute_input_digests(self) -> object:
        return self.loop_job.compute_input_digests()

    def run_task(
        self, task: Task, scorers: Mapping[str, Scorer], progress: TaskProgressCallback
    ) -> Tables:
        if task.primary_table == LOOP_TABLE:
            return {LOOP_TABLE: _build_loop_table(self.loop_job.run_task(task, scorers, progress))}
        split, family_indices = task.payload
        [scorer] = scorers.values()
        families = [draw_family(split, index, self.seed) for index in family_indices]
        if split.endswith("recursive"):
            frames = {SCORES_TABLE: score_recursive_chains(scorer, families)}
        else:
            frames = {SCORES_TABLE: score_static_views(scorer, families)}
            if isinstance(scorer, ReportReader):
                frames[READINGS_TABLE] = score_readings(scorer, families)
        return {
            name: pa.Table.from_pandas(frame, preserve_index=False)
            for name, frame in frames.items()
        }


def _build_loop_table(tables: Tables) -> pa.Table:
    """Add each run's log odds by round. A failed run raises, since it would bias the metrics."""
    runs = tables["runs"]
    if errors := runs["error"].drop_null().to_pylist():
        raise InputError(errors[0])
    log_odds = tables["beliefs"].to_pandas().groupby("run")["log_odds"].agg(list)
    return runs.append_column("log_odds", pa.array(log_odds[runs["run"].to_numpy()].tolist()))


def get_set_sizes(quick: bool, beyond: bool = False, fresh: bool = False) -> dict[str, int]:
    """Return the number of families in each test set, for the options of `evaluate`."""
    splits = ["iid", *SHIFT_SUPPORTS, "recursive"]
    if beyond:
        splits.append(BEYOND_SPLIT)
    if fresh:
        splits = [f"fresh-{split}" for split in splits]
    return {split: _QUICK_FAMILY_COUNT if quick else SPLITS[split].size for split in splits}


def evaluate(
    model: str | Path | None = None,
    *,
    out: str | Path | None = None,
    quick: bool = False,
    fresh: bool = False,
    beyond: bool = False,
    seed: int = DATA_SEED,
    workers: int | None = None,
    ray: str | bool | None = None,
    shard: str | None = None,
    cache: bool = True,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Evaluation:
    """Score every test set and the closed loop, or resume doing so.

    Parameters
    ----------
    model
        A rule, a `module:name`, a hub id, a directory or a served model's name.
    out
        The output directory. By default `results/bench-LABEL`.
    quick
        Use only the first 8 families of each set.
    fresh
        Use the second, disjoint test sets of appendix G.
    beyond
        Add a set with extreme priors and long calibration records.
    seed
        The seed of the families.
    workers, ray, shard, cache, progress
        As in `run`.
    **options
        The keys of a `[models.NAME]` table, such as `adapter`.

    Returns
    -------
    Evaluation
        The stored scores and their metrics.

    Raises
    ------
    InputError
        If an argument is invalid, `out` holds another study, or a prompt has no usable score.
    """
    execution = ExecutionOptions(workers, ray, shard, cache)
    spec = create_model_spec(model, **options)
    sizes = get_set_sizes(quick, beyond, fresh)
    model_keys = {key: value for key, value in spec.identity.items() if key != "memory_mib"}
    manifest = EvaluationManifest.from_identity(
        [model_keys, compute_model_digests(spec), sizes, seed, PROMPT_FORMAT],
        label=spec.label,
        seed=seed,
        sizes=sizes,
    )
    default_directory = Path("results", f"bench-{spec.label}")
    directory = Path(out) if out else choose_output_directory(default_directory, manifest)
    loop_scenario = {
        "seed": seed,
        "world": {
            "families": "fresh-recursive" if fresh else "recursive",
            "count": get_loop_family_count(sizes),
        },
        "models": {spec.label: spec},
        "sweep": {"trust.initial": list(LOOP_INITIAL_TRUSTS)},
    }
    job = _EvaluationJob(sizes, seed, StudyJob(load_study(loop_scenario)))

    def finalize_evaluation(
        manifest: EvaluationManifest, descriptions: list[ScorerDescription]
    ) -> EvaluationManifest:
        if not descriptions:  # release 0.1.0 stored none with its parts
            scorer = load_scorers({spec.label: spec}, cache)[spec.label]
            descriptions = [describe_scorer(scorer, spec.label)]
        manifest = manifest.model_copy(update={"model": descriptions[0]})
        write_csv(Evaluation(directory, manifest).metrics, directory / "metrics.csv")
        return record_csv_sizes(directory, manifest, ["metrics.csv"])

    manifest = run_job(job, directory, manifest, execution, progress, finalize_evaluation)
    return Evaluation(directory, manifest)
