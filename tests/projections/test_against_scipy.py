"""Each layer against SLSQP on the problem that it solves, stated here in NumPy."""

import numpy as np
import pytest
from scipy.optimize import minimize

from metarl.projections import (
    FrobeniusProjectionLayer,
    KLProjectionLayer,
    WassersteinProjectionLayer,
)
from tests.projections.gaussians import each_form, each_layer, random_gaussian


def kl(factor, centre, old_factor):
    ratio = np.linalg.solve(centre @ centre.T, factor @ factor.T)
    return 0.5 * (np.trace(ratio) - len(ratio) - np.log(np.linalg.det(ratio)))


def wasserstein(factor, centre, old_factor):
    return np.sum(np.linalg.solve(old_factor, factor - centre) ** 2)


def frobenius(factor, centre, old_factor):
    return np.sum((factor @ factor.T - centre @ centre.T) ** 2)


MEASURES = {  # the weight of the Mahalanobis distance, and the covariance distance
    KLProjectionLayer: (0.5, kl),
    WassersteinProjectionLayer: (1.0, wasserstein),
    FrobeniusProjectionLayer: (1.0, frobenius),
}


@np.errstate(all="ignore")  # trial steps that SLSQP rejects can overflow
def closest(distance, new, old, bound, start, unpack=np.asarray):
    """Minimises distance(x, new) subject to distance(x, old) ≤ bound."""
    unit = distance(old, new)  # unscaled, SLSQP's first steps reach singular factors
    result = minimize(
        lambda x: distance(unpack(x), new) / unit,
        start,
        method="SLSQP",
        jac="cs",  # complex steps: derivatives to machine precision
        constraints={"type": "ineq", "fun": lambda x: bound - distance(unpack(x), old)},
        options={"ftol": 1e-16, "maxiter": 200},
    )
    return unpack(result.x)


@each_layer
@each_form
@pytest.mark.parametrize(
    ("n", "mean_bound", "cov_bound"),
    [(1, 0.03, 1e-3), (2, 1.0, 0.3), (3, 0.1, 0.03), (4, 0.03, 1e-3)],
)
def test_projection_is_the_constrained_optimum(layer_class, full, n, mean_bound, cov_bound):
    layer = layer_class(mean_bound, cov_bound)
    mean_weight, covariance_distance = MEASURES[layer_class]
    p, q = random_gaussian(n, 2, n, full), random_gaussian(100 + n, 2, n, full)
    as_matrix = np.asarray if full else np.diag
    below = np.tril_indices(n, -1)

    def unpack(x):
        factor = np.diag(np.exp(x[:n]))
        if full:
            factor[below] = x[n:]
        return factor

    def check_state(mean, scale, old_mean, old_scale, got_mean, got_scale, mean_gap, cov_gap):
        factor, old_factor = as_matrix(scale), as_matrix(old_scale)

        def mean_distance(x, centre):
            return mean_weight * np.sum(np.linalg.solve(old_factor, x - centre) ** 2)

        def scale_distance(x, centre):
            return covariance_distance(x, centre, old_factor)

        start = np.log(np.diag(old_factor))
        if full:
            start = np.concatenate([start, old_factor[below]])
        best_mean = closest(mean_distance, mean, old_mean, mean_bound, old_mean)
        best_factor = closest(scale_distance, factor, old_factor, cov_bound, start, unpack)
        np.testing.assert_allclose(got_mean, best_mean, rtol=0, atol=1e-6)
        np.testing.assert_allclose(as_matrix(got_scale), best_factor, rtol=0, atol=1e-6)
        assert mean_gap == pytest.approx(mean_distance(mean, old_mean))
        assert cov_gap == pytest.approx(scale_distance(factor, old_factor))

    columns = (*p, *q, *layer(p, q), *layer.distances(p, q))
    for state in zip(*(column.numpy() for column in columns), strict=True):
        check_state(*state)
