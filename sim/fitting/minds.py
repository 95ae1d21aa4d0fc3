"""The simulator's `Mind` of a person who has seen what one judgment's rows describe."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from relayloop.bench.evidence.provenance import MAX_REPORTS
from relayloop.bench.evidence.records import EvidenceContext, KnownReliability
from relayloop.bench.targets import logit, sigmoid
from relayloop.sim.agent_state import Mind
from relayloop.sim.fitting.judgments import SELF, Advice
from relayloop.sim.message_log import MessageLog
from relayloop.sim.router import MessageRouter

_MAX_SOURCE_WEIGHT = 30.0  # keeps a reliability below 1


class Turns(NamedTuple):
    """A person's state in the two turns of one judgment."""

    alone: Mind
    """After its own evidence."""
    advised: Mind
    """After the advice, which is in `new`."""


def compute_stated_log_odds(advice: Advice, reliability: float) -> float:
    """Return the log odds of `advice`. A verdict has those of `reliability`."""
    if advice.is_verdict:
        return math.copysign(logit(reliability), advice.log_odds)
    return advice.log_odds


def build_turns(
    own_log_odds: float, advice: Sequence[Advice], reliability: float, router: MessageRouter
) -> Turns:
    """Return the turns of a person with the own evidence `own_log_odds` who then sees `advice`.

    The prior is 0.5, and each source makes one observation. A verdict without sources cites
    nothing, and any other report without sources has its speaker as its source.
    """
    stated = [compute_stated_log_odds(item, reliability) for item in advice]
    cited = [item.sources or (() if item.is_verdict else (item.speaker,)) for item in advice]
    weights = _infer_source_weights(own_log_odds, stated, cited)
    sources = {
        name: KnownReliability(sigmoid(min(abs(weight), _MAX_SOURCE_WEIGHT)))
        for name, weight in weights.items()
    }
    ledger = MessageLog(EvidenceContext("Is the claim true?", 0.5, sources), (), MAX_REPORTS)
    observations = {
        name: ledger.add_observation(name, name, weight >= 0) for name, weight in weights.items()
    }
    turns = Turns(Mind(SELF, None, ledger, router), Mind(SELF, None, ledger, router))
    for mind in turns:
        mind.receive_first_hand(observations[SELF])
    turns.advised.end_turn()
    for item, log_odds, source_names in zip(advice, stated, cited, strict=True):
        speaker = item.speaker
        outcome = log_odds > 0
        if source_names:
            parents = [observations[name] for name in source_names]
            message = ledger.create_belief(
                speaker, speaker, parents, log_odds, 1, outcome.__bool__, states_verdict=False
            )
        else:
            message = ledger.create_verdict(speaker, speaker, (), outcome, abs(log_odds))
        ledger.add_message(message)
        turns.advised.receive_message(message)
    return turns


def _infer_source_weights(
    own_log_odds: float, stated: Sequence[float], cited: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Return each source's log likelihood ratio, if the speakers are exact.

    From the report with the fewest sources on, a report's new sources share equally what its known
    ones leave unexplained.
    """
    weights = {SELF: own_log_odds}
    for log_odds, names in sorted(zip(stated, cited, strict=True), key=lambda pair: len(pair[1])):
        new_names = [name for name in names if name not in weights]
        remainder = log_odds - sum(weights.get(name, 0.0) for name in names)
        for name in new_names:
            weights[name] = remainder / len(new_names)
    return weights
