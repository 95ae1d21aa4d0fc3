"""Exception types, and functions that build their messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

_MAX_COMPARED_NAMES = 10_000
_MAX_LISTED_NAMES = 24
_MAX_SUMMARY_LENGTH = 300


class InputError(ValueError):
    """Invalid user input. The message names the cause and the remedy."""


class BackendUnavailableError(ConnectionError):
    """A server or worker is unreachable. This stops a study, which can resume, and fails no run."""


def summarize_error(error: object) -> str:
    """Return the first line of `error`, truncated, or its type name if it has no message."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0][:_MAX_SUMMARY_LENGTH]


def make_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> InputError:
    """Build the error for a failed lookup by name.

    Parameters
    ----------
    category
        What `name` should identify, such as "trust rule".
    name
        The name that was not found.
    known_names
        The valid names.

    Returns
    -------
    InputError
        An error that suggests the closest valid name, or else lists the first valid names.
    """
    names = {
        known_name.casefold(): known_name for known_name in islice(known_names, _MAX_COMPARED_NAMES)
    }
    if matches := difflib.get_close_matches(name.casefold(), names, n=1):
        return InputError(f"unknown {category} {name!r}; did you mean {names[matches[0]]!r}?")
    listing = ", ".join(islice(names.values(), _MAX_LISTED_NAMES)) or "none"
    return InputError(f"unknown {category} {name!r}; known: {listing}")


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix any `InputError` raised in the block with `location`: a file, a key or a line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from error.__cause__
