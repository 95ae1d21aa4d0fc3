"""Choose each served model's labels once for a study, and store them for its other processes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from relayloop.common.atomic_write import write_json
from relayloop.common.errors import prefix_errors
from relayloop.common.input_files import parse_json, read_text
from relayloop.common.manifest import Manifest
from relayloop.common.rng import hash_key
from relayloop.common.study_directory import LABELS_FILE, lock_for_writing
from relayloop.common.validation import Schema, validate_data
from relayloop.execution.job import Task
from relayloop.models.spec import ModelSpec


class _StoredLabels(Schema):
    labels: dict[str, tuple[str, str]]
    """By a hash of the study and the model's keys."""


def assign_served_labels(directory: Path, manifest: Manifest, tasks: Sequence[Task]) -> list[Task]:
    """Return `tasks` with `labels` set in each spec whose labels depend on a server's replies.

    The first process of the study asks the server, and the others read its choice in `directory`.

    Raises
    ------
    InputError
        If a server offers no usable labels, or the stored file is damaged.
    BackendUnavailableError
        If a server is unreachable.
    """
    specs_by_scorer_key: dict[str, dict[str, ModelSpec]] = {}
    assigned_tasks = []
    for task in tasks:
        if not any(map(_needs_labels, task.specs.values())):
            assigned_tasks.append(task)
            continue
        if task.scorer_key not in specs_by_scorer_key:
            with lock_for_writing(directory, manifest):
                specs_by_scorer_key[task.scorer_key] = {
                    name: _assign_labels(directory / LABELS_FILE, manifest.study, name, spec)
                    for name, spec in task.specs.items()
                }
        assigned_tasks.append(replace(task, specs=specs_by_scorer_key[task.scorer_key]))
    return assigned_tasks


def _needs_labels(spec: ModelSpec) -> bool:
    return spec.is_served and spec.readout_class.uses_answer_labels and spec.labels is None


def _assign_labels(path: Path, study: str, name: str, spec: ModelSpec) -> ModelSpec:
    if not _needs_labels(spec):
        return spec
    from relayloop.models.served.served_model import ServedModel  # openai is slow to import

    labels_by_key = {}
    if path.exists():
        with prefix_errors(path):
            labels_by_key = validate_data(_StoredLabels, parse_json(read_text(path))).labels
    key = f"{hash_key(study, spec.identity):x}"[:16]
    if key not in labels_by_key:
        with prefix_errors(f"models.{name}"):
            model = ServedModel(spec, cache=False)
            model.choose_labels()
        labels_by_key[key] = model.labels
        write_json(path, {"labels": labels_by_key})
    return spec.model_copy(update={"labels": labels_by_key[key]})
