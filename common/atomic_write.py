"""Atomic file writes: a reader finds either the old file or the complete new one."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)


def get_temporary_path(path: Path) -> Path:
    """Return the path at which `path` is staged. Parquet readers skip names with a leading dot."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` if the block raises no error."""
    temporary_path = get_temporary_path(path)
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno not in _FULL_DISK_ERRORS:
            raise
        # The original message names no file, or the temporary one.
        reason = os.strerror(error.errno)
        raise OSError(
            error.errno,
            f"cannot write {path}: {reason}; free some space, and run the command again",
        ) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    """Write `value` to `path` atomically, as indented JSON."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
