"""The paper's experiment from end to end: train, evaluate and compare, over several seeds."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from relayloop.bench.families.splits import DATA_SEED
from relayloop.bench.metrics.comparison import Comparison, compare
from relayloop.bench.metrics.evaluation import Evaluation, EvaluationManifest, read_evaluation
from relayloop.bench.prompts.templates import PROMPT_FORMAT
from relayloop.bench.scorer_description import LanguageModelDescription
from relayloop.cli.catalog import read_bundled_cards
from relayloop.cli.reports import write_comparison
from relayloop.cli.reports.losses import write_loss_curves
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.manifest import MANIFEST_FILE, Manifest, is_finished
from relayloop.common.progress import ProgressCallback, ignore_progress
from relayloop.common.study_directory import (
    acquire_output_directory,
    choose_output_directory,
    mark_finished,
)
from relayloop.common.validation import validate_data
from relayloop.execution.job import ExecutionOptions
from relayloop.models.local.memory import release_memory
from relayloop.models.readouts.registry import get_readout
from relayloop.sim.benchmarks.evaluation import evaluate, get_set_sizes
from relayloop.train import Config, load_config, train

BASELINE_OBJECTIVE = "task-only"
METHOD_OBJECTIVE = "lqet"
CONTROL_OBJECTIVES = ("all-views", "pair-invariance", "no-order")
DEFAULT_SEEDS = (0, 1, 2)


class ReplicationManifest(Manifest):
    """The manifest of `replicate`."""

    KIND: ClassVar[str] = "replication"

    config: dict[str, Any]


@dataclass(frozen=True)
class Replication:
    """The result of `replicate`. Its dictionaries are keyed by the objective compared with LQET."""

    directory: Path
    comparisons: dict[str, Comparison]
    """LQET against `task-only` over all seeds, and against each control at the first seed."""
    reports: dict[str, Path]
    """The `report.html` of each comparison."""


class _TrainingRun(NamedTuple):
    """The two keys of the training configuration that a replication varies."""

    objective: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.objective}-{self.seed}"


class _EvaluationRequest(NamedTuple):
    """A training run, and the test sets on which a comparison needs its evaluation."""

    run: _TrainingRun
    fresh: bool

    @property
    def name(self) -> str:
        return f"{self.run.name}-fresh" if self.fresh else self.run.name


_ReusableEvaluations = dict[tuple[str, bool], Path]
"""Directories, by the key of the training configuration and by whether the sets are fresh."""


def replicate(
    config: str | Path,
    values: Mapping[str, Any] | None = None,
    *,
    seeds: Sequence[int] = DEFAULT_SEEDS,
    controls: Sequence[str] = (),
    reuse: Sequence[str | Path] = (),
    out: str | Path | None = None,
    quick: bool = False,
    workers: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Replication:
    """Train, evaluate and compare task-only and LQET adapters. The same call resumes.

    A run whose configuration is that of a bundled adapter uses that adapter instead of training.

    Parameters
    ----------
    config
        A training file, or the name of a preset.
    values
        Overrides by dotted key, other than `objective` and `seed`.
    seeds
        The training seeds.
    controls
        Further objectives from `CONTROL_OBJECTIVES`, each compared with LQET at the first seed.
        Both sides are evaluated on the fresh test sets, as in appendix G.
    reuse
        Directories to search for finished evaluations. One is used instead of training and
        evaluating if its configuration, test sets and precision are the same.
    out
        The output directory. By default `results/replication-NAME`, with a hash appended if that
        holds another study.
    quick
        Evaluate only 8 families of each test set.
    workers
        The number of processes that evaluate.
    progress
        Called with a stage name, the completed units and the total units.

    Returns
    -------
    Replication
        The comparisons and their reports.

    Raises
    ------
    InputError
        If an argument or the configuration is invalid, or `out` holds another study.
    """
    overrides = dict(values or {})
    controls = [name.lower() for name in controls]
    _check_arguments(overrides, seeds, controls)
    ExecutionOptions(workers)  # validates `workers` before any training starts
    seeds_by_baseline = {BASELINE_OBJECTIVE: seeds} | dict.fromkeys(controls, seeds[:1])
    requests = _list_requests(seeds_by_baseline)
    config_keys = {
        run: _get_config_key(load_config(config, overrides | run._asdict())) for run, _ in requests
    }
    reusable_evaluations = _find_reusable_evaluations(reuse, quick)
    bundled_adapters = _index_bundled_adapters()
    shared_config = load_config(config, overrides | {"objective": METHOD_OBJECTIVE, "seed": 0})
    manifest = ReplicationManifest.from_identity(
        shared_config.get_identity(), config=shared_config.model_dump(mode="json")
    )
    default_directory = Path("results", f"replication-{Path(config).stem}")
    directory = Path(out) if out else choose_output_directory(default_directory, manifest)

    @cache
    def obtain_adapter(run: _TrainingRun) -> str | Path:
        if config_keys[run] in bundled_adapters:
            return bundled_adapters[config_keys[run]]
        adapter = train(
            config,
            overrides | run._asdict(),
            out=directory / "adapters" / run.name,
            progress=partial(_report_run_progress, progress, run.name),
        )
        write_loss_curves(adapter)
        release_memory()
        return adapter

    def obtain_evaluation(request: _EvaluationRequest) -> Path:
        config_key = config_keys[request.run]
        if (config_key, request.fresh) in reusable_evaluations:
            return reusable_evaluations[config_key, request.fresh]
        unusable_directory = reusable_evaluations.get((config_key, not request.fresh))
        if unusable_directory and config_key not in bundled_adapters:
            _warn_of_other_test_sets(request, unusable_directory)
        evaluation = evaluate(
            adapter=obtain_adapter(request.run),
            device=shared_config.model.device,
            out=directory / "evaluations" / (f"{request.name}-quick" if quick else request.name),
            quick=quick,
            fresh=request.fresh,
            workers=workers,
            progress=partial(_report_run_progress, progress, request.name),
        )
        return evaluation.directory

    with acquire_output_directory(directory, manifest):
        evaluation_directories = {request: obtain_evaluation(request) for request in requests}
        replication = _write_comparisons(directory, seeds_by_baseline, evaluation_directories)
        mark_finished(directory, manifest)
    return replication


def _check_arguments(
    overrides: Mapping[str, Any], seeds: Sequence[int], controls: Sequence[str]
) -> None:
    if reserved_keys := set(_TrainingRun._fields) & {key.lower() for key in overrides}:
        raise InputError(
            f"a replication sets `{min(reserved_keys)}` itself; use --seed and --control"
        )
    if not seeds:
        raise InputError("seeds is empty; give at least one training seed")
    for option, arguments in (("seed", seeds), ("control", controls)):
        if len(set(arguments)) < len(arguments):
            raise InputError(f"give each {option} once, got {list(arguments)}")
    for control in controls:
        if control not in CONTROL_OBJECTIVES:
            raise make_unknown_name_error("control", control, CONTROL_OBJECTIVES)


def _list_paired_requests(
    baseline: str, seeds: Sequence[int]
) -> list[tuple[_EvaluationRequest, _EvaluationRequest]]:
    """Return the requests for `baseline` and LQET at each seed. A control uses the fresh sets."""
    fresh = baseline in CONTROL_OBJECTIVES
    return [
        (
            _EvaluationRequest(_TrainingRun(baseline, seed), fresh),
            _EvaluationRequest(_TrainingRun(METHOD_OBJECTIVE, seed), fresh),
        )
        for seed in seeds
    ]


def _list_requests(seeds_by_baseline: Mapping[str, Sequence[int]]) -> list[_EvaluationRequest]:
    """Return the distinct requests of all comparisons."""
    requests = (
        request
        for baseline, seeds in seeds_by_baseline.items()
        for pair in _list_paired_requests(baseline, seeds)
        for request in pair
    )
    return list(dict.fromkeys(requests))


def _warn_of_other_test_sets(request: _EvaluationRequest, directory: Path) -> None:
    required_sets = "fresh" if request.fresh else "standard"
    warnings.warn(
        f"--reuse: {directory} was not evaluated on the {required_sets} test sets, so "
        f"{request.run.name} is trained and evaluated. To use that evaluation as it is, pass it to "
        "`relayloop bench compare`.",
        stacklevel=2,
    )


def _report_run_progress(
    progress: ProgressCallback, run_name: str, stage: str, completed: int, total: int
) -> None:
    progress(f"{run_name}: {stage}", completed, total)


def _write_comparisons(
    directory: Path,
    seeds_by_baseline: Mapping[str, Sequence[int]],
    evaluation_directories: Mapping[_EvaluationRequest, Path],
) -> Replication:
    """Compare LQET with each baseline, and write each comparison under `directory`."""
    comparisons = {}
    reports = {}
    for baseline, seeds in seeds_by_baseline.items():
        pairs = _list_paired_requests(baseline, seeds)
        comparisons[baseline] = compare(
            [evaluation_directories[request] for request, _ in pairs],
            [evaluation_directories[request] for _, request in pairs],
        )
        reports[baseline] = write_comparison(
            comparisons[baseline], default_directory=directory / f"against-{baseline}"
        )
    return Replication(directory, comparisons, reports)


def _get_config_key(config: Config) -> str:
    """Return a key that is equal for configurations that train the same adapter."""
    return repr(config.get_identity())


def _index_bundled_adapters() -> dict[str, str]:
    """Return the name of each bundled adapter, by the key of its training configuration."""
    return {
        _get_config_key(validate_data(Config, card.config)): name
        for name, card in read_bundled_cards().items()
    }


def _find_reusable_evaluations(roots: Iterable[str | Path], quick: bool) -> _ReusableEvaluations:
    """Return the reusable evaluations under `roots`."""
    directories = {}
    for root in map(Path, roots):
        for directory in _list_finished_evaluations(root):
            evaluation = read_evaluation(directory)
            if config := _get_reusable_config(evaluation, quick):
                directories[_get_config_key(config), evaluation.manifest.is_fresh] = directory
    return directories


def _list_finished_evaluations(root: Path) -> list[Path]:
    candidates = [path.parent for path in sorted(root.rglob(MANIFEST_FILE))]
    directories = [path for path in candidates if is_finished(path, EvaluationManifest)]
    if not directories:
        raise InputError(f"--reuse {root}: this directory contains no finished evaluation")
    return directories


def _get_reusable_config(evaluation: Evaluation, quick: bool) -> Config | None:
    """Return the adapter's training configuration, if `replicate` would evaluate it identically."""
    manifest = evaluation.manifest
    model = manifest.model
    if not isinstance(model, LanguageModelDescription) or not model.training:
        return None
    has_same_prompts = (
        manifest.seed == DATA_SEED
        and manifest.sizes == get_set_sizes(quick, fresh=manifest.is_fresh)
        and model.prompt_format == PROMPT_FORMAT
    )
    if not has_same_prompts:
        return None
    with prefix_errors(evaluation.directory):
        config = validate_data(Config, model.training)
    default_precision = config.model.quantization or "float32"
    if model.precision == default_precision and get_readout(model.readout).is_default:
        return config
    return None
