"""The base class of agents: observing and publishing."""

from functools import partial
from itertools import cycle
from operator import attrgetter
from typing import ClassVar

import mesa

from relayloop.bench.evidence.provenance import RootMask
from relayloop.bench.targets import TIE_TOLERANCE, logit
from relayloop.common.errors import InputError
from relayloop.models.rewriting import find_text_fault
from relayloop.sim.agent_state import Mind
from relayloop.sim.environment import Environment
from relayloop.sim.message import Message, select_leaves
from relayloop.sim.run_log import AgentRow
from relayloop.sim.setup.agent_config import AgentConfig, GroupConfig
from relayloop.sim.setup.author_names import AuthorNames

_get_depth = attrgetter("depth")


class ReportingAgent(mesa.Agent):
    """An agent that can observe and can publish reports.

    Parameters
    ----------
    model
        The model. The agent adds itself to `model.agents` and, without edges, to `model.network`.
    config
        Its name and its group's settings.

    Raises
    ------
    InputError
        If the name is already used in this run, or the group is of another kind.
    """

    kind: ClassVar[str]
    """The value of `cast.NAME.kind` that selects this class."""
    default_speech_mode: ClassVar[str]
    default_observation_rounds: ClassVar[tuple[int, ...]] = ()
    """Applies if the group sets neither `observes` nor `rate`."""
    model: Environment

    def __init__(self, model: Environment, config: AgentConfig) -> None:
        if config.group.kind != self.kind:
            raise InputError(
                f"the group {config.group.name!r} has the kind {config.group.kind!r}, and "
                f"{type(self).__name__} needs {self.kind!r}"
            )
        self.name = config.name
        self.listener: str | None = None
        """The agent that it is answering, during a private consultation."""
        self._reset_state(model, config)
        super().__init__(model)  # registers the agent, which needs the attributes above

    @classmethod
    def choose_authors(cls, name: str, group: GroupConfig, names: AuthorNames) -> tuple[str, ...]:
        """Allocate from `names` the author names of the member `name` of `group`."""
        return names.allocate_person_names(group.author_count)

    def start_episode(self, config: AgentConfig) -> None:
        """Begin the model's next episode with an empty memory, and with that episode's `config`."""
        self._reset_state(self.model, config)

    def make_observation(self) -> Message | None:
        """Observe the world if that is due in this round, and return the observation."""
        source = self.config.source
        if source is None or not self._is_observation_due():
            return None
        outcome = self.model.world.draw_outcome(source, self.name, self.model.round)
        text = self.describe_observation(outcome)
        if text is not None:
            _check_text(text)
        message = self.model.ledger.add_observation(
            self.name, source, outcome, text, self._get_seen_source_name()
        )
        self.mind.receive_first_hand(message)
        return message

    def describe_observation(self, outcome: bool) -> str | None:
        """Return the text of its new observation of `outcome`, or None for the fixed sentence."""
        channel = self.model.text_channel
        return channel.accounts.draw_text(str(self.config.source), outcome) if channel else None

    def step(self) -> None:
        """Publish what the group's `speaks` selects. `self.mind.belief` is already updated."""
        speech_mode = self.config.group.speech_mode
        if speech_mode == "belief":
            self.report_belief()
        elif speech_mode == "verdict":
            self.report_verdict()

    def report_belief(
        self, log_odds: float | None = None, *, text: str | None = None
    ) -> Message | None:
        """Publish a report that quotes a score and cites the agent's whole transcript.

        Parameters
        ----------
        log_odds
            The log odds to quote. By default the agent's belief.
        text
            Replaces the fixed sentence. A prompt shows the score after it.

        Returns
        -------
        Message or None
            The report, or None if `remedy.max_depth` withholds it.
        """
        messages = self._list_unreported_messages()
        parents = self._select_parents(messages)
        # The nearest origin counts, so a cap withholds echoes and lets new observations through.
        depth = min(map(_get_depth, parents)) + 1 if parents else 0
        answered_mask = self._answered_root_masks.get(self.listener, 0)
        for message in messages:
            if message.kind == "observation" and message.root_mask & ~answered_mask:
                depth = 1
        if not self.model.allows_depth(depth):
            return None
        if log_odds is None:
            log_odds = self.mind.belief
        message = self.model.ledger.create_belief(
            self.name,
            next(self._authors),
            parents,
            log_odds,
            depth,
            partial(self._choose_verdict, log_odds),
            self.config.group.states_verdict,
        )
        if text is not None:
            message.set_text(_check_text(text))
        message.is_approximate = bool(self.mind.removal_impossible)
        if self.model.has_lineage_faults:
            self.model.apply_lineage_faults(message, *self._add_listener_key("belief"))
        self._publish_message(message)
        if message.report.score is not None:  # a posing report quotes none
            self.model.log.stated_scores[self.name, self.listener] = message
        if self.listener is not None:
            self._answered_root_masks[self.listener] = answered_mask | message.root_mask
        return message

    def report_verdict(self) -> Message:
        """Publish YES or NO according to the agent's belief, with no score or citation.

        Returns
        -------
        Message
            The report.
        """
        message = self._create_verdict(self._choose_verdict(self.mind.belief))
        self._publish_message(message)
        return message

    def post(self, text: str, outcome: bool | None = None) -> Message:
        """Publish `text` as the agent's own view. It is a verdict, so it adds no observation.

        Parameters
        ----------
        text
            What listeners are shown.
        outcome
            The side that it takes, for listeners who follow rules. By default that of the belief.

        Returns
        -------
        Message
            The report. In the true graph, it cites everything that the agent remembers.

        Raises
        ------
        InputError
            If `text` is not a non-empty string, or `outcome` is not a boolean.
        """
        if outcome is None:
            outcome = self._choose_verdict(self.mind.belief)
        elif outcome not in (True, False):
            raise InputError(f"outcome must be True, False or None, got {outcome!r:.60}")
        message = self._create_verdict(bool(outcome))
        message.set_text(_check_text(text))
        self._publish_message(message)
        return message

    def relay(self, message: Message, times: int = 1, *, text: str | None = None) -> int:
        """Repeat a report, as a chain or a star according to `relay.shape`.

        Parameters
        ----------
        message
            The report to repeat.
        times
            The number of relays.
        text
            The text of each relay. By default `relay.rewrite` writes it when the turn ends.

        Returns
        -------
        int
            The number published, which `remedy.max_depth` may reduce.
        """
        parent = message
        purpose = self._add_listener_key(message.speaker)
        if message.claim != message.speaker:
            purpose.append(message.claim)
        for index in range(times):
            if not self.model.allows_depth(parent.depth + 1):
                return index
            relay = self.model.ledger.create_relay(self.name, next(self._authors), parent)
            if text is not None:
                relay.set_text(_check_text(text))
            if self.model.has_lineage_faults:
                self.model.apply_lineage_faults(relay, *purpose, index)
            self._publish_message(relay)
            if (channel := self.model.text_channel) and text is None:
                channel.request_text(relay, parent, self.config.group.name, *purpose, index)
            if self.config.group.relay_shape == "chain":
                parent = relay
        return times

    def to_row(self) -> AgentRow:
        """Return its row of the `agents` table, with the speakers that it currently hears."""
        return AgentRow(
            agent=self.name,
            group=self.config.group.name,
            kind=self.kind,
            model=self.config.scorer,
            hears=self.model.router.list_speakers(self.name),
            memory=self.config.group.memory,
            collapse=False,
            bias=None,
            slope=None,
        )

    def _reset_state(self, model: Environment, config: AgentConfig) -> None:
        self.config = config
        self.mind = Mind(config.name, config.group.memory, model.ledger, model.router)
        self._authors = cycle(config.authors)
        # By private listener. Private answers are not in its memory, so they mark nothing reported.
        self._answered_root_masks: dict[str | None, RootMask] = {}

    def _list_unreported_messages(self) -> list[Message]:
        """Return messages that together cite everything behind its current belief."""
        return self.mind.unreported_messages

    def _get_seen_source_name(self) -> str | None:
        """Return the source that the visible graph names for its observations, if another."""
        return None

    def _select_parents(self, messages: list[Message]) -> list[Message]:
        """Return those of `messages` that a report must cite to carry the roots of them all."""
        channel = self.model.text_channel
        # An inferred citation may be wrong, and the true graph would then lose the cited message.
        return messages if channel and channel.infers_lineage else select_leaves(messages)

    def _create_verdict(self, outcome: bool) -> Message:
        weight = 0.0
        if self.config.source:
            weight = abs(logit(self.model.world.context.sources[self.config.source].reliability))
        parents = self._select_parents(self._list_unreported_messages())
        return self.model.ledger.create_verdict(
            self.name, next(self._authors), parents, outcome, weight
        )

    def _add_listener_key(self, purpose: str) -> list[str]:
        """Return the key of a draw for `purpose`, which differs between consultations."""
        return [purpose] if self.listener is None else [purpose, self.listener]

    def _is_observation_due(self) -> bool:
        group = self.config.group
        if self.model.round in group.observation_rounds:
            return True
        if not group.observation_rate:
            return False
        draw = self.model.world.rng.draw_uniform("observes", self.name, self.model.round)
        return draw < group.observation_rate

    def _publish_message(self, message: Message) -> None:
        message.listener = self.listener
        is_remembered = self.listener is None  # a private answer must not reach other consultations
        if channel := self.model.text_channel:
            channel.prepare_message(message)
            channel.record_post(message)
            if channel.is_text_only:  # its author would take it for a stranger's evidence
                is_remembered = False
        self.model.ledger.add_message(message)
        if is_remembered:
            self.mind.record_sent_message(message)
        self.model.router.post_message(message)

    def _choose_verdict(self, log_odds: float) -> bool:
        return choose_verdict(self.model, log_odds, self._add_listener_key(self.name))


def choose_verdict(model: Environment, log_odds: float, purpose: list[str]) -> bool:
    """Return the side that `log_odds` favour. The draw for `purpose` breaks a tie."""
    if abs(log_odds) < TIE_TOLERANCE:
        return model.world.rng.draw_uniform("tie", *purpose, model.round) < 0.5
    return log_odds > 0


def _check_text(text: str) -> str:
    if fault := find_text_fault(text):
        raise InputError(fault.message)
    return text
