"""The projection that bounds the two terms of KL(new ‖ old)."""

from collections.abc import Callable

import torch
from torch import Tensor

from metarl.divergences import covariance_kl, mean_kl
from metarl.projections.base import ProjectionLayer
from metarl.projections.cholesky import cholesky_of_sum
from metarl.projections.multiplier import solve_multiplier

EXACT_DERIVATIVE_ORDERS = 2  # meta-gradients through an inner step need the second


class KLProjectionLayer(ProjectionLayer):
    """Bounds ½ Δμᵀ Σo⁻¹ Δμ and ½ (tr(Σo⁻¹Σ) − n + ln det Σo − ln det Σ) in every state.

    Outside the bound, the covariance becomes Σ̃ with Σ̃⁻¹ = (η Σo⁻¹ + Σ⁻¹)/(η + 1), for the η that
    puts it on the bound. `ProjectionLayer` gives the shapes.
    """

    def _mean_distance(self, mean: Tensor, old_mean: Tensor, old_scale: Tensor) -> Tensor:
        return mean_kl(mean, old_mean, old_scale)

    def _covariance_distance(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        return covariance_kl(scale, old_scale)

    def _scale_on_bound(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        if scale.ndim == 2:
            return old_scale * self._whitened_diagonal(old_scale / scale)
        inverse = torch.linalg.solve_triangular(scale, old_scale, upper=False)
        return old_scale @ self._whitened_cholesky(inverse)

    def _whitened_diagonal(self, inverse: Tensor) -> Tensor:
        """So⁻¹S̃ from S⁻¹So: (B, n)."""
        precisions = inverse.square()

        def blend(multiplier: Tensor) -> Tensor:
            weight = multiplier.unsqueeze(-1)
            return ((weight + 1) / (weight + precisions)).sqrt()

        return self._blend_to_bound(blend, precisions, inverse.new_ones(1, inverse.shape[-1]))

    def _whitened_cholesky(self, inverse: Tensor) -> Tensor:
        """So⁻¹S̃ from S⁻¹So: (B, n, n)."""
        identity = torch.eye(inverse.shape[-1], dtype=inverse.dtype, device=inverse.device)
        # The inverse of a lower factor of Σ gives an *upper* factor of the precision, which is a
        # lower one with the coordinates reversed.
        reversed_factor = inverse.mT.flip(-2, -1)

        def blend(multiplier: Tensor) -> Tensor:
            weight = multiplier[:, None, None]
            factor = cholesky_of_sum(reversed_factor, weight.sqrt() * identity).flip(-2, -1).mT
            whitened = torch.linalg.solve_triangular(factor, identity, upper=False)
            return (weight + 1).sqrt() * whitened

        # Detached, so that no decomposition's gradient meets repeated eigenvalues.
        precisions = torch.linalg.svdvals(inverse.detach()).square()
        return self._blend_to_bound(blend, precisions, identity.unsqueeze(0))

    def _blend_to_bound(
        self, blend: Callable[[Tensor], Tensor], precisions: Tensor, unit_scale: Tensor
    ) -> Tensor:
        """`blend(η)` at the (B,) multipliers that meet the bound, differentiated implicitly."""
        multiplier, slope = solve_multiplier(precisions, self.cov_bound)
        multiplier = multiplier.clamp(min=torch.finfo(multiplier.dtype).eps)  # √η has a gradient
        whitened = blend(multiplier)
        if whitened.requires_grad:
            # A Newton step from the root moves nothing, but gives η one more exact derivative.
            for _ in range(EXACT_DERIVATIVE_ORDERS):
                distance = covariance_kl(whitened, unit_scale)
                multiplier = multiplier - (distance - distance.detach()) / slope
                whitened = blend(multiplier)
        return whitened
