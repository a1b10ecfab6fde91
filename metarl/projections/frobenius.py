"""The projection that bounds the Frobenius norm of the change in covariance."""

import torch
from torch import Tensor

from metarl.projections.base import ProjectionLayer
from metarl.projections.cholesky import cholesky_of_sum


class FrobeniusProjectionLayer(ProjectionLayer):
    """Bounds Δμᵀ Σo⁻¹ Δμ and ‖Σ − Σo‖² in every state.

    The covariance bound is in the actions' units, to the fourth power. `ProjectionLayer` gives the
    shapes.
    """

    def _covariance_distance(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        change = scale - old_scale  # factored out of Σ − Σo, which would cancel
        if scale.ndim == 2:
            return (change * (scale + old_scale)).square().sum(-1)
        return (change @ scale.mT + old_scale @ change.mT).square().sum((-2, -1))

    def _scale_on_bound(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        fraction = (self.cov_bound / self._covariance_distance(scale, old_scale)).sqrt()
        if scale.ndim == 2:
            return old_scale.square().lerp(scale.square(), fraction[:, None]).sqrt()
        # Just outside the bound the fraction rounds to 1, and √0 has no gradient.
        fraction = fraction.clamp(max=1 - torch.finfo(scale.dtype).eps)[:, None, None]
        return cholesky_of_sum((1 - fraction).sqrt() * old_scale, fraction.sqrt() * scale)
