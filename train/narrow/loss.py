"""The first stage's loss: on the score, on each of its terms, and on the auxiliary targets."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import kl_div, linear, smooth_l1_loss

from relayloop.train.loss import Losses
from relayloop.train.narrow.auxiliary_targets import (
    ATTENTION_TARGETS,
    CODE_TARGETS,
    NUMBER_TARGETS,
    TERM,
)
from relayloop.train.narrow.batches import TargetTensors
from relayloop.train.narrow.network import MASKED_LOGIT, Activations, OutputHead

_OUTPUT_WEIGHTS = {"score": 0.2, "terms": 1.0, "spurious_terms": 1.0, "squared_terms": 0.0}
_ATTENTION_WEIGHT = 0.3
_SMOOTH_L1_BETA = 0.1


def compute_arithmetic_losses(
    activations: Activations,
    output: OutputHead,
    terms: Tensor,
    probes: Mapping[str, Tensor],
    targets: Mapping[str, TargetTensors],
) -> Losses:
    """Return each unweighted loss. `probes` are linear maps that read the hidden states."""
    losses = _compute_output_losses(output, terms, targets[TERM])
    for kind, target in targets.items():
        if kind in ATTENTION_TARGETS:
            logits = _compute_attention_logits(activations, *ATTENTION_TARGETS[kind], target)
            losses[kind] = _compute_divergence(logits, target.values)
        elif kind in probes:
            predicted = linear(select_probe_inputs(activations, kind, target), probes[kind])
            losses[kind] = compute_smooth_l1(predicted - target.values)
    return losses


def select_probe_inputs(activations: Activations, kind: str, target: TargetTensors) -> Tensor:
    """Return the hidden states that should hold the code or number `kind`, one for each value."""
    hidden = activations.hidden_states[(CODE_TARGETS | NUMBER_TARGETS)[kind]]
    return hidden[target.prompt_indices, target.token_indices]


def combine_losses(losses: Losses, output_weight: float, auxiliary_weight: float) -> Tensor:
    """Return the weighted sum of the output losses and the auxiliary losses in `losses`."""
    terms = []
    for name, loss in losses.items():
        if name in _OUTPUT_WEIGHTS:
            terms.append(output_weight * _OUTPUT_WEIGHTS[name] * loss)
        elif name.endswith("_attention"):
            terms.append(auxiliary_weight * _ATTENTION_WEIGHT * loss)
        else:
            terms.append(auxiliary_weight * loss)
    return torch.stack(terms).sum()


def compute_smooth_l1(errors: Tensor) -> Tensor:
    """Return the mean smooth L1 loss of `errors`."""
    return smooth_l1_loss(errors, torch.zeros_like(errors), beta=_SMOOTH_L1_BETA)


def _compute_output_losses(output: OutputHead, terms: Tensor, target: TargetTensors) -> Losses:
    indices = (target.prompt_indices, target.token_indices)
    values = target.values[:, 0]
    exact_terms = torch.zeros_like(terms)
    exact_terms[indices] = values
    is_attended = torch.zeros_like(terms)
    is_attended[indices] = 1
    spurious_terms = (terms * (1 - is_attended)).abs().sum(1).mean()
    is_attended[:, 0] = 1
    attention = is_attended / is_attended.sum(1, keepdim=True)
    first_divisor_loss = compute_smooth_l1(output.divisors[:, 0] - 1)
    return {
        "score": compute_smooth_l1(terms.sum(1) - exact_terms.sum(1)),
        "terms": compute_smooth_l1(terms[indices] - values),
        "squared_terms": (terms[indices] - values).square().mean(),
        "spurious_terms": spurious_terms,
        "output_attention": _compute_divergence(output.logits, attention),
        "values": compute_smooth_l1(output.values[indices] - values),
        "divisors": first_divisor_loss + compute_smooth_l1(output.divisors[indices]),
    }


def _compute_attention_logits(
    activations: Activations, block: int, head: int, target: TargetTensors
) -> Tensor:
    prompt_indices, token_indices, _ = target
    queries = activations.queries[block - 1][prompt_indices, head, token_indices]
    keys = activations.keys[block - 1][:, head]
    query_indices = torch.arange(len(queries), device=keys.device)
    logits = (keys @ queries.T)[prompt_indices, :, query_indices] / keys.shape[-1] ** 0.5
    is_later = torch.arange(keys.shape[1], device=keys.device) > token_indices[:, None]
    masked_logits: Tensor = logits.masked_fill(is_later, MASKED_LOGIT)
    return masked_logits


def _compute_divergence(logits: Tensor, probabilities: Tensor) -> Tensor:
    return kl_div(logits.log_softmax(1), probabilities, reduction="batchmean")
