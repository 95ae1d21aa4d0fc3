"""The model's Mesa `DataCollector`."""

from functools import partial
from typing import Any

import mesa

from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.environment import Environment
from relayloop.sim.episode_record import EpisodeRecord
from relayloop.sim.run_log import BeliefRow

_BELIEF_COLUMNS = ("log_odds", "exact_log_odds", "reached_log_odds")


class RunDataCollector(mesa.DataCollector):
    """Collects a row for the model and for each agent at the end of every round.

    `Step` counts rounds over all episodes. The `endpoint_names` come from `finished_episodes`,
    and are None before an episode's last round. Beliefs are None for an agent that has no public
    one on record. `run_labels` are constant columns.
    """

    def __init__(
        self,
        run_labels: dict[str, Any],
        endpoint_names: list[str],
        finished_episodes: list[EpisodeRecord],
    ) -> None:
        self._run_labels = run_labels
        self._finished_episodes = finished_episodes
        self._model_values: dict[str, Any] = {}
        self._beliefs: dict[str, BeliefRow] = {}
        model_columns = [
            *run_labels,
            "episode",
            "round",
            "report_count",
            *endpoint_names,
        ]
        super().__init__(
            model_reporters={name: partial(self._get_model_value, name) for name in model_columns},
            agent_reporters={
                "agent": "name",
                "group": _get_group_name,
                "kind": "kind",
                **{name: partial(self._get_belief_value, name) for name in _BELIEF_COLUMNS},
            },
        )

    def collect(self, model: Environment) -> None:
        """Record the round of `model` that is ending."""
        self._model_values = self._run_labels | {
            "episode": model.episode,
            "round": model.round,
            "report_count": model.ledger.message_count,
        }
        if model.round == model.last_round:
            self._model_values |= self._finished_episodes[-1].endpoints
        self._beliefs = {
            row.agent: row for row in model.log.get_beliefs(model.round) if row.listener is None
        }
        super().collect(model)

    def _get_model_value(self, name: str, model: Environment) -> Any:
        return self._model_values.get(name)

    def _get_belief_value(self, name: str, agent: mesa.Agent) -> float | None:
        row = self._beliefs.get(agent.name) if isinstance(agent, ReportingAgent) else None
        return getattr(row, name) if row else None


def _get_group_name(agent: mesa.Agent) -> str | None:
    return agent.config.group.name if isinstance(agent, ReportingAgent) else None
