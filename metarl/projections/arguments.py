"""The layers' arguments: their shapes and their checks. Every error names the argument at fault."""

import math
from numbers import Real

import torch
from torch import Tensor

from metarl.errors import UsageError

Gaussian = tuple[Tensor, Tensor]
"""(mean, scale): (B, n) means with (B, n) standard deviations or (B, n, n) Cholesky factors."""

# Relative to the diagonal. Not zero, so that finite differences may perturb a whole factor.
UPPER_TRIANGLE_TOLERANCE = 1e-3


def per_state(values: Tensor | float, scale: Tensor) -> Tensor:
    """(B,) values or one number, shaped to broadcast over each state's scale."""
    values = torch.as_tensor(values, dtype=scale.dtype, device=scale.device)
    return values.reshape(-1, *[1] * (scale.ndim - 1))


def checked_finite(name: str, value: float) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def checked_positive(name: str, value: float) -> float:
    if checked_finite(name, value) <= 0:
        raise UsageError(f"{name} must be positive, got {value!r}")
    return float(value)


def checked_gaussian(name: str, gaussian: Gaussian) -> Gaussian:
    """The pair, with an (n,) scale as (1, n) and a Cholesky factor's upper triangle zeroed."""
    is_pair = isinstance(gaussian, tuple | list) and len(gaussian) == 2
    if not is_pair or not all(isinstance(part, Tensor) for part in gaussian):
        raise UsageError(f"{name} must be a (mean, scale) pair of tensors")
    mean, scale = gaussian
    if mean.ndim != 2 or mean.shape[1] == 0:
        raise UsageError(f"{name}'s mean must have shape (B, n), got {tuple(mean.shape)}")
    if mean.dtype not in (torch.float32, torch.float64):
        raise UsageError(f"{name}'s mean must be float32 or float64, got {mean.dtype}")
    _require_same_type(f"{name}'s scale", scale, f"{name}'s mean", mean)

    states, n = mean.shape
    if scale.shape not in ((n,), (1, n), (states, n), (1, n, n), (states, n, n)):
        raise UsageError(
            f"{name}'s scale has shape {tuple(scale.shape)}, but its mean {(states, n)} needs "
            f"standard deviations {(states, n)} or Cholesky factors {(states, n, n)}, "
            "with a leading 1 for a state-independent scale"
        )
    if scale.ndim == 3:
        _require_cholesky(name, scale.detach())
        return mean, scale.tril()
    scale = torch.atleast_2d(scale)
    _require_standard_deviations(name, scale.detach())
    return mean, scale


def checked_pair(p: Gaussian, q: Gaussian) -> tuple[Gaussian, Gaussian]:
    """The new and the old Gaussian, checked alone and against each other."""
    (mean, scale), (old_mean, old_scale) = checked_gaussian("p", p), checked_gaussian("q", q)
    if mean.shape != old_mean.shape:
        raise UsageError(
            f"q's mean has shape {tuple(old_mean.shape)}, but p's mean has {tuple(mean.shape)}"
        )
    if scale.ndim != old_scale.ndim:
        raise UsageError(
            f"q's scale has shape {tuple(old_scale.shape)} and p's scale {tuple(scale.shape)}: "
            "both must be standard deviations, or both Cholesky factors"
        )
    _require_same_type("q's mean", old_mean, "p's mean", mean)
    return (mean, scale), (old_mean, old_scale)


def _require_same_type(name: str, tensor: Tensor, other_name: str, other: Tensor) -> None:
    if (tensor.dtype, tensor.device) != (other.dtype, other.device):
        raise UsageError(
            f"{name} is {tensor.dtype} on {tensor.device}, "
            f"but {other_name} is {other.dtype} on {other.device}"
        )


def _require_standard_deviations(name: str, scale: Tensor) -> None:
    valid = (scale > 0) & (scale < math.inf)
    if valid.all():
        return
    message = f"{name}'s scale must be positive and finite, got {scale[~valid][0].item()}"
    # With B = n a lone Cholesky factor has the shape of standard deviations; its zeros betray it.
    if scale.shape[0] == scale.shape[1] > 1 and not scale.triu(1).any():
        message += "; a state-independent Cholesky factor has shape (1, n, n)"
    raise UsageError(message)


def _require_cholesky(name: str, scale: Tensor) -> None:
    diagonal = scale.diagonal(dim1=-2, dim2=-1)
    if not (scale.isfinite().all() and (diagonal > 0).all()):
        raise UsageError(f"{name}'s scale must be finite, with a positive diagonal")
    if (scale.triu(1).abs() > UPPER_TRIANGLE_TOLERANCE * diagonal.unsqueeze(-1)).any():
        raise UsageError(
            f"{name}'s scale must be a lower-triangular Cholesky factor, not a covariance matrix"
        )
