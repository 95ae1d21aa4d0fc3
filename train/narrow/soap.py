"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each matrix's gradient covariances."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# The weight of the newest gradient in each moving average.
_MOMENTUM_RATE = 0.1
_VARIANCE_RATE = 0.02
_COVARIANCE_RATE = 0.01
_EIGENBASIS_INTERVAL = 20
_WARMUP_STEP_COUNT = 4  # steps that only collect statistics


class Soap(torch.optim.Optimizer):
    """An optimiser for `weights` that are matrices or stacks of matrices."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each weight that has a gradient."""
        [group] = self.param_groups
        for weight in group["params"]:
            if weight.grad is not None:
                direction = _compute_direction(self.state[weight], weight.grad)
                weight.sub_(direction + group["weight_decay"] * weight, alpha=group["lr"])


def _compute_direction(state: dict[str, Tensor], gradient: Tensor) -> Tensor:
    def update_average(name: str, value: Tensor, rate: float) -> Tensor:
        return state.setdefault(name, torch.zeros_like(value)).lerp_(value, rate)

    step = int(state.setdefault("step", torch.zeros(())).add_(1))
    row_covariance = update_average("row_covariance", gradient @ gradient.mT, _COVARIANCE_RATE)
    column_covariance = update_average(
        "column_covariance", gradient.mT @ gradient, _COVARIANCE_RATE
    )
    if step <= _WARMUP_STEP_COUNT or step % _EIGENBASIS_INTERVAL == 0:
        left = _compute_eigenvectors(row_covariance)
        right = _compute_eigenvectors(column_covariance)
        if step > 1:  # convert the variances to the new bases
            left_change = left.mT @ state["left"]
            right_change = state["right"].mT @ right
            state["variance"] = left_change.square() @ state["variance"] @ right_change.square()
        state.update(left=left, right=right)
    left, right = state["left"], state["right"]
    momentum = update_average("momentum", gradient, _MOMENTUM_RATE)
    variance = update_average("variance", (left.mT @ gradient @ right).square(), _VARIANCE_RATE)
    if step < _WARMUP_STEP_COUNT:
        return torch.zeros_like(gradient)
    momentum = momentum / (1 - (1 - _MOMENTUM_RATE) ** step)
    deviation = (variance / (1 - (1 - _VARIANCE_RATE) ** step)).sqrt() + 1e-10
    return left @ (left.mT @ momentum @ right / deviation) @ right.mT


def _compute_eigenvectors(covariance: Tensor) -> Tensor:
    scaled = covariance / covariance.amax((-1, -2), keepdim=True).clamp(min=1e-30)
    scaled.diagonal(dim1=-1, dim2=-2).add_(1e-8)
    vectors: Tensor = torch.linalg.eigh(scaled).eigenvectors
    return vectors.contiguous()
