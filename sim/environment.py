"""The part of the Mesa model that agents act on."""

from collections.abc import Mapping

import mesa
import networkx as nx

from relayloop.bench.scorer import Scorer
from relayloop.sim.agent_state import Mind
from relayloop.sim.lineage import sample_fault
from relayloop.sim.message import Message
from relayloop.sim.message_log import MessageLog
from relayloop.sim.router import MessageRouter
from relayloop.sim.rules.networks import check_simple_graph
from relayloop.sim.run_log import RunLog
from relayloop.sim.scenario.schema import Scenario
from relayloop.sim.setup.compiled_wording import CompiledWording
from relayloop.sim.texts.anonymous import add_anonymous_source
from relayloop.sim.texts.channel import TextChannel
from relayloop.sim.world import World


class Environment(mesa.Model):
    """The shared state of one run. `FeedbackModel` adds the agents and their schedule.

    Parameters
    ----------
    scenario
        The condition that is run.
    world
        The first episode's question and truth. Its draws are also those of the whole run.
    scorers
        The loaded scorers, by name.
    wording
        How the reports of `scenario` get their texts.
    """

    def __init__(
        self,
        scenario: Scenario,
        world: World,
        scorers: Mapping[str, Scorer],
        wording: CompiledWording,
    ) -> None:
        super().__init__(rng=world.rng.derive_mesa_seed())
        self.settings = scenario  # Mesa reserves the attribute `scenario`
        self.run_rng = world.rng
        self.scorers = scorers
        self.episode = 0
        self._wording = wording
        self._set_world(world)
        self.router = MessageRouter()
        self.minds: dict[str, Mind] = {}
        """The state of each current believing agent, by name."""
        self.log = RunLog()
        self.last_round = scenario.belief_round_count - 1
        rates = scenario.lineage
        self._max_depth = scenario.remedy.max_depth
        self.has_lineage_faults = bool(rates.drop or rates.pose or rates.flip)

    @property
    def round(self) -> int:
        """The index of the round in progress, or between steps the number of completed ones."""
        return self.ledger.round

    @property
    def network(self) -> "nx.Graph[str]":
        """The live graph on the agents' names, with edges from speaker to listener.

        Editing or replacing it changes who receives the messages posted from then on.
        """
        return self.router.graph

    @network.setter
    def network(self, graph: "nx.Graph[str]") -> None:
        check_simple_graph(graph)
        self.router.graph = graph

    def allows_depth(self, depth: int) -> bool:
        """Return whether a report at citation `depth` is within `remedy.max_depth`."""
        return self._max_depth is None or depth <= self._max_depth

    def apply_lineage_faults(self, message: Message, *purpose: object) -> None:
        """Distort the unrecorded `message` at the scenario's rates. `purpose` keys the draws."""
        rates = self.settings.lineage
        if fault := sample_fault(rates, self.world.rng, self.round, message.speaker, *purpose):
            fault.distort_message(message, self.ledger.seen)

    def _set_world(self, world: World) -> None:
        self.world = world
        if self._wording.table.text_only:
            world.context = add_anonymous_source(world.context)
        self.ledger = MessageLog(world.context, world.initial_reports, self.settings.max_reports)
        self.text_channel: TextChannel | None = None
        if self._wording.is_enabled:
            self.text_channel = TextChannel(self._wording, self.ledger, world.rng)
