"""The agent that follows belief, trust and relay rules."""

from collections.abc import Iterable, Sequence
from functools import partial

from relayloop.bench.scorer import Score
from relayloop.sim.agents.believing import BelievingAgent
from relayloop.sim.environment import Environment
from relayloop.sim.message import NO_SPEAKER, Message
from relayloop.sim.rules.belief import BeliefRule
from relayloop.sim.rules.response import Responder, compute_response
from relayloop.sim.rules.trust import FEEDBACK_ROUND, Encounter
from relayloop.sim.run_log import EncounterRecord
from relayloop.sim.setup.agent_config import AgentConfig


class HumanAgent(BelievingAgent):
    """Follows a belief rule, keeps a trust in each speaker, and relays according to that trust."""

    kind = "human"
    default_speech_mode = "relays"
    has_slope = False

    def __init__(self, model: Environment, config: AgentConfig) -> None:
        group = config.group
        self._trust_state = group.create_trust_state(config.name, model.run_rng, model.log)
        self._belief_rule: BeliefRule = group.belief_factory.create_rule(model.run_rng, config.name)
        self.belief_responder: Responder | None = None
        if group.response:
            draw = partial(model.run_rng.draw_uniform, "response trait", config.name)
            self.belief_responder = Responder(group.response, draw)
        self._past_counts: dict[str, tuple[int, int]] = {}  # right and wrong claims, by speaker
        self._feedback: list[Encounter] = []
        self._reveal_round = model.settings.world.reveal
        super().__init__(model, config)

    def compute_belief(self) -> float:
        """Return the log odds for this turn, by the belief rule."""
        return self._belief_rule(self.mind)

    def update_belief(self, scores: Sequence[Score]) -> None:
        """Set and record this turn's belief: `compute_belief`, passed through any `response`."""
        super().update_belief(scores)
        if self._learning_rule and self.model.round <= self.model.settings.rounds:
            self._own_log_odds = self.mind.common_prior + self.mind.own_evidence
        self._previous_belief = self.mind.belief
        belief = self.compute_belief()
        if self.belief_responder:
            belief = compute_response(self.mind, self.belief_responder, belief, self.model.round)
        self._record_belief(belief)

    def step(self) -> None:
        """Handle each speaker's new messages, and then publish what `speaks` selects."""
        new_messages = self.mind.new
        messages_by_speaker = {message.speaker: [message] for message in new_messages}
        has_several_messages = len(messages_by_speaker) < len(new_messages)
        if has_several_messages:
            messages_by_speaker = {speaker: [] for speaker in messages_by_speaker}
            for message in new_messages:
                messages_by_speaker[message.speaker].append(message)
        messages_by_speaker.pop(self.name, None)
        messages_by_speaker.pop(NO_SPEAKER, None)
        selections: Iterable[list[Message]] = messages_by_speaker.values()
        if has_several_messages:
            # Select before relaying, so that the order of the speakers has no effect.
            selections = list(map(self._select_messages, selections))
        if type(self).handle_messages is HumanAgent.handle_messages:
            self._handle_speakers(selections)
        else:
            for messages in selections:
                self.handle_messages(messages)
        super().step()

    def handle_messages(self, messages: Sequence[Message]) -> None:
        """Update the trust in one speaker by the first of its `messages`, and relay them all."""
        self._handle_speakers([messages])

    def learn_from_episode(self) -> None:
        """Apply the learning rule, and judge each speaker's claims against the revealed truth."""
        super().learn_from_episode()
        next_episode = self.model.episode + 1
        next_rng = self.model.run_rng.derive_episode_rng(next_episode)
        for speaker, claims in sorted(self._claims.items()):
            right_count, wrong_count = self._past_counts[speaker] = self._count_claims(speaker)
            last_message = max(claims.values(), key=lambda message: (message.round, message.claim))
            encounter = Encounter(
                FEEDBACK_ROUND,
                last_message.log_odds,
                self.mind.belief,
                self._trust_state.initial_trust,
                right_count,
                wrong_count,
                next_rng.draw_uniform,
                speaker,
                self.name,
                next_episode,
                is_feedback=True,
            )
            self._feedback.append(encounter)

    def start_episode(self, config: AgentConfig) -> None:
        """Begin the next episode, and give the trust rule the outcomes of the previous one."""
        super().start_episode(config)
        log = self.model.log
        for encounter in self._feedback:
            trust, _ = self._trust_state.apply_rules(encounter)
            log.new_trust_values += (FEEDBACK_ROUND, self.name, encounter.speaker, trust, 0)
            if log.encounters is not None:
                log.encounters.append(EncounterRecord(config.group.name, encounter, 0))
        self._feedback = []

    def _attach_mind(self) -> None:
        super()._attach_mind()
        self.mind.trust_state = self._trust_state
        self._draw_uniform = self.model.world.rng.draw_uniform
        if self.belief_responder:
            draw = partial(self._draw_uniform, "response", self.name)
            self.mind.bias += self.belief_responder.start_episode(draw)
            self.mind.belief = self.mind.prior
        self._previous_belief = self.mind.belief
        self._own_log_odds = self.mind.common_prior
        self._relayed_claims: set[str] = set()

    def _get_unadjusted_log_odds(self, speaker: str) -> float:
        return self._own_log_odds

    def _select_messages(self, messages: list[Message]) -> list[Message]:
        """Return those of one speaker's `messages` to relay, starting from a random one.

        These are all whose claims it has not yet relayed. If there is none, any one is chosen.
        """
        claims = {message.claim: message for message in messages}
        if len(claims) == 1:
            return list(claims.values())
        new_claims = sorted(claims.keys() - self._relayed_claims)
        candidates = new_claims or sorted(claims)
        draw = self._draw_uniform("claim", self.name, messages[0].speaker, self.model.round)
        start = int(draw * len(candidates))
        selected = candidates[start:] + candidates[:start] if new_claims else [candidates[start]]
        return [claims[claim] for claim in selected]

    def _handle_speakers(self, selections: Iterable[Sequence[Message]]) -> None:
        """Run an encounter for each speaker's messages. This is a large run's innermost loop."""
        name = self.name
        model = self.model
        log = model.log
        round_index = model.ledger.round
        trust_state = self._trust_state
        is_revealed = self._reveal_round is not None and round_index >= self._reveal_round
        # Reusing an encounter is faster, but a user's rule or the log may keep it.
        may_reuse = log.encounters is None and not self.config.group.has_user_encounter_rule
        encounter = None
        right_count = wrong_count = 0
        for messages in selections:
            message = messages[0]
            speaker = message.speaker
            if is_revealed:
                right_count, wrong_count = self._count_claims(speaker)
            elif self._past_counts:
                right_count, wrong_count = self._past_counts.get(speaker, (0, 0))
            if encounter and may_reuse:
                encounter.set_speaker(speaker, message.log_odds, right_count, wrong_count)
            else:
                encounter = Encounter(
                    round_index,
                    message.log_odds,
                    self._previous_belief,
                    trust_state.initial_trust,
                    right_count,
                    wrong_count,
                    self._draw_uniform,
                    speaker,
                    name,
                    model.episode,
                )
            trust, relay_count = trust_state.apply_rules(encounter)
            published_count = self._relay_messages(messages, relay_count) if relay_count else 0
            log.new_trust_values += (round_index, name, speaker, trust, published_count)
            if log.encounters is not None:
                record = EncounterRecord(self.config.group.name, encounter, relay_count)
                log.encounters.append(record)

    def _relay_messages(self, messages: Sequence[Message], relay_count: int) -> int:
        """Relay each of `messages` `relay_count` times, and return the number published."""
        published_count = 0
        for message in messages:
            if count := self.relay(message, relay_count):
                published_count += count
                self._relayed_claims.add(message.claim)
        self.model.log.relay_count += published_count
        return published_count

    def _count_claims(self, speaker: str) -> tuple[int, int]:
        """Return the right and wrong claims of `speaker`, those of this episode included."""
        right_count, wrong_count = self._past_counts.get(speaker, (0, 0))
        verdicts = [message.verdict for message in self._claims.get(speaker, {}).values()]
        truth = self.model.world.truth
        return right_count + verdicts.count(truth), wrong_count + verdicts.count(not truth)
