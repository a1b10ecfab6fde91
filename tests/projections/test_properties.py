"""What holds for any input: 1 to 20 dimensions, scales from 1e-4 to 1e3, both dtypes."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from metarl.projections import FrobeniusProjectionLayer
from tests.projections.gaussians import (
    between,
    cast,
    each_dtype,
    each_form,
    each_layer,
    leaves,
    random_gaussian,
)

# How far each state's new Gaussian lies towards an unrelated one: from equal to the old, to wild.
FRACTIONS = [0.0, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 1.0, 1.0]

seeds = st.integers(0, 2**31)
deviation_ranges = st.one_of(
    st.just((1e-4, 1e3)),
    st.lists(st.integers(-4, 3).map(lambda power: 10.0**power), min_size=2, max_size=2).map(sorted),
)
bounds = st.sampled_from([1e-5, 1e-3, 0.03, 1.0])
problems = st.tuples(seeds, st.integers(1, 20), deviation_ranges, deviation_ranges, bounds, bounds)


def for_any_problem(test):
    quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)
    return each_layer(each_form(each_dtype(quick(given(problem=problems)(test)))))


def build(layer_class, full, dtype, problem):
    seed, n, new_deviations, old_deviations, mean_bound, cov_bound = problem
    q = random_gaussian(seed, len(FRACTIONS), n, full, old_deviations)
    p = between(q, random_gaussian(seed + 1, len(FRACTIONS), n, full, new_deviations), FRACTIONS)
    return layer_class(mean_bound, cov_bound), cast(p, dtype), cast(q, dtype)


def rounding(layer, projected, q):
    """How far rounding can move the result, as the root of each distance: (B,) each."""
    ulps = 8 * torch.finfo(q[0].dtype).eps
    (mean, scale), (old_mean, old_scale) = cast(projected, torch.float64), cast(q, torch.float64)
    if scale.ndim == 2:
        scale, old_scale = scale.diag_embed(), old_scale.diag_embed()
    whitening = old_scale.inverse().abs()
    mean_error = whitening @ (mean.abs() + old_mean.abs()).unsqueeze(-1)
    size = scale.abs() + old_scale.abs()
    if isinstance(layer, FrobeniusProjectionLayer):
        scale_error = size @ size.mT
    else:
        scale_error = whitening @ size
    return ulps * mean_error.norm(dim=(1, 2)), ulps * scale_error.norm(dim=(1, 2))


def root_distances(layer, p, q):
    distances = layer.distances(cast(p, torch.float64), cast(q, torch.float64))
    return [distance.clamp(min=0).sqrt() for distance in distances]


@for_any_problem
def test_outside_lands_on_the_bound_and_inside_is_unchanged(layer_class, full, dtype, problem):
    layer, p, q = build(layer_class, full, dtype, problem)
    projected = layer(p, q)
    for bound, given_part, part, before, after, slack in zip(
        (layer.mean_bound, layer.cov_bound),
        p,
        projected,
        layer.distances(p, q),
        root_distances(layer, projected, q),
        rounding(layer, projected, q),
        strict=True,
    ):
        inside = before <= bound
        assert inside.any() and part.dtype == dtype
        assert torch.equal(part[inside], given_part[inside])
        assert ((after - bound**0.5).abs() <= slack)[~inside].all()


@for_any_problem
def test_bound_holds_exactly_and_projecting_twice_changes_nothing(
    layer_class, full, dtype, problem
):
    layer, p, q = build(layer_class, full, dtype, problem)
    once = layer(p, q)
    mean_distance, cov_distance = layer.distances(once, q)
    assert (mean_distance <= layer.mean_bound).all() and (cov_distance <= layer.cov_bound).all()
    torch.testing.assert_close(layer(once, q), once, rtol=0, atol=0)


@for_any_problem
def test_gradients_are_finite(layer_class, full, dtype, problem):
    layer, p, q = build(layer_class, full, dtype, problem)
    inputs = leaves(*p, *q)
    mean, scale = layer(inputs[:2], inputs[2:])
    for gradient in torch.autograd.grad(mean.sum() + scale.sum(), inputs):
        assert gradient.isfinite().all()
