"""Generate the scenario reference from the schema, for `relayloop schema --markdown`."""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from relayloop.bench.evidence.files import SourceTable
from relayloop.cli.formatting import collapse_whitespace
from relayloop.models.spec import ModelSpec
from relayloop.sim.rules.response import ResponseTable
from relayloop.sim.scenario.design import Range, Sample
from relayloop.sim.scenario.distributions import Distribution
from relayloop.sim.scenario.plugin_tables import (
    BeliefTable,
    LearningTable,
    NetworkTable,
    PluginTable,
    RelayTable,
    TrustTable,
)
from relayloop.sim.scenario.schema import (
    GroupTable,
    HeadlineTable,
    LineageTable,
    ObservedTable,
    RemedyTable,
    SwitchTable,
    WorldTable,
)
from relayloop.sim.scenario.wording import WordingTable
from relayloop.sim.studies.json_schema import get_parameter_schemas, json_schema

_JsonSchema = Mapping[str, Any]

_TABLE_NAMES: dict[type[BaseModel], str] = {
    WorldTable: "`[world]`",
    ModelSpec: "`[models.NAME]`",
    TrustTable: "`[trust]`",
    RelayTable: "`[relay]`",
    BeliefTable: "`[belief]`",
    GroupTable: "`[cast.NAME]`",
    LearningTable: "`[cast.NAME.learning]`",
    ResponseTable: "`[cast.NAME.response]`",
    SwitchTable: "`[cast.NAME.switch]`",
    NetworkTable: "`[network]`",
    LineageTable: "`[lineage]`",
    WordingTable: "`[wording]`",
    RemedyTable: "`[remedy]`",
    HeadlineTable: "`[headline]`",
    ObservedTable: "`[[observed]]`",
    Sample: "`[sample]`",
    Range: "a range",
    Distribution: "a distribution",
    SourceTable: "a source",
}
"""The name by which the page refers to each schema class, in the order of the sections."""
_CLASS_BY_REFERENCE = {f"#/$defs/{table.__name__}": table for table in _TABLE_NAMES}
_BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_TYPE_NAMES = {"object": "table", "array": "list", "string": "text"}


def render_reference() -> str:
    """Return the Markdown page that lists every scenario key and built-in plug-in."""
    schema = json_schema()
    lines = [
        "# Scenario reference\n",
        "`relayloop schema --markdown` writes this page from the schema.",
        "[Scenarios](scenarios.md), [rules](rules.md), [networks](networks.md) and",
        "[episodes](episodes.md) explain how the keys work together.",
        *_iter_section_lines("Top level", schema),
    ]
    for table_class, name in _TABLE_NAMES.items():
        title = name[0].upper() + name[1:]
        lines += _iter_section_lines(title, schema["$defs"][table_class.__name__])
        if issubclass(table_class, PluginTable):
            lines += _iter_plugin_lines(table_class)
    return "\n".join(lines) + "\n"


def _iter_section_lines(title: str, table_schema: _JsonSchema) -> Iterator[str]:
    yield f"\n## {title}\n"
    if "description" in table_schema:
        yield f"{_escape_cell(table_schema['description'])}\n"
    yield "| Key | Values | Default | Meaning |\n| --- | --- | --- | --- |"
    for key, schema in table_schema["properties"].items():
        default = "required" if key in table_schema.get("required", ()) else _format_default(schema)
        description = _escape_cell(schema.get("description", ""))
        yield f"| `{key}` | {_describe_values(schema)} | {default} | {description} |"


def _iter_plugin_lines(table_class: type[PluginTable]) -> Iterator[str]:
    yield f"\n| `{table_class.NAME_KEY}` | Parameters | Meaning |\n| --- | --- | --- |"
    for name, factory in table_class.BUILT_INS.items():
        parameters = "; ".join(
            collapse_whitespace(f"`{key}` {_format_default(schema)} ({_describe_values(schema)})")
            for key, schema in get_parameter_schemas(factory).items()
        )
        first_paragraph = (inspect.getdoc(factory) or "").partition("\n\n")[0]
        yield f"| `{name}` | {parameters} | {_escape_cell(first_paragraph)} |"


def _describe_values(schema: _JsonSchema) -> str:
    """Describe the values that the `schema` of one key accepts."""
    if "$ref" in schema:
        return _TABLE_NAMES[_CLASS_BY_REFERENCE[schema["$ref"]]]
    if "anyOf" in schema:
        return ", or ".join(map(_describe_values, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "const" in schema:
        return f"`{schema['const']}`"
    if schema.get("pattern") == ":":
        return "`module:name`"
    json_type = schema.get("type", "")
    bounds = ", ".join(
        f"{symbol} {schema[keyword]:,}"
        for keyword, symbol in _BOUND_SYMBOLS.items()
        if keyword in schema
    )
    return f"{_TYPE_NAMES.get(json_type, json_type)} {bounds}".strip()


def _format_default(schema: _JsonSchema) -> str:
    return f"`{json.dumps(schema['default'])}`" if "default" in schema else ""


def _escape_cell(text: str) -> str:
    return collapse_whitespace(text).replace("|", "\\|")
