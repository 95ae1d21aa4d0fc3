"""The endpoints that follow beliefs through the rounds of an episode."""

import math
from collections.abc import Sequence

from relayloop.sim.endpoints.history import BeliefHistory
from relayloop.sim.endpoints.means import compute_mean, compute_mean_error, compute_share
from relayloop.sim.environment import Environment
from relayloop.sim.run_log import BeliefRow


def compute_loop_endpoints(model: Environment, history: BeliefHistory) -> dict[str, float]:
    """Compute equations 31 to 33, averaged over the agents of `history`, against the seen graph.

    Drift excludes the change in the exact log odds, which is zero in the paper's loop.
    """
    first, pre_probe, last = history.first, history.pre_probe, history.last
    # Round 0 has no relays yet, so it would dilute the share of prompts outside the ranges.
    range_checks = history.range_checks[len(first) :] or history.range_checks
    drifts = [abs(change - exact) for change, exact in _list_changes(first, pre_probe)]
    updates = _list_changes(pre_probe, last) if model.settings.world.probe else []
    squared_error = compute_mean([(change - exact) * (change - exact) for change, exact in updates])
    update_weight = compute_mean([exact * exact for _, exact in updates])
    update_product = compute_mean([change * exact for change, exact in updates])
    return {
        "feedback_drift": compute_mean(drifts),
        "post_feedback_rmse": math.sqrt(squared_error),
        "final_mae": compute_mean_error(last),
        "update_slope": update_product / update_weight if update_weight else math.nan,
        "update_weight": update_weight,
        "initial_mae": compute_mean_error(first),
        "repetition_drift": _compute_repetition_drift(history),
        "relay_free_error": compute_mean(
            [
                abs(row.relay_free_log_odds - row.exact_log_odds)
                for row in pre_probe
                if row.relay_free_log_odds is not None
            ]
        ),
        "outside_training": compute_share(range_checks),
        "flagged": compute_mean(history.flags),
    }


def _list_changes(
    before: Sequence[BeliefRow], after: Sequence[BeliefRow]
) -> list[tuple[float, float]]:
    """Return the change in belief and in exact log odds of each agent that is in both rounds."""
    earlier_rows = {(row.agent, row.listener): row for row in before}
    return [
        (row.log_odds - earlier.log_odds, row.exact_log_odds - earlier.exact_log_odds)
        for row in after
        if (earlier := earlier_rows.get((row.agent, row.listener)))
    ]


def _compute_repetition_drift(history: BeliefHistory) -> float:
    """Return the mean size of an agent's net change over the turns that brought no new root."""
    states = history.repetition_states
    if states is None:
        return math.nan
    return compute_mean([abs(states[row.agent][2]) for row in history.pre_probe])
