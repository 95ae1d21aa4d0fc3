"""Locate the files of a model or an adapter, in a directory or on the Hugging Face hub."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from relayloop.common.errors import BackendUnavailableError, InputError, summarize_error

# Weights are accepted only as safetensors. Pickles and code are never downloaded.
_FILE_PATTERNS = ("*.json", "*.safetensors", "*.txt", "*.model", "*.jinja")


class _DelayedProgressBar(tqdm):
    """A progress bar that appears after one second, and so not for files that are cached."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"delay": 1, "leave": False}
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]


class _FileStatus(NamedTuple):
    path: Path
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


@dataclass(frozen=True)
class ModelFiles:
    """The files of a model or an adapter on this machine."""

    directory: Path
    revision: str | None
    """The hub commit. None for a user's directory."""
    statuses: tuple[_FileStatus, ...] = ()
    """For a user's directory, the status of each file at the time of `fetch_files`."""

    def compute_digest(self) -> str:
        """Return the hub commit, or else the SHA-256 of every file that can change a score."""
        if self.revision:
            return self.revision
        digest = hashlib.sha256()
        for status in self.statuses:
            with status.path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def check_unchanged(self) -> None:
        """Raise `BackendUnavailableError` if a file in a user's directory has changed.

        Weights are memory-mapped, so a write to their file also changes a loaded model.
        """
        if not self.revision and _read_statuses(self.directory) != self.statuses:
            raise BackendUnavailableError(
                f"{self.directory}: its files changed while in use; run the command again"
            )


def fetch_files(
    category: str,
    name: str,
    revision: str | None = None,
    patterns: tuple[str, ...] = _FILE_PATTERNS,
) -> ModelFiles:
    """Locate a directory, or download a repository from the hub.

    Parameters
    ----------
    category
        "model" or "adapter", for error messages.
    name
        A directory or a hub id.
    revision
        A branch, tag or commit on the hub. None selects the default branch.
    patterns
        The glob patterns of the files to download.

    Returns
    -------
    ModelFiles
        The local directory and its revision.

    Raises
    ------
    InputError
        If `name` cannot be found, or is a directory and `revision` is set.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        if revision:
            raise InputError(
                f"the {category} {name!r} is a directory, so it has no revision {revision!r}; "
                "remove `revision`"
            )
        return ModelFiles(path, revision=None, statuses=_read_statuses(path))
    if path.is_absolute() or name.startswith("."):
        raise InputError(f"the {category} directory {name!r} does not exist")
    try:
        directory = _download_snapshot(name, revision, patterns)
    except Exception as error:  # the client and its HTTP library raise many unrelated types
        raise InputError(
            f"cannot fetch the {category} {name!r}: it is not a directory, and the download from "
            "the Hugging Face hub failed; check the name, your login and the connection "
            f"({summarize_error(error)})"
        ) from error
    return ModelFiles(directory, revision=directory.name)


def list_weight_files(directory: Path) -> list[Path]:
    """Return the safetensors files of the model in `directory`, without those of an adapter."""
    return [path for path in directory.glob("*.safetensors") if not is_adapter_file(path)]


def is_adapter_file(path: Path) -> bool:
    """Return whether `path` is the configuration or the weights of a peft adapter."""
    return path.stem in ("adapter_config", "adapter_model")


def _read_statuses(directory: Path) -> tuple[_FileStatus, ...]:
    statuses = []
    for path in sorted(path for pattern in _FILE_PATTERNS for path in directory.glob(pattern)):
        stat = path.stat()
        statuses.append(
            _FileStatus(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        )
    return tuple(statuses)


@cache
def _download_snapshot(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    """Return the snapshot's directory. It is memoised, so a study cannot mix two revisions."""
    directory = snapshot_download(
        name,
        revision=revision,
        allow_patterns=list(patterns),
        ignore_patterns=["*/*", "consolidated*"],
        tqdm_class=_DelayedProgressBar,
    )
    return Path(directory)
