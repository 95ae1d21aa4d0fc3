"""Share a base model's weight matrices between models, none of which can modify them.

peft modifies a base model in two ways: it rebinds `weight.data` (PiSSA), and it writes in place
(OLoRA, trained biases). Neither may reach another model.
"""

from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

ResultT = TypeVar("ResultT")


class _SharedWeightWrite(BaseException):
    """An operator was about to write to a shared weight. `except Exception` must not catch it."""


class _WriteGuard(TorchDispatchMode):
    """A context that stops any operator before it writes to the storage of one of `weights`."""

    def __init__(self, weights: list[torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._addresses = {_get_storage_address(weight) for weight in weights}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func._schema.is_mutable:
            for index, parameter in enumerate(func._schema.arguments):
                if parameter.alias_info and parameter.alias_info.is_write:
                    self._check_output(
                        args[index] if index < len(args) else kwargs.get(parameter.name)
                    )
        return func(*args, **kwargs)

    def _check_output(self, output: Any) -> None:
        for tensor in tree_leaves(output):
            if isinstance(tensor, torch.Tensor) and _get_storage_address(tensor) in self._addresses:
                raise _SharedWeightWrite


def run_on_copy(base_model: Any, function: Callable[[Any], ResultT]) -> ResultT:
    """Call `function` with a copy of `base_model`, which stays unchanged whatever the call does.

    The copy has its own modules and vectors, and shares each matrix that the call leaves
    unchanged. If the call tries to write to a matrix, it is stopped and repeated on a full copy.

    Parameters
    ----------
    base_model
        A torch module.
    function
        Receives the copy, and may modify it.

    Returns
    -------
    Any
        The result of `function`.
    """
    matrices = [weight for weight in base_model.parameters() if weight.ndim > 1]
    # A shallow copy is a new parameter on the same storage, so rebinding its `data` is private.
    aliases = [copy(matrix) for matrix in matrices]
    model = deepcopy(base_model, memo=dict(zip(map(id, matrices), aliases, strict=True)))
    try:
        with _WriteGuard(matrices):
            result = function(model)
    except _SharedWeightWrite:
        pass  # leaving the handler releases the traceback's tensors before the full copy is made
    else:
        _restore_unchanged_matrices(model, dict(zip(map(id, aliases), matrices, strict=True)))
        return result
    return function(deepcopy(base_model))


def _restore_unchanged_matrices(model: Any, matrix_by_alias_id: dict[int, Any]) -> None:
    """Replace each unchanged alias by its matrix, so that a later conversion is shared too."""
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            matrix = matrix_by_alias_id.get(id(weight))
            if matrix is not None and weight.is_set_to(matrix):
                setattr(module, name, matrix)


def _get_storage_address(tensor: torch.Tensor) -> int | None:
    """Return the address of the storage of `tensor`, or None if it is sparse."""
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else None
