"""Optimal removal of data incest, for agents who report beliefs and add up evidence."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence

from relayloop.bench.evidence.ancestor_masks import AncestorMask, AncestorMasks
from relayloop.bench.evidence.provenance import Provenance, RootMask
from relayloop.bench.evidence.records import Calibration, Report
from relayloop.bench.targets import TIE_TOLERANCE
from relayloop.sim.agent_state import Mind
from relayloop.sim.message import ClaimBasis, Message, select_leaves


def compute_removal_weights(ancestors: Sequence[Report]) -> dict[str, int]:
    """Return the non-zero weights w that solve T w = 1, by report id.

    `ancestors` are the reports behind a new belief, in topological order. T[i, j] is 1 if j is i
    or descends from i. T is triangular, so each weight is 1 minus the sum over its descendants.
    This may run on every turn, so it finds all descendants in one pass and not by `nx.descendants`.

    >>> diamond = [Report("1", ""), Report("2", "", ("1",)), Report("3", "", ("1",))]
    >>> compute_removal_weights(diamond)
    {'3': 1, '2': 1, '1': -1}
    """
    weights: dict[str, int] = {}
    weighted_descendants: dict[str, set[str]] = defaultdict(set)
    for report in reversed(ancestors):
        descendants = weighted_descendants.pop(report.id, set())
        weight = 1 - sum(weights[descendant] for descendant in descendants)
        if weight:
            weights[report.id] = weight
            descendants.add(report.id)
        for parent in report.cites:
            weighted_descendants[parent] |= descendants
    return weights


def create_incest_free_rule() -> Callable[[Mind], float]:
    """Weight the beliefs received so that each observation counts once, or else average them."""

    def compute_belief(mind: Mind) -> float:
        # An approximate belief is part of all later ones, so the flag stays for the episode.
        mind.removal_impossible = mind.removal_impossible or not _can_remove_incest(mind)
        if not mind.removal_impossible:
            # This equals the weighted sum. The weights can grow exponentially with the rounds, so
            # computing that sum would amplify rounding errors without bound.
            return mind.exact
        # Its own earlier belief already holds its bias.
        has_spoken = any(_is_own_claim(mind, item, "score") for item in mind.unreported_messages)
        return (mind.common_prior if has_spoken else mind.prior) + _fuse_conservatively(mind)

    return compute_belief


class _UsableReports:
    """The remembered reports of one agent that state the exact evidence of their roots."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self.spanned_masks: set[AncestorMask] = set()
        """Sets of ancestors that are known to be a weighted sum of these reports' ancestors."""
        self._added_count = 0

    def update_ids(self, mind: Mind) -> None:
        """Add the messages that have entered the memory since the previous call."""
        if mind.has_forgotten:
            self.ids.clear()
            self.spanned_masks.clear()
            self._added_count = 0
        for message in mind.messages[self._added_count :]:
            if _states_exact_evidence(mind, message):
                self.ids.add(message.report.id)
        self._added_count = mind.added_count


def _can_remove_incest(mind: Mind) -> bool:
    """Return whether a weighted sum of the remembered messages is the exact evidence."""
    for pool_mask in _list_dependent_pools(mind.provenance):
        if (mind.root_mask & pool_mask).bit_count() > 1:
            return False
    usable = mind.episode_state.setdefault("usable_reports", _UsableReports())
    usable.update_ids(mind)
    report_ids = [message.report.id for message in mind.unreported_messages]
    if not mind.has_forgotten and _prove_removal(mind.ancestor_masks, report_ids, usable):
        return True
    weights = compute_removal_weights(mind.provenance.list_with_ancestors(report_ids))
    return bool(weights.keys() <= usable.ids)


def _prove_removal(index: AncestorMasks, report_ids: list[str], usable: _UsableReports) -> bool:
    """Return True only if `compute_removal_weights` would weight no report but `usable` ones.

    By inclusion and exclusion, a union of ancestor sets is a weighted sum of them and of their
    overlaps. Each overlap is again such a union, and those of earlier turns need no second proof.
    Weights may cancel, so False proves nothing.
    """
    mask = index.get_mask(report_ids)
    if mask is None:
        return False
    pending = [mask]
    proved = {mask}
    while pending:
        union = 0
        for leaf_id, leaf_mask in index.iter_leaves(pending.pop()):
            if leaf_id not in usable.ids:
                return False
            overlap = union & leaf_mask
            if overlap not in proved and overlap not in usable.spanned_masks:
                proved.add(overlap)
                pending.append(overlap)
            union |= leaf_mask
    usable.spanned_masks |= proved
    return True


def _states_exact_evidence(mind: Mind, message: Message) -> bool:
    """Return whether `message` conveys the evidence of its visible roots, as the weights assume."""
    if _is_own_claim(mind, message, "verdict"):
        return True  # the agent knows that it adds nothing
    error = message.log_likelihood_ratio - mind.compute_exact_evidence(message.root_mask)
    if _is_own_claim(mind, message, "score"):
        error -= mind.bias
    return not message.is_approximate and abs(error) <= TIE_TOLERANCE


def _is_own_claim(mind: Mind, message: Message, basis: ClaimBasis) -> bool:
    return message.claim == mind.name and message.basis == basis


def _fuse_conservatively(mind: Mind) -> float:
    """Average the evidence of messages that may be dependent, and add up independent groups.

    A weighted mean of log odds is the normalised geometric mean of the distributions, as in
    covariance intersection. It counts no observation more than once, whatever the overlap.
    """
    leaves = select_leaves(mind.unreported_messages)
    leaves = [message for message in leaves if not _is_own_claim(mind, message, "verdict")]
    if any(map(_has_unknown_origin, leaves)):
        return _average_evidence(mind, leaves)
    pool_masks = _list_dependent_pools(mind.provenance)
    groups: dict[RootMask, list[Message]] = {}  # by their disjoint masks
    for message in leaves:
        group_mask = message.root_mask
        for pool_mask in pool_masks:
            if pool_mask & message.root_mask:
                group_mask |= pool_mask
        group = [message]
        for mask in [mask for mask in groups if mask & group_mask]:
            group += groups.pop(mask)
            group_mask |= mask
        groups[group_mask] = group
    return math.fsum(_average_evidence(mind, group) for group in groups.values())


def _average_evidence(mind: Mind, messages: list[Message]) -> float:
    """Weight each of `messages` by its number of observations, or by 1 for unknown origins."""
    weights = [
        1 if _has_unknown_origin(message) else message.root_mask.bit_count() for message in messages
    ]
    terms = map(operator.mul, weights, map(mind.read_evidence, messages))
    return math.fsum(terms) / sum(weights) if any(weights) else 0.0


def _has_unknown_origin(message: Message) -> bool:
    return not message.root_mask and abs(message.log_likelihood_ratio) > TIE_TOLERANCE


def _list_dependent_pools(provenance: Provenance) -> list[RootMask]:
    """Return the roots of each calibrated source, whose weights do not add up."""
    pools = provenance.source_masks.values()
    return [mask for source, mask in pools if isinstance(source, Calibration)]
