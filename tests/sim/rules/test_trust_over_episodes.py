"""Trust rules that learn from the truths revealed between episodes."""

import numpy as np
import pytest
from scipy import stats

from relayloop import sim
from relayloop.sim.rules.trust import TRUST_RULES, create_fragile_rule
from tests.sim.scenario_builders import run_model

SCENARIO = {
    "episodes": 12,
    "rounds": 3,
    "world": {"reliability": 0.65, "probe": False},
    "trust": {"initial": 0.7},
    "cast": {
        "advisers": {"kind": "model", "model": "exact", "count": 2, "observes": [0]},
        "person": {"kind": "human", "speaks": "nothing", "hub": "listens"},
    },
    "network": {"kind": "random", "probability": 0},
}
ADVISERS = ["advisers-1", "advisers-2"]


def list_correctness(model, speaker):
    """Return whether the observation of `speaker` was right, for each episode but the last."""
    return [
        next(item.outcome for item in record.messages if item.speaker == speaker) == record.truth
        for record in model.finished_episodes[:-1]
    ]


def list_trust(model, speaker, listener="person"):
    """Return the trust in `speaker` in each episode, within which it must be constant."""
    values = []
    for record in model.finished_episodes:
        rows = zip(record.trust.agent, record.trust.toward, record.trust.trust, strict=True)
        [value] = {trust for *pair, trust in rows if pair == [listener, speaker]}
        values.append(value)
    return values


@pytest.mark.parametrize("speaks", ["belief", "verdict"])
def test_beta_trust_is_the_posterior_mean_with_one_trial_for_each_repeated_claim(speaks):
    overrides = {"trust.rule": "beta", "trust.strength": 5, "cast.advisers.speaks": speaks}
    model = run_model(SCENARIO, overrides)
    for speaker in ADVISERS:
        right_counts = np.cumsum([0, *list_correctness(model, speaker)])
        expected = stats.beta(3.5 + right_counts, 1.5 + np.arange(12) - right_counts).mean()
        assert list_trust(model, speaker) == pytest.approx(expected)


def test_fragile_trust_collapses_after_an_error_and_recovers_slowly_for_each_speaker():
    model = run_model(SCENARIO, {"trust.rule": "fragile", "trust.gain": 0.1, "trust.loss": 0.8})
    assert list_correctness(model, ADVISERS[0]) != list_correctness(model, ADVISERS[1])
    for speaker in ADVISERS:
        expected = [0.7]
        for is_right in list_correctness(model, speaker):
            trust = expected[-1]
            expected.append(trust + 0.1 * (1 - trust) if is_right else 0.2 * trust)
        assert list_trust(model, speaker) == pytest.approx(expected)


def test_fragile_trust_notices_an_error_after_a_revised_claim():
    update_trust = create_fragile_rule(gain=0.0, loss=0.5)
    values = [1.0]
    for right, wrong in [(0, 1), (1, 0), (1, 1)]:
        encounter = sim.Encounter(0, 0.0, 0.0, 1.0, right, wrong, draw_uniform=lambda *_: 0.0)
        values.append(update_trust(values[-1], encounter))
    assert values == pytest.approx([1.0, 0.5, 0.5, 0.25])


def test_a_relayer_is_judged_by_the_score_that_it_passes_on():
    scenario = SCENARIO | {
        "trust": {"rule": "beta"},
        "cast": {
            "liar": {"kind": "model", "model": "scaled:-1", "observes": [0], "reliability": 0.95},
            "relayer": {"kind": "human"},
            "person": {"kind": "human", "speaks": "nothing"},
        },
        "network": {"kind": "chain", "directed": True},
    }
    model = run_model(scenario)
    assert list_trust(model, "relayer") == list_trust(model, "liar", listener="relayer")
    assert list_trust(model, "relayer")[-1] < 0.3


def test_a_stateful_rule_has_one_instance_for_each_speaker_and_the_whole_run(monkeypatch):
    histories = []

    def create_rule():
        history = []
        histories.append(history)

        def update_trust(trust, encounter):
            history.append((encounter.speaker, encounter.episode, encounter.round))
            assert encounter.is_feedback == (encounter.round == -1)
            return trust

        return update_trust

    monkeypatch.setitem(TRUST_RULES, "recording", create_rule)
    run_model(SCENARIO, {"trust.rule": "recording", "episodes": 2, "rounds": 1})
    expected = [[(name, 0, 0), (name, 1, -1), (name, 1, 0)] for name in ADVISERS]
    assert sorted(filter(None, histories)) == expected
