"""Compile a scenario: load the plug-ins and files that it names, once for all of its runs."""

from functools import cached_property, lru_cache
from typing import Any

from relayloop.bench.evidence.files import read_transcript
from relayloop.bench.families.family import Family
from relayloop.bench.families.splits import MAX_FAMILIES, draw_family
from relayloop.common import plugins
from relayloop.common.errors import InputError, prefix_errors
from relayloop.common.overrides import to_plain_data
from relayloop.models.resolution import resolve_model_spec
from relayloop.sim.agents.believing import BelievingAgent
from relayloop.sim.endpoints.definitions import check_user_endpoint_name
from relayloop.sim.rules.belief import TRANSCRIPT_RULES
from relayloop.sim.scenario.plugin_tables import PLUGIN_TABLES, NetworkTable
from relayloop.sim.scenario.populations import resolve_fitted_keys
from relayloop.sim.scenario.schema import MAX_AGENTS, GroupTable, Scenario
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.compiled_network import CompiledNetwork, WeightedEdge
from relayloop.sim.setup.compiled_wording import CompiledWording
from relayloop.sim.setup.rule_factory import RuleFactory

_SOURCE_GROUP = "source"
_CROWD_GROUP = "crowd"
_draw_cached_family = lru_cache(maxsize=256)(draw_family)


class CompiledScenario:
    """One condition, ready to set up any number of runs.

    Parameters
    ----------
    scenario
        The validated condition.

    Raises
    ------
    InputError
        If a plug-in, model or file that it names is invalid, or its cast cannot run.
    """

    def __init__(self, scenario: Scenario) -> None:
        scenario = _apply_paper_belief(_resolve_models(scenario))
        self.scenario = scenario
        path = scenario.world.transcript
        self.initial_transcript = read_transcript(path) if path else None
        tables = scenario.cast or _build_paper_cast(scenario)
        agent_count = sum(table.count for table in tables.values())
        if agent_count > MAX_AGENTS:
            raise InputError(f"cast: {agent_count:,} agents, and the limit is {MAX_AGENTS:,}")
        self.groups = {
            name: AgentGroup(name, table, scenario, not scenario.cast and name == _CROWD_GROUP)
            for name, table in tables.items()
        }
        groups = self.groups.values()
        self.agent_names = [name for group in groups for name in group.member_names]
        self.model_agent_count = sum(sum(group.scorer_counts.values()) for group in groups)
        self.scorer_specs = {
            name: scenario.get_model_spec(name) for group in groups for name in group.scorer_names
        }
        """The specs of the scorers that its agents use, by name."""
        self.wording = CompiledWording(
            scenario, {group.name: group.config.rewrite for group in groups}
        )
        self.model_specs = self.wording.model_specs | self.scorer_specs
        """Those, and the specs of the models that only rewrite."""
        self.network_factory = RuleFactory(scenario.network or NetworkTable(), "network")
        self._check_cast()
        paper_edges = None if scenario.cast or scenario.network else self._build_paper_edges()
        self.network = CompiledNetwork(self.network_factory, groups, paper_edges)
        self.endpoints = {name: _load_endpoint(name, scenario) for name in scenario.endpoints}
        """The user's endpoint functions, by name."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Compile again when unpickled, since users' plug-ins cannot be pickled."""
        return CompiledScenario, (self.scenario,)

    @property
    def plugin_names(self) -> set[str]:
        """The names of its rules, its network generator, its agent classes and its endpoints."""
        names = {self.network_factory.table.plugin_name, *self.scenario.endpoints.values()}
        for group in self.groups.values():
            config = group.config
            for factory in (
                config.trust_factory,
                config.relay_factory,
                config.belief_factory,
                config.learning_factory,
            ):
                names.add(factory.table.plugin_name)
            if group.table.agent:
                names.add(group.table.agent)
        return names | self.wording.functions.keys()

    @property
    def has_user_code(self) -> bool:
        """Whether any rule, network, agent class, endpoint or scorer is a user's plug-in."""
        scorer_kinds = {spec.kind for spec in self.model_specs.values()}
        return any(map(plugins.is_user_reference, self.plugin_names | scorer_kinds))

    @cached_property
    def exposes_model(self) -> bool:
        """Whether a user's agent class or endpoint gets the model, and so may read all its logs."""
        return bool(self.endpoints) or any(group.table.agent for group in self.groups.values())

    @cached_property
    def reads_old_reports(self) -> bool:
        """Whether anything may read a report after the round that follows its publication."""
        if self.exposes_model or self.wording.is_enabled or self.model_agent_count:
            return True
        for group in self.groups.values():
            rule = group.config.belief_factory.table.plugin_name
            is_reading_rule = rule in TRANSCRIPT_RULES or plugins.is_user_reference(rule)
            # In the true graph, a verdict cites everything that its author remembers.
            if is_reading_rule or group.config.speech_mode == "verdict":
                return True
        return False

    def to_resolved_table(self) -> dict[str, Any]:
        """Return the scenario as plain data with every default, those of the rules included."""
        table = self.scenario.model_dump(mode="json")
        for key in PLUGIN_TABLES:
            if plugin_table := getattr(self.scenario, key, None):
                table[key] = plugin_table.dump_with_defaults()
        for name in self.scenario.cast:
            table["cast"][name] |= resolve_fitted_keys(self.groups[name].table, self.scenario)
        table["models"] = {name: spec.identity for name, spec in self.scenario.models.items()}
        return to_plain_data(table)

    def to_explicit_table(self, exclude: Any = None) -> dict[str, Any]:
        """Return the keys that the scenario sets, apart from `exclude`, as plain data.

        Setting a key to its default can change behaviour, as when a group's key overrides the
        scenario's. So equal resolved tables alone do not make two conditions equal.
        """
        return self.scenario.model_dump(mode="json", exclude_unset=True, exclude=exclude)

    def get_family(self, index: int, episode: int = 0) -> Family | None:
        """Return the family of the run at `index` in `episode`, or None for other kinds of world.

        Later episodes take families beyond any `world.count`, so no two runs share one.
        """
        world = self.scenario.world
        if world.kind != "families":
            return None
        return _draw_cached_family(world.split, index + episode * MAX_FAMILIES, self.scenario.seed)

    def _build_paper_edges(self) -> list[WeightedEdge]:
        *sources, model, crowd = self.agent_names
        pairs = [*((source, model) for source in sources), (model, crowd), (crowd, model)]
        return [(speaker, listener, 1.0) for speaker, listener in pairs]

    def _check_cast(self) -> None:
        if len({name.casefold() for name in self.agent_names}) < len(self.agent_names):
            raise InputError("cast: two agents have the same name; rename a group")
        groups = [group for group in self.groups.values() if group.member_names]
        if not any(issubclass(group.agent_class, BelievingAgent) for group in groups):
            raise InputError("cast: no agent forms a belief; add a group of humans or models")
        has_observer = any(group.config.observes for group in groups)
        transcript = self.initial_transcript
        if not (has_observer or transcript):
            raise InputError(
                "cast: no agent observes; add a source, or give a group `observes = [0]`"
            )
        needs_source = has_observer or self.scenario.world.probe
        if transcript and needs_source and not transcript.context.sources:
            raise InputError("world.transcript: it has no source to make new observations")


def _load_endpoint(name: str, scenario: Scenario) -> plugins.Factory:
    with prefix_errors(f"endpoints.{name}"):
        check_user_endpoint_name(name, Scenario.model_fields)
        return plugins.load_factory("endpoint", scenario.endpoints[name], {})


def _resolve_models(scenario: Scenario) -> Scenario:
    models = {}
    for name, spec in scenario.models.items():
        with prefix_errors(f"models.{name}"):
            models[name] = resolve_model_spec(spec)
    return scenario.model_copy(update={"models": models})


def _apply_paper_belief(scenario: Scenario) -> Scenario:
    """Give the paper's crowd the rule `exact` if its `[belief]` table names none."""
    belief = scenario.belief
    if scenario.cast or belief is None or "rule" in belief.model_fields_set:
        return scenario
    return scenario.model_copy(update={"belief": belief.model_copy(update={"rule": "exact"})})


def _build_paper_cast(scenario: Scenario) -> dict[str, GroupTable]:
    """Return the paper's three groups. The model agent is named after its scorer."""
    model_name = scenario.model
    if not model_name or model_name in (_SOURCE_GROUP, _CROWD_GROUP):
        model_name = "model"
    world = scenario.world
    source_count = 0 if world.transcript else max(len(world.sources), 1)
    return {
        _SOURCE_GROUP: GroupTable(kind="source", count=source_count),
        model_name: GroupTable(kind="model"),
        _CROWD_GROUP: GroupTable(kind="human"),
    }
