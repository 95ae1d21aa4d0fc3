"""The endpoints of the final beliefs and statements of some agents."""

from typing import Any

from relayloop.bench.targets import TIE_TOLERANCE, logit, meets_threshold, sigmoid
from relayloop.sim.endpoints.history import BeliefHistory
from relayloop.sim.endpoints.means import compute_mean, compute_mean_error, compute_share
from relayloop.sim.environment import Environment


def compute_crowd_endpoints(model: Environment, history: BeliefHistory) -> dict[str, Any]:
    """Compute endpoints over the agents of `history`, after the last round of speech.

    The result also has their `probabilities` of YES, from which calibration is computed.
    """
    rows = history.pre_probe
    if not rows:
        return {}
    truth = model.world.truth
    toward_truth = [row.log_odds if truth else -row.log_odds for row in rows]
    wrong_share = compute_mean([value <= -TIE_TOLERANCE for value in toward_truth])
    probabilities = [sigmoid(row.log_odds) for row in rows]
    mean_probability = compute_mean(probabilities)
    threshold = model.settings.threshold
    decisions = [
        (meets_threshold(row.log_odds, threshold), meets_threshold(row.reached_log_odds, threshold))
        for row in rows
    ]
    false_alarms = decisions.count((True, False)) / len(rows)
    misses = decisions.count((False, True)) / len(rows)
    wrong_limit = logit(max(threshold, 1 - threshold)) - TIE_TOLERANCE
    return {
        "probabilities": probabilities,
        "stated_error": history.stated_error,
        "confidently_wrong": compute_mean([-value >= wrong_limit for value in toward_truth]),
        "excess_confidence": compute_mean(
            [abs(row.log_odds) - abs(row.reached_log_odds) for row in rows]
        ),
        "own_error": compute_mean_error(rows),
        "lineage_error": compute_mean(
            [abs(row.exact_log_odds - row.reached_log_odds) for row in rows]
        ),
        "missing_information": compute_mean(
            [abs(row.reached_log_odds - row.world_log_odds) for row in rows]
        ),
        "accuracy": compute_mean(
            [0.5 if abs(value) < TIE_TOLERANCE else value > 0 for value in toward_truth]
        ),
        "brier": compute_mean([(probability - truth) ** 2 for probability in probabilities]),
        "wrong_consensus": float(wrong_share >= model.settings.consensus),
        "polarisation": 4
        * compute_mean([(probability - mean_probability) ** 2 for probability in probabilities]),
        "confidence": compute_mean([max(value, 1 - value) for value in probabilities]),
        "signed_bias": compute_mean([row.log_odds - row.exact_log_odds for row in rows]),
        "own_bias": compute_mean([row.bias for row in rows]),
        "threshold_errors": false_alarms + misses,
        "false_alarms": false_alarms,
        "misses": misses,
        "removal_impossible": compute_share([row.removal_impossible for row in rows]),
    }
