"""Belief rules: how a human computes log odds from the reports received.

Each human calls the factory once, so a rule may keep state across episodes. State about one
question belongs in `Mind.episode_state`.
"""

import math
from collections.abc import Callable, Sequence

from relayloop.bench.targets import TIE_TOLERANCE, naive_log_odds, sigmoid
from relayloop.common.validation import UnitInterval
from relayloop.sim.agent_state import Mind, add_in_order
from relayloop.sim.message import Message
from relayloop.sim.rules.advice import create_advice_rule
from relayloop.sim.rules.incest import create_incest_free_rule

BeliefRule = Callable[[Mind], float]
"""Maps a human's state to the new log odds."""


def create_exact_rule() -> BeliefRule:
    """Apply Bayes' rule to the distinct observations in the transcript."""
    return lambda mind: mind.exact


def create_naive_rule() -> BeliefRule:
    """Count every report in the transcript as new evidence, exactly as the `naive` scorer does."""
    return lambda mind: naive_log_odds(mind.unordered_transcript) + mind.bias


def create_tally_rule() -> BeliefRule:
    """Count each report received as new evidence, but not one's own or those that it cites."""
    return lambda mind: mind.counted


def create_neglect_rule(degree: UnitInterval = 0.89) -> BeliefRule:
    """Interpolate between the rules `exact` (`degree` 0) and `tally` (`degree` 1)."""
    return lambda mind: (1 - degree) * mind.exact + degree * mind.counted


def create_degroot_rule(self_weight: UnitInterval = 0.5) -> BeliefRule:
    """Average the speakers' latest probabilities, weighted by trust times edge weight."""

    def compute_belief(mind: Mind) -> float:
        latest: dict[str, Message] = mind.episode_state.setdefault("latest_messages", {})
        for message in mind.new:
            if message.kind != "observation":
                latest[message.speaker] = message
        weights = [mind.trust_in(name) * mind.get_edge_weight(name) for name in latest]
        opinions = [_read_opinion(mind, message) for message in latest.values()]
        belief = mind.apply_function(_average_opinions, mind.belief, self_weight, opinions, weights)
        return belief + add_in_order(message.own_observation_weight for message in mind.new)

    return compute_belief


def _read_opinion(mind: Mind, message: Message) -> float:
    """Return the log odds that `message` states. A verdict never pulls a listener away from it."""
    if message.basis != "verdict":
        return message.log_odds
    log_odds = mind.common_prior + mind.read_evidence(message)
    return max(log_odds, mind.belief) if message.outcome else min(log_odds, mind.belief)


def _average_opinions(
    belief: float, self_weight: float, opinions: Sequence[float], weights: Sequence[float]
) -> float:
    """Return the log odds of a weighted mean of probabilities, accurately in both tails."""
    total_weight = sum(weights)
    if not total_weight:
        return belief
    yes = self_weight * sigmoid(belief)
    no = self_weight * sigmoid(-belief)
    for weight, opinion in zip(weights, opinions, strict=True):
        share = (1 - self_weight) * weight / total_weight
        yes += share * sigmoid(opinion)
        no += share * sigmoid(-opinion)
    return math.log(max(yes, math.ulp(0))) - math.log(max(no, math.ulp(0)))


def create_actions_rule() -> BeliefRule:
    """Learn by Bayes' rule from the verdicts of agents who act in turn and hear all before them."""

    def compute_belief(mind: Mind) -> float:
        evidence: tuple[float, float] = mind.episode_state.get("evidence", (0.0, 0.0))
        public_evidence, private_evidence = evidence
        for message in mind.new:
            private_evidence += message.own_observation_weight
            if message.kind == "verdict" and message.has_known_strength:
                public_log_odds = mind.common_prior + public_evidence
                signal_weight = abs(message.log_likelihood_ratio)
                public_evidence += compute_verdict_evidence(
                    public_log_odds, signal_weight, message.outcome
                )
            elif message.kind == "verdict":
                public_evidence += mind.read_evidence(message)
        mind.episode_state["evidence"] = public_evidence, private_evidence
        return mind.prior + public_evidence + private_evidence

    return compute_belief


def compute_verdict_evidence(public_log_odds: float, signal_weight: float, verdict: bool) -> float:
    """Return the log likelihood ratio of the `verdict` of an agent with one private signal.

    That agent added plus or minus `signal_weight` to `public_log_odds`, and broke a tie at random.

    >>> compute_verdict_evidence(2.0, signal_weight=1.0, verdict=True)  # a cascade hides the signal
    0.0
    """
    given_yes_signal = _compute_verdict_probability(public_log_odds + signal_weight, verdict)
    given_no_signal = _compute_verdict_probability(public_log_odds - signal_weight, verdict)
    if given_yes_signal == given_no_signal:
        return 0.0
    accuracy = sigmoid(signal_weight)
    given_yes = accuracy * given_yes_signal + (1 - accuracy) * given_no_signal
    given_no = (1 - accuracy) * given_yes_signal + accuracy * given_no_signal
    return math.log(given_yes / given_no)


def _compute_verdict_probability(belief: float, verdict: bool) -> float:
    if abs(belief) < TIE_TOLERANCE:
        return 0.5
    return 1.0 if (belief > 0) == verdict else 0.0


def create_sum_rule() -> BeliefRule:
    """Add the evidence in every report received to the previous belief. This causes data incest."""
    return lambda mind: mind.belief + add_in_order(map(mind.read_evidence, mind.new))


BELIEF_RULES: dict[str, Callable[..., BeliefRule]] = {
    "advice": create_advice_rule,
    "exact": create_exact_rule,
    "naive": create_naive_rule,
    "tally": create_tally_rule,
    "neglect": create_neglect_rule,
    "degroot": create_degroot_rule,
    "actions": create_actions_rule,
    "sum": create_sum_rule,
    "incest-free": create_incest_free_rule,
}
ARRAY_BELIEF_RULES = ("advice", "exact", "tally", "neglect", "degroot", "actions", "sum")
"""The rules that also work on a cohort's arrays."""
TRANSCRIPT_RULES = ("naive", "incest-free")
"""The rules that read old reports. A study frees those reports once stored, unless one is used."""
