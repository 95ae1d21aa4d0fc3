"""The order in which the agents of one episode observe, form beliefs and speak."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import chain, islice

import mesa

from relayloop.sim.agents.believing import BelievingAgent
from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.environment import Environment
from relayloop.sim.lockstep import RoundGenerator
from relayloop.sim.message import Message


class TurnScheduler:
    """Runs the phases of a round of `model`, whose live agents by name are `members`."""

    def __init__(self, model: Environment, members: Mapping[str, ReportingAgent]) -> None:
        self._model = model
        self._members = members
        self.get_delivery_rank: Callable[[str], float] | None = None
        """Orders simultaneous messages by speaker, at random and not in the order of the cast."""
        if model.settings.activation == "synchronous":
            self.get_delivery_rank = cache(partial(model.world.rng.draw_uniform, "delivery"))

    def run_observation_phase(
        self, agents: list[mesa.Agent], is_speaking_round: bool
    ) -> RoundGenerator:
        """Make the due observations, and step the sources and any plain Mesa agents."""
        for agent in agents:
            if isinstance(agent, ReportingAgent):
                agent.make_observation()
        if is_speaking_round:
            for agent in agents:
                if not isinstance(agent, BelievingAgent) and agent in self._model.agents:
                    agent.step()
        yield from self._end_turn()

    def broadcast_message(self, message: Message) -> None:
        """Give every believing agent the probe, or a report of the initial transcript."""
        for mind in self._model.minds.values():
            mind.receive_first_hand(message)
        self._model.ledger.turn += 1

    def run_turns(self, agents: list[mesa.Agent], is_speaking_round: bool) -> RoundGenerator:
        """Give each believing agent among `agents` its turn."""
        believers = [agent for agent in agents if isinstance(agent, BelievingAgent)]
        turns = self._schedule_turns(believers) if is_speaking_round else [believers]
        for turn in turns:
            yield from self._run_turn(turn, is_speaking_round)

    def _schedule_turns(self, agents: list[BelievingAgent]) -> list[list[BelievingAgent]]:
        model = self._model
        if model.settings.activation == "synchronous":
            return [agents]
        if model.settings.activation == "random":
            draw_rank = partial(model.world.rng.draw_uniform, "turn", model.round)
            agents = sorted(agents, key=lambda agent: draw_rank(agent.name))
        return [[agent] for agent in agents]

    def _run_turn(self, agents: list[BelievingAgent], is_speaking_round: bool) -> RoundGenerator:
        """Update the beliefs of `agents`, let them speak, and deliver their messages."""
        members = self._members
        present = []
        requests = {}
        for agent in agents:
            if agent.name in members:
                present.append(agent)
                if batch := agent.create_score_requests():
                    requests[agent] = batch
        if requests:
            scores = iter((yield list(chain.from_iterable(requests.values()))))
            for agent, batch in requests.items():
                agent.update_belief(list(islice(scores, len(batch))))
        for agent in present:
            if agent not in requests:
                agent.update_belief(())
        for agent in present:
            if is_speaking_round and agent.name in members:  # another may have removed it
                agent.take_turn()
            agent.mind.end_turn()
        yield from self._end_turn()

    def _end_turn(self) -> RoundGenerator:
        model = self._model
        if model.text_channel:
            yield from model.text_channel.complete_posts(model.scorers, model.minds)
        model.router.deliver_messages(self.get_delivery_rank)
        model.ledger.turn += 1
