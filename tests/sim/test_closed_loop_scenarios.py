"""Each shipped closed-loop scenario shows its effect, and its control does not."""

import pytest

from tests.sim.scenario_builders import compute_mean_endpoint, run_conditions


def test_a_shared_assistant_adds_accuracy_only_if_it_reads_what_people_post():
    conditions = run_conditions("shared-assistant", {"cast.people.count": 30, "replicates": 12})
    confidence, accuracy = (
        [compute_mean_endpoint(models, name) for models in conditions]
        for name in ("confidence", "accuracy")
    )
    # The conditions are no assistant, a private one and one that reads posts, for each discount.
    assert confidence[1] > confidence[0] + 0.04
    assert accuracy[1] == pytest.approx(accuracy[0], abs=0.05)
    assert accuracy[2] > accuracy[0] + 0.2
    assert confidence[4] == pytest.approx(confidence[3], abs=0.015)


def test_bias_grows_with_a_refitted_model_and_not_with_a_fixed_one_or_a_partner():
    overrides = {"episodes": 50, "replicates": 5, "cast.people.count": 5}
    fixed, refitted, partner, pooling_partner, _ = (
        compute_mean_endpoint(models, "own_bias", episodes=slice(-1, None))
        for models in run_conditions("bias-amplification", overrides)
    )
    assert min(refitted, pooling_partner) > 0.15
    assert max(fixed, partner) < 0.11


def test_only_fragile_trust_protects_people_soon_after_the_assistant_turns():
    overrides = {
        "episodes": 24,
        "replicates": 5,
        "cast.assistant.switch.episode": 12,
        "cast.people.count": 1,
    }
    accuracies = [
        compute_mean_endpoint(models, "accuracy", episodes=slice(14, None))
        for models in run_conditions("earned-trust", overrides)
    ]
    # For each rule, the assistant first stays reliable and then turns.
    fixed, confidence, beta, fragile = accuracies[1::2]
    assert min(accuracies[::2]) > 0.75
    assert max(fixed, confidence, beta) < fragile - 0.15
    assert fragile == pytest.approx(0.7, abs=0.15)  # the reliability of their own observations


def test_an_overconfident_model_helps_at_low_trust_and_misleads_at_high_trust():
    overrides = {"replicates": 150, "models.scaled.slope": [1.0, 2.4], "trust.initial": [0.3, 0.9]}
    conditions = run_conditions("overconfidence", overrides)
    brier, wrong = (
        [compute_mean_endpoint(models, name) for models in conditions]
        for name in ("brier", "confidently_wrong")
    )
    assert brier[2] < brier[0] - 0.01
    assert wrong[3] > wrong[1]
