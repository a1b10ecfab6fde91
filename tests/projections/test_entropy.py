import math

import pytest
import torch
from torch.autograd import gradcheck
from torch.distributions import MultivariateNormal

from metarl.errors import UsageError
from metarl.projections import (
    EntropyProjectionLayer,
    ExponentialEntropySchedule,
    LinearEntropySchedule,
)
from tests.projections.gaussians import cast, each_dtype, each_form, leaves, random_gaussian


def entropy(mean, scale):
    factor = scale if scale.ndim == 3 else scale.diag_embed()
    return MultivariateNormal(mean, scale_tril=factor).entropy()


@each_form
@each_dtype
def test_only_low_entropies_are_raised(full, dtype):
    p = cast(random_gaussian(0, 20, 3, full, deviations=(1e-4, 1e3)), dtype)
    mean, scale = EntropyProjectionLayer(2.0)(p)
    high = entropy(*p) > 2.0
    assert high.any() and not high.all()
    torch.testing.assert_close(entropy(mean, scale), entropy(*p).clamp(min=2.0))
    assert torch.equal(mean, p[0]) and torch.equal(scale[high], p[1][high])


@each_form
def test_derivatives(full):
    p = random_gaussian(0, 4, 2, full)
    layer = EntropyProjectionLayer(entropy(*p).mean().item())
    assert gradcheck(lambda mean, scale: layer((mean, scale)), leaves(*p))


@pytest.mark.parametrize("states", [0, 1, 5])
@pytest.mark.parametrize("scale", [torch.ones(2), torch.ones(1, 2), torch.eye(2)[None]])
def test_state_independent_scale_keeps_its_shape(states, scale):
    layer = EntropyProjectionLayer(math.log(2 * math.pi * math.e * 9))  # deviations of 3
    torch.testing.assert_close(layer((torch.zeros(states, 2), scale))[1], 3 * scale)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (LinearEntropySchedule(4.0, 0.0, steps=20), [4.0, 2.0, 0.0, 0.0]),
        (ExponentialEntropySchedule(4.0, -4.0, half_life=10), [4.0, 0.0, -2.0, -3.0]),
    ],
)
def test_bound_follows_the_schedule(schedule, expected):
    layer = EntropyProjectionLayer(schedule)
    narrow = torch.zeros(1, 2), torch.full((1, 2), 1e-3)
    entropies = [entropy(*layer(narrow, step)).item() for step in (0, 10, 20, 30)]
    assert entropies == pytest.approx(expected, abs=1e-5)


UNIT = torch.zeros(1, 2), torch.ones(1, 2)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: EntropyProjectionLayer(math.nan), "min_entropy"),
        (lambda: EntropyProjectionLayer(lambda step: math.nan)(UNIT, 3), "min_entropy at step 3"),
        (lambda: EntropyProjectionLayer(lambda step: 0.0)(UNIT), "step"),
        (lambda: EntropyProjectionLayer(0.0)((UNIT[0], -UNIT[1])), "p's scale"),
        (lambda: LinearEntropySchedule(1.0, 0.0, steps=0), "steps"),
        (lambda: ExponentialEntropySchedule(1.0, 0.0, half_life=-1), "half_life"),
    ],
)
def test_unusable_argument(call, name):
    with pytest.raises(UsageError, match=f"^{name} must"):
        call()
