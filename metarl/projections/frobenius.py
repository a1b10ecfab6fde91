"""The projection that bounds the Frobenius norm of the change in covariance."""

import torch
from torch import Tensor

from metarl.projections.arguments import per_state
from metarl.projections.base import ProjectionLayer
from metarl.projections.cholesky import cholesky_of_sum


class FrobeniusProjectionLayer(ProjectionLayer):
    """Bounds Δμᵀ Σo⁻¹ Δμ and ‖Σ − Σo‖² in every state.

    The covariance bound is in the actions' units, to the fourth power, so in float32 a bound of
    1e-3 cannot move a standard deviation of 1e3. `ProjectionLayer` gives the shapes.
    """

    def _covariance_distance(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        change = scale - old_scale  # factored out of Σ − Σo, which would cancel
        if scale.ndim == 2:
            return (change * (scale + old_scale)).square().sum(-1)
        return (change @ scale.mT + old_scale @ change.mT).square().sum((-2, -1))

    def _interpolate_scales(self, start: Tensor, end: Tensor, fraction: Tensor | float) -> Tensor:
        """Linear in the covariance."""
        weight = per_state(fraction, start)
        if start.ndim == 2:
            return start.square().lerp(end.square(), weight).sqrt()
        # Just outside the bound the weight rounds to 1, and √0 has no gradient.
        weight = weight.clamp(max=1 - torch.finfo(start.dtype).eps)
        return cholesky_of_sum((1 - weight).sqrt() * start, weight.sqrt() * end)
