"""The scenario tables that select a plug-in: the rules and the network."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field

from relayloop.common import plugins
from relayloop.common.errors import make_unknown_name_error
from relayloop.common.validation import CaseInsensitive, LocatedSchema, Reference
from relayloop.sim.rules.belief import BELIEF_RULES
from relayloop.sim.rules.learning import LEARNING_RULES
from relayloop.sim.rules.networks import NETWORKS
from relayloop.sim.rules.relay import RELAY_RULES
from relayloop.sim.rules.trust import TRUST_RULES
from relayloop.sim.scenario.distributions import VaryingUnitInterval
from relayloop.sim.scenario.wording import RewriterName


class PluginTable(LocatedSchema):
    """A table that names a factory. Its undeclared keys are that factory's parameters."""

    model_config = ConfigDict(extra="allow")

    CATEGORY: ClassVar[str]
    """Names this type of plug-in in messages. It is also an RNG key, so it must not change."""
    BUILT_INS: ClassVar[Mapping[str, plugins.Factory]]
    NAME_KEY: ClassVar[str] = "rule"
    """The key that names the factory."""

    @property
    def plugin_name(self) -> str:
        """The name of a built-in, or `module:name`."""
        return str(getattr(self, self.NAME_KEY))

    @property
    def parameters(self) -> dict[str, Any]:
        """The factory's parameters as written, before validation against its signature."""
        return self.model_extra or {}

    def load_factory(self) -> plugins.Factory:
        """Return the factory that the table names. Raise `InputError` if there is none."""
        return plugins.load_factory(self.CATEGORY, self.plugin_name, self.BUILT_INS)

    def dump_with_defaults(self) -> dict[str, Any]:
        """Return the table as plain data, with the default of each parameter that it omits."""
        fields = plugins.build_parameter_schema(self.load_factory()).model_fields
        defaults = {
            name: field.default for name, field in fields.items() if not field.is_required()
        }
        return defaults | self.model_dump(mode="json")

    def validate_arguments(
        self, factory: plugins.Factory, sampled_values: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the arguments of `factory`, with `sampled_values` in place of distributions.

        Raises
        ------
        InputError
            If a parameter is unknown or invalid.
        """
        values = {**self.parameters, **sampled_values}
        known_keys = [
            *plugins.build_parameter_schema(factory).model_fields,
            *type(self).model_fields,
        ]
        for key in values:
            if key.lower() not in map(str.lower, known_keys):
                category = f"key for the {self.CATEGORY} {self.plugin_name!r}:"
                raise make_unknown_name_error(category, key, known_keys)
        return plugins.validate_arguments(factory, values, self.directory)

    def merge_with_defaults(self, defaults: Self) -> Self:
        """Return this group's table, completed from the scenario's table `defaults`.

        Parameters are inherited only if both tables select the same plug-in.
        """
        fields = type(self).model_fields
        own_values = {key: getattr(self, key) for key in fields if key in self.model_fields_set}
        if own_values.get(self.NAME_KEY, defaults.plugin_name) == defaults.plugin_name:
            return defaults.model_copy(update=own_values | self.parameters)
        inherited = {key: getattr(defaults, key) for key in fields if key not in own_values}
        return self.model_copy(update=inherited)


class TrustTable(PluginTable):
    """How a human's trust in each speaker starts and changes."""

    CATEGORY = "trust rule"
    BUILT_INS = TRUST_RULES

    rule: Reference = "confidence"
    """The table's other keys are this rule's parameters."""
    initial: VaryingUnitInterval = 0.5
    """The trust in each speaker before any encounter."""


class RelayTable(PluginTable):
    """How often a human relays a speaker's report, and what relays cite."""

    CATEGORY = "relay rule"
    BUILT_INS = RELAY_RULES

    rule: Reference = "confidence"
    """The table's other keys are this rule's parameters."""
    shape: Annotated[Literal["chain", "star"], CaseInsensitive] = "chain"
    """Whether each relay cites the previous relay, or all cite the original."""
    states: Annotated[Literal["inherited", "verdict"], CaseInsensitive] = "inherited"
    """The outcome that a report of a belief states: the inherited one, or the speaker's own."""
    rewrite: RewriterName | None = Field(default=None, exclude_if=lambda value: value is None)
    """Writes each relay from its parent's text: an entry of `models`, `module:name` or `copy`."""


class BeliefTable(PluginTable):
    """How a human computes a belief from the reports received."""

    CATEGORY = "belief rule"
    BUILT_INS = BELIEF_RULES

    rule: Reference = "advice"
    """The table's other keys are this rule's parameters. Without a `cast`, by default `exact`."""


class LearningTable(PluginTable):
    """How an agent's bias, and a model's slope, change between episodes."""

    CATEGORY = "learning rule"
    BUILT_INS = LEARNING_RULES

    rule: Reference = "none"
    """The table's other keys are this rule's parameters."""


class NetworkTable(PluginTable):
    """The graph along which reports are delivered."""

    CATEGORY = "network"
    BUILT_INS = NETWORKS
    NAME_KEY = "kind"

    kind: Reference = "complete"
    """The table's other keys are this network's parameters."""


PLUGIN_TABLES: dict[str, type[PluginTable]] = {
    "trust": TrustTable,
    "relay": RelayTable,
    "belief": BeliefTable,
    "learning": LearningTable,
    "network": NetworkTable,
}
"""The table classes by their key in a scenario or a group."""
