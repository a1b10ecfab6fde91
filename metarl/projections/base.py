"""What the trust-region layers share: the mean's projection, and which scales to project."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from metarl.divergences import mean_kl
from metarl.projections.arguments import Gaussian, checked_pair, checked_positive, per_state
from metarl.projections.rounding import round_inwards


class ProjectionLayer(nn.Module, ABC):
    """Maps each state's new Gaussian to the closest one within two bounds around the old one.

    A mean is (B, n). A scale is (B, n) standard deviations or a (B, n, n) lower Cholesky factor; a
    state-independent one is (n,), (1, n) or (1, n, n). Nothing is kept between calls.
    A part whose distance d exceeds its bound ε becomes old + (new − old) √(ε/d), except for the KL
    layer's covariance. Results are rounded towards the old Gaussian, so the bounds hold exactly.
    """

    def __init__(self, mean_bound: float, cov_bound: float) -> None:
        super().__init__()
        self.mean_bound = checked_positive("mean_bound", mean_bound)
        self.cov_bound = checked_positive("cov_bound", cov_bound)

    def forward(self, p: Gaussian, q: Gaussian) -> Gaussian:
        """The projection of p (new) around q (old), as (mean, scale).

        The scale is state-independent where both p's and q's are, and has B rows otherwise.
        """
        (mean, scale), (old_mean, old_scale) = checked_pair(p, q)
        mean = self._project_mean(mean, old_mean, old_scale)
        scale = self._project_scale(scale, old_scale)
        return mean, scale[0] if p[1].ndim == q[1].ndim == 1 else scale

    def distances(self, p: Gaussian, q: Gaussian) -> tuple[Tensor, Tensor]:
        """The differentiable mean and covariance distances that the bounds apply to: (B,) each."""
        (mean, scale), (old_mean, old_scale) = checked_pair(p, q)
        return (
            self._mean_distance(mean, old_mean, old_scale),
            self._covariance_distance(scale, old_scale).expand(len(mean)),
        )

    def extra_repr(self) -> str:
        return f"mean_bound={self.mean_bound}, cov_bound={self.cov_bound}"

    def _project_mean(self, mean: Tensor, old_mean: Tensor, old_scale: Tensor) -> Tensor:
        distance = self._mean_distance(mean, old_mean, old_scale).unsqueeze(-1)
        # The clamp keeps 1/0 out of the gradient of the rows that `where` discards.
        fraction = (self.mean_bound / distance.clamp(min=self.mean_bound)).sqrt()
        return round_inwards(
            torch.where(distance > self.mean_bound, old_mean.lerp(mean, fraction), mean),
            old_mean,
            lambda rounded: self._mean_distance(rounded, old_mean, old_scale) > self.mean_bound,
        )

    def _project_scale(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        with torch.no_grad():
            distance = self._covariance_distance(scale, old_scale)
        (outside,) = torch.where(distance > self.cov_bound)
        new_rows, old_rows = torch.broadcast_tensors(scale, old_scale)
        projected = self._scale_on_bound(
            new_rows.index_select(0, outside), old_rows.index_select(0, outside)
        )
        return round_inwards(
            new_rows.index_copy(0, outside, projected),
            old_rows,
            lambda rounded: self._covariance_distance(rounded, old_scale) > self.cov_bound,
            self._interpolate_scales,
        )

    def _mean_distance(self, mean: Tensor, old_mean: Tensor, old_scale: Tensor) -> Tensor:
        """Δμᵀ Σo⁻¹ Δμ: (B,)."""
        return 2 * mean_kl(mean, old_mean, old_scale)

    def _interpolate_scales(self, start: Tensor, end: Tensor, fraction: Tensor | float) -> Tensor:
        """A path along which the distance from either end rises. `fraction` is (B,) or a number."""
        return start.lerp(end, per_state(fraction, start))

    @abstractmethod
    def _covariance_distance(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        """(B,), or (1,) for two state-independent scales."""

    def _scale_on_bound(self, scale: Tensor, old_scale: Tensor) -> Tensor:
        """The projection of scales that all lie outside the bound. The three shapes are equal.

        This closed form holds for a distance that is quadratic along `_interpolate_scales`.
        """
        fraction = (self.cov_bound / self._covariance_distance(scale, old_scale)).sqrt()
        return self._interpolate_scales(old_scale, scale, fraction)
