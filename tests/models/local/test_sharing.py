import pytest
import torch

from relayloop.models.local.sharing import run_on_copy

MODIFICATIONS = {
    "rebind": lambda layer: setattr(layer.weight, "data", torch.zeros(4, 4)),
    "in-place": lambda layer: layer.weight.data.zero_(),
    "view": lambda layer: layer.weight.data.T[1:].mul_(2),
    "index": lambda layer: layer.weight.data.__setitem__(0, 7),
    "out": lambda layer: torch.add(torch.ones(4, 4), 1, out=layer.weight.data),
    "list": lambda layer: torch._foreach_add_([layer.weight.data], 1),
    "state": lambda layer: layer.load_state_dict({"weight": torch.eye(4)}, strict=False),
    "bias": lambda layer: layer.bias.data.add_(1),
    "dtype": lambda layer: layer.double(),
}


def get_values(model):
    return [(weight.dtype, weight.tolist()) for weight in model.parameters()]


@pytest.mark.parametrize("kind", MODIFICATIONS)
def test_a_modification_reaches_the_copy_and_not_the_base(kind):
    def modify_model(model):
        MODIFICATIONS[kind](model[0])
        return model

    base_model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
    original_values = get_values(base_model)
    model = run_on_copy(base_model, modify_model)
    assert get_values(base_model) == original_values != get_values(model)
    assert get_values(modify_model(base_model)) == get_values(model)
