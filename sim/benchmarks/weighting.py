"""Run the evidence weighting study on a scorer, with each of its readouts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain, groupby, product
from pathlib import Path
from typing import Any

from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.families.splits import DATA_SEED
from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.scorer import Score, Scorer, try_score_transcripts
from relayloop.bench.scorer_description import ScorerDescription
from relayloop.bench.targets import check_cutoff, exact_log_odds
from relayloop.bench.weighting.analysis import (
    DEFAULT_CUTOFF,
    READINGS_TABLE,
    REPLIES_TABLE,
    Weighting,
    WeightingManifest,
)
from relayloop.bench.weighting.grid import (
    GRID_VERSION,
    OBSERVATION_COUNTS,
    RELIABILITIES,
    TOPICS,
    Case,
    generate_cases,
)
from relayloop.bench.weighting.reading import (
    QUESTION_READOUT,
    build_outcome_questions,
    isolate_report,
)
from relayloop.common.csv_writer import write_csv
from relayloop.common.errors import InputError
from relayloop.common.manifest import write_manifest
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.stored_tables import record_csv_sizes
from relayloop.common.study_directory import choose_output_directory, lock_for_writing
from relayloop.execution.job import ExecutionOptions, Tables, Task, TaskProgressCallback
from relayloop.execution.scheduler import run_job
from relayloop.models.loading import create_readout
from relayloop.models.readouts.readout import Readout
from relayloop.models.readouts.registry import READOUTS
from relayloop.models.resolution import (
    check_adapter_readout,
    compute_model_digests,
    create_model_spec,
    find_spec_adapter,
)
from relayloop.models.spec import ModelSpec
from relayloop.sim.benchmarks.replies import Row, build_reply_table, serialize_score

MAX_SHUFFLES = 1000
_DEFAULT_SHUFFLES = 3
_QUICK_MAX_REPORTS = 16


@dataclass(frozen=True)
class _WeightingJob:
    specs: dict[str, ModelSpec]
    """By readout name. They differ in no other key, so only the first is loaded."""
    shuffle_count: int
    max_reports: int
    seed: int
    asks_questions: bool

    @property
    def loaded_spec(self) -> ModelSpec:
        return next(iter(self.specs.values()))

    def plan_tasks(self) -> list[Task]:
        specs = {self.loaded_spec.label: self.loaded_spec}
        tasks = []
        for index, cell in enumerate(product(TOPICS, RELIABILITIES, range(self.shuffle_count))):
            cases = list(generate_cases(*cell, self.max_reports))
            task = Task(
                name=f"part-{index:05}",
                primary_table=REPLIES_TABLE,
                stage="Weighting",
                size=len(cases),
                specs=specs,
                payload=cases,
                detail_tables=(READINGS_TABLE,) if any(map(_is_reading_case, cases)) else (),
            )
            tasks.append(task)
        return tasks

    def compute_input_digests(self) -> object:
        return compute_model_digests(self.loaded_spec)

    def run_task(
        self, task: Task, scorers: Mapping[str, Scorer], progress: TaskProgressCallback
    ) -> Tables:
        [loaded] = scorers.values()
        readouts = dict.fromkeys(self.specs, loaded)
        if isinstance(loaded, Readout):
            readouts = {
                name: create_readout(loaded.model, spec) for name, spec in self.specs.items()
            }
        replies: list[Row] = []
        readings: list[Row] = []
        completed = 0
        # A batch stays in the key-value cache, so later readouts compute only their instructions.
        for _, group in groupby(task.payload, key=lambda case: case.format == "relays"):
            transcripts = {case: case.build_transcript(self.seed) for case in group}
            for name, scorer in readouts.items():
                replies += _score_cases(name, scorer, transcripts)
            readings += _check_reading(readouts, transcripts, self.asks_questions)
            completed += len(transcripts)
            progress(completed)
        tables = {REPLIES_TABLE: replies, READINGS_TABLE: readings}
        return {name: build_reply_table(rows) for name, rows in tables.items() if rows}


def _score_cases(
    readout: str, scorer: Scorer, transcripts: Mapping[Case, Transcript]
) -> Iterator[Row]:
    scores = try_score_transcripts(scorer, list(transcripts.values()))
    for (case, transcript), score in zip(transcripts.items(), scores, strict=True):
        row = {"readout": readout, **asdict(case), "reports": case.reports}
        yield row | {"exact_log_odds": exact_log_odds(transcript)} | serialize_score(score)


def _is_reading_case(case: Case) -> bool:
    return case.format == "listed" and case.shuffle == 0


def _check_reading(
    readouts: Mapping[str, Scorer], transcripts: Mapping[Case, Transcript], asks_questions: bool
) -> Iterator[Row]:
    """Yield a row for each readout and each report of the listed cases in their first order."""
    listed = {case: transcripts[case] for case in filter(_is_reading_case, transcripts)}
    if not listed:
        return
    report_rows = [
        asdict(case) | {"report": number, "outcome": report.observed[0]}
        for case, transcript in listed.items()
        for number, report in enumerate(transcript.reports, 1)
    ]
    # The questions come first, while the listed transcripts are still in the key-value cache.
    question_scores = []
    if asks_questions:
        question_scores = _score_outcome_questions(readouts, list(listed.values()))
    scores_by_readout = {
        name: _score_isolated_reports(scorer, list(listed.values()))
        for name, scorer in readouts.items()
    }
    if question_scores:
        scores_by_readout[QUESTION_READOUT] = question_scores
    for name, scores in scores_by_readout.items():
        for row, score in zip(report_rows, scores, strict=True):
            yield {"readout": name} | row | serialize_score(score)


def _score_outcome_questions(
    readouts: Mapping[str, Scorer], transcripts: Sequence[Transcript]
) -> list[Score]:
    """Ask for each report's outcome. Return no scores if none of `readouts` can take a question."""
    for scorer in readouts.values():
        if (
            isinstance(scorer, Readout)
            and scorer.uses_answer_labels
            and scorer.uses_transcript_prompt
        ):
            prompts = list(chain.from_iterable(map(build_outcome_questions, transcripts)))
            return scorer.model.score_labels(prompts, scorer.model.labels)
    return []


def _score_isolated_reports(scorer: Scorer, transcripts: Sequence[Transcript]) -> list[Score]:
    """Score each report of `transcripts` alone. They must share a domain and a reliability."""
    isolated = {
        report: isolate_report(transcript, report)
        for transcript in transcripts
        for report in transcript.reports
    }
    scores = try_score_transcripts(scorer, list(isolated.values()))
    score_by_report = dict(zip(isolated, scores, strict=True))
    return [score_by_report[report] for transcript in transcripts for report in transcript.reports]


def _is_limited_to_scoring(spec: ModelSpec) -> bool:
    """Return whether the adapter of `spec` answers no prompt but the paper's."""
    adapter = find_spec_adapter(spec) if spec.adapter else None
    return bool(adapter and adapter.card and adapter.card.limits.scores_only)


def _create_specs(
    model: str | Path | None, readouts: Sequence[str], options: dict[str, Any]
) -> list[ModelSpec]:
    """Return a spec for each of `readouts`, by default for all that score a whole transcript."""
    specs = [create_model_spec(model, **options | {"readout": name}) for name in readouts]
    specs = specs or [create_model_spec(model, **options)]
    if specs[0].adapter and (adapter := find_spec_adapter(specs[0])):
        for spec in specs:  # loading checks only the first
            check_adapter_readout(spec, adapter)
    if specs[0].is_language_model and not specs[0].readout and not _is_limited_to_scoring(specs[0]):
        for name, readout in READOUTS.items():
            if readout.uses_transcript_prompt and not readout.uses_answer_labels:
                specs.append(create_model_spec(model, **options | {"readout": name}))
    return specs


def _write_summaries(directory: Path, manifest: WeightingManifest) -> WeightingManifest:
    """Write the CSV files for `manifest.cutoff`, and return `manifest` with their sizes."""
    study = Weighting(directory, manifest, manifest.cutoff)
    tables = {
        "summary.csv": study.summary,
        "means.csv": study.means,
        "errors.csv": study.errors,
        "accuracy.csv": study.accuracy,
    }
    for path, table in tables.items():
        write_csv(table, directory / path)
    return record_csv_sizes(directory, manifest, tables)


def weighting(
    model: str | Path | None = None,
    *,
    readouts: Sequence[str] = (),
    cutoff: float = DEFAULT_CUTOFF,
    shuffles: int | None = None,
    quick: bool = False,
    seed: int = DATA_SEED,
    out: str | Path | None = None,
    workers: int | None = None,
    ray: str | bool | None = None,
    shard: str | None = None,
    cache: bool = True,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Weighting:
    """Score the weighting grid, or resume doing so.

    Parameters
    ----------
    model
        A rule, a `module:name`, a hub id, a directory or a served model's name.
    readouts
        Readout names. For a language model, by default its own, `choice` and `stated`.
    cutoff
        The probability threshold of misses and false alarms. Changing it scores nothing again.
    shuffles
        The number of report orders for each case. By default 3, or 1 with `quick`.
    quick
        Use only the cases with at most 16 reports.
    seed
        The seed of the report orders.
    out
        The output directory. By default `results/weighting-LABEL`.
    workers, ray, shard, cache, progress
        As in `run`.
    **options
        The keys of a `[models.NAME]` table, such as `adapter`.

    Returns
    -------
    Weighting
        The stored replies and their fits.

    Raises
    ------
    InputError
        If an argument is invalid or `out` holds another study.
    """
    execution = ExecutionOptions(workers, ray, shard, cache)
    check_cutoff(cutoff)
    if shuffles is None:
        shuffles = 1 if quick else _DEFAULT_SHUFFLES
    if not 1 <= shuffles <= MAX_SHUFFLES:
        raise InputError(f"shuffles must be 1 to {MAX_SHUFFLES:,}, got {shuffles}")
    specs = _create_specs(model, readouts, options)
    # Load a readout that uses the answer labels if there is one, so that a server's get chosen.
    ordered_specs = sorted(specs, key=lambda spec: not spec.readout_class.uses_answer_labels)
    job = _WeightingJob(
        specs={spec.readout or spec.readout_class.name: spec for spec in ordered_specs},
        shuffle_count=shuffles,
        max_reports=_QUICK_MAX_REPORTS if quick else max(OBSERVATION_COUNTS),
        seed=seed,
        asks_questions=not _is_limited_to_scoring(specs[0]),
    )
    grid = {
        "grid_version": GRID_VERSION,
        "readouts": [*job.specs],
        "shuffles": shuffles,
        "most": job.max_reports,
        "seed": seed,
    }
    manifest = WeightingManifest.from_identity(
        [[spec.identity for spec in specs], job.compute_input_digests(), grid, PROMPT_FORMAT],
        label=specs[0].label,
        cutoff=cutoff,
        **grid,
    )
    default_directory = Path("results", f"weighting-{specs[0].label}")
    directory = Path(out) if out else choose_output_directory(default_directory, manifest)

    def finalize_study(
        manifest: WeightingManifest, descriptions: list[ScorerDescription]
    ) -> WeightingManifest:
        return _write_summaries(directory, manifest).model_copy(update={"models": descriptions})

    manifest = run_job(job, directory, manifest, execution, progress, finalize_study)
    if manifest.finished and manifest.cutoff != cutoff:
        manifest = manifest.model_copy(update={"cutoff": cutoff})
        with lock_for_writing(directory, manifest):
            manifest = _write_summaries(directory, manifest)
            write_manifest(directory, manifest)
    return Weighting(directory, manifest, cutoff)
