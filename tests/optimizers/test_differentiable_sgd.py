import pytest
import torch
from torch import nn

from metarl import DifferentiableSGD, update_module_params

pytestmark = pytest.mark.filterwarnings("ignore:Using backward.. with create_graph")


def sum_of_squares(module):
    return sum(p.square().sum() for p in module.parameters())


def tied_and_nested():
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    return nn.Sequential(first, nn.Sequential(nn.Tanh(), second)).double()


@pytest.mark.parametrize("steps", [1, 2, 3])
@pytest.mark.parametrize("make_module", [lambda: nn.Linear(4, 2).double(), tied_and_nested])
def test_gradient_flows_through_every_step(steps, make_module):
    module, lr = make_module(), 0.1
    original = dict(module.named_parameters())
    optimizer = DifferentiableSGD(module, lr)
    for _ in range(steps):
        optimizer.zero_grad()
        sum_of_squares(module).backward(create_graph=True)
        optimizer.step()
    adapted = dict(module.named_parameters())
    loss = sum_of_squares(module)
    update_module_params(module, original)
    optimizer.zero_grad()
    loss.backward()

    shrink = (1 - 2 * lr) ** steps
    assert adapted.keys() == original.keys()
    for name, theta in original.items():
        torch.testing.assert_close(adapted[name], shrink * theta)
        torch.testing.assert_close(theta.grad, 2 * adapted[name] * shrink)


def test_tied_parameters_stay_tied():
    module = tied_and_nested()
    before = module[0].weight
    sum_of_squares(module).backward(create_graph=True)
    DifferentiableSGD(module, 0.1).step()
    assert module[0].weight is module[1][1].weight
    assert module[0].weight is not before


def test_parameters_without_a_gradient_stay():
    module = nn.Linear(2, 2)
    bias = module.bias
    module.weight.sum().backward()
    DifferentiableSGD(module, 0.1).step()
    assert module.bias is bias


def test_update_names_what_does_not_fit_and_changes_nothing():
    module = nn.Linear(2, 2)
    weight = module.weight
    with pytest.raises(KeyError, match="wieght"):
        update_module_params(module, {"wieght": torch.zeros(2, 2)})
    with pytest.raises(ValueError, match="bias"):
        update_module_params(module, {"weight": torch.zeros(2, 2), "bias": torch.zeros(3)})
    assert module.weight is weight
