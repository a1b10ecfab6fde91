"""KL divergences and their parts.

A Gaussian's scale is (B, n) standard deviations or a (B, n, n) lower Cholesky factor. A
state-independent scale has B = 1 and broadcasts.
"""

import torch
from torch import Tensor


def whiten(vectors: Tensor, scale: Tensor) -> Tensor:
    """S⁻¹v for (B, n) vectors: (B, n)."""
    if scale.ndim == 2:
        return vectors / scale
    if len(scale) == 1:  # one solve with B right-hand sides, not B solves
        return torch.linalg.solve_triangular(scale[0], vectors.mT, upper=False).mT
    return torch.linalg.solve_triangular(scale, vectors.unsqueeze(-1), upper=False).squeeze(-1)


def half_log_det(scale: Tensor) -> Tensor:
    """½ ln det Σ: (B,)."""
    diagonal = scale if scale.ndim == 2 else scale.diagonal(dim1=-2, dim2=-1)
    return diagonal.log().sum(-1)


def mean_kl(mean1: Tensor, mean2: Tensor, scale: Tensor) -> Tensor:
    """½ Δμᵀ Σ⁻¹ Δμ, the KL between two Gaussians that share `scale`: (B,)."""
    return 0.5 * whiten(mean1 - mean2, scale).square().sum(-1)


def covariance_kl(scale1: Tensor, scale2: Tensor) -> Tensor:
    """½ (tr(Σ₂⁻¹Σ₁) − n + ln det Σ₂ − ln det Σ₁), KL(1‖2) at equal means: (B,)."""
    if scale1.ndim == 2:
        return _stretch_kl(scale1 / scale2)
    ratio = torch.linalg.solve_triangular(scale2, scale1, upper=False)
    shear = 0.5 * ratio.tril(-1).square().sum((-2, -1))
    return _stretch_kl(ratio.diagonal(dim1=-2, dim2=-1)) + shear


def _stretch_kl(ratio: Tensor) -> Tensor:
    """Σ ½ (r² − 1) − ln r over (B, n) ratios of standard deviations: (B,)."""
    # Cancel within each dimension: in float32, trace − n rounds away most of a small KL.
    return (0.5 * (ratio - 1) * (ratio + 1) - ratio.log()).sum(-1)


def gaussian_kl(mu1: Tensor, mu2: Tensor, chol1: Tensor, chol2: Tensor) -> tuple[Tensor, Tensor]:
    """The batch means of MPO's decoupled mean and covariance terms: two scalars.

    Takes (B, n) means and (B, n, n) Cholesky factors. The mean term is measured under Σ₁, so the
    two add up to KL(1‖2) only where the means or the covariances are equal.
    """
    return mean_kl(mu1, mu2, chol1).mean(), covariance_kl(chol1, chol2).mean()


def categorical_kl(p: Tensor, q: Tensor) -> Tensor:
    """KL(p‖q) for (B, k) probabilities: (B,). 0·ln 0 is 0, and q = 0 < p is infinite."""
    # Replace before the logarithm: masking after it would still put 0·∞ in the gradient.
    support = p > 0
    log_p, log_q = torch.where(support, p, 1.0).log(), torch.where(support, q, 1.0).log()
    return (p * (log_p - log_q)).sum(-1)
