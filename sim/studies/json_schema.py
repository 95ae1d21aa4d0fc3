"""The JSON Schema of a scenario file, for editors and for the reference page."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from relayloop.common import plugins
from relayloop.models.rules import create_scaled_scorer
from relayloop.models.served.endpoint import Endpoint
from relayloop.models.spec import ModelSpec
from relayloop.sim.endpoints.definitions import ENDPOINTS
from relayloop.sim.scenario.design import Range, Sample
from relayloop.sim.scenario.distributions import Distribution
from relayloop.sim.scenario.plugin_tables import PLUGIN_TABLES, PluginTable
from relayloop.sim.scenario.schema import Scenario

_BOUND_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}


class _TomlSchemaGenerator(GenerateJsonSchema):
    """Omits null, which TOML lacks, field titles, and defaults that are tables."""

    def nullable_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Any:
        result = super().generate_inner(schema)
        # pydantic leaves a bound that follows a validator under its own name, such as `ge`.
        for name, keyword in _BOUND_KEYWORDS.items():
            if name in result:
                result[keyword] = result.pop(name)
        return result

    def default_schema(self, schema: Any) -> Any:
        result = super().default_schema(schema)
        if not isinstance(result.get("default"), str | float | int | list):
            result.pop("default", None)
        return result


def json_schema() -> dict[str, Any]:
    """Build the JSON Schema of a scenario file.

    Returns
    -------
    dict
        A draft 2020-12 schema. Its keys are in lower case, although a file may use any case.
    """
    schema = _generate_schema(Scenario)
    definitions = schema["$defs"]
    definitions |= {table.__name__: _generate_schema(table) for table in (Range, Sample)}
    model_keys = definitions[ModelSpec.__name__]["properties"]
    model_keys |= _generate_schema(Endpoint)["properties"]
    for key, value in get_parameter_schemas(create_scaled_scorer).items():
        model_keys[key] = value | {"description": "A parameter of the kind `scaled`."}
    for table_class in PLUGIN_TABLES.values():
        _add_built_ins(definitions[table_class.__name__], table_class)
    axis = {"anyOf": [{"type": "array", "minItems": 1}, _make_reference(Range), {"type": "object"}]}
    schema["if"] = {"not": {"required": ["endpoints"]}}  # a user's endpoint may have any name
    schema["then"] = {"properties": {"show": {"items": {"enum": list(ENDPOINTS)}}}}
    schema["properties"] |= {
        "sweep": {
            "type": "object",
            "additionalProperties": axis,
            "description": "Dotted keys, each with a list or a range. Every combination is run.",
        },
        "conditions": {
            "type": "array",
            "items": {"type": "object"},
            "description": "A list of conditions, each a table of the keys that it sets.",
        },
        "sample": _make_reference(Sample)
        | {"description": "Conditions from a space-filling sample."},
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def get_parameter_schemas(factory: plugins.Factory) -> Mapping[str, Any]:
    """Return the JSON Schema of each parameter of `factory`, by name."""
    return dict(_generate_schema(plugins.build_parameter_schema(factory))["properties"])


def _generate_schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=_TomlSchemaGenerator)


def _make_reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": f"#/$defs/{model.__name__}"}


def _add_built_ins(definition: dict[str, Any], table_class: type[PluginTable]) -> None:
    """List the built-in names in `definition`, and add the parameters that each one accepts."""
    name_schema = definition["properties"][table_class.NAME_KEY]
    user_reference = {"type": "string", "pattern": ":"}
    name_schema["anyOf"] = [{"enum": list(table_class.BUILT_INS)}, user_reference]
    definition["allOf"] = []
    for name, factory in table_class.BUILT_INS.items():
        condition = {
            "properties": {table_class.NAME_KEY: {"const": name}},
            "required": [] if name == name_schema["default"] else [table_class.NAME_KEY],
        }
        parameters = {
            key: {"anyOf": [value, _make_reference(Distribution)]}
            for key, value in get_parameter_schemas(factory).items()
        }
        definition["allOf"].append({"if": condition, "then": {"properties": parameters}})
