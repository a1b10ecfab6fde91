"""Random Gaussians, and the cases that every projection test runs over."""

import pytest
import torch

from metarl.projections import (
    FrobeniusProjectionLayer,
    KLProjectionLayer,
    WassersteinProjectionLayer,
)

MEAN_BOUND, COV_BOUND = 0.03, 1e-3

each_layer = pytest.mark.parametrize(
    "layer_class",
    [KLProjectionLayer, WassersteinProjectionLayer, FrobeniusProjectionLayer],
    ids=["kl", "wasserstein", "frobenius"],
)
each_form = pytest.mark.parametrize("full", [False, True], ids=["diagonal", "full"])
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["f32", "f64"])


def random_gaussian(seed, states, n, full, deviations=(0.5, 2.0)):
    """A float64 (mean, scale), with the scale's diagonal log-uniform over `deviations`."""
    options = {"generator": torch.Generator().manual_seed(seed), "dtype": torch.float64}
    low, high = deviations
    scale = low * (high / low) ** torch.rand(states, n, **options)
    mean = scale * torch.randn(states, n, **options)
    if full:
        shear = torch.randn(states, n, n, **options).tril(-1) / n**0.5
        scale = scale.unsqueeze(-1) * (torch.eye(n) + shear)
    return mean, scale


def between(q, p, fractions):
    """The Gaussian that lies a fraction of the way from q to p: one number, or one a state."""
    fractions = torch.as_tensor(fractions, dtype=q[0].dtype)
    return tuple(
        old.lerp(new, fractions.reshape(-1, *[1] * (old.ndim - 1)))
        for old, new in zip(q, p, strict=True)
    )


def cast(gaussian, dtype):
    return tuple(part.to(dtype) for part in gaussian)


def leaves(*tensors):
    return tuple(tensor.clone().requires_grad_() for tensor in tensors)
