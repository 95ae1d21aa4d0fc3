"""Output directories. Each holds one study, and file locks serialize its writers."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from filelock import BaseFileLock, FileLock, Timeout

from relayloop.common.atomic_write import get_temporary_path
from relayloop.common.errors import InputError
from relayloop.common.manifest import (
    MANIFEST_FILE,
    Manifest,
    ManifestT,
    convert_manifest,
    find_manifest,
    write_manifest,
)

LABELS_FILE = "labels.json"
_LOCK_PREFIX = ".lock"


@dataclass(frozen=True)
class StudyDirectory(Generic[ManifestT]):
    """A study's directory and its manifest."""

    directory: Path
    manifest: ManifestT = field(repr=False)

    @property
    def finished(self) -> bool:
        """False in the results of one shard while other shards are incomplete."""
        return self.manifest.finished

    def get_path(self, name: str) -> Path:
        """Return the path of the file `name`. Raise `InputError` if the study is unfinished."""
        if not self.finished:
            raise InputError(f"{self.directory}: the study is not finished; run its other shards")
        return self.directory / name


def choose_output_directory(default: Path, manifest: Manifest) -> Path:
    """Return `default`, or `default-HASH` if `default` holds anything but `manifest`'s study."""
    alternative = default.with_name(f"{default.name}-{manifest.study[:8]}")
    if _is_available(default, manifest) and not alternative.exists():
        return default
    return alternative


@contextmanager
def acquire_output_directory(
    directory: Path, manifest: ManifestT, lock_suffix: str = ""
) -> Iterator[ManifestT | None]:
    """Lock a directory that is new, is empty, or holds the same study.

    Parameters
    ----------
    directory
        The output directory. It is created if necessary.
    manifest
        The study's manifest. It is written unless the study is already finished.
    lock_suffix
        Identifies a shard. Processes with different suffixes may hold the directory together.

    Yields
    ------
    Manifest or None
        The stored manifest if the study is already finished.

    Raises
    ------
    InputError
        If the directory holds other files, is locked or is not writable.
    """
    _check_available(directory, manifest)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / f"{_LOCK_PREFIX}{lock_suffix}").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{directory}: another process is writing here; wait for it") from None
    except OSError as error:
        raise InputError(f"{directory}: cannot write here: {error.strerror}") from None
    with lock:
        with get_write_lock(directory):
            finished_manifest = _initialize_directory(directory, manifest)
        yield finished_manifest


def get_write_lock(directory: Path) -> BaseFileLock:
    """Return the blocking lock that a process holds while it changes files in `directory`."""
    return FileLock(directory / f"{_LOCK_PREFIX}-turn")


@contextmanager
def lock_for_writing(directory: Path, manifest: ManifestT) -> Iterator[ManifestT]:
    """Hold the write lock of `directory`, and yield its stored manifest.

    Raises
    ------
    InputError
        If the directory no longer holds the study of `manifest`.
    """
    with get_write_lock(directory):
        stored = find_manifest(directory)
        if stored is None or stored.study != manifest.study:
            raise _make_occupied_error(directory)
        yield convert_manifest(stored, type(manifest))


def mark_finished(directory: Path, manifest: Manifest) -> None:
    """Write `manifest` into `directory` with `finished` set."""
    write_manifest(directory, manifest.model_copy(update={"finished": True}))


def _initialize_directory(directory: Path, manifest: ManifestT) -> ManifestT | None:
    """Return the stored manifest if the study is finished. Otherwise write `manifest`."""
    _check_available(directory, manifest)  # another process may have written since the last check
    stored = find_manifest(directory)
    if stored and stored.study != manifest.study:
        _delete_disposable_files(directory, stored)
    elif stored:
        has_remaining_tasks = not stored.finished or stored.failed > 0
        if has_remaining_tasks and stored.plan not in (None, manifest.plan):
            raise InputError(
                f"{directory}: another release began this study with a different partition into "
                "tasks; finish it with that release, or choose another --out"
            )
        if stored.finished:
            return convert_manifest(stored, type(manifest))
    write_manifest(directory, manifest)
    return None


def _delete_disposable_files(directory: Path, stored: Manifest) -> None:
    for path in directory.iterdir():
        if path.name not in stored.disposable:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _make_occupied_error(directory: Path) -> InputError:
    return InputError(f"{directory}: holds another study or other files; choose another --out")


def _check_available(directory: Path, manifest: Manifest) -> None:
    if not _is_available(directory, manifest):
        raise _make_occupied_error(directory)


def _is_available(directory: Path, manifest: Manifest) -> bool:
    """Return whether the study of `manifest` can write to `directory` without losing results."""
    if not directory.is_dir():
        return not directory.exists()
    stored = find_manifest(directory)
    if stored and stored.study == manifest.study:
        return True
    replaceable = {get_temporary_path(directory / MANIFEST_FILE).name}
    if stored:  # a study that failed before it stored a result may be replaced
        replaceable.update([MANIFEST_FILE, LABELS_FILE, *stored.disposable])
    files = (path for path in directory.rglob("*") if not path.is_dir())
    top_level_names = (path.relative_to(directory).parts[0] for path in files)
    if all(name in replaceable or name.startswith(_LOCK_PREFIX) for name in top_level_names):
        return True
    stored = find_manifest(directory)  # a shard of this study may have started during the scan
    return stored is not None and stored.study == manifest.study
