"""The Mesa model of one run."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import mesa

from relayloop.bench.evidence.graph import compute_depths
from relayloop.bench.families.family import Family
from relayloop.bench.scorer import Scorer
from relayloop.common.errors import InputError, make_unknown_name_error
from relayloop.models.loading import load_scorers
from relayloop.sim.agents.believing import BelievingAgent
from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.data_collection import RunDataCollector
from relayloop.sim.endpoints.definitions import list_run_columns
from relayloop.sim.endpoints.episode import evaluate_episode
from relayloop.sim.endpoints.history import EpisodeHistory, GroupKey
from relayloop.sim.environment import Environment
from relayloop.sim.episode_record import EpisodeRecord, RoundRecord
from relayloop.sim.lockstep import RoundGenerator, lockstep
from relayloop.sim.mesa_compatibility import get_batch_iteration, override_clock, release_model
from relayloop.sim.message import NO_SPEAKER
from relayloop.sim.run_log import AgentRow
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.loader import ScenarioSource, load_scenario, prefix_source_errors
from relayloop.sim.scheduler import TurnScheduler
from relayloop.sim.setup.agent_config import AgentConfig
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.setup.episode_setup import EpisodeSetup


class FeedbackModel(Environment):
    """One run of a scenario. Each `step` is one round.

    Rounds 0 to `rounds` - 1 have observations, beliefs and speech. The next round has only beliefs.
    If there is a probe, it follows, and then one more round of beliefs. With several `episodes`,
    the next step begins the next one, at round 0.

    Parameters
    ----------
    scenario
        A `Scenario`, a file, a shipped name or a dictionary. It must have exactly one condition.
    family, replicate
        Select the world and the random draws. Both default to 0. In iteration i of
        `mesa.batch_run` they default to the values of the i-th run, so that iterations differ.
    scorers
        Loaded scorers by name, to share between models. By default the model loads its own.
    rng
        An integer that replaces the scenario's `seed`.
    collect_data
        Whether to create and fill `datacollector`.
    **overrides
        Scenario values by dotted key.

    Attributes
    ----------
    agents : mesa.agent.AgentSet
        The agents that take turns, in order of creation.
    members : dict
        The sources, humans and models among them, by name.
    network : networkx.DiGraph
        The live graph of who hears whom.
    ledger : MessageLog
        The current episode's messages, with the provenance graphs `seen` and `true`.

    Raises
    ------
    InputError
        If the scenario is invalid or has several conditions.

    Examples
    --------
    >>> model = FeedbackModel({"model": "exact"})
    >>> model.run_model()
    >>> list(model.members), model.round
    (['source', 'exact', 'crowd'], 5)
    """

    def __init__(
        self,
        scenario: ScenarioSource | CompiledScenario,
        family: int | None = None,
        replicate: int | None = None,
        scorers: Mapping[str, Scorer] | None = None,
        *,
        rng: int | None = None,
        collect_data: bool = True,
        **overrides: Any,
    ) -> None:
        if rng is not None:
            overrides["seed"] = rng
        compiled = _compile_condition(scenario, overrides)
        self.compiled = compiled
        if family is None or replicate is None:
            family, replicate = _choose_world(compiled, family, replicate, get_batch_iteration())
        self._family_index = family
        self.replicate = replicate
        first_family = compiled.get_family(family)
        self.family_id = first_family.id if first_family else None
        """The family of the first episode, which identifies the run."""
        run_rng = RunRng(compiled.scenario.seed, self.family_id, replicate)
        self._setup = EpisodeSetup(compiled, family, 0, run_rng)
        self.finished_episodes: list[EpisodeRecord] = []
        if scorers is None:
            scorers = load_scorers(compiled.model_specs)
        super().__init__(compiled.scenario, self._setup.world, scorers, compiled.wording)

        self.members: dict[str, ReportingAgent] = {}
        self._removed_members: dict[str, AgentRow] = {}  # in this episode
        self._used_names: set[str] = set()
        for config in self._setup.agent_configs:
            compiled.groups[config.group.name].create_agent(self, config)
        self.network.add_weighted_edges_from(compiled.network.generate_edges(run_rng))
        self._open_episode()
        self.datacollector: mesa.DataCollector | None = None
        if collect_data:
            self.datacollector = RunDataCollector(
                {"family_id": self.family_id, "replicate": replicate},
                list_run_columns(compiled.endpoints),
                self.finished_episodes,
            )

    @property
    def family(self) -> Family | None:
        """The current episode's benchmark family, or None for another kind of world."""
        return self._setup.family

    def create_agent_config(self, group: str, name: str | None = None) -> AgentConfig:
        """Configure a new member of a group, to pass to an agent class with this model.

        Parameters
        ----------
        group
            The name of a group of the cast, whose rules and scorer the member takes.
        name
            The member's name. By default the first unused `GROUP-N`.

        Returns
        -------
        AgentConfig
            If the group observes, the member shares one of the world's existing sources.

        Raises
        ------
        InputError
            If the cast has no such group.
        """
        if group not in self.compiled.groups:
            raise make_unknown_name_error("group", group, self.compiled.groups)
        agent_group = self.compiled.groups[group]
        if name is None:
            candidates = (f"{group}-{n}" for n in count(len(agent_group.member_names) + 1))
            name = next(candidate for candidate in candidates if candidate not in self._used_names)
        return self._setup.create_added_config(agent_group, name)

    def register_agent(self, agent: mesa.Agent) -> None:
        """Add a newly constructed `agent`. Raise `InputError` if its name is already used."""
        if isinstance(agent, ReportingAgent):
            if agent.name in self._used_names:
                raise InputError(
                    f"the agent name {agent.name!r} is already used in this run; get another "
                    "from create_agent_config"
                )
            self._used_names.add(agent.name)
            self.members[agent.name] = agent
            self.network.add_node(agent.name)
        super().register_agent(agent)

    def deregister_agent(self, agent: mesa.Agent) -> None:
        """Remove `agent` and its edges, as `agent.remove()` requests. Its reports remain."""
        super().deregister_agent(agent)
        if isinstance(agent, ReportingAgent):
            self._removed_members[agent.name] = agent.to_row()
            del self.members[agent.name]
            self.router.receivers.pop(agent.name, None)
            self.minds.pop(agent.name, None)
            self.network.remove_nodes_from([agent.name])

    def step(self) -> None:
        """Run one round, unless the run is finished."""
        lockstep([self])

    def run_round(self) -> RoundGenerator:
        """Run one round as a generator, which `lockstep` drives.

        An agent that is created during a round takes its first turn in the next round.

        Raises
        ------
        InputError
            If `network` has a node that is not an agent's name.
        """
        if self.round > self.last_round:
            self._start_next_episode()
        self._check_network()
        agents = list(self.agents)
        round_index = self.round
        speaking_round_count = self.settings.rounds
        is_speaking_round = round_index < speaking_round_count
        if is_speaking_round or round_index == 0:
            yield from self.turn_scheduler.run_observation_phase(agents, is_speaking_round)
        if round_index > speaking_round_count:
            probe = self.world.draw_probe()
            self.turn_scheduler.broadcast_message(
                self.ledger.add_observation(NO_SPEAKER, probe.source, probe.outcome)
            )
        yield from self.turn_scheduler.run_turns(agents, is_speaking_round)
        if round_index == self.last_round:
            self._record_episode()
        if self.datacollector is not None:
            with override_clock(self, self.episode * (self.last_round + 1) + round_index):
                self.datacollector.collect(self)
        self.ledger.round += 1
        if round_index == self.last_round and self.episode + 1 == self.settings.episodes:
            self.stop_run()

    def stop_run(self) -> None:
        """Mark the run as finished."""
        self.running = False
        release_model(self)

    def release_rounds(self) -> RoundRecord:
        """Remove and return the logs of the unfinished episode so far, between two rounds.

        A study does this to store a large run as it goes. The endpoints are unaffected. Old
        messages are included only if no agent reads them.
        """
        self._update_history()
        messages = []
        if not self.compiled.reads_old_reports:
            messages = self.ledger.release_messages()
            for mind in self.minds.values():
                mind.release_messages()
        return RoundRecord(self.episode, messages, *self.log.release_rows())

    def list_group_keys(self) -> list[tuple[str, GroupKey]]:
        """Return the name and the row of `group_runs` of each agent of this episode."""
        keys = [
            (name, (agent.config.group.name, agent.kind, agent.config.scorer))
            for name, agent in self.members.items()
        ]
        for name, row in self._removed_members.items():
            keys.append((name, (row.group, row.kind, row.model)))
        return keys

    def _update_history(self) -> None:
        if beliefs := self.log.beliefs:
            get_root_mask = self.ledger.get_true_root_mask
            self.episode_history.add_rounds(self, self.list_group_keys(), beliefs, get_root_mask)

    def _start_next_episode(self) -> None:
        """Reveal the truth, let agents learn, and give them the next question."""
        for agent in list(self.members.values()):
            if isinstance(agent, BelievingAgent):
                agent.learn_from_episode()
        self.episode += 1
        self._setup = EpisodeSetup(self.compiled, self._family_index, self.episode, self.run_rng)
        self._set_world(self._setup.world)
        self.log.start_episode()
        self._removed_members = {}
        configs = {config.name: config for config in self._setup.agent_configs}
        for name, agent in list(self.members.items()):
            group = agent.config.group.name
            agent.start_episode(configs.get(name) or self.create_agent_config(group, name))
        self._open_episode()

    def _open_episode(self) -> None:
        self.episode_history = EpisodeHistory()
        self.turn_scheduler = TurnScheduler(self, self.members)
        if initial_reports := self.world.initial_reports:
            depths = compute_depths(initial_reports)
            for report in initial_reports:
                self.turn_scheduler.broadcast_message(
                    self.ledger.add_initial_report(report, depths[report.id])
                )

    def _record_episode(self) -> None:
        agent_rows = [agent.to_row() for agent in self.members.values()]
        agent_rows += self._removed_members.values()
        self._update_history()
        endpoints, group_endpoints = evaluate_episode(
            self, self.episode_history, self.compiled.endpoints
        )
        record = EpisodeRecord(
            episode=self.episode,
            context=self.world.context,
            truth=self.world.truth,
            messages=self.ledger.messages,
            beliefs=self.log.beliefs,
            trust=self.log.get_trust_for_storage(),
            agents=agent_rows,
            endpoints=endpoints,
            group_endpoints=group_endpoints,
        )
        self.finished_episodes.append(record)

    def _check_network(self) -> None:
        for node in self.network:
            if node not in self.members:
                error = make_unknown_name_error("agent", str(node), self.members)
                raise InputError(f"model.network has a node for an {error}")


def _compile_condition(
    source: ScenarioSource | CompiledScenario, overrides: Mapping[str, Any]
) -> CompiledScenario:
    if isinstance(source, CompiledScenario):
        if not overrides:
            return source
        source = source.scenario
    loaded = load_scenario(source, overrides)
    with prefix_source_errors(source):
        if len(loaded.conditions) > 1:
            keys = [factor.name for factor in loaded.design.factors if len(factor.levels) > 1]
            raise InputError(
                f"a model runs one condition, and this scenario has {len(loaded.conditions):,}; "
                f"set one value for {', '.join(keys)}"
            )
        return CompiledScenario(loaded.conditions[0])


def _choose_world(
    compiled: CompiledScenario, family: int | None, replicate: int | None, iteration: int
) -> tuple[int, int]:
    """Fill in a missing family index or replicate, so that each `iteration` gets another run."""
    scenario = compiled.scenario
    if family is None and scenario.world.kind == "families":
        if replicate is None:
            return divmod(iteration, scenario.replicates)
        return iteration, replicate
    return family or 0, iteration if replicate is None else replicate
