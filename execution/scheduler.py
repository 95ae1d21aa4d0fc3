"""Run or resume a job until its directory is finished."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from relayloop.bench.scorer_description import ScorerDescription
from relayloop.common.errors import InputError
from relayloop.common.manifest import Manifest, ManifestT, find_manifest, write_manifest
from relayloop.common.progress import ProgressCallback
from relayloop.common.rng import hash_key
from relayloop.common.stored_tables import (
    check_no_extra_parts,
    check_tables,
    find_damaged_csv_files,
    find_damaged_tables,
    format_problems,
    list_merged_tables,
)
from relayloop.common.study_directory import acquire_output_directory, lock_for_writing
from relayloop.execution.dispatch import dispatch_tasks
from relayloop.execution.job import ExecutionOptions, Job, Task
from relayloop.execution.label_store import assign_served_labels
from relayloop.execution.part_store import (
    PartMetadata,
    add_stamps,
    list_part_paths,
    merge_row_counts,
    read_part_metadata,
    write_task_result,
)


def run_job(
    job: Job,
    directory: Path,
    manifest: ManifestT,
    options: ExecutionOptions,
    progress: ProgressCallback,
    finalize: Callable[[ManifestT, list[ScorerDescription]], ManifestT],
) -> ManifestT:
    """Run this shard's tasks whose parts in `directory` are missing, damaged or have failed rows.

    Parameters
    ----------
    job
        The computation.
    directory
        The output directory.
    manifest
        The unfinished manifest of the study.
    options
        The workers, the shard and the cache setting.
    progress
        Receives the progress of each stage.
    finalize
        Called once all tasks are stored, with the finished manifest and the scorers'
        descriptions. It writes the summary files and returns the manifest to store, with
        those files added to `row_counts` and `csv_sizes`.

    Returns
    -------
    Manifest
        The stored manifest. It is unfinished while other shards have tasks left.

    Raises
    ------
    InputError
        If `directory` holds another study or one of its files, or is locked.
    BackendUnavailableError
        If a server or the workers are unreachable.
    """
    tasks = job.plan_tasks()
    shard_index, shard_count = options.parse_shard()
    plan = f"{hash_key([[task.name, task.size] for task in tasks]):x}"[:16]
    existing = find_manifest(directory)
    is_stamped = existing is None or existing.study != manifest.study or existing.stamped
    manifest = manifest.model_copy(update={"plan": plan, "stamped": is_stamped})
    lock_suffix = f"-{shard_index}-of-{shard_count}" if shard_count > 1 else ""
    with acquire_output_directory(directory, manifest, lock_suffix):
        with lock_for_writing(directory, manifest) as stored:
            if stored.finished and not _needs_update(directory, stored, plan, tasks):
                return stored
            check_no_extra_parts(directory, set(list_part_paths(tasks)))
        shard_tasks = tasks[shard_index::shard_count]
        pending = [
            add_stamps(manifest, task)
            for task in shard_tasks
            if not _is_complete(directory, manifest, task)
        ]
        pending = assign_served_labels(directory, manifest, pending)
        # The first task that needs each set of scorers describes them.
        describing = {task.scorer_key: task.name for task in reversed(tasks)}
        tracker = _ProgressTracker(shard_tasks, pending, progress)
        results = dispatch_tasks(job, pending, set(describing.values()), options, tracker.update)
        with closing(results):
            for task, result in results:
                with lock_for_writing(directory, manifest) as stored:
                    # A shard with another shard count may have stored the task.
                    if not _is_complete(directory, manifest, task):
                        if stored.finished:  # it is being repaired, or its failed runs retried
                            write_manifest(directory, manifest)
                        write_task_result(directory, manifest, task, result)
                tracker.update(task, task.size)
        with lock_for_writing(directory, manifest) as stored:
            if stored.finished and not _is_damaged(directory, stored):
                return stored
            parts = [
                part for task in tasks if (part := read_part_metadata(directory, manifest, task))
            ]
            if len(parts) == len(tasks):
                descriptions = [description for part in parts for description in part.models]
                manifest = finalize(_finish_manifest(directory, manifest, parts), descriptions)
            write_manifest(directory, manifest)
    return manifest


def _is_complete(directory: Path, manifest: Manifest, task: Task) -> bool:
    metadata = read_part_metadata(directory, manifest, task)
    return metadata is not None and metadata.failed == 0


def _is_damaged(directory: Path, stored: Manifest) -> bool:
    return bool(find_damaged_tables(directory, stored) or find_damaged_csv_files(directory, stored))


def _needs_update(directory: Path, stored: Manifest, plan: str, tasks: Sequence[Task]) -> bool:
    """Return whether a finished study has files to repair or failed runs to retry.

    Raises
    ------
    InputError
        If it has a file of another study, or damage that `tasks` cannot repair.
    """
    if stored.plan != plan or list_merged_tables(directory, list_part_paths(tasks)):
        remedy = "its parts were merged or another release partitioned it, so choose another --out"
        check_tables(directory, stored, remedy)
        return False
    return _is_damaged(directory, stored) or stored.failed > 0


def _finish_manifest(directory: Path, manifest: ManifestT, parts: list[PartMetadata]) -> ManifestT:
    """Return the finished `manifest`. Raise `InputError` if a table has more than `parts`."""
    row_counts = merge_row_counts(parts)
    check_no_extra_parts(directory, row_counts)
    if not manifest.stamped and (problems := manifest.find_missing_rows(directory)):
        remedy = "a part is from another study, so choose another --out"
        raise InputError(format_problems(directory, problems, remedy))
    failed_count = sum(part.failed for part in parts)
    return manifest.model_copy(
        update={"finished": True, "failed": failed_count, "row_counts": row_counts}
    )


class _ProgressTracker:
    """Aggregates the progress of tasks into the progress of their stages."""

    def __init__(
        self, tasks: Sequence[Task], pending: Sequence[Task], progress: ProgressCallback
    ) -> None:
        self._progress = progress
        self._total_by_stage = Counter[str]()
        self._remaining_by_stage = Counter[str]()
        self._completed_by_task = Counter[str]()
        for task in tasks:
            self._total_by_stage[task.stage] += task.size
        for task in pending:
            self._remaining_by_stage[task.stage] += task.size

    def update(self, task: Task, completed: int) -> None:
        self._remaining_by_stage[task.stage] -= completed - self._completed_by_task[task.name]
        self._completed_by_task[task.name] = completed
        total = self._total_by_stage[task.stage]
        self._progress(task.stage, total - self._remaining_by_stage[task.stage], total)
