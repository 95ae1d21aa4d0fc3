"""One `Mind`, one trust state and one instance of each rule for all members of a cohort.

Their numbers are arrays, so the arithmetic of a rule applies to all members at once. A rule passes
anything that branches on a number through `apply_function`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import unwrap
from typing import Any, NamedTuple, cast

from relayloop.sim.agent_state import Mind
from relayloop.sim.cohorts.arrays import Values, map_members, stack_values
from relayloop.sim.cohorts.messages import CohortMessage, MessageColumns
from relayloop.sim.cohorts.partition import CohortLayout
from relayloop.sim.environment import Environment
from relayloop.sim.message_log import MessageLog
from relayloop.sim.router import MessageRouter
from relayloop.sim.rules.response import compute_response
from relayloop.sim.rules.trust import Encounter, compute_confidence
from relayloop.sim.setup.rule_factory import RuleFactory
from relayloop.sim.trust_state import TrustState

_OWN_NAME = "self"


class Beliefs(NamedTuple):
    """The fields of the members' `BeliefRow` that differ between agents."""

    log_odds: Values
    exact_log_odds: Values
    reached_log_odds: Values
    added_reports: list[Values]
    memory_size: int


@dataclass(slots=True)
class _CohortEncounter(Encounter):
    confidences: Values = None

    @property
    def confidence(self) -> float:
        return cast(float, self.confidences)

    def apply_function(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return map_members(len(self.confidences), function, *arguments)


class _CohortMind(Mind):
    def __init__(self, layout: CohortLayout, ledger: MessageLog, router: MessageRouter) -> None:
        members = layout.members
        super().__init__(_OWN_NAME, members[0].config.group.memory, ledger, router)
        self._member_count = len(members)
        self._compute_exact_log_odds = partial(self.apply_function, ledger.compute_seen_log_odds)
        self.slots = {f"slot {index}": slot for index, slot in enumerate(layout.slots)}
        self.bias = cast(float, stack_values([float(member.mind.bias) for member in members]))
        self.belief = self.prior
        self.reports_beliefs = members[0].mind.reports_beliefs

    def apply_function(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return map_members(self._member_count, function, *arguments)

    def get_edge_weight(self, speaker: str) -> float:
        return cast(float, self.slots[speaker].edge_weights)


class Cohort:
    """Takes the turns of the members of `layout` in `model`, as `HumanAgent` does for one."""

    def __init__(self, layout: CohortLayout, model: Environment) -> None:
        self.layout = layout
        self._model = model
        members = layout.members
        self.group = members[0].config.group
        self.mind = _CohortMind(layout, model.ledger, model.router)
        self._belief_rule = self._bind_arguments(self.group.belief_factory)()
        initial_trust: Values = stack_values(
            [float(self.group.draw_initial_trust(member.name, model.run_rng)) for member in members]
        )
        create_trust_rule = self._bind_arguments(self.group.trust_factory)
        self._trust_state = TrustState(initial_trust, create_trust_rule, None, model.log)
        self.mind.trust_state = self._trust_state
        self._previous_belief = self.mind.belief
        self._responders: Values = stack_values([member.belief_responder for member in members])

    def receive_messages(self, columns: MessageColumns) -> None:
        """Take the members' own observations from `columns`, and then their speakers' messages."""
        mind = self.mind
        if columns.kind == "observation" and (
            observation := columns.gather_message(_OWN_NAME, self.layout.positions)
        ):
            mind.receive_first_hand(observation)
        messages = [
            message
            for name, slot in mind.slots.items()
            if slot.kind == columns.kind
            and (message := columns.gather_message(name, slot.positions))
        ]
        mind.receive_messages(messages)

    def update_beliefs(self) -> Beliefs:
        """Set this turn's beliefs, and return what the tables record of them."""
        mind = self.mind
        self._previous_belief = mind.belief
        belief = self._belief_rule(mind)
        if self.group.response:
            belief = compute_response(mind, self._responders, belief, self._model.round)
        mind.belief = belief
        compute_log_odds = self._model.ledger.compute_seen_log_odds
        exact_log_odds = reached_log_odds = mind.apply_function(compute_log_odds, mind.root_mask)
        if mind.has_forgotten:
            reached_log_odds = mind.apply_function(compute_log_odds, mind.reached_root_mask)
        added_reports = mind.pop_added_indices()
        return Beliefs(belief, exact_log_odds, reached_log_odds, added_reports, mind.memory_size)

    def update_trust(self) -> tuple[list[Values], list[Values]]:
        """Run an encounter for each new message. Return the speakers' positions and the trust."""
        model = self._model
        positions = []
        trust_values = []
        for message in self.mind.new:
            if isinstance(message, CohortMessage) and message.speaker != _OWN_NAME:
                encounter = _CohortEncounter(
                    model.round,
                    message.log_odds,
                    self._previous_belief,
                    self._trust_state.initial_trust,
                    right=0,
                    wrong=0,
                    draw_uniform=model.world.rng.draw_uniform,
                    speaker=message.speaker,
                    confidences=message.confidence,
                )
                positions.append(self.mind.slots[message.speaker].positions)
                trust_values.append(self._trust_state.update_trust(encounter))
        return positions, trust_values

    def report_beliefs(self, columns: MessageColumns) -> list[Values]:
        """Store the members' reports in `columns`, and return the indices that they cite."""
        mind = self.mind
        ledger = self._model.ledger
        positions = self.layout.positions
        # No parent cites another: they are observations, or reports of one synchronous turn.
        parents = mind.unreported_messages
        root_masks = mind.root_mask  # its previous report cites any earlier remembered message
        columns.log_odds[positions] = mind.belief
        columns.log_likelihood_ratios[positions] = mind.belief - ledger.prior
        columns.naive_weights[positions] = mind.apply_function(
            ledger.compute_naive_weight, root_masks
        )
        columns.confidences[positions] = mind.apply_function(compute_confidence, mind.belief)
        columns.root_masks[positions] = root_masks
        columns.has_citations[positions] = bool(parents)
        cited_indices = [parent.index for parent in parents]
        if message := columns.gather_message(_OWN_NAME, positions):
            message.has_citations = bool(parents)
            mind.record_sent_message(message)
        return cited_indices

    def _bind_arguments(self, factory: RuleFactory) -> Callable[[], Any]:
        """Return a function that creates the rule, with an array for each sampled parameter."""
        rng = self._model.run_rng
        members = self.layout.members if factory.distributions else self.layout.members[:1]
        bound = [factory.bind_arguments(rng, member.name) for member in members]
        arguments = bound[0].keywords | {
            name: stack_values([float(other.keywords[name]) for other in bound])
            for name in factory.distributions
        }
        return partial(unwrap(bound[0].func), **arguments)  # a cache cannot hash arrays
