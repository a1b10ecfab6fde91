import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from metarl import ConjugateGradientOptimizer, cg


def problem(size, seed, dtype=torch.float64):
    rng = torch.Generator().manual_seed(seed)
    root = torch.randn(size, size, generator=rng, dtype=dtype)
    return root @ root.T / size + torch.eye(size), torch.randn(size, generator=rng, dtype=dtype)


@given(st.integers(1, 12), st.integers(0, 1000))
def test_cg_solves_positive_definite_systems(size, seed):
    matrix, b = problem(size, seed)
    torch.testing.assert_close(cg(matrix.mv, b, 2 * size), torch.linalg.solve(matrix, b))


def test_cg_solves_a_tiny_right_hand_side():
    matrix, b = problem(5, 0, torch.float32)
    torch.testing.assert_close(cg(matrix.mv, b * 1e-30, 10) * 1e30, torch.linalg.solve(matrix, b))


def test_cg_gives_zero_for_zero():
    assert cg(lambda v: v, torch.zeros(3), 10).tolist() == [0, 0, 0]


def test_cg_stops_at_its_tolerance():
    matrix, b = problem(30, 0)
    calls = []
    x = cg(lambda v: calls.append(v) or matrix @ v, b, 30, tol=1e-2)
    assert len(calls) < 10
    assert (matrix @ x - b).norm() <= 1e-2 * b.norm()


@pytest.mark.parametrize("diagonal", [[0.0, 0.0], [-1.0, -2.0], [2.0, -1.0], [1.0, 0.0]])
def test_cg_stays_finite_without_positive_curvature(diagonal):
    b = torch.ones(2)
    x = cg(lambda v: torch.tensor(diagonal) * v, b, 10)
    assert x.isfinite().all()
    assert x @ b >= 0


def take_step(loss, constraint, size=4):
    x = torch.zeros(size, dtype=torch.float64, requires_grad=True)
    loss(x).backward()
    optimizer = ConjugateGradientOptimizer([x], 0.01)
    return optimizer.step(lambda: loss(x), lambda: constraint(x)), x.detach()


def test_step_is_the_natural_gradient_on_the_boundary():
    fisher, g = problem(4, 1)
    accepted, x = take_step(lambda x: g @ x, lambda x: 0.5 * x @ fisher @ x)
    natural = torch.linalg.solve(fisher, g)
    assert accepted
    torch.testing.assert_close(x, -natural * (0.02 / (g @ natural)).sqrt(), atol=1e-5, rtol=0)


def test_line_search_takes_the_first_factor_within_the_bound():
    _, x = take_step(lambda x: x.sum(), lambda x: (0.5 * x**2 + 100 * x**4).sum(), size=1)
    # 0.8 of the full step still has a constraint of 0.0228, and 0.8³ is the first within 0.01.
    assert x.item() == pytest.approx(-(0.02**0.5) * 0.8**3, rel=1e-4)


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: x.sum() + 1e9 * x.square().sum(),
        lambda x: 0 * x.sum(),
        lambda x: x.sum() * torch.nan,
    ],
    ids=["no decrease", "no gradient", "nan"],
)
def test_a_failed_search_restores_the_parameters_exactly(loss):
    accepted, x = take_step(loss, lambda x: 0.5 * x @ x)
    assert not accepted
    assert x.tolist() == [0, 0, 0, 0]
