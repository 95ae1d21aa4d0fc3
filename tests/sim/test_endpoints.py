import pytest
from scipy.special import expit

from relayloop import sim
from tests.sim.scenario_builders import MIXED_SCENARIO


def test_population_endpoints_match_their_definitions_on_the_beliefs_of_humans():
    overrides = {"replicates": 30, "lineage.pose": 0.3, "threshold": 0.9, "consensus": 0.6}
    results = sim.run(MIXED_SCENARIO, overrides)
    rows = results.beliefs[results.beliefs["round"] == 3].merge(results.read_table("worlds"))
    rows = rows[~rows["agent"].str.startswith("assistants")]
    log_odds = rows["log_odds"]
    reached = rows["reached_log_odds"]
    probability = expit(log_odds)
    is_wrong = (log_odds > 0) != rows["truth"]
    expected = {
        "excess_confidence": (log_odds.abs() - reached.abs()).mean(),
        "own_error": (log_odds - rows["exact_log_odds"]).abs().mean(),
        "lineage_error": (rows["exact_log_odds"] - reached).abs().mean(),
        "missing_information": (reached - rows["world_log_odds"]).abs().mean(),
        "accuracy": 1 - is_wrong.mean(),
        "confidence": expit(log_odds.abs()).mean(),
        "brier": ((probability - rows["truth"]) ** 2).mean(),
        "wrong_consensus": (is_wrong.groupby(rows["run"]).mean() >= 0.6).mean(),
        "polarisation": 4 * probability.groupby(rows["run"]).var(ddof=0).mean(),
        "threshold_errors": ((probability >= 0.9) != (expit(reached) >= 0.9)).mean(),
        "false_alarms": ((probability >= 0.9) & (expit(reached) < 0.9)).mean(),
    }
    assert dict(results.summary.loc[0, list(expected)]) == pytest.approx(expected)
    assert results.summary["signed_bias"][0] == pytest.approx(
        (log_odds - rows["exact_log_odds"]).mean()
    )
    assert min(expected.values()) > 0
