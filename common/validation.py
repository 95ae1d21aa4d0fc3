"""Validate users' tables against pydantic schemas, with errors that name the key."""

import os
from collections import Counter
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from relayloop.common.errors import InputError, make_unknown_name_error

ModelT = TypeVar("ModelT", bound=BaseModel)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would convert it to 0 or 1
        raise InputError(f"must be a number, got {str(value).lower()}")
    return value


def _normalize_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_reject_boolean)]
Integer = Annotated[int, BeforeValidator(_reject_boolean)]
UnitInterval = Annotated[Number, Field(ge=0, le=1)]
Probability = Annotated[Number, Field(gt=0, lt=1)]
CaseInsensitive = BeforeValidator(_normalize_case)


def resolve_path(name: str, directory: Path) -> str:
    """Make `name` absolute if it refers to a file or directory relative to `directory`.

    Parameters
    ----------
    name
        A path, a `module:name` reference, or any other identifier, such as a hub id.
    directory
        The base of relative paths.

    Returns
    -------
    str
        An absolute path, an absolute `file.py:name` reference, or `name` unchanged.
    """
    module, separator, attribute = name.rpartition(":")
    if separator and attribute.isidentifier():
        file_name = module if module.endswith(".py") else f"{module.replace('.', '/')}.py"
        path = directory / file_name
        return f"{path.resolve()}:{attribute}" if path.is_file() else name
    path = directory / Path(name).expanduser()
    # Path.exists raises for a name that is too long for the file system.
    if name.startswith(".") or os.path.exists(path):  # noqa: PTH110
        return str(path.resolve())
    return name


def _resolve_location(name: str, info: ValidationInfo) -> str:
    return resolve_path(name, info.context or Path())


def _resolve_reference(name: str, info: ValidationInfo) -> str:
    return _resolve_location(name, info) if ":" in name else name.strip().lower()


Location = Annotated[str, Field(min_length=1), AfterValidator(_resolve_location)]
"""A path or a hub id."""
Reference = Annotated[str, AfterValidator(_resolve_reference)]
"""The name of a built-in, or `module:name` for a user's plug-in."""


class Schema(BaseModel):
    """A table in a user's file. Keys match in any letter case, and unknown keys are rejected."""

    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, extra="forbid", arbitrary_types_allowed=True
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        known_keys = _get_field_keys(cls)
        if table.keys() <= known_keys.keys():
            return table
        table = build_unique_dict(
            [(match_key_case(str(key).strip(), known_keys), value) for key, value in table.items()]
        )
        if cls.model_config["extra"] == "forbid":
            for key in table:
                if key not in known_keys:
                    raise make_unknown_name_error("key", key, known_keys)
        return table


class LocatedSchema(Schema):
    """A table that keeps the directory of its file, to resolve relative paths later."""

    _directory: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _store_directory(self, info: ValidationInfo) -> Self:
        self._directory = info.context or self._directory
        return self

    @property
    def directory(self) -> Path:
        """The base of its relative paths."""
        return self._directory


@cache
def _get_field_keys(schema: type[BaseModel]) -> dict[str, None]:
    return dict.fromkeys(field.alias or name for name, field in schema.model_fields.items())


def validate_data(schema: type[ModelT], data: object, directory: Path = Path()) -> ModelT:
    """Validate `data` against `schema`.

    Parameters
    ----------
    schema
        A pydantic model class.
    data
        Parsed TOML or JSON.
    directory
        The base of relative paths in `data`.

    Returns
    -------
    ModelT
        An instance of `schema`.

    Raises
    ------
    InputError
        For the first invalid key.
    """
    try:
        return schema.model_validate(data, context=directory)
    except ValidationError as error:
        raise convert_validation_error(error) from None


def convert_validation_error(error: ValidationError) -> InputError:
    """Return an `InputError` with the dotted key and the cause of the first failure in `error`."""
    details = error.errors()[0]
    segments = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in details["loc"])
    key = "".join(segments).lstrip(".")
    if details["type"] == "value_error":
        message = str(details["ctx"]["error"])
    elif details["type"] == "missing":
        message = "this key is required; add it"
    elif details["type"] == "model_type":
        message = f"must be a table of keys and values, got {details['input']!r:.60}"
    else:
        message = f"{details['msg'].removeprefix('Input ')}, not {details['input']!r:.60}"
    return InputError(f"{key}: {message}" if key else message)


def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dictionary. Raise `InputError` if a key occurs twice."""
    table = dict(pairs)
    if len(table) < len(pairs):
        [(duplicate, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {duplicate!r} is given twice; keep one")
    return table


def match_key_case(key: str, keys: Collection[str]) -> str:
    """Return the element of `keys` that equals `key` in any letter case, or else `key`."""
    if key in keys:
        return key
    return next((candidate for candidate in keys if candidate.lower() == key.lower()), key)
