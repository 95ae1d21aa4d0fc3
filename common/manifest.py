"""The manifest: a typed record of which study a directory holds, and whether it is finished."""

import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict

from relayloop.common.atomic_write import write_json
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.input_files import parse_json, read_text
from relayloop.common.rng import hash_key
from relayloop.common.validation import validate_data

MANIFEST_FILE = "manifest.json"
_REQUIRED_KEYS = {"format", "kind", "study", "finished"}
_PACKAGES = ("relayloop", "mesa", "networkx", "numpy", "pandas", "peft", "torch", "transformers")


class Manifest(BaseModel):
    """The keys that all manifests have. Each kind of study adds its own in a subclass.

    A key that an earlier release did not write needs a default.
    """

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)
    KIND: ClassVar[str]
    FORMAT: ClassVar[int] = 1
    """The version in which this kind is written. Earlier ones are also read."""

    format: int
    kind: str
    study: str
    """The hash of everything that determines the results."""
    finished: bool
    versions: dict[str, str] = {}
    plan: str | None = None
    """The hash of the study's partition into tasks."""
    failed: int = 0
    """The number of failed runs."""
    disposable: list[str] = []
    """If every run failed, the files that another study may replace."""
    stamped: bool = False
    """Whether every Parquet file names its study. False if an earlier release began the study."""
    row_counts: dict[str, int] = {}
    """The number of rows in each Parquet file, by its relative path. Empty in earlier releases."""
    csv_sizes: dict[str, int] = {}
    """The size in bytes of each CSV file."""

    def infer_table_files(self, directory: Path) -> list[str]:
        """Return the Parquet and CSV files of an earlier release, whose manifest lists none."""
        return []

    def find_missing_rows(self, directory: Path) -> list[str]:
        """Describe where the tables of an earlier release do not cover the study exactly once."""
        return []

    @classmethod
    def from_identity(cls, identity: object, **fields: Any) -> Self:
        """Create the manifest of an unfinished study.

        Parameters
        ----------
        identity
            JSON-serializable data with everything that determines the results.
        **fields
            The subclass's own fields.

        Returns
        -------
        Manifest
            An instance of this subclass.
        """
        return cls(
            format=cls.FORMAT,
            kind=cls.KIND,
            study=f"{hash_key(cls.KIND, identity):064x}"[:16],
            finished=False,
            versions=_get_versions(),
            **fields,
        )


ManifestT = TypeVar("ManifestT", bound=Manifest)


def _get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def write_manifest(directory: Path, manifest: Manifest) -> None:
    """Write `manifest` into `directory` atomically."""
    write_json(directory / MANIFEST_FILE, manifest.model_dump(exclude_unset=True))


def find_manifest(directory: Path) -> Manifest | None:
    """Return the manifest in `directory`, finished or not, or None if relayloop wrote none.

    Raises
    ------
    InputError
        If the file is damaged.
    """
    path = directory / MANIFEST_FILE
    if not path.is_file():
        return None
    with prefix_errors(path):
        data = parse_json(read_text(path))
        if not (isinstance(data, dict) and data.keys() >= _REQUIRED_KEYS):
            return None
        return validate_data(Manifest, data)


def convert_manifest(manifest: Manifest, manifest_type: type[ManifestT]) -> ManifestT:
    """Return `manifest` as a `manifest_type`. Raise `InputError` if a key is missing or invalid."""
    return validate_data(manifest_type, manifest.model_dump(exclude_unset=True))


def read_manifest(directory: Path, manifest_type: type[ManifestT]) -> ManifestT:
    """Read the manifest of a finished study.

    Parameters
    ----------
    directory
        The study's directory.
    manifest_type
        The subclass for the expected kind of study, or `Manifest` for any kind.

    Returns
    -------
    Manifest
        An instance of `manifest_type`.

    Raises
    ------
    InputError
        If there is no valid manifest, or the study is unfinished, of another kind or newer.
    """
    manifest = find_manifest(directory)
    if manifest is None:
        raise InputError(
            f"{directory}: not a results directory, as it has no {MANIFEST_FILE} from relayloop"
        )
    if manifest_type is not Manifest and manifest.kind != manifest_type.KIND:
        raise InputError(
            f"{directory}: expected the kind {manifest_type.KIND!r}, got {manifest.kind!r}"
        )
    if manifest_type is not Manifest and manifest.format > manifest_type.FORMAT:
        raise InputError(f"{directory}: written in format {manifest.format}; upgrade relayloop")
    if not manifest.finished:
        raise InputError(f"{directory}: the study is not finished; run its command again")
    with prefix_errors(directory / MANIFEST_FILE):
        return convert_manifest(manifest, manifest_type)


def is_finished(directory: Path, manifest_type: type[Manifest]) -> bool:
    """Return whether `directory` holds a finished study of the kind of `manifest_type`."""
    manifest = find_manifest(directory)
    return manifest is not None and manifest.kind == manifest_type.KIND and manifest.finished
