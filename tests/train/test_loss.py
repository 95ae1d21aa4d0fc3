import numpy as np
import pytest
import torch

from relayloop import bench
from relayloop.train import OBJECTIVES
from relayloop.train.loss import compute_losses


def compute_mean_huber_loss(*residuals):
    delta = 0.25
    losses = [
        residual**2 / 2 if abs(residual) <= delta else delta * (abs(residual) - delta / 2)
        for residual in residuals
    ]
    return np.mean(losses)


def compute_mean_cross_entropy(scores, targets, view_names):
    predicted = np.array([bench.sigmoid(scores[name]) for name in view_names])
    exact = np.array([bench.sigmoid(targets[name]) for name in view_names])
    return -np.mean(exact * np.log(predicted) + (1 - exact) * np.log(1 - predicted))


def test_losses_match_equations_9_to_13():
    rng = np.random.default_rng(0)
    views = bench.draw_families("train", 1)[0].views()
    # t holds the target log odds and z the model's, by view.
    t = {name: bench.exact_log_odds(view) for name, view in views.items()}
    z = {name: target + 0.3 * rng.normal() for name, target in t.items()}

    supervised_views = ["h00", "h01", "c10", "c01", "same-source", "counter", "matched-new"]
    task = compute_mean_cross_entropy(z, t, supervised_views)
    invariance = compute_mean_huber_loss(
        z["h10"] - z["h00"],
        z["h11"] - z["h01"],
        z["matched-copy"] - z["h00"],
        z["irrelevant"] - z["h00"],
    )
    update = compute_mean_huber_loss(
        z["h11"] - z["h10"] - (t["h01"] - t["h00"]),
        z["c11"] - z["c10"] - (t["c01"] - t["c00"]),
        z["c11"] - z["c01"] - (t["c10"] - t["c00"]),
    )
    order = compute_mean_huber_loss(z["c11"] - z["c11-rev"])
    expected_losses = {
        "task-only": task,
        "pair-invariance": task + 4 * invariance,
        "no-order": task + 4 * invariance + 2 * update,
        "lqet": task + 4 * invariance + 2 * update + order,
        "all-views": compute_mean_cross_entropy(z, t, set(views) - {"c00"}),
    }
    for name, expected in expected_losses.items():
        objective = OBJECTIVES[name]
        scores = torch.tensor([z[view] for view in objective.views])
        targets = torch.tensor([t[view] for view in objective.views])
        loss = compute_losses(objective, scores, targets)["loss"]
        assert float(loss) == pytest.approx(expected, abs=1e-6)
