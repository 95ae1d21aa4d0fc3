"""A part file that grows while its task runs, so that a large task need not hold its rows."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import IO

import pyarrow as pa

from relayloop.common.atomic_write import write_atomically
from relayloop.common.stored_tables import ROW_GROUP_SIZE, open_table_writer


class SpooledTable:
    """A temporary Parquet file of `schema` with `stamp`, which is deleted with this object.

    Pickling finishes the file and sends its content, so a worker on another machine can return one.
    """

    def __init__(self, schema: pa.Schema, stamp: bytes) -> None:
        self._row_count = 0
        self._open_file()
        self._writer = open_table_writer(self._file, schema, stamp)
        weakref.finalize(self, self._writer.close)  # this runs before the file's finalizer

    def __len__(self) -> int:
        return self._row_count

    def __getstate__(self) -> tuple[int, bytes]:
        return self._row_count, self._finish_file().read()

    def __setstate__(self, state: tuple[int, bytes]) -> None:
        self._row_count, content = state
        self._writer = None
        self._open_file()
        self._file.write(content)

    def append_table(self, table: pa.Table) -> None:
        """Add the rows of `table`."""
        self._writer.write_table(table, row_group_size=max(len(table), ROW_GROUP_SIZE))
        self._row_count += len(table)

    def save_file(self, path: Path) -> None:
        """Finish the file, and copy it to `path` atomically."""
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            shutil.copyfileobj(self._finish_file(), file)

    def _open_file(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)

    def _finish_file(self) -> IO[bytes]:
        if self._writer:
            self._writer.close()
        self._file.seek(0)
        return self._file
