"""The base class of humans and models: recording beliefs, and learning between episodes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from relayloop.bench.scorer import Score
from relayloop.common.errors import InputError
from relayloop.sim.agents.reporting import ReportingAgent
from relayloop.sim.environment import Environment
from relayloop.sim.lockstep import ScoreRequest
from relayloop.sim.message import NO_SPEAKER, Message
from relayloop.sim.rules.learning import Adjustment, Experience, LearningRule, Statement
from relayloop.sim.run_log import AgentRow, BeliefRow
from relayloop.sim.scenario.distributions import sample_number
from relayloop.sim.setup.agent_config import AgentConfig


def make_belief_error(name: str, log_odds: float, round_index: int) -> InputError:
    """Return the error for the non-finite `log_odds` of the agent `name`."""
    return InputError(f"the belief of {name!r} is {log_odds} in round {round_index}")


class BelievingAgent(ReportingAgent):
    """An agent that receives messages, and updates its belief at the start of each turn."""

    has_slope: ClassVar[bool]
    """Whether learning may change the `slope` of its adjustment."""

    def __init__(self, model: Environment, config: AgentConfig) -> None:
        super().__init__(model, config)
        group = config.group
        draw = partial(model.run_rng.draw_uniform, "bias", self.name)
        self.adjustment = Adjustment(sample_number(group.bias, draw))
        """Its bias and slope in the current episode."""
        self._learning_rule: LearningRule | None = None
        if model.settings.episodes > 1 and not group.learning_factory.is_default:
            self._learning_rule = group.learning_factory.create_rule(model.run_rng, self.name)
        self._tracks_claims = model.settings.episodes > 1 or model.settings.world.reveal is not None
        self._attach_mind()
        # An agent that joins later also starts from the initial transcript.
        for message in model.ledger.messages[: len(model.world.initial_reports)]:
            self.mind.receive_first_hand(message)

    def start_episode(self, config: AgentConfig) -> None:
        """Begin the model's next episode with an empty memory, and with that episode's `config`."""
        super().start_episode(config)
        self._attach_mind()

    def create_score_requests(self) -> list[ScoreRequest]:
        """Return what scorers must evaluate before `update_belief`."""
        return []

    def update_belief(self, scores: Sequence[Score]) -> None:
        """Set and record this turn's belief. `scores` answer `create_score_requests`."""
        if self._tracks_claims:
            for message in self.mind.new:
                if message.speaker not in (self.name, NO_SPEAKER):
                    self._claims.setdefault(message.speaker, {})[message.claim] = message

    def take_turn(self) -> None:
        """Speak, by calling `step`."""
        self.step()

    def learn_from_episode(self) -> None:
        """Apply the learning rule to the episode that has just ended.

        Raises
        ------
        InputError
            If the rule returns anything but a valid `Adjustment`.
        """
        if self._learning_rule is None:
            return
        statements = [
            Statement(
                speaker,
                self.mind.common_prior + self.mind.read_evidence(message),
                own_log_odds,
                self.mind.trust_in(speaker),
            )
            for speaker, claims in sorted(self._claims.items())
            if (message := claims.get(speaker))
            and (own_log_odds := self._get_unadjusted_log_odds(speaker)) is not None
        ]
        model = self.model
        experience = Experience(model.episode, model.world.truth, statements, self.has_slope)
        adjustment = self._learning_rule(self.adjustment, experience)
        if not (isinstance(adjustment, Adjustment) and all(map(math.isfinite, adjustment))):
            raise InputError(
                f"the learning rule must return a finite sim.Adjustment, got {adjustment!r}"
            )
        if adjustment.slope != 1 and not self.has_slope:
            raise InputError(f"a human's slope must stay 1, got {adjustment.slope}")
        self.adjustment = adjustment

    def to_row(self) -> AgentRow:
        """Return its row of the `agents` table, with this episode's bias and slope."""
        row = super().to_row()
        row.bias, row.slope = self.adjustment
        return row

    def _get_unadjusted_log_odds(self, speaker: str) -> float | None:
        """Return the log odds to compare with the statement of `speaker`, if it has formed any."""
        raise NotImplementedError

    def _attach_mind(self) -> None:
        self.mind.reports_beliefs = self.config.group.speech_mode == "belief"
        self.mind.bias = self.adjustment.bias
        self.mind.belief = self.mind.prior
        self._claims: dict[str, dict[str, Message]] = {}  # the latest, by speaker and claim
        self.model.minds[self.name] = self.mind
        self.model.router.receivers[self.name] = self.mind.receive_messages

    def _record_belief(self, log_odds: float, listener: str | None = None) -> BeliefRow | None:
        """Set `mind.belief`, and log it beside the exact log odds of the same evidence.

        Returns the new row, or None if the group records no beliefs.
        """
        mind = self.mind
        model = self.model
        ledger = model.ledger
        if not math.isfinite(log_odds):
            raise make_belief_error(self.name, log_odds, ledger.round)
        mind.belief = float(log_odds)
        if not self.config.group.records_beliefs:
            return None
        root_mask = mind.root_mask
        reached_root_mask = mind.reached_root_mask
        listener_mind = None if listener is None else model.minds[listener]
        if listener_mind:
            root_mask |= listener_mind.root_mask
            reached_root_mask |= listener_mind.reached_root_mask
        row = BeliefRow(  # keyword arguments would double the time of construction
            ledger.round,
            self.name,
            self.config.scorer,
            mind.bias,
            mind.belief,
            ledger.compute_seen_log_odds(root_mask),
            ledger.compute_true_log_odds(reached_root_mask),
            ledger.world_log_odds,
            ledger.message_count,
            mind.removal_impossible,
            mind.pop_added_indices(),
            mind.memory_size,
        )
        if listener_mind:
            row.listener = listener
            row.listener_memory_end = listener_mind.added_count
            row.listener_memory_size = listener_mind.memory_size
        model.log.beliefs.append(row)
        return row
