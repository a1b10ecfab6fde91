"""The Cholesky factor of a sum of covariances, from their factors."""

import torch
from torch import Tensor


def cholesky_of_sum(first: Tensor, second: Tensor) -> Tensor:
    """The lower factor of AAᵀ + CCᵀ for (B, n, n) matrices A and C: (B, n, n).

    Uses QR: forming the sum would square the condition number, and `cholesky` then fails in float32
    on factors that are perfectly usable.
    """
    upper = torch.linalg.qr(torch.cat([first, second], dim=-1).mT).R
    return upper.mT * upper.detach().diagonal(dim1=-2, dim2=-1).sign().unsqueeze(-2)
