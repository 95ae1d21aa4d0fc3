"""What endpoints need of an episode's beliefs, accumulated so that the rows can be freed."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from relayloop.bench.evidence.provenance import RootMask
from relayloop.sim.endpoints.definitions import HUMANS, POPULATION_BY_KIND
from relayloop.sim.endpoints.means import compute_mean
from relayloop.sim.environment import Environment
from relayloop.sim.run_log import BeliefRow, select_round

GroupKey = tuple[str, str, str | None]
"""A group of the cast, its kind, and one of its scorers."""
RootMaskGetter = Callable[[int], RootMask]
"""Maps the index of a message to its true root mask."""
LogOdds = list[float] | NDArray[np.float64]

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def compute_checksum(values: LogOdds, start_index: int = 0, total: float = 0.0) -> float:
    """Add `values` to `total` with weights from 1 to 2, so that opposite changes do not cancel."""
    terms = (1 + np.arange(start_index, start_index + len(values)) * _GOLDEN_RATIO % 1) * values
    terms[:1] += total
    # Unlike `sum`, this adds in order, so the total does not depend on how the values are split.
    return float(terms.cumsum()[-1])


class BeliefHistory:
    """The beliefs of one set of agents: those of three rounds, and statistics of all."""

    def __init__(self) -> None:
        self.first: list[BeliefRow] = []
        self.pre_probe: list[BeliefRow] = []
        """The beliefs after the last round of speech."""
        self.last: list[BeliefRow] = []
        self.checksum = 0.0
        self.stated_error = math.nan
        """The mean error of the scores in the last round in which these agents quoted any."""
        self.flags: list[bool] = []
        """Whether each belief of a model agent is flagged."""
        self.range_checks: list[bool | None] = []
        """The `outside_training` of each belief of a model agent."""
        self.repetition_states: dict[str, tuple[RootMask, float, float]] | None = {}
        """Each agent's known roots, belief, and net change over the turns with no new root.

        It is None once a turn after an agent's first has brought both a new root and a repeat,
        whose effects cannot be separated, and for a private audience.
        """
        self._row_count = 0

    def add_rounds(
        self, model: Environment, beliefs: list[BeliefRow], get_root_mask: RootMaskGetter
    ) -> None:
        """Add the `beliefs` of the latest rounds of `model`, which must not be empty."""
        self.first += select_round(beliefs, 0)
        self.pre_probe += select_round(beliefs, model.settings.rounds)
        self.last += select_round(beliefs, model.last_round)
        self.add_log_odds([row.log_odds for row in beliefs])
        if beliefs[0].scorer is not None:
            self.flags += [bool(row.flag) for row in beliefs]
            self.range_checks += [row.outside_training for row in beliefs]
        self._update_stated_error(model, beliefs)
        self._update_repetition_states(model, beliefs, get_root_mask)

    def add_log_odds(self, log_odds: LogOdds) -> None:
        """Add the next beliefs to the checksum."""
        self.checksum = compute_checksum(log_odds, self._row_count, self.checksum)
        self._row_count += len(log_odds)

    def _update_stated_error(self, model: Environment, beliefs: list[BeliefRow]) -> None:
        scores = model.log.stated_scores
        stop_round = min(model.settings.rounds, beliefs[-1].round + 1)
        for round_index in reversed(range(beliefs[0].round, stop_round)):
            errors = [
                abs(score.log_odds - row.exact_log_odds)
                for row in select_round(beliefs, round_index)
                if (score := scores.get((row.agent, row.listener))) and score.round == round_index
            ]
            if errors:
                self.stated_error = compute_mean(errors)
                return

    def _update_repetition_states(
        self, model: Environment, beliefs: list[BeliefRow], get_root_mask: RootMaskGetter
    ) -> None:
        states = self.repetition_states
        if states is None:
            return
        last_round = model.settings.rounds
        for row in beliefs:
            if row.round > last_round:
                return
            earlier_mask, earlier_belief, change = states.get(row.agent, (0, row.log_odds, 0.0))
            known_mask = earlier_mask
            has_repeat = False
            for root_mask in map(get_root_mask, row.added_reports):
                if root_mask & known_mask:
                    has_repeat = True
                known_mask |= root_mask
            is_mixed = has_repeat and known_mask != earlier_mask and row.agent in states
            if is_mixed or row.listener is not None:
                self.repetition_states = None
                return
            if known_mask == earlier_mask:
                change += row.log_odds - earlier_belief
            states[row.agent] = known_mask, row.log_odds, change


class EpisodeHistory:
    """The `BeliefHistory` of each group and each population that has any belief in one episode."""

    def __init__(self) -> None:
        self.groups: dict[GroupKey, BeliefHistory] = defaultdict(BeliefHistory)
        """In the order of the cast."""
        self.populations: dict[str, BeliefHistory] = {}
        """A population of one group shares that group's object."""

    def add_rounds(
        self,
        model: Environment,
        agents: Sequence[tuple[str, GroupKey]],
        beliefs: list[BeliefRow],
        get_root_mask: RootMaskGetter,
    ) -> None:
        """Add the latest `beliefs` of `model`. `agents` has each agent's name and group.

        A group that has any belief must have one in the first call.
        """
        rows_by_group: dict[GroupKey, list[BeliefRow]] = defaultdict(list)
        rows_by_agent = {name: rows_by_group[key] for name, key in agents}
        for row in beliefs:
            rows_by_agent[row.agent].append(row)
        keys_by_population = defaultdict(list)
        for key, rows in rows_by_group.items():
            if rows:
                self.groups[key].add_rounds(model, rows, get_root_mask)
                keys_by_population[POPULATION_BY_KIND[key[1]]].append(key)
        for population, keys in keys_by_population.items():
            if len(keys) == 1:
                self.populations[population] = self.groups[keys[0]]
                continue
            is_human = population == HUMANS
            rows = [row for row in beliefs if (row.scorer is None) == is_human]
            self.populations.setdefault(population, BeliefHistory()).add_rounds(
                model, rows, get_root_mask
            )

    def needs_rows(self, model: Environment) -> bool:
        """Return whether the endpoints need more of the current round than `add_log_odds` takes.

        This holds for humans who quote a score in every round of speech or in none.
        """
        if not 0 < model.round < model.settings.rounds - 1:
            return True
        histories = [*self.groups.values(), *self.populations.values()]
        return any(history.repetition_states is not None for history in histories)

    def add_log_odds(self, log_odds: NDArray[np.float64], group_names: NDArray[np.str_]) -> None:
        """Add one round's `log_odds` of humans, who are in the groups `group_names`."""
        for (name, _, _), history in self.groups.items():
            history.add_log_odds(log_odds[group_names == name])
        if len(self.groups) > 1:
            self.populations[HUMANS].add_log_odds(log_odds)
