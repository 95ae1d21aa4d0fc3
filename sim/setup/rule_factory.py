"""A plug-in table whose factory is loaded and whose parameters are validated."""

from functools import partial
from typing import Any

from relayloop.common.errors import InputError, prefix_errors
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.distributions import Distribution, parse_distribution
from relayloop.sim.scenario.plugin_tables import PluginTable


class RuleFactory:
    """Creates instances of the rule or network generator that a table selects.

    Parameters
    ----------
    table
        The plug-in table. Any parameter may be a distribution.
    key
        The table's dotted key, for error messages.

    Raises
    ------
    InputError
        If the plug-in cannot be loaded or a parameter can take an invalid value.
    """

    def __init__(self, table: PluginTable, key: str) -> None:
        self.table = table
        self.distributions: dict[str, Distribution] = {}
        with prefix_errors(key):
            self._factory = table.load_factory()
            for name, value in table.parameters.items():
                if distribution := parse_distribution(value):
                    self.distributions[name] = distribution
            extremes = {name: value.list_extremes() for name, value in self.distributions.items()}
            examples = {name: values[0] for name, values in extremes.items()}
            for name, values in extremes.items():
                for value in values:
                    table.validate_arguments(self._factory, examples | {name: value})
            self.arguments = table.validate_arguments(self._factory, examples)
            """The factory's arguments, with one example value for each distribution."""
            if not callable(self._factory(**self.arguments)):
                raise InputError(f"the {table.CATEGORY}'s factory must return a function")

    @property
    def is_default(self) -> bool:
        """Whether the table selects the default plug-in of its type."""
        table = self.table
        return bool(table.plugin_name == type(table).model_fields[table.NAME_KEY].default)

    def create_rule(self, rng: RunRng, agent_name: str) -> Any:
        """Return a new instance for `agent_name`, with its own draw from each distribution."""
        return self.bind_arguments(rng, agent_name)()

    def bind_arguments(self, rng: RunRng, agent_name: str) -> partial[Any]:
        """Return a function that creates any number of instances with the draws of `agent_name`."""
        if not self.distributions:
            return partial(self._factory, **self.arguments)
        values = {
            name: distribution.compute_quantile(
                rng.draw_uniform(self.table.CATEGORY, agent_name, name)
            )
            for name, distribution in self.distributions.items()
        }
        return partial(self._factory, **self.table.validate_arguments(self._factory, values))
