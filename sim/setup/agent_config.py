"""What an agent is constructed from: its group's configuration, and its own."""

from dataclasses import dataclass
from functools import partial

from relayloop.sim.rules.response import ResponseTable
from relayloop.sim.run_log import RunLog
from relayloop.sim.run_rng import RunRng
from relayloop.sim.scenario.distributions import Distribution, sample_number
from relayloop.sim.setup.rule_factory import RuleFactory
from relayloop.sim.trust_state import TrustState


@dataclass(frozen=True)
class GroupConfig:
    """A `[cast.NAME]` table with the defaults of its scenario and agent class applied."""

    name: str
    kind: str
    observes: bool
    """Whether its members need a source."""
    observation_rounds: list[int]
    observation_rate: float
    reliability: float | Distribution
    speech_mode: str
    """`relays`, `belief`, `verdict` or `nothing`."""
    memory: int | None
    initial_trust: float | Distribution
    relay_shape: str
    rewrite: str | None
    states_verdict: bool
    """Whether a belief report states the speaker's own verdict, and not the inherited outcome."""
    trust_factory: RuleFactory
    relay_factory: RuleFactory
    belief_factory: RuleFactory
    learning_factory: RuleFactory
    bias: float | Distribution
    response: ResponseTable | None
    is_private: bool
    """Whether a model member answers each listener separately."""
    author_count: int
    """The number of names that each human member uses in prompts."""
    records_beliefs: bool
    has_user_encounter_rule: bool
    """Whether its trust rule or its relay rule is a user's plug-in."""

    def draw_initial_trust(self, agent_name: str, rng: RunRng) -> float:
        """Return the trust of the member `agent_name` in each speaker, before any encounter."""
        draw = partial(rng.draw_uniform, "initial trust", agent_name)
        return sample_number(self.initial_trust, draw)

    def create_trust_state(self, agent_name: str, rng: RunRng, log: RunLog) -> TrustState:
        """Return the initial trust state of the member `agent_name`, with new rule instances."""
        initial_trust = self.draw_initial_trust(agent_name, rng)
        create_trust_rule = self.trust_factory.bind_arguments(rng, agent_name)
        relay_rule = None
        if self.speech_mode == "relays":
            relay_rule = self.relay_factory.create_rule(rng, agent_name)
        return TrustState(initial_trust, create_trust_rule, relay_rule, log)


@dataclass(slots=True)
class AgentConfig:
    """The second argument of an agent's constructor.

    `FeedbackModel.create_agent_config` returns one for a new member of a group.
    """

    name: str
    """Its key in `model.members` and its node in `model.network`."""
    group: GroupConfig
    authors: tuple[str, ...]
    """Its names in prompts, which it uses in turn. Only the paper's crowd has several."""
    source: str | None = None
    """The world's source whose observations it makes."""
    scorer: str | None = None
    """The name of its scorer, for a model agent."""
