"""The agent whose belief comes from a scorer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from operator import attrgetter

from relayloop.bench.evidence.files import serialize_transcript
from relayloop.bench.evidence.transcript import Transcript
from relayloop.bench.scorer import Score
from relayloop.models.rules import RuleScorer
from relayloop.sim.agent_state import Mind
from relayloop.sim.agents.believing import BelievingAgent
from relayloop.sim.lockstep import ScoreRequest
from relayloop.sim.message import NO_SPEAKER, Message
from relayloop.sim.rules.learning import Adjustment
from relayloop.sim.rules.trust import Encounter, create_fixed_rule
from relayloop.sim.run_log import AgentRow
from relayloop.sim.setup.agent_config import GroupConfig
from relayloop.sim.setup.author_names import AuthorNames
from relayloop.sim.trust_state import TrustState

_NO_ADJUSTMENT = Adjustment(bias=0.0)
_get_transcript = attrgetter("transcript")
_get_unordered_transcript = attrgetter("unordered_transcript")


@dataclass(slots=True)
class _Consultation:
    listener: str | None
    """None for the one belief of an agent with a public audience."""
    custom_transcript: Transcript | None
    """The scorer's input, if a subclass replaced the default one."""


class ModelAgent(BelievingAgent):
    """Takes its belief from a scorer's evaluation of its transcript.

    With a private audience it has one belief for each listener, from its own transcript followed by
    the listener's. `step` then runs once for each, with `listener` and `mind.belief` set, and its
    reports reach that listener only.
    """

    kind = "model"
    default_speech_mode = "belief"
    has_slope = True
    _default_transcript: Transcript | None = None
    _relay_state: TrustState | None = None

    @classmethod
    def choose_authors(cls, name: str, group: GroupConfig, names: AuthorNames) -> tuple[str, ...]:
        """Allocate the name "Assistant", with a number if there are several models."""
        return (names.allocate_model_name(),)

    def transcript(self) -> Transcript:
        """Return the scorer's input. The results record it, also if a subclass overrides this."""
        return self._build_transcript(_get_transcript)

    def create_score_requests(self) -> list[ScoreRequest]:
        """Return a request to score `self.transcript()`, for each private listener or else once.

        After the last round of speech, the same transcripts follow without their relays.
        """
        listeners: Sequence[str | None] = [None]
        if self.config.group.is_private:
            listeners = self.model.router.list_listeners(self.name)
        self._consultations: list[_Consultation] = []
        # These are copies, since a listener may speak between the scoring and the answer.
        self._listener_messages: dict[str, list[Message]] = {}
        scorer = self.model.scorers[str(self.config.scorer)]
        # A rule's result does not depend on the order, but a collapsed transcript may be recorded.
        ignores_order = (
            isinstance(scorer, RuleScorer)
            and getattr(self.transcript, "__func__", None) is ModelAgent.transcript
            and not self.model.settings.remedy.collapse
        )
        requests = []
        for listener in listeners:
            if listener is not None:
                messages = self.model.minds[listener].unreported_messages
                self._listener_messages[listener] = list(messages)
            self.listener = listener
            if ignores_order:
                transcript = self._build_transcript(_get_unordered_transcript)
            else:
                transcript = self.transcript()
            custom_transcript = None if transcript is self._default_transcript else transcript
            self._consultations.append(_Consultation(listener, custom_transcript))
            requests.append(ScoreRequest(scorer, transcript))
        self.listener = None
        is_final_round = self.model.round == self.model.settings.rounds
        is_recorded = self.config.group.records_beliefs
        if is_final_round and is_recorded and not isinstance(scorer, RuleScorer):
            requests += [
                ScoreRequest(scorer, transcript.drop_relays(keep_text=True), is_optional=True)
                for _, transcript, _ in requests
            ]
        return requests

    def update_belief(self, scores: Sequence[Score]) -> None:
        """Adjust and record `scores`, which answer `create_score_requests`."""
        super().update_belief(scores)
        self._previous_belief = self.mind.belief
        self._beliefs: dict[str | None, float] = {}
        count = len(self._consultations)
        for consultation, score, relay_free_score in zip_longest(
            self._consultations, scores[:count], scores[count:]
        ):
            listener = consultation.listener
            # No statement follows the probe.
            if self._learning_rule and self.model.round <= self.model.settings.rounds:
                self._scorer_log_odds[listener] = score.log_odds
            score = self._adjust_score(score)
            self._beliefs[listener] = score.log_odds
            row = self._record_belief(score.log_odds, listener)
            if row is None:
                continue
            row.flag = score.flag
            row.outside_training = score.outside_training
            if relay_free_score and not relay_free_score.error:
                row.relay_free_log_odds = self._adjust_score(relay_free_score).log_odds
            if transcript := consultation.custom_transcript:
                row.custom_transcript = json.dumps(serialize_transcript(transcript))

    def take_turn(self) -> None:
        """Call `step` for each private listener that is still present, or else once."""
        for listener, belief in self._beliefs.items():
            if listener is None or listener in self.model.minds:
                self.listener = listener
                self.mind.belief = belief
                self.step()
        self.listener = None

    def step(self) -> None:
        """Publish what the group's `speaks` selects, unless its transcript is empty."""
        if self.config.group.speech_mode == "relays":
            self._relay_new_claims()
        elif self.mind.memory_size or (self.listener and self._listener_messages[self.listener]):
            super().step()

    def to_row(self) -> AgentRow:
        """Return its row of the `agents` table, with the value of `remedy.collapse`."""
        row = super().to_row()
        row.collapse = self.model.settings.remedy.collapse
        return row

    def _build_transcript(self, get_transcript: Callable[[Mind], Transcript]) -> Transcript:
        transcript = get_transcript(self.mind)
        if self.listener is not None:
            # Its own reports come first, so that all consultations share a prefix.
            transcript = transcript.merge_with(get_transcript(self.model.minds[self.listener]))
        if self.model.settings.remedy.collapse:
            if self.model.text_channel:  # recorded as a custom transcript, since it keeps the texts
                return transcript.drop_relays(keep_text=True)
            transcript = transcript.drop_relays()
        self._default_transcript = transcript
        return transcript

    def _relay_new_claims(self) -> None:
        """Relay each claim when it first arrives, as often as the relay rule gives at trust 1."""
        model = self.model
        if self._relay_state is None:
            relay_rule = self.config.group.relay_factory.create_rule(model.run_rng, self.name)
            self._relay_state = TrustState(1.0, create_fixed_rule, relay_rule, model.log)
        for message in self.mind.new:
            if message.speaker in (self.name, NO_SPEAKER) or message.claim in self._heard_claims:
                continue
            self._heard_claims.add(message.claim)
            encounter = Encounter(
                round=model.round,
                log_odds=message.log_odds,
                own_log_odds=self._previous_belief,
                initial_trust=1.0,
                right=0,
                wrong=0,
                draw_uniform=partial(model.world.rng.draw_uniform, message.claim),
                speaker=message.speaker,
                listener=self.name,
                episode=model.episode,
            )
            _, relay_count = self._relay_state.apply_rules(encounter)
            self.relay(message, relay_count)

    def _adjust_score(self, score: Score) -> Score:
        if self.adjustment == _NO_ADJUSTMENT:
            return score
        bias, slope = self.adjustment
        return score._replace(log_odds=bias + slope * score.log_odds)

    def _attach_mind(self) -> None:
        super()._attach_mind()
        self._scorer_log_odds: dict[str | None, float] = {}  # the latest, by listener
        self._heard_claims: set[str] = set()

    def _list_unreported_messages(self) -> list[Message]:
        messages = super()._list_unreported_messages()
        if self.listener is None:
            return messages
        combined = [*messages, *self._listener_messages[self.listener]]
        return list({message.index: message for message in combined}.values())

    def _get_unadjusted_log_odds(self, speaker: str) -> float | None:
        return self._scorer_log_odds.get(speaker if self.config.group.is_private else None)
