import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from tests.projections.gaussians import (
    COV_BOUND,
    MEAN_BOUND,
    between,
    cast,
    each_dtype,
    each_form,
    each_layer,
    leaves,
    random_gaussian,
)


def flat(function):
    return lambda mean, scale, old_mean, old_scale: function((mean, scale), (old_mean, old_scale))


@each_layer
@each_form
@pytest.mark.parametrize(
    "active", [[True, True], [False, False], [True, False]], ids=["active", "inactive", "mixed"]
)
def test_first_and_second_derivatives(layer_class, full, active):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    q = random_gaussian(0, 2, 3, full)
    p = between(q, random_gaussian(1, 2, 3, full), [1.0 if far else 1e-3 for far in active])
    mean_distance, cov_distance = layer.distances(p, q)
    assert (mean_distance > MEAN_BOUND).tolist() == (cov_distance > COV_BOUND).tolist() == active
    assert gradcheck(flat(layer), leaves(*p, *q))
    assert gradgradcheck(flat(layer), leaves(*p, *q), fast_mode=True)


@each_layer
@each_form
@pytest.mark.parametrize(("new_rows", "old_rows"), [(1, 1), (1, 2), (2, 1)])
def test_derivatives_with_state_independent_scales(layer_class, full, new_rows, old_rows):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    mean, scale = random_gaussian(0, 2, 2, full)
    old_mean, old_scale = random_gaussian(1, 2, 2, full)
    inputs = leaves(mean, scale[:new_rows], old_mean, old_scale[:old_rows])
    assert gradcheck(flat(layer), inputs)
    assert gradcheck(flat(layer.distances), inputs)


@each_layer
@each_form
@pytest.mark.parametrize("ratio", [1.0, 0.5, 3.0])
def test_derivatives_at_repeated_eigenvalues(layer_class, full, ratio):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    mean, scale = random_gaussian(0, 1, 3, full)
    exact = leaves(mean, ratio * scale, mean, scale)
    assert gradcheck(flat(layer), exact)

    def gradients(inputs):
        mean, scale = flat(layer)(*inputs)
        return torch.autograd.grad(mean.sum() + scale.sum(), inputs)

    single = gradients(cast(exact, torch.float32))
    torch.testing.assert_close(cast(single, torch.float64), gradients(exact), rtol=1e-3, atol=1e-4)


@each_layer
@each_form
@each_dtype
def test_gradients_stay_small_a_rounding_error_outside_the_bound(layer_class, full, dtype):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    p, q = (cast(random_gaussian(seed, 200, 3, full), dtype) for seed in (0, 1))
    inputs = leaves(*(part * (1 + 2 * torch.finfo(dtype).eps) for part in layer(p, q)))
    assert (layer.distances(inputs, q)[1] > COV_BOUND).any()
    mean, scale = layer(inputs, q)
    for gradient in torch.autograd.grad(mean.sum() + scale.sum(), inputs):
        assert gradient.abs().max() < 20
