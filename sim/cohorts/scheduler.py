"""Run each synchronous turn of a study's run by cohort, and store its rows at once."""

from collections.abc import Callable, Sequence

import mesa
import numpy as np
import pyarrow as pa

from relayloop.sim.agents.believing import make_belief_error
from relayloop.sim.agents.reporting import choose_verdict
from relayloop.sim.cohorts.arrays import Interleaver
from relayloop.sim.cohorts.cohort import Cohort
from relayloop.sim.cohorts.messages import MessageColumns
from relayloop.sim.cohorts.partition import CohortLayout, compute_mean_cohort_size, partition_humans
from relayloop.sim.cohorts.tables import RoundTables
from relayloop.sim.episode_record import RoundRecord
from relayloop.sim.lockstep import RoundGenerator
from relayloop.sim.message import Message
from relayloop.sim.model import FeedbackModel
from relayloop.sim.run_log import BeliefRow
from relayloop.sim.scheduler import TurnScheduler

MIN_HUMAN_COUNT = 100
MIN_MEAN_COHORT_SIZE = 8
"""Below either limit, the cost of each call of NumPy outweighs the gain."""


def install_cohorts(model: FeedbackModel, store_rounds: Callable[[RoundRecord], None]) -> None:
    """Make the unstarted `model` run by cohort, if that is faster.

    Its scenario must satisfy `supports_cohorts`. Its humans' `mind` attributes and its logs are
    then not updated: each round's rows go to `store_rounds`.
    """
    get_rank = model.turn_scheduler.get_delivery_rank
    if get_rank is None or len(model.minds) < MIN_HUMAN_COUNT:
        return
    layouts = partition_humans(list(model.members.values()), model.router, get_rank)
    if compute_mean_cohort_size(layouts) >= MIN_MEAN_COHORT_SIZE:
        model.turn_scheduler = CohortScheduler(model, layouts, store_rounds)


class CohortScheduler(TurnScheduler):
    """Gives the turns of the humans of `model` to the cohorts of `layouts`."""

    _model: FeedbackModel

    def __init__(
        self,
        model: FeedbackModel,
        layouts: Sequence[CohortLayout],
        store_rounds: Callable[[RoundRecord], None],
    ) -> None:
        super().__init__(model, model.members)
        self._store_rounds = store_rounds
        self._agents = agents = list(model.members.values())
        self._cohorts = [Cohort(layout, model) for layout in layouts]
        self._observers = [
            (position, agent) for position, agent in enumerate(agents) if agent.config.source
        ]
        human_positions = np.sort(np.concatenate([layout.positions for layout in layouts]))
        self._humans = [agents[position] for position in human_positions]
        self._interleaver = Interleaver(
            [np.searchsorted(human_positions, layout.positions) for layout in layouts]
        )
        self._tables = RoundTables(agents, human_positions, model.ledger)
        self._is_speaker = np.array([agent.mind.reports_beliefs for agent in agents])
        self._states_verdict = np.array([agent.config.group.states_verdict for agent in agents])
        self._unrecorded: list[MessageColumns] = []  # delivered since the latest beliefs
        self._broadcast_root_masks: dict[int, int] = {}
        self._group_keys = model.list_group_keys()
        self._group_names = np.array([human.config.group.name for human in self._humans])

    def run_observation_phase(
        self, agents: list[mesa.Agent], is_speaking_round: bool
    ) -> RoundGenerator:
        """Let the agents observe one by one, and deliver the observations by cohort."""
        model = self._model
        observations = MessageColumns("observation", model.round, len(self._agents))
        for position, agent in self._observers:
            if message := agent.make_observation():
                observations.insert_observation(position, message)
        model.router.discard_messages()
        if model.ledger.messages:
            self._deliver_messages(observations)
        model.ledger.turn += 1
        yield from ()

    def broadcast_message(self, message: Message) -> None:
        """Give every cohort the probe."""
        self._broadcast_root_masks[message.index] = message.root_mask
        for cohort in self._cohorts:
            cohort.mind.receive_first_hand(message)
        self._model.ledger.turn += 1

    def run_turns(self, agents: list[mesa.Agent], is_speaking_round: bool) -> RoundGenerator:
        """Give each cohort its turn."""
        ledger = self._model.ledger
        self._store_rounds(RoundRecord(0, messages=ledger.messages))
        ledger.messages = []
        with np.errstate(over="ignore", invalid="ignore"):  # such beliefs get their own error
            self._store_rounds(RoundRecord(0, beliefs=self._update_beliefs()))
        if is_speaking_round:
            self._store_rounds(RoundRecord(0, trust=self._update_trust()))
        for cohort in self._cohorts:
            cohort.mind.end_turn()
        if is_speaking_round and self._is_speaker.any():
            self._store_rounds(RoundRecord(0, messages=self._report_beliefs()))
        for cohort in self._cohorts:
            cohort.mind.release_messages()
        ledger.turn += 1
        yield from ()

    def _deliver_messages(self, messages: MessageColumns) -> None:
        self._unrecorded.append(messages)
        with np.errstate(over="ignore"):
            for cohort in self._cohorts:
                cohort.receive_messages(messages)

    def _update_beliefs(self) -> pa.Table:
        """Update all beliefs and the endpoints' history, and return the beliefs' rows."""
        model = self._model
        merge_values = self._interleaver.merge_values
        log_odds, exact, reached, added_reports, memory_sizes = zip(
            *[cohort.update_beliefs() for cohort in self._cohorts], strict=True
        )
        columns = {
            "log_odds": merge_values(log_odds),
            "exact_log_odds": merge_values(exact),
            "reached_log_odds": merge_values(reached),
            "memory_size": merge_values(memory_sizes, np.int64),
        }
        is_finite = np.isfinite(columns["log_odds"])
        if not is_finite.all():
            index = is_finite.argmin()
            name = self._humans[index].name
            raise make_belief_error(name, columns["log_odds"][index], model.round)
        table = self._tables.build_beliefs(columns, self._interleaver.merge_lists(added_reports))
        if model.episode_history.needs_rows(model):
            self._add_history_rows(table)
        else:
            model.episode_history.add_log_odds(columns["log_odds"], self._group_names)
        self._unrecorded = []
        return table

    def _add_history_rows(self, table: pa.Table) -> None:
        model = self._model
        columns = table.to_pydict()
        rows = list(
            map(
                BeliefRow,
                columns["round"],
                columns["agent"],
                [None] * len(table),
                [human.mind.bias for human in self._humans],
                columns["log_odds"],
                columns["exact_log_odds"],
                columns["reached_log_odds"],
                columns["world_log_odds"],
                columns["published"],
                [None] * len(table),
                columns["added_reports"],
                columns["memory_size"],
            )
        )
        if model.round == model.settings.rounds - 1:  # these are the last beliefs to be quoted
            for human, row in zip(self._humans, rows, strict=True):
                if human.mind.reports_beliefs:
                    model.log.stated_scores[human.name, None] = row
        root_masks = dict(self._broadcast_root_masks)
        for messages in self._unrecorded:
            root_masks |= messages.map_root_masks()
        model.episode_history.add_rounds(model, self._group_keys, rows, root_masks.__getitem__)

    def _update_trust(self) -> pa.Table:
        speakers, trust = zip(*[cohort.update_trust() for cohort in self._cohorts], strict=True)
        merge_lists = self._interleaver.merge_lists
        return self._tables.build_trust(merge_lists(speakers), merge_lists(trust, float)[1])

    def _report_beliefs(self) -> pa.Table:
        """Publish and deliver the speakers' reports, and return their rows."""
        model = self._model
        messages = MessageColumns("belief", model.round, len(self._agents))
        speaker_count = int(self._is_speaker.sum())
        messages.indices[self._is_speaker] = model.ledger.reserve_indices(speaker_count)
        citations = [
            cohort.report_beliefs(messages) if cohort.mind.reports_beliefs else []
            for cohort in self._cohorts
        ]
        self._deliver_messages(messages)
        # A report that inherits no outcome states the speaker's verdict.
        states_outcome = self._is_speaker & (self._states_verdict | (messages.root_masks == 0))
        positions = np.flatnonzero(states_outcome).tolist()
        outcomes = {
            position: choose_verdict(model, log_odds, [self._agents[position].name])
            for position, log_odds in zip(
                positions, messages.log_odds[positions].tolist(), strict=True
            )
        }
        return self._tables.build_reports(
            messages, self._interleaver.merge_lists(citations), outcomes
        )
