"""The rules that a fit runs, and their parameters, which are named by scenario keys."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from relayloop.common import plugins
from relayloop.common.errors import InputError, make_unknown_name_error, prefix_errors
from relayloop.common.overrides import apply_overrides, to_plain_data
from relayloop.common.validation import Number, Schema, validate_data
from relayloop.sim.rules.response import ResponseTable
from relayloop.sim.scenario.distributions import Distribution
from relayloop.sim.scenario.plugin_tables import (
    PLUGIN_TABLES,
    BeliefTable,
    LearningTable,
    PluginTable,
    TrustTable,
)
from relayloop.sim.setup.rule_factory import RuleFactory
from relayloop.sim.studies.json_schema import get_parameter_schemas

KINDS = ("belief", "trust", "learning")
INITIAL_TRUST = "trust.initial"
RELIABILITY = "speaker.reliability"
"""The probability that a verdict stands for. In a scenario it is a key of the speakers' group."""

_OPEN_BOUND_MARGIN = 1e-6


class Parameter(NamedTuple):
    """A real number that a fit can estimate."""

    key: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def scale(self) -> float:
        """The width of its range, or without two bounds a typical size."""
        width = self.upper - self.lower
        return width if math.isfinite(width) else 2 * max(1.0, abs(self.start))


_ADVISED_RESPONSE = (
    Parameter("response.move", 0.5, 1e-4, 1 - 1e-4),
    Parameter("response.move_slope", 2.0, -50.0, 50.0),
    Parameter("response.move_spread", 1.0, 0.0, 6.0),
    Parameter("response.gain_spread", 0.4, 0.0, 2.0),
    Parameter("response.noise", 0.5, 1e-3, 5.0),
)
_OWN_RESPONSE = (
    Parameter("response.offset", 0.0),
    Parameter("response.offset_spread", 0.4, 0.0, 5.0),
    Parameter("response.own_noise", 1.0, 1e-3, 10.0),
)


class _SpeakerTable(Schema):
    reliability: Annotated[Number, Field(gt=0.5, lt=1)] = 0.75


class _FixedValues(Schema):
    belief: BeliefTable = BeliefTable()
    trust: TrustTable = TrustTable()
    learning: LearningTable = LearningTable()
    response: ResponseTable = ResponseTable()
    speaker: _SpeakerTable = _SpeakerTable()


class RuleModel:
    """A rule, the other rules that it needs, and the parameters of them all.

    Parameters
    ----------
    rule
        A built-in name, `module:name`, or a factory.
    kind
        One of `KINDS`. By default it follows from the name, or from the rule's signature.
    fixed_values
        Values by dotted key, which are not estimated.
    has_verdicts
        Whether `RELIABILITY` is a parameter.

    Raises
    ------
    InputError
        If a rule, a key or a value is invalid.
    """

    def __init__(
        self,
        rule: str | plugins.Factory,
        kind: str | None,
        fixed_values: Mapping[str, Any],
        has_verdicts: bool,
    ) -> None:
        self.rule_name: str = to_plain_data({"rule": rule})["rule"]
        self.kind = kind or _infer_kind(self.rule_name)
        if self.kind not in KINDS:
            raise make_unknown_name_error("kind of rule", self.kind, KINDS)
        given = {key.lower(): value for key, value in to_plain_data(fixed_values).items()}
        self.fixed_values = given
        self.has_verdicts = has_verdicts
        rules = {"trust.rule": "fixed", **given, f"{self.kind}.rule": self.rule_name}
        settings = validate_data(_FixedValues, apply_overrides({}, rules))
        main_key = "learning" if self.kind == "learning" else "belief"
        self.tables: dict[str, PluginTable] = {
            key: getattr(settings, key) for key in (main_key, "trust")
        }
        """The rules that run, by their key in a scenario."""
        self._factories = {key: table.load_factory() for key, table in self.tables.items()}
        self._arguments = {}
        parameters = [Parameter(INITIAL_TRUST, 0.5, 0.0, 1.0)]
        for key, table in self.tables.items():
            rule_factory = RuleFactory(table, key)
            if rule_factory.distributions or isinstance(settings.trust.initial, Distribution):
                raise InputError("a fixed parameter must be a number, got a distribution")
            self._arguments[key] = rule_factory.arguments
            parameters += _iter_real_parameters(key, self._factories[key], rule_factory.arguments)
        if has_verdicts:
            parameters.append(Parameter(RELIABILITY, 0.7, 0.5 + _OPEN_BOUND_MARGIN, 0.999))
        self.rule_keys = [parameter.key for parameter in parameters]
        """The keys of the parameters on which the rules' predictions can depend."""
        parameters += _OWN_RESPONSE if self.kind == "learning" else _ADVISED_RESPONSE
        self.free_parameters = [item for item in parameters if item.key not in given]
        self.start_values = {item.key: item.start for item in parameters}
        """The initial value of each free parameter, and the value of each fixed one."""
        for key in given:
            table_key, _, name = key.partition(".")
            if key in self.start_values:
                self.start_values[key] = float(getattr(getattr(settings, table_key), name))
            elif table_key not in self.tables or not name:
                raise make_unknown_name_error("parameter of this fit:", key, self.start_values)
        self._check_response_bounds(parameters)

    def bind_factory(self, table_key: str, values: Mapping[str, float]) -> Callable[[], Any]:
        """Return a function that creates instances of the rule at `table_key`, with `values`."""
        arguments = {
            name: values.get(f"{table_key}.{name}", default)
            for name, default in self._arguments[table_key].items()
        }
        return partial(self._factories[table_key], **arguments)

    def _check_response_bounds(self, parameters: list[Parameter]) -> None:
        for key, _, lower, upper in parameters:
            if key.endswith("noise") and not lower <= self.start_values[key] <= upper:
                raise InputError(
                    f"{key} must be from {lower:g} to {upper:g}, got {self.start_values[key]:g}"
                )


def _infer_kind(rule_name: str) -> str:
    """Return a built-in rule's kind. A user's rule is a belief rule if it takes one argument."""
    if plugins.is_user_reference(rule_name):
        factory = plugins.load_factory("rule", rule_name, {})
        with prefix_errors(f"{rule_name} needs a default for each parameter, or --kind"):
            rule = factory(**plugins.validate_arguments(factory, {}))
        is_trust_rule = callable(rule) and len(inspect.signature(rule).parameters) > 1
        return "trust" if is_trust_rule else "belief"
    kind_by_name = {name: kind for kind in KINDS for name in PLUGIN_TABLES[kind].BUILT_INS}
    if rule_name.lower() not in kind_by_name:
        raise make_unknown_name_error("rule", rule_name, kind_by_name)
    return kind_by_name[rule_name.lower()]


def _iter_real_parameters(
    table_key: str, factory: plugins.Factory, arguments: Mapping[str, Any]
) -> Iterator[Parameter]:
    """Yield the parameters of `factory` that are floats, or numbers with no annotation."""
    for name, schema in get_parameter_schemas(factory).items():
        value = arguments[name]
        if schema.get("type", "number") != "number" or type(value) not in (int, float):
            continue
        lower = schema.get("exclusiveMinimum", -math.inf) + _OPEN_BOUND_MARGIN
        upper = schema.get("exclusiveMaximum", math.inf) - _OPEN_BOUND_MARGIN
        bounds = schema.get("minimum", lower), schema.get("maximum", upper)
        yield Parameter(f"{table_key}.{name}", float(value), *map(float, bounds))
