"""The loss of one sample (equations 9 to 13)."""

from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, huber_loss

from relayloop.train.objectives import Objective

HUBER_DELTA = 0.25

Losses = dict[str, torch.Tensor]
"""Scalar losses by column of the history: the total as `loss`, and each unweighted component."""


def compute_losses(
    objective: Objective[Any], scores: torch.Tensor, targets: torch.Tensor
) -> Losses:
    """Compute the loss of one sample, and its components.

    Parameters
    ----------
    objective
        Defines the components and their weights.
    scores
        The model's log odds, in the order of `objective.build_examples`.
    targets
        The target log odds, in the same order.

    Returns
    -------
    Losses
        `task` and each relational term before weighting, and their weighted sum as `loss`.
    """
    view_indices = {view: index for index, view in enumerate(objective.views)}
    supervised: list[int] | slice
    if view_indices:
        supervised = [view_indices[view] for view in objective.pointwise_views]
    else:  # an objective without views supervises every prompt
        supervised = slice(None)
    task_loss = binary_cross_entropy_with_logits(scores[supervised], targets[supervised].sigmoid())
    components = {"task": task_loss}
    total = task_loss
    for name, term in objective.relational_terms.items():
        before = [view_indices[view] for view, _ in term.edges]
        after = [view_indices[view] for _, view in term.edges]
        score_changes = scores[after] - scores[before]
        exact_changes = targets[after] - targets[before]
        components[name] = huber_loss(score_changes, exact_changes, delta=HUBER_DELTA)
        total = total + term.weight * components[name]
    return {"loss": total, **components}
