"""NF4 quantisation through bitsandbytes, without its kernel download and its weight repacking."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import transformers

from relayloop.common.errors import InputError


def import_bitsandbytes() -> bool:
    """Import bitsandbytes if it is installed, and return whether it is.

    The `kernels` package is hidden meanwhile, since bitsandbytes would use it to download and
    execute a CPU kernel from the hub.
    """
    if find_spec("bitsandbytes") is None:
        return False
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    modules: dict[str, Any] = sys.modules
    kernels_module = modules.get("kernels")
    modules["kernels"] = None  # makes `import kernels` raise ImportError
    try:
        import_module("bitsandbytes")
    finally:
        del modules["kernels"]
        if kernels_module:
            modules["kernels"] = kernels_module
    return True


def create_nf4_config(compute_dtype: Any) -> Any:
    """Return the configuration for double-quantised NF4 weights with matmuls in `compute_dtype`.

    Raises
    ------
    InputError
        If bitsandbytes is not installed.
    """
    if not import_bitsandbytes():
        raise InputError("dtype 'nf4' needs bitsandbytes; install relayloop with its `nf4` extra")
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=compute_dtype,
    )


def disable_weight_repacking(model: Any) -> None:
    """Prevent bitsandbytes from repacking the weights of `model`.

    On some CPUs it repacks them at the first evaluation, after which gradients are wrong.
    """
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False
