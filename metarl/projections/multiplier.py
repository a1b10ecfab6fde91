"""The Lagrange multiplier η of the KL covariance projection.

Whitened by Σo, let the new precision Σ⁻¹ have eigenvalues π. The projection's variances are then
λ = (η + 1)/(η + π), and its distance is d = ½ Σ (λ − 1 − ln λ). In x = ln(η + 1), d has the slope
−½ Σ (λ − 1)², which rises towards 0: d is decreasing and convex.
"""

import math

import torch
from torch import Tensor

MAX_NEWTON_STEPS = 50  # a guard against NaN: a dozen are enough


def solve_multiplier(precisions: Tensor, bound: float) -> tuple[Tensor, Tensor]:
    """The η at which d = `bound`, and ∂d/∂η there, for (B, n) eigenvalues π: (B,) each.

    Newton's method is safeguarded by its start: from below the root of a decreasing convex function
    it cannot overshoot. Neither result is differentiable.
    """
    precisions = precisions.detach().mT.contiguous()  # short sums are faster over the first axis
    limits = torch.finfo(precisions.dtype)

    # One variance further than this from 1 exceeds the bound alone, which puts a floor under η.
    widest_gap = 2 * (bound + math.sqrt(bound))
    multiplier = ((1 - precisions).abs() / widest_gap - precisions).amax(0).clamp(min=0)

    def excess_and_descent(multiplier: Tensor) -> tuple[Tensor, Tensor]:
        """d − bound and −∂d/∂x."""
        variances = (multiplier + 1) / (multiplier + precisions)
        gaps = variances - 1
        excess = 0.5 * (gaps - variances.log()).sum(0) - bound
        return excess, 0.5 * gaps.square().sum(0).clamp(min=limits.eps**2)

    excess, descent = excess_and_descent(multiplier)
    for _ in range(MAX_NEWTON_STEPS):
        # Convergence is quadratic, so the step from an error of √eps is the last one needed.
        is_last_step = bool((excess <= math.sqrt(limits.eps) * bound).all())
        multiplier = multiplier + (multiplier + 1) * (excess.clamp(min=0) / descent).expm1()
        excess, descent = excess_and_descent(multiplier)
        if is_last_step:
            break
    return multiplier, -descent / (multiplier + 1)
