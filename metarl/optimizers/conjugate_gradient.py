"""Conjugate gradients, and TRPO's constrained step built on them."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from metarl.parameters import assign_flat, compute_flat_grad, flatten, get_flat_grad_from

LinearMap = Callable[[Tensor], Tensor]


def cg(A: LinearMap, b: Tensor, steps: int, tol: float = 1e-10) -> Tensor:
    """Solve A(x) = b for (P,) vectors, A being symmetric and positive definite.

    Stops once the residual is below `tol` times b, or at a direction of non-positive curvature.
    """
    x = torch.zeros_like(b)
    size = b.abs().max()
    if size == 0:
        return x
    residual = direction = b / size  # so that a tiny b does not underflow when squared
    error = initial_error = residual @ residual
    for _ in range(steps):
        product = A(direction)
        curvature = direction @ product
        if not 0 < curvature < math.inf:
            break
        step = error / curvature
        x = x + step * direction
        residual = residual - step * product
        previous_error, error = error, residual @ residual
        if error <= tol**2 * initial_error:
            break
        direction = residual + error / previous_error * direction
    return x * size


class ConjugateGradientOptimizer:
    """Lowers a loss while a constraint, zero at the start, stays within a bound."""

    def __init__(
        self,
        params: Iterable[Tensor],
        max_constraint_value: float,
        cg_iters: int = 10,
        max_backtracks: int = 15,
        backtrack_ratio: float = 0.8,
        hvp_reg_coeff: float = 1e-5,
    ) -> None:
        self.params = list(params)
        self.max_constraint_value = max_constraint_value
        self.cg_iters = cg_iters
        self.max_backtracks = max_backtracks
        self.backtrack_ratio = backtrack_ratio
        self.hvp_reg_coeff = hvp_reg_coeff

    def zero_grad(self) -> None:
        for parameter in self.params:
            parameter.grad = None

    def step(
        self,
        f_loss: Callable[[], Tensor],
        f_constraint: Callable[[], Tensor],
        hessian_product: LinearMap | None = None,
        direction: Tensor | None = None,
    ) -> bool:
        """Step against the parameters' `.grad`. If no step is good, restore them and say False.

        `hessian_product` multiplies by the constraint's Hessian, by default through autograd.
        `direction` is F⁻¹g, if that is known already.
        """
        hessian_product = hessian_product or self._hessian_product(f_constraint)
        full_step = self.full_step(hessian_product, direction)
        return bool(full_step.isfinite().all()) and self._search(full_step, f_loss, f_constraint)

    def full_step(self, hessian_product: LinearMap, direction: Tensor | None = None) -> Tensor:
        """F⁻¹g, (P,), scaled to where the quadratic model of the constraint meets the bound."""
        if direction is None:
            direction = self.solve(hessian_product, get_flat_grad_from(self.params))
        curvature = direction @ self._damped(hessian_product, direction)
        return direction * (2 * self.max_constraint_value / curvature).sqrt()

    def solve(self, hessian_product: LinearMap, gradient: Tensor) -> Tensor:
        """F⁻¹g, (P,)."""
        return cg(partial(self._damped, hessian_product), gradient, self.cg_iters)

    def _damped(self, hessian_product: LinearMap, vector: Tensor) -> Tensor:
        return hessian_product(vector) + self.hvp_reg_coeff * vector

    def _hessian_product(self, f_constraint: Callable[[], Tensor]) -> LinearMap:
        gradient = compute_flat_grad(f_constraint(), self.params, create_graph=True)
        return lambda vector: compute_flat_grad(gradient @ vector, self.params, retain_graph=True)

    def _search(
        self, full_step: Tensor, f_loss: Callable[[], Tensor], f_constraint: Callable[[], Tensor]
    ) -> bool:
        start = flatten(self.params).detach()
        loss_before = f_loss().detach()
        for backtracks in range(self.max_backtracks):
            assign_flat(self.params, start - self.backtrack_ratio**backtracks * full_step)
            if -math.inf < f_loss() < loss_before and f_constraint() <= self.max_constraint_value:
                return True
        assign_flat(self.params, start)
        return False
