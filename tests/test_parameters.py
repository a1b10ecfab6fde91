import numpy as np
import pytest
import torch
from torch import nn

import metarl


def test_flat_parameters_round_trip():
    model = nn.Linear(2, 2)
    metarl.set_flat_params_to(model, torch.arange(6.0))
    flat = metarl.get_flat_params_from(model)
    assert model.weight.tolist() == [[0, 1], [2, 3]] and model.bias.tolist() == [4, 5]
    assert flat.tolist() == list(range(6)) and not flat.requires_grad
    with pytest.raises(ValueError, match="6 values"):
        metarl.set_flat_params_to(model, torch.zeros(7))


def test_flat_gradients_have_zeros_for_filtered_and_unused_inputs():
    inputs = [torch.full((2,), 3.0, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    output = (inputs[0] ** 3).sum() + (2 * inputs[1]).sum()
    flat = metarl.compute_flat_grad(output, inputs, create_graph=True)
    assert flat.tolist() == [27, 27, 2, 2, 0, 0] and flat.dtype == torch.float64
    assert metarl.compute_flat_grad(output, inputs, {0}, True).tolist() == [0, 0, 2, 2, 0, 0]
    assert metarl.compute_flat_grad(flat.sum(), inputs, (), True).tolist() == [18, 18, 0, 0, 0, 0]
    assert all(x.grad is None for x in inputs)
    output.backward()
    assert metarl.get_flat_grad_from(inputs).tolist() == [27, 27, 2, 2, 0, 0]


@pytest.mark.parametrize("as_arrays", [False, True])
def test_gradients_transfer_in_line_when_some_are_missing(as_arrays):
    source, target = ([nn.Linear(2, 1), nn.Linear(1, 3)] for _ in range(2))
    (2 * source[0].bias.sum() + 3 * source[1].weight.sum()).backward()
    target[0].weight.grad = torch.ones(1, 2)
    gradients = metarl.get_gradients(*source, grads_to_cpu=as_arrays)
    assert isinstance(gradients[1], np.ndarray if as_arrays else torch.Tensor)
    metarl.set_gradients(*target, gradients=gradients, device="cpu")
    gradients[1] += 1
    assert target[0].weight.grad is None and target[1].bias.grad is None
    assert target[0].bias.grad.tolist() == source[0].bias.grad.tolist() == [2]
    assert target[1].weight.grad.tolist() == [[3], [3], [3]]
    with pytest.raises(ValueError, match="4 gradients for 2"):
        metarl.set_gradients(target[0], gradients=gradients, device="cpu")


def test_to_device_moves_every_tensor():
    moved = metarl.to_device("meta", torch.zeros(1), torch.zeros(2))
    assert [(x.device.type, len(x)) for x in moved] == [("meta", 1), ("meta", 2)]
