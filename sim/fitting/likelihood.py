"""The likelihood of people's answers under the response model of `sim/rules/response.py`.

A person has two standard normal traits, which are integrated out on a grid. One sets the log odds
of moving. The other sets the gain, or for answers before any advice the offset.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, log_softmax, logit

from relayloop.common.errors import InputError
from relayloop.sim.fitting.judgments import Judgments
from relayloop.sim.fitting.scale import FloatArray

_MAX_TRAIT = 3.8
_GAIN_WARP = 0.25
_MIN_NODE_COUNT = 15
_MAX_NODE_COUNT = 41
_MAX_MOVE_LOG_ODDS = 30.0
_MAX_EXPONENT = 600.0
_BLOCK_SIZE = 8


class Gradient(NamedTuple):
    """The log likelihood of each person, and its derivatives."""

    log_likelihoods: FloatArray
    by_key: dict[str, FloatArray]
    """For each response parameter, a derivative for each person."""
    by_prediction: FloatArray
    """A derivative for each scored judgment."""


class AnswerLikelihood:
    """The answers of `judgments` that a rule predicts.

    These are the answers after advice, or if `is_learning` the answers before it.

    Raises
    ------
    InputError
        If there is no such answer.
    """

    def __init__(self, judgments: Judgments, is_learning: bool) -> None:
        table = judgments.table
        self.scale = judgments.scale
        self._is_learning = is_learning
        if is_learning:
            is_scored = table["evidence"].notna()
            if not is_scored.all():
                raise InputError("a learning rule predicts `before` from `evidence`; fill that in")
        else:
            is_scored = table["after"].notna() & table["advice"].map(bool)
        if not is_scored.any():
            raise InputError("no judgment has both `advice` and `after`; fill them in")
        self.is_scored = is_scored.to_numpy(bool)
        self.rows = table[is_scored]
        self.answers = self.rows["before" if is_learning else "after"].to_numpy(float)
        self.levels = self.scale.to_levels(self.answers)
        self.before_levels = self.scale.to_levels(self.rows["before"].to_numpy(float))
        self._own_log_odds = judgments.own_log_odds[self.is_scored, None]
        self._before = expit(judgments.before_log_odds[self.is_scored])
        self._person_indices, people = pd.factorize(self.rows["person"])
        self.person_count = len(people)
        row_count = len(self.rows)
        self.person_sums: Any = sparse.csr_array(
            (np.ones(row_count), (self._person_indices, np.arange(row_count)))
        )
        """Multiplying by it adds up the values of each person's scored judgments."""
        self._is_unmoved = (self.levels == self.before_levels) & (not is_learning)
        self._arrange_unmoved_rows()
        # A trait's posterior narrows with the square root of the number of answers that show it.
        move_node_count = 4 * math.sqrt(row_count / self.person_count)
        size_node_count = 11 * math.sqrt((~self._is_unmoved).sum() / self.person_count)
        if is_learning:
            self._move_nodes: FloatArray = np.zeros(1)
            self._move_log_weights: FloatArray = np.zeros(1)
            self._size_nodes, self._size_log_weights = _create_nodes(size_node_count)
        else:
            self._move_nodes, self._move_log_weights = _create_nodes(move_node_count)
            self._size_nodes, self._size_log_weights = _create_nodes(size_node_count, _GAIN_WARP)
        self._noise_key = "response.own_noise" if is_learning else "response.noise"

    def compute_gradient(self, predictions: FloatArray, values: Mapping[str, float]) -> Gradient:
        """Return the likelihood, given the rule's `predictions` for the scored judgments."""
        noise = values[self._noise_key]
        gains, locations = self._compute_locations(predictions, values)
        edges = self.scale.edges
        lower = (edges[self.levels, None] - locations) / noise
        upper = (edges[self.levels + 1, None] - locations) / noise
        widths = np.diff(edges)[self.levels, None] / noise
        # This form of expit(upper) - expit(lower) is accurate in both tails.
        not_below = 1 / (1 + np.exp(np.minimum(lower, _MAX_EXPONENT)))
        not_above = 1 / (1 + np.exp(np.minimum(-upper, _MAX_EXPONENT)))
        masses = not_below * not_above * -np.expm1(-widths)
        gaps = expit(predictions) - self._before
        moves = self._compute_move_probabilities(gaps, values)
        log_likelihoods, by_log_move, by_log_mass = self._integrate_traits(moves, masses)

        below = 1 - not_below
        above = 1 - not_above
        by_location = by_log_mass * (below - above) / noise
        width_terms = widths * np.exp(-widths) / np.expm1(-widths)
        by_noise = by_log_mass * (lower * below - upper * above + width_terms) / noise
        by_key = {self._noise_key: by_noise.sum(axis=1)}
        by_prediction = by_location @ gains
        if self._is_learning:
            by_key["response.offset"] = by_prediction
            by_key["response.offset_spread"] = by_location @ self._size_nodes
        else:
            by_move_nodes = by_log_move * (1 - moves)
            by_move = by_move_nodes.sum(axis=1)
            move = values["response.move"]
            by_key["response.move"] = by_move / (move * (1 - move) or math.inf)
            by_key["response.move_slope"] = by_move * np.abs(gaps)
            by_key["response.move_spread"] = by_move_nodes @ self._move_nodes
            gain_slopes = gains * (self._size_nodes - values["response.gain_spread"])
            shifts = predictions - self._own_log_odds[:, 0]
            by_key["response.gain_spread"] = by_location @ gain_slopes * shifts
            gap_slopes = np.sign(gaps) * expit(predictions) * expit(-predictions)
            by_prediction = by_prediction + by_move * values["response.move_slope"] * gap_slopes
        by_person = {key: self.person_sums @ derivatives for key, derivatives in by_key.items()}
        return Gradient(log_likelihoods, by_person, by_prediction)

    def predict_answers(self, predictions: FloatArray, values: Mapping[str, float]) -> FloatArray:
        """Return the probability of each level in each scored judgment, for an unknown person."""
        _, locations = self._compute_locations(predictions, values)
        cumulative = np.zeros((len(predictions), len(self.scale.edges)))
        for weight, column in zip(np.exp(self._size_log_weights), locations.T, strict=True):
            cumulative += weight * expit(
                (self.scale.edges - column[:, None]) / values[self._noise_key]
            )
        moves = self._compute_move_probabilities(expit(predictions) - self._before, values)
        mean_moves = moves @ np.exp(self._move_log_weights)
        probabilities: FloatArray = mean_moves[:, None] * np.diff(cumulative)
        probabilities[np.arange(len(predictions)), self.before_levels] += 1 - mean_moves
        return probabilities

    def _compute_locations(
        self, predictions: FloatArray, values: Mapping[str, float]
    ) -> tuple[FloatArray, FloatArray]:
        """Return each node's gain, and the mean log odds of a move by judgment and node."""
        if self._is_learning:
            offsets = (
                values["response.offset"] + values["response.offset_spread"] * self._size_nodes
            )
            return np.ones_like(offsets), predictions[:, None] + offsets
        spread = values["response.gain_spread"]
        gains = np.exp(spread * self._size_nodes - spread**2 / 2)
        return gains, self._own_log_odds + gains * (predictions[:, None] - self._own_log_odds)

    def _compute_move_probabilities(
        self, gaps: FloatArray, values: Mapping[str, float]
    ) -> FloatArray:
        if self._is_learning:
            return np.ones((len(gaps), 1))
        traits = logit(values["response.move"]) + values["response.move_spread"] * self._move_nodes
        log_odds = traits + values["response.move_slope"] * np.abs(gaps)[:, None]
        probabilities: FloatArray = expit(log_odds.clip(-_MAX_MOVE_LOG_ODDS, _MAX_MOVE_LOG_ODDS))
        return probabilities

    def _arrange_unmoved_rows(self) -> None:
        """Give each unchanged answer a slot in a block of one person's answers.

        One logarithm of a block's product is several times faster than one of each factor.
        """
        owners = self._person_indices[self._is_unmoved]
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        starts_block = ranks % _BLOCK_SIZE == 0
        self._slots = np.cumsum(starts_block) - 1, ranks % _BLOCK_SIZE
        self._block_owners = owners[starts_block]
        self._block_sums = self.person_sums[:, np.flatnonzero(self._is_unmoved)[starts_block]]

    def _integrate_traits(
        self, moves: FloatArray, masses: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each person's log likelihood, and its derivatives by log `moves` and log `masses`.

        A changed answer has the probability move * mass, which factorizes over the two traits. An
        unchanged one has 1 - move + move * mass, and needs the whole grid.
        """
        is_unmoved = self._is_unmoved
        moved_sums = self.person_sums[:, np.flatnonzero(~is_unmoved)]
        move_terms = moved_sums @ np.log(moves[~is_unmoved]) + self._move_log_weights
        mass_terms = moved_sums @ np.log(masses[~is_unmoved]) + self._size_log_weights
        log_joint = move_terms[:, :, None] + mass_terms[:, None, :]
        block_count = len(self._block_owners)
        block_moves = np.zeros((block_count, _BLOCK_SIZE, len(self._move_nodes), 1))
        block_misses = np.zeros((block_count, _BLOCK_SIZE, 1, len(self._size_nodes)))
        block_moves[*self._slots, :, 0] = moves[is_unmoved]
        block_misses[*self._slots, 0, :] = 1 - masses[is_unmoved]
        unchanged = block_moves * block_misses
        np.subtract(1, unchanged, out=unchanged)
        block_terms = np.log(unchanged.prod(axis=1)).reshape(block_count, log_joint[0].size)
        log_joint += (self._block_sums @ block_terms).reshape(log_joint.shape)
        peaks = log_joint.max(axis=(1, 2), keepdims=True)
        posterior = np.exp(log_joint - peaks)
        totals = posterior.sum(axis=(1, 2), keepdims=True)
        posterior /= totals

        by_log_move = posterior.sum(axis=2)[self._person_indices]
        by_log_mass = posterior.sum(axis=1)[self._person_indices]
        ratios = np.divide(posterior[self._block_owners, None], unchanged, out=unchanged)
        by_move = -(ratios @ block_misses.swapaxes(2, 3))[*self._slots, :, 0]
        by_mass = (block_moves.swapaxes(2, 3) @ ratios)[*self._slots, 0, :]
        by_log_move[is_unmoved] = by_move * moves[is_unmoved]
        by_log_mass[is_unmoved] = by_mass * masses[is_unmoved]
        return (peaks + np.log(totals)).ravel(), by_log_move, by_log_mass


def _create_nodes(count: float, warp: float = 0.0) -> tuple[FloatArray, FloatArray]:
    """Return about `count` nodes of a standard normal trait z, and their log weights.

    The nodes' density grows as exp(`warp` * z). A person with a high gain has a narrow posterior,
    and nodes that are too sparse for it add false curvature, which narrows the intervals.
    """
    node_count = min(max(math.ceil(count), _MIN_NODE_COUNT), _MAX_NODE_COUNT)
    nodes = np.linspace(-_MAX_TRAIT, _MAX_TRAIT, node_count)
    if warp:
        limit = math.exp(warp * _MAX_TRAIT)
        nodes = np.log(np.linspace(1 / limit, limit, node_count)) / warp
    return nodes, np.asarray(log_softmax(-(nodes**2) / 2 - warp * nodes), dtype=float)
