"""The score cache on disk: one SQLite database that all of a user's processes share."""

import hashlib
import json
import os
import sqlite3
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

Answer = float | str
"""A difference of label logits, or a generated reply."""

_LOCK_TIMEOUT_SECONDS = 120
# Increment this when stored answers may be wrong. In format 1, one adapter could change the
# scores that were stored for another.
_CACHE_FORMAT = 2


def get_cache_path() -> Path:
    """Return the path of the score cache.

    Returns
    -------
    Path
        A file in the directory `RELAYLOOP_CACHE`, or else in the user's cache directory. It may
        not exist yet.
    """
    directory = os.environ.get("RELAYLOOP_CACHE") or user_cache_path("relayloop")
    return Path(directory).expanduser() / _get_file_name(_CACHE_FORMAT)


def _get_file_name(cache_format: int) -> str:
    return f"scores-{cache_format}.sqlite"


@contextmanager
def _open_transaction() -> Iterator[sqlite3.Connection]:
    """Yield a connection, and commit on exit. Create the database if necessary."""
    path = get_cache_path()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    # The default journal mode is kept, since write-ahead logging fails on network file systems.
    with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as connection, connection:
        connection.execute(
            "CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, model TEXT, answer) "
            "WITHOUT ROWID"
        )
        yield connection


class ScoreCache:
    """One model's entries in the score cache.

    If the database is full, corrupt or read-only, this warns once and disables itself, so that
    the study continues.

    Parameters
    ----------
    model_name
        The name under which `cached_scores` counts the entries. It is not part of their keys.
    identity
        A JSON-serializable value with everything about the model that can change an answer.
    """

    def __init__(self, model_name: str, identity: object) -> None:
        self._model_name = model_name
        self._identity = identity
        self._is_enabled = True

    def compute_keys(self, request_key: str, prompts: Sequence[bytes]) -> list[bytes]:
        """Return the key of each of `prompts`, for the request that `request_key` identifies."""
        prefix = json.dumps([self._identity, request_key]).encode()
        return [hashlib.sha256(prefix + prompt).digest() for prompt in prompts]

    def read_answers(self, keys: Sequence[bytes]) -> dict[bytes, Answer]:
        """Return the stored answers by key, omitting those of `keys` that have none."""
        answers: dict[bytes, Answer] = {}
        if not self._is_enabled:
            return answers
        placeholders = ",".join("?" * len(keys))
        query = f"SELECT key, answer FROM scores WHERE key IN ({placeholders})"
        with self._disable_on_error(), _open_transaction() as connection:
            answers.update(connection.execute(query, keys))
        return answers

    def write_answers(self, answers: Mapping[bytes, Answer]) -> None:
        """Store `answers` by key. An existing entry is not overwritten."""
        if not self._is_enabled or not answers:
            return
        rows = [(key, self._model_name, answer) for key, answer in answers.items()]
        with self._disable_on_error(), _open_transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?, ?)", rows)

    @contextmanager
    def _disable_on_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._is_enabled = False
            warnings.warn(
                f"continuing without the score cache {get_cache_path()}: {error}; run "
                "`relayloop cache --clear`, or set RELAYLOOP_CACHE to another directory",
                stacklevel=2,
            )


def cached_scores() -> dict[str, int]:
    """Count the entries in the score cache.

    Returns
    -------
    dict
        The number of entries by model name.

    Raises
    ------
    OSError
        If the database cannot be read.
    """
    if not get_cache_path().exists():
        return {}
    try:
        with _open_transaction() as connection:
            return dict(connection.execute("SELECT model, count(*) FROM scores GROUP BY model"))
    except sqlite3.Error as error:
        raise OSError(f"{get_cache_path()}: {error}; run `relayloop cache --clear`") from None


def clear_cache() -> None:
    """Delete the score cache of every model, and any that an earlier release left."""
    for cache_format in range(1, _CACHE_FORMAT + 1):
        for suffix in ("-journal", ""):
            get_cache_path().with_name(_get_file_name(cache_format) + suffix).unlink(
                missing_ok=True
            )
