"""Keeps rounding from leaving a projection outside its bound."""

from collections.abc import Callable

import torch
from torch import Tensor


def round_inwards(
    projected: Tensor,
    old: Tensor,
    is_outside: Callable[[Tensor], Tensor],
    interpolate: Callable[[Tensor, Tensor, float], Tensor] = torch.lerp,
) -> Tensor:
    """(B, ...) `projected`, with each row moved towards `old` until it is no longer outside.

    The excess is usually in the last digits, but can be large: in float32 the smallest change to a
    standard deviation of 1e3 is four times the radius of a Frobenius bound of 1e-3. The distance
    must fall along `interpolate(projected, old, fraction)`. Gradients pass through unchanged.
    """
    with torch.no_grad():
        rounded = projected.clone()
        fraction = 2 * torch.finfo(projected.dtype).eps
        while fraction <= 1 and len(rows := torch.where(is_outside(rounded))[0]):
            start, end = projected.index_select(0, rows), old.index_select(0, rows)
            rounded.index_copy_(0, rows, interpolate(start, end, fraction) if fraction < 1 else end)
            fraction *= 2
    return rounded + (projected - projected.detach())
