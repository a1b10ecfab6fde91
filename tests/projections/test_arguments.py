"""Shapes, broadcasting, and the errors for arguments that cannot be used."""

import math

import pytest
import torch

from metarl.errors import UsageError
from metarl.projections import KLProjectionLayer
from tests.projections.gaussians import (
    COV_BOUND,
    MEAN_BOUND,
    each_form,
    each_layer,
    leaves,
    random_gaussian,
)


@each_layer
@each_form
@pytest.mark.parametrize(
    ("new_shared", "old_shared"), [(False, False), (True, False), (False, True), (True, True)]
)
def test_any_batch_size_and_state_independent_scales(layer_class, full, new_shared, old_shared):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    p, q = random_gaussian(0, 7, 3, full), random_gaussian(1, 7, 3, full)

    def first(gaussian, states, shared):
        return gaussian[0][:states], gaussian[1][: 1 if shared else states]

    def repeated(gaussian):
        mean, scale = gaussian
        return mean, scale.expand(len(mean), *scale.shape[1:])

    whole = repeated(first(p, 7, new_shared)), repeated(first(q, 7, old_shared))
    expected, expected_distances = layer(*whole), layer.distances(*whole)
    for states in (3, 0, 7, 1):
        new, old = leaves(*first(p, states, new_shared)), first(q, states, old_shared)
        mean, scale = layer(new, old)
        torch.testing.assert_close(
            (mean, scale), first(expected, states, new_shared and old_shared)
        )
        torch.testing.assert_close(
            layer.distances(new, old), [distance[:states] for distance in expected_distances]
        )
        (mean.sum() + scale.sum()).backward()


@each_layer
def test_a_vector_of_deviations_is_state_independent(layer_class):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    mean, scale = random_gaussian(0, 3, 3, full=False)
    old_mean, old_scale = random_gaussian(1, 3, 3, full=False)
    expected_mean, expected_scale = layer((mean, scale[:1]), (old_mean, old_scale[:1]))
    projected = layer((mean, scale[0]), (old_mean, old_scale[0]))
    torch.testing.assert_close(projected, (expected_mean, expected_scale[0]))


@each_layer
def test_diagonal_cholesky_factors_give_the_diagonal_result(layer_class):
    layer = layer_class(MEAN_BOUND, COV_BOUND)
    p, q = random_gaussian(0, 5, 4, full=False), random_gaussian(1, 5, 4, full=False)
    mean, scale = layer(p, q)
    projected = layer((p[0], p[1].diag_embed()), (q[0], q[1].diag_embed()))
    torch.testing.assert_close(projected, (mean, scale.diag_embed()))


@pytest.mark.parametrize("name", ["mean_bound", "cov_bound"])
@pytest.mark.parametrize("value", [0, -0.1, math.nan, math.inf, None, "0.1"])
def test_unusable_bound(name, value):
    with pytest.raises(UsageError, match=name):
        KLProjectionLayer(**{"mean_bound": 0.1, "cov_bound": 0.1, name: value})


MEAN, SCALE, FACTOR = torch.zeros(3, 3), torch.ones(3, 3), torch.eye(3).repeat(3, 1, 1)
UNUSABLE = {
    "not a pair": (MEAN, "must be a .mean, scale. pair"),
    "arrays": ((MEAN.numpy(), SCALE.numpy()), "pair of tensors"),
    "unbatched mean": ((MEAN[0], SCALE[0]), "mean must have shape"),
    "integers": ((MEAN.long(), SCALE.long()), "mean must be float32 or float64"),
    "mixed dtypes": ((MEAN, SCALE.double()), "scale is torch.float64"),
    "too few rows": ((MEAN, SCALE[:2]), "scale has shape"),
    "too few columns": ((MEAN, SCALE[:, :1]), "scale has shape"),
    "oblong factor": ((MEAN, FACTOR[:, :2]), "scale has shape"),
    "zero": ((MEAN, 0 * SCALE), "scale must be positive"),
    "negative": ((MEAN, -SCALE), "scale must be positive"),
    "nan": ((MEAN, math.nan * SCALE), "scale must be positive"),
    "infinite": ((MEAN, math.inf * SCALE), "scale must be positive and finite"),
    "unbatched factor": ((MEAN, SCALE.tril()), r"has shape \(1, n, n\)"),
    "negative factor": ((MEAN, -FACTOR), "positive diagonal"),
    "nan in factor": ((MEAN, FACTOR + (math.nan * SCALE).tril(-1)), "must be finite"),
    "covariance": ((MEAN, FACTOR + 0.5), "lower-triangular"),
}


@pytest.mark.parametrize("name", ["p", "q"])
@pytest.mark.parametrize(("gaussian", "reason"), UNUSABLE.values(), ids=UNUSABLE)
def test_unusable_gaussian(name, gaussian, reason):
    layer = KLProjectionLayer(MEAN_BOUND, COV_BOUND)
    for function in (layer, layer.distances):
        with pytest.raises(UsageError, match=rf"^{name}\b.*{reason}"):
            function(**{"p": (MEAN, SCALE), "q": (MEAN, SCALE), name: gaussian})


@pytest.mark.parametrize(
    ("q", "reason"),
    [
        ((MEAN[:2], SCALE[:2]), "q's mean has shape"),
        ((MEAN, FACTOR), "q's scale .* both must be standard deviations"),
        ((MEAN.double(), SCALE.double()), "q's mean is torch.float64"),
    ],
)
def test_gaussians_that_do_not_match(q, reason):
    with pytest.raises(UsageError, match=reason):
        KLProjectionLayer(MEAN_BOUND, COV_BOUND)((MEAN, SCALE), q)
