"""Read a scenario, apply its overrides, and validate each condition once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from relayloop.common import plugins
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.input_files import find_toml, read_text, read_toml
from relayloop.common.validation import validate_data
from relayloop.scenarios import SCENARIOS
from relayloop.sim.scenario.design import Design, create_grid_factor
from relayloop.sim.scenario.document import ScenarioDocument
from relayloop.sim.scenario.plugin_tables import PluginTable
from relayloop.sim.scenario.schema import Scenario

ScenarioSource = str | Path | Mapping[str, Any] | Scenario
"""A TOML file, the name of a shipped scenario, a dictionary or a `Scenario`."""


@dataclass(frozen=True)
class LoadedScenario:
    """All conditions of a scenario."""

    name: str
    table: dict[str, Any]
    """The scenario as written, with its overrides. It is stored in the manifest and never read."""
    design: Design
    conditions: list[Scenario]
    """In the order of `design.iter_conditions()`."""
    question: str | None = None
    """The comment on the first line of the file, if it ends with a question mark."""


def prefix_source_errors(source: ScenarioSource) -> AbstractContextManager[None]:
    """Return a context in which an `InputError` is prefixed with `source`, if that is a file."""
    return prefix_errors(source) if isinstance(source, str | Path) else nullcontext()


def load_scenario(source: ScenarioSource, overrides: Mapping[str, Any]) -> LoadedScenario:
    """Read a scenario and expand its design.

    Parameters
    ----------
    source
        The scenario.
    overrides
        Values by dotted key, as for `ScenarioDocument`.

    Returns
    -------
    LoadedScenario
        The design and one validated `Scenario` for each of its conditions.

    Raises
    ------
    InputError
        If the file cannot be read or any condition is invalid.
    """
    if isinstance(source, Scenario):
        table = source.model_dump(exclude_unset=True)
        return _expand_document("study", ScenarioDocument(table, source.directory, overrides))
    if isinstance(source, Mapping):
        return _expand_document("study", ScenarioDocument(source, Path(), overrides))
    path = find_toml(source, SCENARIOS)
    with prefix_source_errors(source):
        document = ScenarioDocument(read_toml(path), path.parent, overrides)
        return replace(_expand_document(path.stem, document), question=_read_question(path))


def _read_question(path: Path) -> str | None:
    line = read_text(path).partition("\n")[0].strip()
    return line.lstrip("# ") if line.startswith("#") and line.endswith("?") else None


def _expand_document(name: str, document: ScenarioDocument) -> LoadedScenario:
    design = document.design
    conditions = [document.validate_condition(values) for values in design.iter_conditions()]
    _drop_foreign_parameters(document, conditions)
    first = conditions[0]
    if not document.fixed_overrides:  # an override may remove conditions
        _check_observed_conditions(conditions)
    if document.is_swept("model") and not first.uses_default_model:
        raise InputError("sweep.model: no agent takes its scorer from this key; remove it")
    if first.uses_default_model and first.models and first.model is None:
        # No model is selected, so the study sweeps over all entries of `models`.
        design = Design([create_grid_factor("model", list(first.models)), *design.factors])
        conditions = [
            condition.model_copy(update={"model": model})
            for model in first.models
            for condition in conditions
        ]
    return LoadedScenario(name, document.to_table(design), design, conditions)


def _check_observed_conditions(conditions: list[Scenario]) -> None:
    labels = [condition.label for condition in conditions if condition.label]
    for figure in conditions[0].observed:
        if figure.condition is not None and figure.condition not in labels:
            raise make_unknown_name_error("label in observed.condition:", figure.condition, labels)


def _drop_foreign_parameters(document: ScenarioDocument, conditions: list[Scenario]) -> None:
    """Where a table's plug-in is swept or overridden, remove the other plug-ins' parameters.

    A parameter that no plug-in accepts remains, so that compilation rejects it. So does a swept or
    overridden parameter that only the replaced plug-in accepts.
    """
    assigned_keys = {
        key.lower() for key in (*document.fixed_overrides, *document.design.varied_keys)
    }
    tables_by_key: dict[str, list[PluginTable]] = defaultdict(list)
    for condition in conditions:
        for key, table in condition.iter_plugin_tables():
            if f"{key}.{table.NAME_KEY}".lower() in assigned_keys:
                tables_by_key[key].append(table)
    for key, tables in tables_by_key.items():
        with prefix_errors(key):
            accepted = [set(_iter_parameter_names(table)) for table in tables]
            replaced = _get_replaced_table(document, key, type(tables[0]))
            droppable = set().union(*accepted)
            for parameter in _iter_parameter_names(replaced):
                if f"{key}.{parameter}".lower() not in assigned_keys:
                    droppable.add(parameter)
        for table, own_parameters in zip(tables, accepted, strict=True):
            for parameter in list(table.parameters):
                if parameter.lower() in droppable - own_parameters:
                    del table.parameters[parameter]


def _get_replaced_table(
    document: ScenarioDocument, key: str, table_class: type[PluginTable]
) -> PluginTable:
    """Return a table that selects the plug-in that the file has at `key`, or the default."""
    name = document.get_file_value(f"{key}.{table_class.NAME_KEY}")
    table = {} if name is None else {table_class.NAME_KEY: name}
    return validate_data(table_class, table, document.directory)


def _iter_parameter_names(table: PluginTable) -> Iterator[str]:
    return map(str.lower, plugins.build_parameter_schema(table.load_factory()).model_fields)
