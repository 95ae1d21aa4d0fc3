"""Plug-ins: factories that are built in or named as `module:name`, with validated arguments."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import import_module
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from pydantic import create_model

from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.common.validation import Schema, resolve_path, validate_data

Factory = Callable[..., Any]


def is_user_reference(name: str) -> bool:
    """Return whether `name` has the form `module:name`, and so refers to a user's code."""
    return ":" in name


def load_factory(category: str, name: str, built_ins: Mapping[str, Factory]) -> Factory:
    """Look up a factory by name. For `module:name`, this executes the module.

    Parameters
    ----------
    category
        The type of plug-in, such as "trust rule", for error messages.
    name
        A key of `built_ins`, or `module:name`.
    built_ins
        The built-in factories by name.

    Returns
    -------
    Factory
        A function or a class.

    Raises
    ------
    InputError
        If the name is unknown or its module cannot be imported.
    """
    if not is_user_reference(name):
        if name not in built_ins:
            raise make_unknown_name_error(category, name, built_ins)
        return built_ins[name]
    module_name, _, attribute = resolve_path(name, Path()).rpartition(":")
    try:
        if module_name.endswith(".py"):
            module = _execute_module(module_name, _read_sources(module_name))
        else:
            module = import_module(module_name)
    except Exception as error:  # user code may raise any type
        raise InputError(
            f"cannot load the {category} {name!r}: {type(error).__name__}: {error}; its module "
            "must be in the scenario's directory or be installed"
        ) from error
    factory: Factory | None = getattr(module, attribute, None)
    if not callable(factory):
        public_names = (key for key in vars(module) if not key.startswith("_"))
        raise make_unknown_name_error(f"{category} in {module_name}", attribute, public_names)
    return factory


def compute_source_digest(name: str) -> str | None:
    """Return the SHA-256 of the source files of the plug-in `name`, or None for a built-in."""
    if not is_user_reference(name):
        return None
    factory = load_factory("plug-in", name, {})
    path = getattr(sys.modules.get(factory.__module__), "__file__", None)
    content = b"".join(_read_sources(path)) if path else _serialize_factory(factory)
    return hashlib.sha256(content).hexdigest()


def compute_module_digest(name: str) -> str:
    """Return the SHA-256 of the sources of the module in `module:name`, after it has been loaded.

    It differs from `compute_source_digest` where that module only binds arguments to other code.
    """
    module_name = resolve_path(name, Path()).rpartition(":")[0]
    path = module_name if module_name.endswith(".py") else sys.modules[module_name].__file__
    return hashlib.sha256(_read_python_sources(path)).hexdigest()


def compute_function_digest(function: Factory) -> str:
    """Return the SHA-256 of the values that `function` captures and of its module's sources."""
    content = _serialize_factory(function)
    while isinstance(function, partial):
        function = function.func
    path = getattr(inspect.getmodule(function), "__file__", None)
    return hashlib.sha256(content + _read_python_sources(path)).hexdigest()


def _read_python_sources(path: str | None) -> bytes:
    """Return the joined `_read_sources`, or no bytes for a module that has no Python file."""
    return b"".join(_read_sources(path)) if path and path.endswith(".py") else b""


def _serialize_factory(factory: Factory) -> bytes:
    """Pickle a notebook's function with its globals. The bytes are hashed and never loaded."""
    try:
        return bytes(cloudpickle.dumps(factory))
    except Exception:  # a change could not be detected, so the digest must never match
        return os.urandom(16)


def _read_sources(path: str) -> tuple[bytes, ...]:
    """Return the content of `path`, followed by that of the sibling modules that it imports."""
    source = Path(path).read_bytes()
    siblings = _find_sibling_imports(path, source)
    return source, *(Path(sibling).read_bytes() for sibling in siblings.values())


@cache
def _find_sibling_imports(path: str, source: bytes) -> dict[str, str]:
    """Return file paths by module name. `source` serves only as part of the cache key."""
    finder = ModuleFinder([str(Path(path).parent)])
    finder.run_script(path)
    siblings = {}
    for name, module in sorted(finder.modules.items()):
        module_path = getattr(module, "__file__", None) or ""
        if module_path.endswith(".py") and module_path != path:
            siblings[name] = module_path
    return siblings


@cache
def _execute_module(path: str, sources: tuple[bytes, ...]) -> ModuleType:
    """Execute a file. The cache key includes `sources`, so an edited file is executed again."""
    source = sources[0]
    for name, sibling in _find_sibling_imports(path, source).items():
        if getattr(sys.modules.get(name), "__file__", None) == sibling:
            del sys.modules[name]
    module = ModuleType(f"{Path(path).stem}_{hashlib.sha256(path.encode()).hexdigest()[:8]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    directory = str(Path(path).parent)
    sys.path.insert(0, directory)  # for its sibling imports
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(directory)
    return module


@cache
def build_parameter_schema(factory: Factory, keyword_only: bool = False) -> type[Schema]:
    """Return a schema of the named parameters of `factory`, or of its `keyword_only` ones."""
    kinds: list[object] = [inspect.Parameter.KEYWORD_ONLY]
    if not keyword_only:
        kinds.append(inspect.Parameter.POSITIONAL_OR_KEYWORD)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        if parameter.kind in kinds:
            annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[name] = annotation, default
    return create_model(
        "Parameters",
        __base__=Schema,
        __module__=factory.__module__,
        # The class has no source, and pydantic's search for one inspects every frame and module.
        __cls_kwargs__={"use_attribute_docstrings": False},
        **fields,
    )


def validate_arguments(
    factory: Factory,
    values: Mapping[str, Any],
    directory: Path = Path(),
    *,
    keyword_only: bool = False,
) -> dict[str, Any]:
    """Validate `values` against the signature of `factory`.

    Parameters
    ----------
    factory
        A function or a class.
    values
        Arguments by parameter name.
    directory
        The base of relative paths in `values`.
    keyword_only
        Ignore the positional parameters, which the caller supplies.

    Returns
    -------
    dict
        The converted arguments, with the defaults added.

    Raises
    ------
    InputError
        If an argument is unknown, missing or invalid.
    """
    schema = build_parameter_schema(factory, keyword_only)
    return dict(validate_data(schema, dict(values), directory))
