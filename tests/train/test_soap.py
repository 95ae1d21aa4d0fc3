import torch

from relayloop.train.narrow.soap import Soap


def test_soap_outperforms_adam_on_an_ill_conditioned_problem():
    torch.manual_seed(0)
    scaled_inputs = torch.randn(200, 12) * torch.logspace(0, -2, 12)
    inputs = scaled_inputs @ torch.linalg.qr(torch.randn(12, 12)).Q
    true_weight = torch.randn(12, 5)

    def measure_relative_error(create_optimizer):
        weight = torch.zeros(12, 5, requires_grad=True)
        optimizer = create_optimizer([weight])
        for step in range(200):
            optimizer.zero_grad()
            (inputs @ (weight - true_weight)).square().mean().backward()
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 200)
            optimizer.step()
        return float((weight.detach() - true_weight).norm() / true_weight.norm())

    assert measure_relative_error(lambda weights: Soap(weights, 0)) < 0.01
    assert measure_relative_error(torch.optim.Adam) > 0.1
