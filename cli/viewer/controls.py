"""The viewer's controls, and the condition that their values select.

A request can only choose a listed option or give a number. Free text would let any local process
set a `module:name` key or a server's URL.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.models.rules import RULE_SCORERS
from relayloop.sim import load_study
from relayloop.sim.rules.trust import TRUST_RULES
from relayloop.sim.scenario.design import LABEL_KEY, Factor, remove_duplicates
from relayloop.sim.setup.compiler import CompiledScenario

Settings = Mapping[str, str]
"""The text of each control by name: a number, or the index of an option."""

_UNCHANGED_LABEL = "as written"
_MAX_PRESETS = 12


@dataclass(frozen=True)
class ChoiceControl:
    """A control that selects one of several options."""

    name: str
    labels: list[str]
    options: list[dict[str, Any]]
    """The values that each option sets, by dotted key."""
    is_factor: bool
    """Whether the options are levels of the design. Otherwise they are overrides."""

    @property
    def written_text(self) -> str:
        """The label of the first option, which sets nothing if the key is not swept."""
        return self.labels[0]

    def parse_text(self, text: str) -> dict[str, Any]:
        """Return the option at the index `text`, or raise `InputError`."""
        if not (text.isdecimal() and int(text) < len(self.options)):
            raise InputError(
                f"{self.name} must be an index from 0 to {len(self.options) - 1}, got {text!r}"
            )
        return self.options[int(text)]

    def format_values(self, values: Mapping[str, Any]) -> str:
        """Return the text that selects a condition with the assigned `values`."""
        keys = {key for option in self.options for key in option}
        level = {key: value for key, value in values.items() if key in keys}
        return str(self.options.index(level))

    def to_json(self) -> dict[str, Any]:
        """Return what the page needs to draw the control."""
        return {"name": self.name, "options": self.labels}


@dataclass(frozen=True)
class NumberControl:
    """A control that takes any number, and sets each of `keys` to it."""

    name: str
    keys: list[str]
    presets: list[float] = field(default_factory=list)
    """The swept values. It is empty for a key that is not swept."""
    written_text: str = ""
    """The value of a key that is not swept, if all groups share one. It sets nothing."""
    is_factor = False

    def parse_text(self, text: str) -> dict[str, Any]:
        """Return the overrides for the number `text`, or raise `InputError`."""
        if not self.presets and text in ("", self.written_text):
            return {}
        try:
            value = int(text) if text.lstrip("-").isdecimal() else float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.name} must be a finite number, got {text!r}")
        return dict.fromkeys(self.keys, value)

    def format_values(self, values: Mapping[str, Any]) -> str:
        """Return the text that selects a condition with the assigned `values`."""
        return format_value(values[self.name]) if self.presets else self.written_text

    def to_json(self) -> dict[str, Any]:
        """Return what the page needs to draw the control."""
        presets = self.presets if len(self.presets) <= _MAX_PRESETS else []
        return {"name": self.name, "presets": list(map(format_value, presets))}


Control = ChoiceControl | NumberControl


class ScenarioControls:
    """One control for each swept key of a scenario, and for trust and the model if not swept.

    Parameters
    ----------
    scenario
        A TOML file, or the name of a shipped scenario.
    overrides
        Scenario values by dotted key.

    Raises
    ------
    InputError
        If the scenario is invalid.
    """

    def __init__(self, scenario: str | Path, overrides: Mapping[str, Any]) -> None:
        self._source = scenario
        self._overrides = dict(overrides)
        self.study = load_study(scenario, overrides)
        controls: list[Control] = []
        for factor in self.study.design.factors:
            controls += _create_factor_controls(factor)
        controls += self._create_trust_controls()
        controls += self._create_model_controls()
        self.controls = {control.name: control for control in controls}

    def format_settings(self, condition_index: int) -> dict[str, str]:
        """Return the settings that select the study's condition at `condition_index`."""
        values = list(self.study.design.iter_conditions())[condition_index]
        return {
            name: control.format_values(values if self._is_varied(control) else {})
            for name, control in self.controls.items()
        }

    def compile_condition(self, settings: Settings) -> CompiledScenario:
        """Return the condition that `settings` select. Raise `InputError` if they are invalid."""
        levels, overrides = self._parse_settings(settings)
        study = self.study
        if levels | overrides not in study.design.iter_conditions():
            study = load_study(self._source, self._overrides | overrides)
        else:
            levels |= overrides
            overrides = {}
        for condition, values in zip(study.conditions, study.design.iter_conditions(), strict=True):
            if levels == {key: value for key, value in values.items() if key not in overrides}:
                return condition.compiled
        raise InputError(f"{self._source} has changed since the viewer started; restart it")

    def list_applied_values(self, settings: Settings) -> list[str]:
        """Return `KEY = VALUE` for each control in `settings`, and for each other override."""
        levels, overrides = self._parse_settings(settings)
        varied_keys = self.study.design.varied_keys
        values = levels | overrides
        for name, control in self.controls.items():
            if not (self._is_varied(control) or control.parse_text(settings.get(name, "").strip())):
                values[name] = control.written_text or _UNCHANGED_LABEL
        for key, value in self._overrides.items():
            if key.removeprefix("sweep.") not in varied_keys:
                values.setdefault(key, value)
        return [f"{key} = {format_value(value)}" for key, value in values.items()]

    def _parse_settings(self, settings: Settings) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the values of the selected levels of the design, and the overrides."""
        if unknown_names := settings.keys() - self.controls.keys():
            raise make_unknown_name_error("control", min(unknown_names), self.controls)
        levels: dict[str, Any] = {}
        overrides: dict[str, Any] = {}
        for name, control in self.controls.items():
            values = levels if control.is_factor else overrides
            values.update(control.parse_text(settings.get(name, "").strip()))
        return levels, overrides

    def _is_varied(self, control: Control) -> bool:
        return control.is_factor or control.name in self.study.design.varied_keys

    def _has_varied_key(self, suffix: str) -> bool:
        """Return whether the study varies the key `suffix`, for the scenario or for any group."""
        keys = self.study.design.varied_keys
        return any(f".{key}".lower().endswith(f".{suffix}") for key in keys)

    def _create_trust_controls(self) -> list[Control]:
        configs = [
            group.config
            for condition in self.study.conditions
            for group in condition.compiled.groups.values()
            if group.table.kind == "human"
        ]
        if not configs:
            return []
        cast = self.study.conditions[0].scenario.cast
        tables = ["trust", *(f"cast.{name}.trust" for name in cast if cast[name].trust)]
        controls: list[Control] = []
        if not self._has_varied_key("trust.initial"):
            keys = [f"{table}.initial" for table in tables]
            values = [config.initial_trust for config in configs]
            texts = [
                format_value(value) if isinstance(value, int | float) else "" for value in values
            ]
            controls.append(
                NumberControl("trust.initial", keys, written_text=_get_shared_text(texts))
            )
        if not self._has_varied_key("trust.rule"):
            options = {rule: {f"{table}.rule": rule for table in tables} for rule in TRUST_RULES}
            rules = [config.trust_factory.table.plugin_name for config in configs]
            controls.append(
                _create_optional_control("trust.rule", _get_shared_text(rules), options)
            )
        return controls

    def _create_model_controls(self) -> list[Control]:
        compiled = self.study.conditions[0].compiled
        groups = [group for group in compiled.groups.values() if group.table.kind == "model"]
        mix_keys = [f"cast.{group.name}.mix.{name}" for group in groups for name in group.table.mix]
        is_mix_varied = any(".mix." in key for key in self.study.design.varied_keys)
        if not groups or is_mix_varied or self._has_varied_key("model"):
            return []
        keys = [f"cast.{group.name}.model" if group.table.model else "model" for group in groups]
        options = {
            name: dict.fromkeys(keys, name) | dict.fromkeys(mix_keys, 0)
            for name in [*compiled.scenario.models, *RULE_SCORERS]
        }
        return [
            _create_optional_control(
                "model", _get_shared_text(list(compiled.scorer_specs)), options
            )
        ]


def format_value(value: object) -> str:
    """Return the `value` of a scenario key as text, with all of its digits.

    >>> [format_value(value) for value in (0.33, True, "exact")]
    ['0.33', 'true', 'exact']
    """
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _create_factor_controls(factor: Factor) -> list[Control]:
    """Return one control for a list of conditions, and otherwise one for each key of `factor`."""
    if factor.name == "conditions":
        labels = [_label_level(level) for level in factor.levels]
        return [ChoiceControl(factor.name, labels, factor.levels, is_factor=True)]
    controls: list[Control] = []
    for key in factor.levels[0]:
        values = remove_duplicates([level[key] for level in factor.levels])
        if all(type(value) in (int, float) for value in values):
            controls.append(NumberControl(key, [key], values))
        else:
            labels = list(map(format_value, values))
            options = [{key: value} for value in values]
            # A sample need not contain every combination of its keys' values.
            controls.append(ChoiceControl(key, labels, options, is_factor=factor.name == key))
    return controls


def _label_level(level: Mapping[str, Any]) -> str:
    assignments = ", ".join(f"{key} = {format_value(value)}" for key, value in level.items())
    return str(level.get(LABEL_KEY) or assignments or _UNCHANGED_LABEL)


def _get_shared_text(texts: list[str]) -> str:
    """Return the text that all of `texts` equal, or "" if they differ."""
    return texts[0] if len(set(texts)) == 1 else ""


def _create_optional_control(
    name: str, written_text: str, options: dict[str, dict[str, Any]]
) -> ChoiceControl:
    """Return a control with `options` by label, after a first option that changes nothing."""
    others = {label: option for label, option in options.items() if label != written_text}
    labels = [written_text or _UNCHANGED_LABEL, *others]
    return ChoiceControl(name, labels, [{}, *others.values()], is_factor=False)
