"""Matmuls through oneDNN, which some CPUs run twice as fast as torch's default."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch

_BATCH_SIZE_HINT = 512  # the row count for which oneDNN optimises a weight's layout


class OneDnnLinear(torch.nn.Module):
    """An inference-only replacement for `layer`, with its weight in oneDNN's layout.

    `converted_weight` is that weight, if another layer that shares it has already converted it.
    """

    def __init__(
        self, layer: torch.nn.Linear, converted_weight: torch.Tensor | None = None
    ) -> None:
        super().__init__()
        if converted_weight is None:
            weight = layer.weight.detach()
            converted_weight = torch.ops.mkldnn._reorder_linear_weight(weight, _BATCH_SIZE_HINT)
        self.weight: torch.Tensor = converted_weight
        self.bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, inputs: torch.Tensor, activation: str = "none") -> Any:
        """Return the projection of `inputs`, in their dtype, after oneDNN's fused `activation`."""
        outputs = torch.ops.mkldnn._linear_pointwise(
            inputs.to(self.weight.dtype), self.weight, self.bias, activation, [], ""
        )
        return outputs.to(inputs.dtype)

    def project_and_multiply(self, inputs: torch.Tensor, factor: torch.Tensor) -> Any:
        """Return the projection of `inputs` times `factor`, elementwise, from one fused kernel."""
        return torch.ops.mkldnn._linear_pointwise.binary(
            inputs, factor, self.weight, self.bias, "mul"
        )


def has_bfloat16() -> bool:
    """Return whether this CPU has fast bfloat16 matmuls."""
    return bool(
        torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def has_onednn(dtype: torch.dtype) -> bool:
    """Return whether this is an x86 CPU on which oneDNN supports `dtype`."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    return dtype == torch.float32 or has_bfloat16()


def multiply_transposed(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """Return `left @ right.T` for matrices on a CPU, through oneDNN if no gradient is needed."""
    if left.dtype == torch.float32 and has_onednn(left.dtype) and not torch.is_grad_enabled():
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            left, right, None, "none", [], ""
        )
        return product
    return torch.mm(left, right.T)


def convert_to_onednn(models: Sequence[Any]) -> None:
    """Replace the projections of `models` by `OneDnnLinear`. Shared weights remain shared."""
    references_by_weight = defaultdict(list)
    for model in models:
        for parent, name in _find_projections(model):
            references_by_weight[id(getattr(parent, name).weight)].append((parent, name))
    for references in references_by_weight.values():
        converted_weight = None
        for parent, name in references:
            layer = OneDnnLinear(getattr(parent, name), converted_weight)  # biases may differ
            converted_weight = layer.weight
            setattr(parent, name, layer)


def _find_projections(model: Any) -> Iterator[tuple[torch.nn.Module, str]]:
    """Yield the parent module and attribute name of each linear layer that can be replaced.

    State-space mixers and LoRA variants such as DoRA are skipped, since they read `weight`.
    """
    for module in model.modules():
        if not type(module).__name__.endswith(("Attention", "MLP")):
            continue
        for name, child in module.named_children():
            is_plain_lora = getattr(child, "lora_variant", None) == {}
            if type(child) is torch.nn.Linear:
                yield module, name
            elif is_plain_lora and type(child.base_layer) is torch.nn.Linear:
                yield child, "base_layer"


def uses_reduced_precision(model: Any) -> bool:
    """Return whether any of the arithmetic of `model` is less precise than float32."""
    dtypes = {module.weight.dtype for module in model.modules() if type(module) is OneDnnLinear}
    dtypes.add(model.dtype)
    return dtypes != {torch.float32}


def enable_onednn_matmuls() -> AbstractContextManager[None]:
    """Return a context in which attention's float32 matmuls use oneDNN, if that is lossless.

    torch uses oneDNN for them only when it is allowed to round them to bfloat16. oneDNN rounds
    them only on a CPU with AMX, so rounding is allowed only without AMX, and after a check.
    """
    return _allow_bfloat16_matmuls() if _is_onednn_matmul_lossless() else nullcontext()


@contextmanager
def _allow_bfloat16_matmuls() -> Iterator[None]:
    backend: Any = torch.backends.mkldnn
    original_precision = backend.matmul.fp32_precision
    backend.matmul.fp32_precision = "bf16"
    try:
        yield
    finally:
        backend.matmul.fp32_precision = original_precision


@cache
def _is_onednn_matmul_lossless() -> bool:
    """Return whether float32 matmuls keep their precision when bfloat16 is allowed."""
    if not hasattr(torch.cpu, "get_capabilities"):  # this torch version cannot detect AMX
        return False
    if torch.cpu.get_capabilities().get("amx_bf16") or not has_onednn(torch.bfloat16):
        return False
    size = 256
    matrices = torch.full((3, size, size), 1 + 2**-12)  # bfloat16 would round this value to 1
    with _allow_bfloat16_matmuls(), torch.autocast("cpu", enabled=False):
        return bool((matrices @ torch.ones_like(matrices) == size * matrices).all())
