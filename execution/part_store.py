"""Task results on disk. Each table is a directory with one Parquet part file for each task."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from relayloop.bench.scorer_description import ScorerDescription
from relayloop.common.manifest import Manifest
from relayloop.common.stored_tables import format_stamp, read_footer, write_table
from relayloop.execution.job import Task
from relayloop.execution.spooled_table import SpooledTable
from relayloop.execution.worker import TaskResult

_ERROR_COLUMN = "error"
_METADATA_KEY = b"relayloop"


class PartMetadata(BaseModel):
    """The record in the part file of a task's primary table."""

    model_config = ConfigDict(defer_build=True)

    models: list[ScorerDescription] = []
    failed: int = 0
    """The number of rows with an error."""
    row_counts: dict[str, int] = {}
    """The number of rows in each of the task's part files. Earlier releases did not store it."""


def _get_part_path(task: Task, table_name: str) -> str:
    return f"{table_name}.parquet/{task.name}.parquet"


def list_part_paths(tasks: Sequence[Task]) -> list[str]:
    """Return the paths of the part files that every result of `tasks` has."""
    return [
        _get_part_path(task, name)
        for task in tasks
        for name in (task.primary_table, *task.detail_tables)
    ]


def add_stamps(manifest: Manifest, task: Task) -> Task:
    """Return `task` with the `stamps` that its parts have in the study of `manifest`."""
    stamps = {
        name: format_stamp(manifest, _get_part_path(task, name)) for name in task.detail_tables
    }
    return replace(task, stamps=stamps)


def read_part_metadata(directory: Path, manifest: Manifest, task: Task) -> PartMetadata | None:
    """Return the metadata of `task`, or None if any of its part files is missing or truncated.

    Raises
    ------
    InputError
        If one of the files belongs to another study than that of `manifest`.
    """
    footers = {path: read_footer(directory, manifest, path) for path in list_part_paths([task])}
    primary_footer = footers[_get_part_path(task, task.primary_table)]
    if primary_footer is None:
        return None
    data = json.loads(primary_footer.metadata.get(_METADATA_KEY, b"{}"))
    metadata = PartMetadata.model_validate(data)
    for path in metadata.row_counts.keys() - footers.keys():
        footers[path] = read_footer(directory, manifest, path)
    row_counts = {path: footer.row_count for path, footer in footers.items() if footer}
    if len(row_counts) < len(footers) or not metadata.row_counts.items() <= row_counts.items():
        return None
    return metadata.model_copy(update={"row_counts": row_counts})


def merge_row_counts(parts: Iterable[PartMetadata]) -> dict[str, int]:
    """Return the number of rows in every file of `parts`, sorted by path."""
    return dict(sorted(item for part in parts for item in part.row_counts.items()))


def write_task_result(directory: Path, manifest: Manifest, task: Task, result: TaskResult) -> None:
    """Store `result` in `directory`. The primary table is written last, as the commit marker."""
    tables = {_get_part_path(task, name): table for name, table in result.tables.items()}
    row_counts = {path: len(table) for path, table in tables.items()}
    primary_path = _get_part_path(task, task.primary_table)
    primary = tables.pop(primary_path)
    failed_count = 0
    if _ERROR_COLUMN in primary.column_names:
        failed_count = len(primary) - primary[_ERROR_COLUMN].null_count
    metadata = PartMetadata(
        models=result.scorer_descriptions, failed=failed_count, row_counts=row_counts
    )
    encoded = {_METADATA_KEY: json.dumps(metadata.model_dump(exclude_unset=True))}
    primary = primary.replace_schema_metadata((primary.schema.metadata or {}) | encoded)
    (directory / primary_path).unlink(missing_ok=True)
    for path, table in [*tables.items(), (primary_path, primary)]:
        (directory / path).parent.mkdir(exist_ok=True)
        if isinstance(table, SpooledTable):
            table.save_file(directory / path)
        else:
            write_table(directory, manifest, path, table)
