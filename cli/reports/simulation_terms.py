"""The definitions of a simulation study's endpoints, models and varied keys."""

import inspect
import re
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from relayloop.cli.figures.conditions import list_varied_keys
from relayloop.cli.formatting import collapse_whitespace
from relayloop.cli.reports.terms import ENDPOINT_TERMS, define_scorers, get_terms
from relayloop.sim.results.reader import Results
from relayloop.sim.scenario.design import LABEL_KEY
from relayloop.sim.scenario.plugin_tables import PluginTable
from relayloop.sim.scenario.schema import Scenario

_MAX_SCORERS = 12
_KEY_DEFINITIONS = {
    "trust.initial": "How much a person trusts each speaker at the start, from 0 to 1.",
    "lineage.drop": "The probability that a repeat loses its citations.",
    "lineage.pose": "The probability that a repeat poses as a new observation.",
    "lineage.flip": "The probability that a repeat states the opposite outcome.",
}
"""The keys whose description in the schema needs its context."""


def get_endpoint_phrase(endpoint: str) -> str:
    """Return the noun phrase of `endpoint`, which may be the user's own."""
    return (
        ENDPOINT_TERMS[endpoint].phrase
        if endpoint in ENDPOINT_TERMS
        else f"the endpoint {endpoint}"
    )


def split_terms(results: Results, lead_text: str) -> tuple[dict[str, str], dict[str, str]]:
    """Return the definitions of the words in `lead_text`, and those of the study's other words."""
    unit = results.manifest.unit.capitalize()
    general_names = ["Observation", "Relay", "Exact belief", "Log odds", "Paired difference"]
    scorers = define_scorers(results.manifest.models[:_MAX_SCORERS])
    entries = [
        *_iter_endpoint_entries(results),
        *((name, name, text) for name, text in scorers.items()),
        *_iter_key_entries(results),
        *((name, name, text) for name, text in get_terms(*general_names, "95% interval").items()),
        (unit, "famil" if unit == "Family" else unit, get_terms(unit)[unit]),
    ]
    lead_terms: dict[str, str] = {}
    other_terms: dict[str, str] = {}
    for term, search_text, definition in entries:
        is_in_lead = re.search(rf"(?<!\w){re.escape(search_text)}", lead_text, re.IGNORECASE)
        (lead_terms if is_in_lead else other_terms)[term] = definition
    return lead_terms, other_terms


def _iter_endpoint_entries(results: Results) -> Iterator[tuple[str, str, str]]:
    """Yield the title of each shown endpoint, its words in a sentence, and its definition."""
    for name in results.manifest.show:
        definition = "An endpoint that the scenario defines in its own code."
        if name in ENDPOINT_TERMS:
            definition = ENDPOINT_TERMS[name].definition
        phrase = get_endpoint_phrase(name).removeprefix("the ")
        yield results.metrics[name].title, phrase, definition


def _iter_key_entries(results: Results) -> Iterator[tuple[str, str, str]]:
    """Yield the same for each varied key, and for each built-in rule that is one of its values."""
    for key in list_varied_keys(results):
        if key in ("model", LABEL_KEY):
            continue
        table_class, name = _find_table_class(key)
        definition = _KEY_DEFINITIONS.get(key) or _read_field_description(table_class, name)
        if issubclass(table_class, PluginTable) and name == table_class.NAME_KEY:
            yield key, key, _read_summary(table_class)
            for value in results.manifest.sweep[key]:
                if factory := table_class.BUILT_INS.get(str(value)):
                    yield f"{key} = {value}", f"{key} = {value}", _read_summary(factory)
        elif definition:
            yield key, key, definition
        elif table_class is not Scenario:
            yield key, key, f"A parameter of {key.rpartition('.')[0]}."


def _find_table_class(key: str) -> tuple[type[BaseModel], str]:
    """Return the innermost table of the schema that the dotted `key` enters, and its next part."""
    table_class: type[BaseModel] = Scenario
    parts = key.split(".")
    while parts[0] in table_class.model_fields:
        annotation = table_class.model_fields[parts[0]].annotation
        part_count = 2 if get_origin(annotation) is dict else 1  # a name of the user's follows
        inner_class = _find_model_class(annotation)
        if inner_class is None or len(parts) <= part_count:
            break
        table_class, parts = inner_class, parts[part_count:]
    return table_class, parts[0]


def _find_model_class(annotation: Any) -> type[BaseModel] | None:
    for candidate in (annotation, *get_args(annotation)):
        if inspect.isclass(candidate) and issubclass(candidate, BaseModel):
            return candidate
    return None


def _read_field_description(table_class: type[BaseModel], name: str) -> str:
    field = table_class.model_fields.get(name)
    return collapse_whitespace(field.description or "") if field else ""


def _read_summary(documented: object) -> str:
    """Return the first paragraph of the docstring of `documented`."""
    return collapse_whitespace((inspect.getdoc(documented) or "").partition("\n\n")[0])
