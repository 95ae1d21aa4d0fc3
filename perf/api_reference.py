"""Generate the API reference from docstrings: `python -m perf.api_reference > docs/api.md`.

Signatures come from the source text, so the page does not depend on the installed libraries.
"""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from types import ModuleType

from pydantic import BaseModel

PACKAGES = (
    "relayloop.sim",
    "relayloop.bench",
    "relayloop.bench.lineage",
    "relayloop.models",
    "relayloop.models.lineage",
    "relayloop.train",
    "relayloop.cli.figures",
    "relayloop.cli.reports",
    "relayloop.cli.replication",
    "relayloop.cli.viewer.server",
)
"""The modules whose `__all__`, or else whose public definitions, are the public API."""

_INTRODUCTION = """\
# API reference

`python -m perf.api_reference > docs/api.md` writes this page from the docstrings.
[Python](python.md) is a tour with examples, and the [glossary](glossary.md) defines the terms.
Classes also list methods that only relayloop calls. [Plug-ins](plugins.md) and
[Mesa and networkx](mesa.md) say which ones your code may call or override."""
_MAX_LINE_LENGTH = 96
_SECTION_PATTERN = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY_PATTERN = re.compile(r"^(\S.*)\n((?: .*\n)*)", re.MULTILINE)
_DOCTEST_PATTERN = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)
_ENTRY_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"}


def render_api_reference() -> str:
    """Return the Markdown page that describes every public name of `PACKAGES`."""
    blocks = [_INTRODUCTION]
    packages = [import_module(name) for name in PACKAGES]
    rows = [f"| `{package.__name__}` | {_format_links(package)} |" for package in packages]
    blocks.append("\n".join(["| Module | Names |", "| --- | --- |", *rows]))
    first_subclasses: dict[type, str] = {}
    for package in packages:
        blocks += [f"## {package.__name__}", _format_docstring(package.__doc__)]
        for name in list_public_names(package):
            blocks.append(f"### `{_qualify_name(package, name)}`")
            blocks += _iter_definition_blocks(name, getattr(package, name), first_subclasses)
    return "\n\n".join(filter(None, blocks)) + "\n"


def list_public_names(module: ModuleType) -> list[str]:
    """Return the `__all__` of `module`, or else its public functions and classes, sorted."""
    definitions = [
        node.name
        for node in _parse_module(module).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
    ]
    names = getattr(module, "__all__", definitions)
    return sorted((n for n in names if not inspect.ismodule(getattr(module, n))), key=str.lower)


def _qualify_name(package: ModuleType, name: str) -> str:
    return f"{package.__name__.removeprefix('relayloop.')}.{name}"


def _format_links(package: ModuleType) -> str:
    """Link each public name to its heading. A repeated anchor gets a numeric suffix."""
    links = []
    anchors: list[str] = []
    for name in list_public_names(package):
        anchor = _qualify_name(package, name).replace(".", "").lower()
        suffix = f"-{anchors.count(anchor)}" if anchor in anchors else ""
        anchors.append(anchor)
        links.append(f"[{name}](#{anchor}{suffix})")
    return ", ".join(links)


def _iter_definition_blocks(
    name: str, value: object, first_subclasses: dict[type, str]
) -> Iterator[str]:
    if inspect.isclass(value):
        yield from _iter_class_blocks(value, first_subclasses)
    elif inspect.isfunction(value):
        node = _find_definition(value.__module__, value.__name__)
        assert isinstance(node, ast.FunctionDef)
        yield f"```python\n{_format_signature(name, node)}\n```"
        yield _format_docstring(ast.get_docstring(node))
    else:
        yield from _iter_constant_blocks(name, value)


def _iter_class_blocks(cls: type, first_subclasses: dict[type, str]) -> Iterator[str]:
    """Describe `cls`. A base's members stand once, under its entry in `first_subclasses`."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("relayloop.")]
    nodes = [_find_definition(base.__module__, base.__name__) for base in bases]
    for statement in nodes[0].body:
        if isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            yield f"```python\n{_format_signature(cls.__name__, statement)}\n```"
    yield _format_docstring(ast.get_docstring(nodes[0]))
    if issubclass(cls, BaseModel):  # reference.md and training.md list their keys
        return
    members: dict[str, str] = {}
    for base, node in zip(bases, nodes, strict=True):
        if base in first_subclasses:
            yield f"Its inherited members are listed under `{first_subclasses[base]}`."
            break
        first_subclasses[base] = cls.__name__
        for member_name, description in _iter_members(node):
            members.setdefault(member_name, description)
    if members:
        yield "Members:"
        yield "\n".join(f"- {textwrap.indent(text, '  ').lstrip()}" for text in members.values())


def _iter_members(node: ast.FunctionDef | ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Yield the name and the description of each public field, property and method."""
    for statement, docstring in _iter_documented_statements(node.body):
        if isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target)
            declaration = f"{name}: {ast.unparse(statement.annotation)}"
        elif isinstance(statement, ast.FunctionDef):
            name = statement.name
            docstring = ast.get_docstring(statement)
            if any("property" in ast.unparse(item) for item in statement.decorator_list):
                declaration = f"{name}: {_unparse_return_type(statement)}"
            else:
                declaration = _format_signature(name, statement, can_wrap=False)
        else:
            continue
        if not name.startswith("_"):
            yield name, f"`{declaration}` {_format_docstring(docstring)}".rstrip()


def _iter_constant_blocks(name: str, value: object) -> Iterator[str]:
    """Describe a constant or a type alias, from the module that assigns it."""
    for module_name, module in sorted(sys.modules.items()):
        if not module_name.startswith("relayloop.") or vars(module).get(name) is not value:
            continue
        for statement, docstring in _iter_documented_statements(_parse_module(module).body):
            is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
            if is_assignment and re.match(rf"{name}\b", ast.unparse(statement)):
                if isinstance(value, dict):
                    keys = ", ".join(f"`{key}`" for key in sorted(value))
                    yield f"A dictionary with the keys {keys}."
                else:
                    yield f"```python\n{ast.unparse(statement)}\n```"
                yield _format_docstring(docstring)
                return
    raise LookupError(f"no imported relayloop module assigns {name}")


def _iter_documented_statements(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str | None]]:
    """Yield each statement with the string literal that follows it, if any."""
    for statement, successor in pairwise([*body, ast.Pass()]):
        match successor:
            case ast.Expr(value=ast.Constant(value=str(docstring))):
                yield statement, docstring
            case _:
                yield statement, None


@cache
def _parse_module(module: ModuleType) -> ast.Module:
    return ast.parse(inspect.getsource(module))


def _find_definition(module_name: str, name: str) -> ast.FunctionDef | ast.ClassDef:
    """Return the last top-level definition of `name`, which follows any overloads."""
    definitions = {
        node.name: node
        for node in _parse_module(sys.modules[module_name]).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }
    return definitions[name]


def _unparse_return_type(node: ast.FunctionDef) -> str:
    return ast.unparse(node.returns) if node.returns else "Any"


def _format_signature(name: str, node: ast.FunctionDef, *, can_wrap: bool = True) -> str:
    parameters = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args))
    parameters = parameters.replace("=", " = ")
    suffix = "" if node.name == "__init__" else f" -> {_unparse_return_type(node)}"
    signature = f"{name}({parameters}){suffix}"
    if not can_wrap or len(signature) <= _MAX_LINE_LENGTH:
        return signature
    lines = re.split(r"(?<=,) (?=\*|\w+:)", parameters)
    return "\n    ".join([f"{name}(", *lines]) + f",\n){suffix}"


def _format_docstring(docstring: str | None) -> str:
    """Convert a docstring in numpy's style to Markdown."""
    text = _DOCTEST_PATTERN.sub(r"```pycon\n\g<0>\n```", inspect.cleandoc(docstring or ""))
    summary, *sections = _SECTION_PATTERN.split(text + "\n")
    blocks = [summary.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title in _ENTRY_SECTIONS:
            entries, fence, example = body.partition("```")
            items = [
                f"- `{term}`: {' '.join(description.split())}".removesuffix(": ")
                for term, description in _ENTRY_PATTERN.findall(entries)
            ]
            blocks += [f"{title}:", "\n".join(items), (fence + example).strip()]
        else:
            blocks += [f"{title}:", body.strip()]
    return "\n\n".join(filter(None, blocks))


if __name__ == "__main__":
    sys.stdout.buffer.write(render_api_reference().encode())
