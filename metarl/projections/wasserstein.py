"""The projection that bounds a Wasserstein distance, measured in the old Gaussian's metric."""

import torch
from torch import Tensor

from metarl.projections.base import ProjectionLayer


class WassersteinProjectionLayer(ProjectionLayer):
    """Bounds Δμᵀ Σo⁻¹ Δμ and ‖So⁻¹S − I‖² in every state.

    S is the scale as given: for a full covariance the Cholesky factor, not the paper's symmetric
    root. `ProjectionLayer` gives the shapes.
    """

    def _covariance_distance(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        change = scale - old_scale  # subtracting before whitening keeps small distances accurate
        if scale.ndim == 2:
            return (change / old_scale).square().sum(-1)
        return torch.linalg.solve_triangular(old_scale, change, upper=False).square().sum((-2, -1))
