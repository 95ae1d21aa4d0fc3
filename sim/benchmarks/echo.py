"""Run the echo study on a language model, a rule or a user's pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relayloop.bench.echo.analysis import EchoManifest, EchoStudy
from relayloop.bench.echo.matched_sets import MAX_ECHOES, SETS_VERSION, Case, generate_cases
from relayloop.bench.families.splits import DATA_SEED
from relayloop.bench.metrics.bootstrap import MIN_UNIT_COUNT
from relayloop.bench.scorer import Score, Scorer, check_finite, try_score_transcripts
from relayloop.bench.scorer_description import ScorerDescription
from relayloop.bench.weighting.analysis import REPLIES_TABLE
from relayloop.common.csv_writer import write_csv
from relayloop.common.errors import InputError
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.stored_tables import record_csv_sizes
from relayloop.common.study_directory import choose_output_directory
from relayloop.execution.job import ExecutionOptions, Tables, Task, TaskProgressCallback
from relayloop.execution.scheduler import run_job
from relayloop.models.adapters.card import is_bundled
from relayloop.models.pipeline import Pipeline, PipelineFunction
from relayloop.models.readouts.instruction import InstructionReadout
from relayloop.models.resolution import compute_model_digests, create_model_spec, is_plugin_name
from relayloop.models.spec import ModelSpec
from relayloop.sim.benchmarks.replies import Row, build_reply_table, serialize_score

MAX_SETS = 1200
_DEFAULT_SETS = 60  # each of 12 topics with each of 5 contrary counts
_QUICK_SETS = 12


@dataclass(frozen=True)
class _EchoJob:
    system: ModelSpec | Pipeline
    set_count: int
    echo_count: int
    seed: int

    def plan_tasks(self) -> list[Task]:
        specs = {self.system.label: self.system} if isinstance(self.system, ModelSpec) else {}
        return [
            Task(
                name=f"part-{set_index:05}",
                primary_table=REPLIES_TABLE,
                stage="Matched sets",
                size=1,
                specs=specs,
                payload=set_index,
            )
            for set_index in range(self.set_count)
        ]

    def compute_input_digests(self) -> object:
        if isinstance(self.system, Pipeline):
            return self.system.compute_digests()
        return compute_model_digests(self.system)

    def run_task(
        self, task: Task, scorers: Mapping[str, Scorer], progress: TaskProgressCallback
    ) -> Tables:
        cases = list(generate_cases(task.payload, self.echo_count, self.seed))
        rows = list(map(_build_row, cases, self._score_cases(cases, scorers)))
        return {REPLIES_TABLE: build_reply_table(rows)}

    def _score_cases(self, cases: Sequence[Case], scorers: Mapping[str, Scorer]) -> list[Score]:
        if isinstance(self.system, Pipeline):
            return [self.system.score_documents(case.question, case.documents) for case in cases]
        [scorer] = scorers.values()
        if not isinstance(scorer, InstructionReadout):
            return try_score_transcripts(scorer, [case.build_transcript() for case in cases])
        scores = scorer.score_texts([case.render_text() for case in cases])
        check_finite([score.log_odds for score in scores if score.error is None])
        return scores


def _build_row(case: Case, score: Score) -> Row:
    columns = {name: value for name, value in vars(case).items() if name != "reports"}
    return columns | {"documents": case.documents} | serialize_score(score)


def _create_pipeline(
    source: PipelineFunction | str, options: dict[str, Any], execution: ExecutionOptions
) -> Pipeline:
    pipeline = Pipeline(source)
    if options:
        raise InputError(
            f"`{min(options)}` is for language models, not for the pipeline {pipeline.label!r}; "
            "remove it"
        )
    if callable(source) and (execution.ray or (execution.workers or 1) > 1):
        raise InputError(
            f"`workers` and `ray` need a pipeline that they can import; pass {pipeline.label!r} "
            'as the string "module:name"'
        )
    pipeline.check_signature()
    return pipeline


def _create_spec(model: str | Path | None, options: dict[str, Any]) -> ModelSpec:
    """Return the spec of a rule, or of a language model that can score free text."""
    if model is None and "adapter" not in options:
        raise InputError(
            "give --model: a hub id, a directory, a served model's name, or a pipeline as "
            "module:name"
        )
    spec = create_model_spec(model, **options)
    if spec.adapter and is_bundled(spec.adapter):
        raise InputError(
            f"the adapter {spec.adapter!r} scores only relayloop's own prompt format, and the echo "
            "study has free text; test it on relays with `bench evaluate` or `bench weighting`"
        )
    if not issubclass(spec.readout_class, InstructionReadout):
        raise InputError(
            f"readout = {spec.readout!r} needs a transcript with source records, and the echo "
            "study has free text; use answer, choice or stated"
        )
    return spec


def _check_count(name: str, value: int, minimum: int, maximum: int) -> None:
    if not isinstance(value, int) or not minimum <= value <= maximum:
        raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}, got {value!r}")


def measure_echoes(
    model: PipelineFunction | str | Path | None = None,
    *,
    echoes: int = 4,
    sets: int | None = None,
    quick: bool = False,
    seed: int = DATA_SEED,
    out: str | Path | None = None,
    workers: int | None = None,
    ray: str | bool | None = None,
    shard: str | None = None,
    cache: bool = True,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> EchoStudy:
    """Measure how many independent observations an echo is worth to a system, or resume doing so.

    Parameters
    ----------
    model
        A pipeline, as a function or as `module:name`. It takes a question and a list of documents,
        all strings, and returns the probability of YES, a bool, or text that states either.
        Otherwise a hub id, a directory, a served model's name, or a rule such as `naive`.
    echoes
        The number of echoes in a list, from 1 to 8.
    sets
        The number of matched sets. By default 60. Each takes 2 * (`echoes` + 6) replies.
    quick
        Use 12 sets, unless `sets` is given.
    seed
        The seed of the wording and the order of the documents.
    out
        The output directory. By default `results/echo-LABEL`.
    workers, ray, shard, cache, progress
        As in `run`.
    **options
        The keys of a `[models.NAME]` table, such as `url` and `readout`.

    Returns
    -------
    EchoStudy
        The stored replies and their summary.

    Raises
    ------
    InputError
        If an argument is invalid, the model cannot score free text, the pipeline raises or returns
        an invalid value, or `out` holds another study.
    """
    execution = ExecutionOptions(workers, ray, shard, cache)
    if sets is None:
        sets = _QUICK_SETS if quick else _DEFAULT_SETS
    _check_count("sets", sets, MIN_UNIT_COUNT, MAX_SETS)
    _check_count("echoes", echoes, 1, MAX_ECHOES)
    options = {key: value for key, value in options.items() if value is not None}
    system: ModelSpec | Pipeline
    if callable(model) or (isinstance(model, str) and is_plugin_name(model, options)):
        system = _create_pipeline(model, options, execution)
        system_kind, model_keys = "pipeline", None
    else:
        system = _create_spec(model, options)
        system_kind = "language model" if system.is_language_model else "rule"
        model_keys = system.identity
    job = _EchoJob(system, sets, echoes, seed)
    design = {"sets_version": SETS_VERSION, "sets": sets, "echoes": echoes, "seed": seed}
    manifest = EchoManifest.from_identity(
        [model_keys, job.compute_input_digests(), design],
        label=system.label,
        system=system_kind,
        **design,
    )
    default_directory = Path("results", f"echo-{system.label}")
    directory = Path(out) if out else choose_output_directory(default_directory, manifest)

    def finalize_study(
        manifest: EchoManifest, descriptions: list[ScorerDescription]
    ) -> EchoManifest:
        study = EchoStudy(directory, manifest)
        tables = {"summary.csv": study.summary, "changes.csv": study.changes}
        for path, table in tables.items():
            write_csv(table, directory / path)
        manifest = record_csv_sizes(directory, manifest, tables)
        return manifest.model_copy(update={"models": descriptions})

    manifest = run_job(job, directory, manifest, execution, progress, finalize_study)
    return EchoStudy(directory, manifest)
