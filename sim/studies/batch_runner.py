"""Simulate a batch of runs in lockstep, with deduplication."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from relayloop.bench.scorer import FallibleScorer, Scorer
from relayloop.common.errors import InputError, summarize_error
from relayloop.execution.job import TaskProgressCallback
from relayloop.sim.cohorts.scheduler import install_cohorts
from relayloop.sim.lockstep import lockstep
from relayloop.sim.model import FeedbackModel
from relayloop.sim.results.table_builder import Run, TableBuilder
from relayloop.sim.studies.deduplication import ReferenceRun, TrustReplay
from relayloop.sim.studies.study import Study

_OBJECTS_PER_EDGE = 10
_MIN_RELEASED_ROWS = 2**13  # beliefs and encounters

_RunGroup = list[Run]
"""Runs that may be duplicates. The first is simulated, and the others replay it."""


@contextmanager
def raise_gc_threshold(edge_count: int) -> Iterator[None]:
    """Collect garbage less often in the block, since runs allocate many long-lived objects.

    The objects of one round on `edge_count` edges stay below the threshold.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000 + _OBJECTS_PER_EDGE * edge_count, 5, 5)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class BatchRunner:
    """Simulates runs of `study` with `scorers`, and adds them to `tables`.

    `progress` receives the total number of rounds completed, those of duplicates included.
    """

    def __init__(
        self,
        study: Study,
        scorers: Mapping[str, Scorer],
        tables: TableBuilder,
        progress: TaskProgressCallback,
    ) -> None:
        self._conditions = study.conditions
        self._scorers = scorers
        self._tables = tables
        self._progress = progress
        self._completed_rounds = 0
        self._has_language_model = any(
            isinstance(scorer, FallibleScorer) for scorer in scorers.values()
        )

    def run_batch(self, runs: Sequence[Run]) -> None:
        """Simulate one of `runs` per deduplication key, and repeat for those that diverge."""
        groups = self._group_by_deduplication_key(runs)
        replays: dict[Run, TrustReplay] = {}
        while groups:
            references = self._simulate_first_runs(groups)
            groups = [
                subgroup
                for first, *others in groups
                for subgroup in self._replay_runs(others, first, references.get(first), replays)
            ]
        self._progress(self._completed_rounds)

    def _group_by_deduplication_key(self, runs: Sequence[Run]) -> list[_RunGroup]:
        groups: dict[object, _RunGroup] = defaultdict(list)
        for run in runs:
            key = self._conditions[run.condition].deduplication_key
            groups[(key, run.family, run.replicate) if key else run].append(run)
        if self._has_language_model and len(runs) <= 2 * len(groups):
            # With so few duplicates, one full batch of prompts is faster than two smaller ones.
            return [[run] for run in runs]
        return list(groups.values())

    def _replay_runs(
        self,
        runs: list[Run],
        reference_run: Run,
        reference: ReferenceRun | None,
        replays: dict[Run, TrustReplay],
    ) -> list[_RunGroup]:
        """Store the `runs` that duplicate the reference, and group the others by divergence."""
        if reference is None:  # it failed or read trust, so it proves nothing about the others
            return [[run] for run in runs]
        groups: dict[object, _RunGroup] = defaultdict(list)
        for run in runs:
            condition = self._conditions[run.condition]
            if run not in replays:
                replays[run] = TrustReplay(condition.compiled)
            try:
                divergence = replays[run].find_divergence(reference)
            except Exception:  # simulating the run records the error as that run's own
                groups[run].append(run)
                continue
            if divergence:
                groups[divergence].append(run)
            else:
                self._tables.add_duplicate(run, reference_run.number, replays[run].trust_values)
                self._completed_rounds += condition.scenario.step_count
        return list(groups.values())

    def _simulate_first_runs(self, groups: list[_RunGroup]) -> dict[Run, ReferenceRun]:
        """Simulate and store the first run of each group. Return those that others may reuse."""
        runs_by_model: dict[FeedbackModel, Run] = {}
        for group in groups:
            if model := self._create_model(group[0]):
                runs_by_model[model] = group[0]
                if len(group) > 1:
                    model.log.encounters = []
                elif self._conditions[group[0].condition].supports_cohorts:
                    install_cohorts(model, partial(self._tables.add_rounds, group[0]))

        def record_failure(model: FeedbackModel, error: Exception) -> None:
            self._add_failure(runs_by_model.pop(model), error)

        while running := [model for model in runs_by_model if model.running]:
            lockstep(running, record_failure)
            for model in running:
                if model.running and not model.compiled.exposes_model:
                    self._store_progress(runs_by_model[model], model)
            self._completed_rounds += len(running)
            self._progress(self._completed_rounds)
        references = {}
        for model, run in runs_by_model.items():
            self._store_episodes(run, model)
            if model.log.encounters is not None and not model.log.trust_was_read:
                references[run] = ReferenceRun(model.log.encounters, model.run_rng)
            if self._conditions[run.condition].deduplication_key:  # no user code holds the model
                # Breaking its cycles is far faster than collecting them.
                model.router.receivers.clear()
                vars(model).clear()
        return references

    def _store_progress(self, run: Run, model: FeedbackModel) -> None:
        """Move rows from the unfinished `model` to the tables, so that its memory stays flat."""
        if model.finished_episodes:
            self._store_episodes(run, model)
            model.finished_episodes.clear()
        elif model.log.row_count >= _MIN_RELEASED_ROWS:
            self._tables.add_rounds(run, model.release_rounds())

    def _store_episodes(self, run: Run, model: FeedbackModel) -> None:
        for record in model.finished_episodes:
            self._tables.add_episode(run, model.family_id, record)

    def _create_model(self, run: Run) -> FeedbackModel | None:
        compiled = self._conditions[run.condition].compiled
        try:
            return FeedbackModel(
                compiled, run.family, run.replicate, self._scorers, collect_data=False
            )
        except Exception as error:  # a user's agents and networks may raise any type
            self._add_failure(run, error)
            return None

    def _add_failure(self, run: Run, error: Exception) -> None:
        message = summarize_error(error)
        if not isinstance(error, InputError):
            message = f"{type(error).__name__}: {message}"
        family = self._conditions[run.condition].compiled.get_family(run.family)
        self._tables.add_failure(run, family.id if family else None, message)
