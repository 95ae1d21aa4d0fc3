"""The `advice` belief rule: a person's own evidence, plus what trusted speakers state."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Annotated, NamedTuple

from pydantic import Field

from relayloop.bench.evidence.provenance import RootMask
from relayloop.bench.targets import logit
from relayloop.common.validation import Number, UnitInterval
from relayloop.sim.agent_state import Mind
from relayloop.sim.message import MAX_QUOTED_SCORE, NO_SPEAKER, Message

_MAX_EVIDENCE = logit(MAX_QUOTED_SCORE)


class Opinion(NamedTuple):
    """One term of a pooled belief."""

    weight: float
    evidence: float
    """A log likelihood ratio."""
    root_mask: RootMask
    """The observations that visibly lie behind it."""


class _Statement(NamedTuple):
    message: Message
    edge_weight: float


def create_advice_rule(
    discount: UnitInterval = 0.1, own_weight: Annotated[Number, Field(ge=0)] = 0.84
) -> Callable[[Mind], float]:
    """Add what each speaker states, weighted by trust, to one's own evidence times `own_weight`.

    `discount` goes from 0, at which statements with shared origins add up, to 1, at which they are
    averaged. The defaults are those of the population `consensus`.
    """

    def compute_belief(mind: Mind) -> float:
        own_origins = mind.apply_function(_get_origin_mask, mind.own_root_mask)
        opinions = [Opinion(own_weight, mind.own_evidence + mind.bias, own_origins)]
        statements = _update_statements(mind)
        # Edge weights are relative, so that their unit does not matter.
        max_edge_weight = mind.apply_function(
            _find_max_weight, [other.edge_weight for other in statements]
        )
        for message, edge_weight in statements:
            relative_weight = 1 if message.speaker == NO_SPEAKER else edge_weight / max_edge_weight
            evidence = mind.read_evidence(message)
            if message.basis == "score":
                evidence = mind.apply_function(_clip_evidence, evidence)
            weight = mind.trust_in(message.speaker) * relative_weight
            origins = mind.apply_function(_get_origin_mask, message.root_mask, message.is_derived)
            opinions.append(Opinion(weight, evidence, origins))
        return mind.common_prior + mind.apply_function(pool_opinions, opinions, discount)

    return compute_belief


def pool_opinions(opinions: Iterable[Opinion], discount: float) -> float:
    """Return the sum of weight * evidence / max(1, overlap) ** `discount` over `opinions`.

    An opinion's overlap is the total weight of all opinions, itself included, each times the share
    of this one's observations that it also has. It is 0 without any visible observation.

    >>> echoes = [Opinion(1.0, 2.0, root_mask=0b1)] * 4
    >>> [pool_opinions(echoes, discount) for discount in (0, 0.5, 1)]
    [8.0, 4.0, 2.0]
    """
    weights: dict[RootMask, float] = defaultdict(float)
    terms: dict[RootMask, float] = defaultdict(float)
    for weight, evidence, root_mask in opinions:
        weights[root_mask] += weight
        terms[root_mask] += weight * evidence
    seen_mask = shared_mask = 0
    for root_mask in weights:
        shared_mask |= seen_mask & root_mask
        seen_mask |= root_mask
    for root_mask, overlap in weights.items():
        if root_mask & shared_mask:
            shared_weight = sum([w * (root_mask & mask).bit_count() for mask, w in weights.items()])
            overlap = shared_weight / root_mask.bit_count()
        if root_mask and overlap > 1:
            terms[root_mask] /= overlap**discount
    return math.fsum(terms.values())


def _find_max_weight(weights: Iterable[float]) -> float:
    return max(weights, default=0.0) or 1.0


def _clip_evidence(evidence: float) -> float:
    if -_MAX_EVIDENCE <= evidence <= _MAX_EVIDENCE:
        return evidence
    return math.copysign(_MAX_EVIDENCE, evidence)


def _get_origin_mask(root_mask: RootMask, is_derived: bool = True) -> RootMask:
    """Shift `root_mask` to free bit 0, the common origin of views derived from no observation.

    Without that origin, such views would feed back on each other at any `discount`.
    """
    return root_mask << 1 if root_mask else int(is_derived)


def _update_statements(mind: Mind) -> list[_Statement]:
    """Return each speaker's latest remembered message about each claim."""
    statements: dict[object, _Statement] = mind.episode_state.setdefault("statements", {})
    for message in mind.new:
        if message.kind == "observation" and message.speaker in (mind.name, NO_SPEAKER):
            continue  # it is part of the agent's own evidence
        statements[message.statement_key] = _Statement(
            message, mind.get_edge_weight(message.speaker)
        )
    if not mind.has_forgotten:
        return list(statements.values())
    remembered = mind.select_remembered(message for message, _ in statements.values())
    return [statements[message.statement_key] for message in remembered]
