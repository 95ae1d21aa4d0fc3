"""Read users' text, TOML and JSON files."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.validation import build_unique_dict

MAX_FILE_BYTES = 256 * 2**20

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_ESCAPE = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?P<unpaired>ud[89a-f][0-9a-f]{2}))",
    re.IGNORECASE,
)


def read_text(path: Path) -> str:
    """Return the text of the UTF-8 file at `path`, without any byte order mark.

    Raises
    ------
    InputError
        If the file is unreadable, is not UTF-8, or is larger than `MAX_FILE_BYTES`.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"not UTF-8 text (byte {error.object[error.start]:#04x} on line {line_number}), but "
            "perhaps Windows-1252 or UTF-16; save it as UTF-8, which Excel calls 'CSV UTF-8'"
        ) from None


@contextmanager
def _translate_parse_errors(format_name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not valid {format_name}: {error}") from None
    except RecursionError:
        raise InputError(f"this {format_name} is nested too deeply") from None


def parse_json(text: str) -> Any:
    """Return the JSON value in `text`. Raise `InputError` for bad syntax or a duplicate key.

    An unpaired surrogate, as left by a text that was truncated inside an emoji, becomes U+FFFD.
    """
    if _SURROGATE_ESCAPE.search(text):
        text = _JSON_ESCAPE.sub(lambda match: r"\ufffd" if match["unpaired"] else match[0], text)
    with _translate_parse_errors("JSON"):
        return json.loads(text, object_pairs_hook=build_unique_dict)


def read_toml(path: Path) -> dict[str, Any]:
    """Return the TOML document at `path`. Raise `InputError` if it cannot be read or parsed."""
    with _translate_parse_errors("TOML"):
        return tomllib.loads(read_text(path))


def read_json_lines(path: Path) -> dict[int, Any]:
    """Return the value of each non-blank line of `path` by line number, or raise `InputError`."""
    values = {}
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with prefix_errors(f"line {line_number}"):
                values[line_number] = parse_json(line)
    return values


def find_toml(name: str | Path, shipped_files: Mapping[str, Path]) -> Path:
    """Return the file at `name`, else the entry of `shipped_files`, else raise `InputError`."""
    if Path(name).is_file():
        return Path(name)
    if str(name).lower() in shipped_files:
        return shipped_files[str(name).lower()]
    raise make_unknown_name_error("file or shipped name", str(name), shipped_files)
