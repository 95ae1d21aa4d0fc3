"""One group of the cast, with its plug-ins loaded and its parameters validated."""

from functools import partial
from itertools import accumulate, pairwise
from typing import TypeVar

from relayloop.common import plugins
from relayloop.common.errors import InputError, prefix_errors
from relayloop.sim.agents.human import HumanAgent
from relayloop.sim.agents.model import ModelAgent
from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.agents.source import SourceAgent
from relayloop.sim.environment import Environment
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.plugin_tables import BeliefTable, LearningTable, PluginTable
from relayloop.sim.scenario.populations import apply_population
from relayloop.sim.scenario.schema import GroupTable, Scenario
from relayloop.sim.setup.agent_config import AgentConfig, GroupConfig
from relayloop.sim.setup.rule_factory import RuleFactory

TableT = TypeVar("TableT", bound=PluginTable)

_CROWD_AUTHOR_COUNT = 20
_AGENT_CLASSES: dict[str, type[ReportingAgent]] = {
    agent_class.kind: agent_class for agent_class in (SourceAgent, ModelAgent, HumanAgent)
}


class AgentGroup:
    """Creates the members of one group.

    Parameters
    ----------
    name
        The group's key in the cast.
    table
        The group's own keys.
    scenario
        Supplies the defaults.
    is_crowd
        Whether it is the paper's crowd: one agent that relays under many names.

    Raises
    ------
    InputError
        If a plug-in, a parameter or a model's name is invalid.
    """

    def __init__(self, name: str, table: GroupTable, scenario: Scenario, is_crowd: bool) -> None:
        self.name = name
        self.table = table = apply_population(table, scenario)
        self.member_names = [f"{name}-{number}" for number in range(1, table.count + 1)]
        if table.count == 1:
            self.member_names = [name]
        self.config = self._build_config(scenario, is_crowd)
        self.scorer_counts: dict[str, int] = {}
        """The number of members that use each scorer. The group's default scorer is last."""
        with prefix_errors(f"cast.{name}" if scenario.cast else "model"):
            self.agent_class = self._load_agent_class()
            with prefix_errors("parameters"):
                self._agent_arguments = plugins.validate_arguments(
                    self.agent_class, table.parameters, keyword_only=True
                )
            if issubclass(self.agent_class, ModelAgent):
                self.scorer_counts = self._count_scorer_members(scenario)
            if table.switch:
                scenario.get_model_spec(table.switch.model)  # raises for an unknown name
            if table.reliability is not None and not scenario.world.agents_are_sources:
                raise InputError("`reliability` has no effect, as this world has its own sources")

    @property
    def default_scorer(self) -> str | None:
        """The scorer of the members that `mix` does not cover. None for sources and humans."""
        return next(reversed(self.scorer_counts), None)

    @property
    def scorer_names(self) -> list[str]:
        """The scorers that its members use in any episode."""
        return [*self.scorer_counts, *([self.table.switch.model] if self.table.switch else [])]

    def get_switched_scorer(self, episode: int) -> str | None:
        """Return the scorer that `switch` gives all members in `episode`, if it applies yet."""
        switch = self.table.switch
        return switch.model if switch and episode >= switch.episode else None

    def create_agent(self, model: Environment, config: AgentConfig) -> ReportingAgent:
        """Add an agent with `config` to `model`, and return it."""
        return self.agent_class(model, config, **self._agent_arguments)

    def assign_scorers(self, rng: RunRng) -> dict[str, str]:
        """Return each member's scorer name. The result is empty for sources and humans.

        The random ranking of members does not depend on `mix`, so a larger share keeps the members
        of a smaller one.
        """
        if not self.scorer_counts:
            return {}
        scorers = [name for name, count in self.scorer_counts.items() for _ in range(count)]
        members = self.member_names
        if len(set(scorers)) > 1:
            members = sorted(members, key=partial(rng.draw_uniform, "mix"))
        return dict(zip(members, scorers, strict=False))

    def _build_config(self, scenario: Scenario, is_crowd: bool) -> GroupConfig:
        table = self.table
        base_class = _AGENT_CLASSES[table.kind]
        has_rate = "rate" in table.model_fields_set
        observation_rounds = table.observes
        if observation_rounds is None:
            observation_rounds = [] if has_rate else list(base_class.default_observation_rounds)
        trust, trust_factory = self._compile_rule("trust", table.trust, scenario.trust)
        relay, relay_factory = self._compile_rule("relay", table.relay, scenario.relay)
        default_belief = scenario.belief or (
            BeliefTable(rule="exact") if is_crowd else BeliefTable()
        )
        _, belief_factory = self._compile_rule("belief", table.belief, default_belief)
        _, learning_factory = self._compile_rule("learning", table.learning, LearningTable())
        return GroupConfig(
            name=self.name,
            kind=table.kind,
            observes=has_rate or bool(observation_rounds),
            observation_rounds=observation_rounds,
            observation_rate=table.rate,
            reliability=table.reliability or scenario.world.reliability,
            speech_mode=table.speaks or base_class.default_speech_mode,
            memory=table.memory,
            initial_trust=trust.initial,
            relay_shape=relay.shape,
            rewrite=relay.rewrite,
            states_verdict=relay.states == "verdict",
            trust_factory=trust_factory,
            relay_factory=relay_factory,
            belief_factory=belief_factory,
            learning_factory=learning_factory,
            bias=table.bias,
            response=table.response,
            is_private=table.audience == "private",
            author_count=_CROWD_AUTHOR_COUNT if is_crowd else 1,
            records_beliefs=not is_crowd or scenario.belief is not None,
            has_user_encounter_rule=any(
                plugins.is_user_reference(rule.plugin_name) for rule in (trust, relay)
            ),
        )

    def _compile_rule(
        self, key: str, own_table: TableT | None, default_table: TableT
    ) -> tuple[TableT, RuleFactory]:
        if own_table is None:
            return default_table, RuleFactory(default_table, key)
        table = own_table.merge_with_defaults(default_table)
        return table, RuleFactory(table, f"cast.{self.name}.{key}")

    def _load_agent_class(self) -> type[ReportingAgent]:
        base_class = _AGENT_CLASSES[self.table.kind]
        if not self.table.agent:
            return base_class
        agent_class = plugins.load_factory("agent class", self.table.agent, {})
        if not (isinstance(agent_class, type) and issubclass(agent_class, base_class)):
            raise InputError(f"{self.table.agent!r} must be a subclass of {base_class.__name__}")
        return agent_class

    def _count_scorer_members(self, scenario: Scenario) -> dict[str, int]:
        """Round the cumulative shares of `mix` to whole members. The default takes the rest."""
        default = self.table.model or scenario.model
        if default is None:
            raise InputError('no model is named; set one, such as model = "exact"')
        shares = {name: share for name, share in self.table.mix.items() if name != default}
        names = [*shares, default]
        for name in names:
            scenario.get_model_spec(name)  # raises for an unknown name
        member_count = self.table.count
        boundaries = [int(total * member_count + 0.5) for total in accumulate(shares.values())]
        counts = (stop - start for start, stop in pairwise([0, *boundaries, member_count]))
        return dict(zip(names, counts, strict=True))
