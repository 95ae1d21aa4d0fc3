"""Tree attention as one call of FlashAttention's variable-length kernel, on a CUDA device.

Each branch is one sequence, whose queries are the last tokens of its path. The kernel aligns its
causal mask with the last key, so there is no mask to build and no query to gather.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from relayloop.models.engine.attention_plan import QuerySpan

_MAX_RELATIVE_ERROR = 0.03  # ten times bfloat16's rounding, and far below that of a wrong mask
_PROBE_SLOT_COUNT = 200


@dataclass(frozen=True)
class FlashPlan:
    """The sequences of one kernel call."""

    key_slots: Tensor
    """The concatenated paths."""
    query_offsets: Tensor
    """The index of each sequence's first query, followed by the query count."""
    key_offsets: Tensor
    """The same for `key_slots`."""
    max_query_count: int
    max_key_count: int

    @classmethod
    def from_spans(cls, spans: Sequence[QuerySpan], device: torch.device) -> Self:
        """Return the plan, on `device`, that has one sequence for each of `spans`."""
        query_counts = [span.query_count for span in spans]
        key_counts = [len(span.path_slots) for span in spans]
        query_offsets, key_offsets = (
            torch.tensor([0, *accumulate(counts)], dtype=torch.int32, device=device)
            for counts in (query_counts, key_counts)
        )
        slots = np.concatenate([span.path_slots for span in spans])
        key_slots = torch.as_tensor(slots, device=device)
        return cls(key_slots, query_offsets, key_offsets, max(query_counts), max(key_counts))


def compute_flash_attention(
    plan: FlashPlan, queries: Tensor, keys: Tensor, values: Tensor
) -> Tensor:
    """Return the attention of the scaled `queries` over `keys` and `values`, which are by slot.

    All have the shape (queries or slots, heads, head dimension).
    """
    keys = _gather_slots(keys, plan.key_slots)
    values = _gather_slots(values, plan.key_slots)
    output: Tensor = _run_kernel(plan, queries.contiguous(), keys, values)
    return output


def supports_flash_attention(queries: Tensor, keys: Tensor, values: Tensor) -> bool:
    """Return whether the kernel is available and correct for tensors like these."""
    if keys.shape != values.shape:
        return False
    return _probe_kernel(queries.device, queries.dtype, queries.shape[1], *keys.shape[1:])


def _gather_slots(states: Tensor, slots: Tensor) -> Tensor:
    if states.requires_grad:  # so that the gradients of a shared prefix are summed in float32
        return states.float().index_select(0, slots).to(states.dtype)
    return states.index_select(0, slots)


def _run_kernel(plan: FlashPlan, queries: Tensor, keys: Tensor, values: Tensor) -> Any:
    # The public wrapper, `varlen_attn`, has another signature in each release of torch.
    output, *_ = torch.ops.aten._flash_attention_forward(
        queries,
        keys,
        values,
        plan.query_offsets,
        plan.key_offsets,
        plan.max_query_count,
        plan.max_key_count,
        dropout_p=0.0,
        is_causal=True,
        return_debug_mask=False,
        scale=1.0,
    )
    return output


@cache
def _probe_kernel(
    device: torch.device, dtype: torch.dtype, head_count: int, kv_head_count: int, head_dim: int
) -> bool:
    """Compare the kernel's outputs and gradients with those of masked attention on the CPU."""
    generator = torch.Generator().manual_seed(0)
    paths = [np.arange(150), np.r_[0:40, 150:_PROBE_SLOT_COUNT], np.arange(3)]
    # Single queries take another code path, which only inference reaches.
    for query_counts, has_gradients in (([150, 50, 2], True), ([1, 1, 1], False)):
        spans = list(map(QuerySpan, paths, query_counts))
        query_shape = sum(query_counts), head_count, head_dim
        key_shape = _PROBE_SLOT_COUNT, kv_head_count, head_dim
        queries, keys, values, output_gradient = (
            torch.randn(shape, generator=generator).to(dtype)
            for shape in (query_shape, key_shape, key_shape, query_shape)
        )
        inputs = [queries * head_dim**-0.5, keys, values]
        gradient = output_gradient if has_gradients else None
        try:
            plan = FlashPlan.from_spans(spans, device)
            device_inputs = [tensor.to(device) for tensor in inputs]
            actual = _compute_output_and_gradients(
                compute_flash_attention, plan, device_inputs, gradient
            )
        except RuntimeError:  # the device, the dtype or the head dimension is not supported
            return False
        float_inputs = [tensor.float() for tensor in inputs]
        expected = _compute_output_and_gradients(
            _compute_masked_attention, spans, float_inputs, gradient
        )
        for result, reference in zip(actual, expected, strict=True):
            if not (result.cpu() - reference).norm() <= _MAX_RELATIVE_ERROR * reference.norm():
                return False
    return True


def _compute_output_and_gradients(
    attend: Any, plan: object, inputs: list[Tensor], output_gradient: Tensor | None
) -> list[Tensor]:
    """Return the output of `attend`, and with `output_gradient` the gradients of `inputs`."""
    if output_gradient is None:
        return [attend(plan, *inputs)]
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    with torch.enable_grad():
        output = attend(plan, *inputs)
    return [output.detach(), *torch.autograd.grad(output, inputs, output_gradient.to(output))]


def _compute_masked_attention(
    spans: Sequence[QuerySpan], queries: Tensor, keys: Tensor, values: Tensor
) -> Tensor:
    is_visible = torch.zeros(len(queries), len(keys), dtype=torch.bool)
    visible_slots = (
        span.path_slots[: len(span.path_slots) - later_count]
        for span in spans
        for later_count in reversed(range(span.query_count))
    )
    for row, slots in enumerate(visible_slots):
        is_visible[row, slots] = True
    queries, keys, values = (tensor.transpose(0, 1) for tensor in (queries, keys, values))
    return scaled_dot_product_attention(
        queries, keys, values, is_visible, scale=1.0, enable_gqa=True
    ).transpose(0, 1)
