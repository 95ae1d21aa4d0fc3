"""A study's table files: stamp each with its origin, and detect a lost, truncated or foreign one.

A table is one Parquet file or a directory of part files. Checks read only the Parquet footers, so
their cost does not grow with the number of rows. Paths are relative to the study's directory.
"""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from relayloop.common.atomic_write import write_atomically
from relayloop.common.errors import InputError
from relayloop.common.manifest import Manifest, ManifestT

ROW_GROUP_SIZE = 2**16

_STAMP_KEY = b"relayloop.origin"
_IGNORED_PREFIXES = (".", "_")  # Parquet readers skip these files
_REPAIR_REMEDY = "run the study's command again to repair it"
_EARLIER_FORMAT_REMEDY = "restore the file from a copy, or run the study with another --out"


class Footer(NamedTuple):
    """The footer of a readable Parquet file."""

    row_count: int
    metadata: Mapping[bytes, bytes]


def write_table(directory: Path, manifest: Manifest, path: str, table: pa.Table) -> None:
    """Write `table` to `path` atomically, stamped as that file of the study of `manifest`."""
    with (
        write_atomically(directory / path) as temporary_path,
        open_table_writer(temporary_path, table.schema, format_stamp(manifest, path)) as writer,
    ):
        writer.write_table(table, row_group_size=ROW_GROUP_SIZE)


def format_stamp(manifest: Manifest, path: str) -> bytes:
    """Return the stamp of the file `path` of the study of `manifest`."""
    return f"{manifest.study} {manifest.plan} {path}".encode()


def open_table_writer(file: Path | IO[bytes], schema: pa.Schema, stamp: bytes) -> pq.ParquetWriter:
    """Return a writer of a Parquet `file` whose footer has `stamp`."""
    schema = schema.with_metadata((schema.metadata or {}) | {_STAMP_KEY: stamp})
    # Readers skip row groups by run, episode and round. Statistics of strings are slow to compute.
    integer_columns = [field.name for field in schema if pa.types.is_integer(field.type)]
    return pq.ParquetWriter(file, schema, write_statistics=integer_columns)


def read_footer(directory: Path, manifest: Manifest, path: str) -> Footer | None:
    """Return the footer of the file `path`, or None if the file is missing or truncated.

    Raises
    ------
    InputError
        If the file was written for another study or another path.
    """
    footer = _parse_footer(directory / path)
    if footer:
        stamp = footer.metadata.get(_STAMP_KEY)
        is_from_earlier_release = stamp is None and not manifest.stamped
        if stamp != format_stamp(manifest, path) and not is_from_earlier_release:
            raise _make_foreign_file_error(directory, path)
    return footer


def list_table_files(directory: Path, table_path: str) -> list[str]:
    """Return the parts that a reader of `table_path` opens, or `table_path` if it has none."""
    parts = (directory / table_path).glob("*")
    names = sorted(part.name for part in parts if not part.name.startswith(_IGNORED_PREFIXES))
    return [f"{table_path}/{name}" for name in names] or [table_path]


def check_no_extra_parts(directory: Path, expected_paths: Collection[str]) -> None:
    """Raise `InputError` if a table that has a part in `expected_paths` has any other part."""
    for table_path in _list_partitioned_tables(expected_paths):
        for path in list_table_files(directory, table_path):
            if path != table_path and path not in expected_paths:
                raise _make_foreign_file_error(directory, path)


def list_merged_tables(directory: Path, paths: Iterable[str]) -> list[str]:
    """Return the tables with a part in `paths` that the user has merged into one file."""
    return [path for path in _list_partitioned_tables(paths) if (directory / path).is_file()]


def record_csv_sizes(directory: Path, manifest: ManifestT, paths: Iterable[str]) -> ManifestT:
    """Return `manifest` with the current sizes of the CSV files `paths`."""
    sizes = {path: (directory / path).stat().st_size for path in paths}
    return manifest.model_copy(update={"csv_sizes": sizes})


def find_damaged_tables(directory: Path, manifest: Manifest) -> list[str]:
    """Describe each Parquet file of a finished study that is missing or truncated.

    Raises
    ------
    InputError
        If a table has a file of another study.
    """
    row_counts: dict[str, int | None] = dict(manifest.row_counts)
    if not row_counts:
        row_counts = dict.fromkeys(
            path for path in manifest.infer_table_files(directory) if not path.endswith(".csv")
        )
    check_no_extra_parts(directory, row_counts)
    merged_row_counts = Counter(dict.fromkeys(list_merged_tables(directory, row_counts), 0))
    problems = []
    for path, row_count in row_counts.items():
        table_path = path.partition("/")[0]
        if table_path in merged_row_counts:
            merged_row_counts[table_path] += row_count or 0
        else:
            footer = read_footer(directory, manifest, path)
            problems.append(_describe_damage(directory, path, footer, row_count))
    for path, row_count in merged_row_counts.items():
        problems.append(
            _describe_damage(directory, path, _parse_footer(directory / path), row_count or None)
        )
    if not manifest.row_counts and not any(problems):
        return manifest.find_missing_rows(directory)
    return [problem for problem in problems if problem]


def find_damaged_csv_files(directory: Path, manifest: Manifest) -> list[str]:
    """Describe each CSV file of a finished study that is missing, or shorter than it was."""
    sizes: dict[str, int | None] = dict(manifest.csv_sizes)
    if not sizes:
        paths = manifest.infer_table_files(directory)
        sizes = dict.fromkeys(path for path in paths if path.endswith(".csv"))
    problems = []
    for path, size in sizes.items():
        if not (directory / path).is_file():
            problems.append(f"{path} is missing")
        elif _is_truncated_csv(directory / path, size):
            problems.append(f"{path} is truncated")
    return problems


def check_tables(directory: Path, manifest: Manifest, remedy: str | None = None) -> None:
    """Check the tables of the finished study of `manifest`.

    A damaged CSV file gives only a warning, since results are computed from the Parquet files.

    Raises
    ------
    InputError
        If a Parquet file is missing, truncated or of another study. `remedy` ends the message.
    """
    if remedy is None:  # this release cannot write the parts of an earlier format
        remedy = _REPAIR_REMEDY if manifest.format == manifest.FORMAT else _EARLIER_FORMAT_REMEDY
    if problems := find_damaged_tables(directory, manifest):
        raise InputError(format_problems(directory, problems, remedy))
    if problems := find_damaged_csv_files(directory, manifest):
        warnings.warn(format_problems(directory, problems, remedy), stacklevel=3)


def format_problems(directory: Path, problems: list[str], remedy: str = _REPAIR_REMEDY) -> str:
    """Return one message that names the first of `problems`, counts the rest and gives `remedy`."""
    others = f" (the first of {len(problems):,} faults)" if len(problems) > 1 else ""
    return f"{directory}: {problems[0]}{others}; {remedy}"


def _list_partitioned_tables(paths: Iterable[str]) -> list[str]:
    return sorted({path.partition("/")[0] for path in paths if "/" in path})


def _parse_footer(path: Path) -> Footer | None:
    try:
        with path.open("rb") as file:
            metadata = pq.read_metadata(file)
    except (FileNotFoundError, IsADirectoryError, pa.ArrowInvalid):
        return None
    except OSError as error:
        if error.errno is None:  # Arrow's error for a footer that it cannot decode
            return None
        raise
    return Footer(metadata.num_rows, metadata.metadata or {})


def _is_truncated_csv(path: Path, expected_size: int | None) -> bool:
    """Return whether `path` is below `expected_size`, or if that is None, ends within a line."""
    size = path.stat().st_size
    if expected_size is not None:
        return size < expected_size
    with path.open("rb") as file:
        file.seek(max(0, size - 1))
        return file.read() != b"\n"


def _describe_damage(
    directory: Path, path: str, footer: Footer | None, expected_row_count: int | None
) -> str | None:
    if footer is None:
        return f"{path} is {'truncated or corrupt' if (directory / path).is_file() else 'missing'}"
    if expected_row_count not in (None, footer.row_count):
        return f"{path} has {footer.row_count:,} rows, expected {expected_row_count:,}"
    return None


def _make_foreign_file_error(directory: Path, path: str) -> InputError:
    return InputError(
        f"{directory}: {path} is not a file that this study wrote; move it out of the directory, "
        "and run the study's command again"
    )
