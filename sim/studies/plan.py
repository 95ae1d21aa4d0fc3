"""Partition a study into tasks. The partition depends only on the study, so scores do too."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from relayloop.execution.job import Task
from relayloop.models.spec import ModelSpec
from relayloop.sim.results.columns import TABLE_NAMES
from relayloop.sim.results.table_builder import Run
from relayloop.sim.studies.study import Condition, Study

_MAX_ROWS_PER_TASK = 500_000  # a task holds its rows in memory

# With slow scorers. A batch's keys and values must fit the default key-value cache.
_MAX_WORLDS_PER_BATCH = 8
_MAX_REPORTS_PER_BATCH = 128
_MAX_CONDITIONS_PER_TASK = 512
_SLOW_SCORER_TASK_COUNT = 256

# If language models only rewrite. A step of generation computes one token for each relay, so it
# needs many relays to be efficient.
_MAX_WORLDS_PER_REWRITE_BATCH = 64
_MAX_REPORTS_PER_REWRITE_BATCH = 8192

# With rule-based scorers.
_RULE_SCORER_TASK_COUNT = 32
_RUNS_PER_BATCH = 64
_MIN_RUNS_PER_TASK = 1024  # amortises the cost of a task's files
_MAX_RUNS_PER_TASK = 8192


@dataclass(frozen=True)
class RunPartition:
    """The runs of some conditions in some worlds. Runs in one world share many prompts."""

    condition_indices: list[int]
    world_indices: range
    """A world's index is family * replicates + replicate."""
    worlds_per_batch: int

    def iter_batches(self, study: Study) -> Iterator[list[Run]]:
        """Yield the groups of runs of `study` that advance in lockstep."""
        replicates = study.conditions[self.condition_indices[0]].scenario.replicates
        for start in range(0, len(self.world_indices), self.worlds_per_batch):
            yield [
                Run(study.run_offsets[condition] + world, condition, *divmod(world, replicates))
                for world in self.world_indices[start : start + self.worlds_per_batch]
                for condition in self.condition_indices
            ]


class _TaskShape(NamedTuple):
    condition_count: int
    world_count: int
    worlds_per_batch: int


def plan_tasks(study: Study) -> list[Task]:
    """Return the tasks of `study`, each with a `RunPartition` as its payload."""
    primary_table, *detail_tables = TABLE_NAMES
    tasks: list[Task] = []
    for condition_indices in _group_conditions(study):
        specs = study.conditions[condition_indices[0]].compiled.model_specs
        for partition in _partition_runs(study, condition_indices):
            rounds_per_world = sum(
                study.conditions[index].scenario.step_count for index in partition.condition_indices
            )
            task = Task(
                name=f"part-{len(tasks):07}",
                primary_table=primary_table,
                stage=f"Running {', '.join(specs)}".strip(),
                size=rounds_per_world * len(partition.world_indices),
                specs=specs,
                payload=partition,
                detail_tables=tuple(detail_tables),
            )
            tasks.append(task)
    return tasks


def _has_slow_scorer(condition: Condition) -> bool:
    return _has_slow_spec(condition.compiled.model_specs.values())


def _has_slow_spec(specs: Iterable[ModelSpec]) -> bool:
    return any(spec.is_language_model or spec.is_user_defined for spec in specs)


def _group_conditions(study: Study) -> list[list[int]]:
    """Group the indices of conditions that can share a task, keeping equal scorers adjacent."""
    groups: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, condition in enumerate(study.conditions):
        scenario = condition.scenario
        scorer_key = repr(sorted(condition.compiled.model_specs.items()))
        # Different worlds share no prompt, so a slow scorer gains nothing from batching them.
        world_key = (scenario.seed, repr(scenario.world)) if _has_slow_scorer(condition) else None
        groups[scorer_key][world_key, scenario.world.family_count, scenario.replicates].append(
            index
        )
    return [indices for subgroups in groups.values() for indices in subgroups.values()]


def _partition_runs(study: Study, condition_indices: list[int]) -> Iterator[RunPartition]:
    conditions = [study.conditions[index] for index in condition_indices]
    largest_row_count = max(condition.run_size.row_count for condition in conditions)
    max_run_count = max(1, _MAX_ROWS_PER_TASK // largest_row_count)
    if _has_slow_scorer(conditions[0]):
        shape = _choose_slow_scorer_shape(conditions, max_run_count)
    else:
        shape = _choose_rule_scorer_shape(conditions, max_run_count)
    worlds = range(conditions[0].run_count)
    worlds_per_task = min(shape.world_count, max_run_count // shape.condition_count)
    for first_world in range(0, len(worlds), worlds_per_task):
        for offset in range(0, len(condition_indices), shape.condition_count):
            yield RunPartition(
                condition_indices[offset : offset + shape.condition_count],
                worlds[first_world : first_world + worlds_per_task],
                shape.worlds_per_batch,
            )


def _choose_slow_scorer_shape(conditions: list[Condition], max_run_count: int) -> _TaskShape:
    report_count = max(condition.run_size.report_count for condition in conditions)
    max_worlds, max_reports = _MAX_WORLDS_PER_REWRITE_BATCH, _MAX_REPORTS_PER_REWRITE_BATCH
    if any(_has_slow_spec(condition.compiled.scorer_specs.values()) for condition in conditions):
        max_worlds, max_reports = _MAX_WORLDS_PER_BATCH, _MAX_REPORTS_PER_BATCH
    worlds_per_batch = max(1, min(max_worlds, max_reports // report_count))
    batch_count = math.ceil(conditions[0].run_count / worlds_per_batch / _SLOW_SCORER_TASK_COUNT)
    return _TaskShape(
        condition_count=min(len(conditions), max_run_count, _MAX_CONDITIONS_PER_TASK),
        world_count=worlds_per_batch * batch_count,
        worlds_per_batch=worlds_per_batch,
    )


def _choose_rule_scorer_shape(conditions: list[Condition], max_run_count: int) -> _TaskShape:
    # User code may be slow, so its tasks may be as small as one batch.
    min_run_count = _RUNS_PER_BATCH if conditions[0].compiled.has_user_code else _MIN_RUNS_PER_TASK
    even_share = conditions[0].run_count * len(conditions) // _RULE_SCORER_TASK_COUNT
    run_count = min(max(even_share, min_run_count), _MAX_RUNS_PER_TASK)
    condition_count = min(len(conditions), max_run_count, run_count)
    return _TaskShape(
        condition_count=condition_count,
        world_count=run_count // condition_count,
        worlds_per_batch=math.ceil(_RUNS_PER_BATCH / condition_count),
    )
