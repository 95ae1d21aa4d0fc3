"""Overrides: values that are set by dotted key, from the command line or from Python."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from relayloop.common.errors import InputError
from relayloop.common.validation import match_key_case, resolve_path

_PATH_KEYS = ("name", "adapter", "transcript", "file")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the values of KEY=VALUE `assignments`. A value that is not TOML is a string.

    Raises
    ------
    InputError
        If an assignment has no key or no equals sign.

    Examples
    --------
    >>> parse_assignments(["trust.initial=[0.2, 0.8]", "model=exact"])
    {'trust.initial': [0.2, 0.8], 'model': 'exact'}
    """
    overrides = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not (key and separator):
            raise InputError(f"--set {assignment!r}: write it as KEY=VALUE")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def apply_overrides(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of `table` in which each dotted key of `overrides` is set.

    Raises
    ------
    InputError
        If a prefix of a dotted key names a value and not a table.

    Examples
    --------
    >>> apply_overrides({"trust": {"memory": 0.6}}, {"trust.initial": 0.2})
    {'trust': {'memory': 0.6, 'initial': 0.2}}
    """
    result = deepcopy(dict(table))
    for dotted_key, value in overrides.items():
        *parent_keys, leaf_key = dotted_key.split(".")
        parent = result
        for key in parent_keys:
            parent = parent.setdefault(match_key_case(key, parent), {})
            if not isinstance(parent, dict):
                raise InputError(f"{dotted_key}: {key!r} is a value, not a table with keys")
        parent[match_key_case(leaf_key, parent)] = deepcopy(value)
    return result


def normalize_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` as plain data, with paths resolved against the working directory."""
    return {key: _resolve_paths(key, value) for key, value in to_plain_data(overrides).items()}


def _resolve_paths(dotted_key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_resolve_paths(dotted_key, item) for item in value]
    if isinstance(value, str) and dotted_key.rpartition(".")[2] in _PATH_KEYS:
        return resolve_path(value, Path())
    return value


def to_plain_data(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `table` with JSON types only. A function or class becomes `module:name`.

    >>> to_plain_data({"rounds": range(2), "name": Path("model")})
    {'rounds': [0, 1], 'name': 'model'}
    """
    return dict(json.loads(json.dumps(dict(table), default=_convert_value)))


def _convert_value(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True)
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}:{value.__qualname__}"
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)
