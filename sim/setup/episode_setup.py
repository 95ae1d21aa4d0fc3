"""The random part of setting up one episode: its world and its agents' configurations."""

from functools import partial
from itertools import cycle

from relayloop.common.errors import InputError
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.distributions import sample_number
from relayloop.sim.setup.agent_config import AgentConfig
from relayloop.sim.setup.agent_group import AgentGroup
from relayloop.sim.setup.author_names import AuthorNames, list_person_names
from relayloop.sim.setup.compiler import CompiledScenario
from relayloop.sim.world import (
    World,
    create_family_world,
    create_sampled_world,
    create_transcript_world,
)


class EpisodeSetup:
    """The initial state of one `episode` of the run of `compiled` in the family `family_index`.

    What belongs to an agent, such as its scorer and its reliability, is drawn from `run_rng` and is
    therefore equal in all episodes.
    """

    def __init__(
        self, compiled: CompiledScenario, family_index: int, episode: int, run_rng: RunRng
    ) -> None:
        self._compiled = compiled
        self._episode = episode
        self._run_rng = run_rng
        self._episode_rng = run_rng.derive_episode_rng(episode)
        self.family = compiled.get_family(family_index, episode)
        self._author_names = self._create_author_names()
        self.agent_configs: list[AgentConfig] = []
        """The initial cast, in order."""
        for group in compiled.groups.values():
            scorers = group.assign_scorers(run_rng)
            for name in group.member_names:
                self.agent_configs.append(self._create_config(group, name, scorers.get(name)))
        observers = [config for config in self.agent_configs if config.group.observes]
        self.world = self._create_world(observers)
        self._source_names = cycle(self.world.source_names)
        for config in observers:
            config.source = next(self._source_names)

    def create_added_config(self, group: AgentGroup, name: str) -> AgentConfig:
        """Return the configuration of a member `name` that joins `group` after the start.

        Raises
        ------
        InputError
            If the group observes and the world has no source for it.
        """
        config = self._create_config(group, name, group.default_scorer)
        if not group.config.observes:
            return config
        if self._compiled.scenario.world.agents_are_sources:
            # Prompts list the sources, so it shares one that has its group's reliability.
            peers = [peer for peer in self.agent_configs if peer.group.name == group.name]
            config.source = peers[0].source if peers else None
        else:
            config.source = next(self._source_names, None)
        if config.source is None:
            raise InputError(f"the group {group.name!r} observes, but has no source in this world")
        return config

    def _create_config(self, group: AgentGroup, name: str, scorer: str | None) -> AgentConfig:
        authors = group.agent_class.choose_authors(name, group.config, self._author_names)
        scorer = group.get_switched_scorer(self._episode) or scorer
        return AgentConfig(name, group.config, authors, scorer=scorer)

    def _create_author_names(self) -> AuthorNames:
        compiled = self._compiled
        world = compiled.scenario.world
        if self.family:
            return AuthorNames(
                self.family.relayer_names, compiled.model_agent_count, agents_are_sources=False
            )
        transcript = compiled.initial_transcript
        person_names = list_person_names(
            transcript.context.sources if transcript else world.sources
        )
        return AuthorNames(person_names, compiled.model_agent_count, world.agents_are_sources)

    def _create_world(self, observers: list[AgentConfig]) -> World:
        if self.family:
            return create_family_world(self.family, self._episode_rng)
        if self._compiled.initial_transcript:
            return create_transcript_world(self._compiled.initial_transcript, self._episode_rng)
        reliabilities = {}
        for config in observers:
            draw = partial(self._run_rng.draw_uniform, "reliability", config.name)
            reliabilities[config.authors[0]] = sample_number(config.group.reliability, draw)
        table = self._compiled.scenario.world
        world = create_sampled_world(table, reliabilities, self._episode_rng)
        if table.agents_are_sources:
            world.probe_agents = {config.name: config.authors[0] for config in observers}
        return world
