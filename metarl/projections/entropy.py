"""Entropy control: a floor under each state's entropy, and schedules that lower it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from metarl.divergences import half_log_det
from metarl.errors import UsageError
from metarl.projections.arguments import (
    Gaussian,
    checked_finite,
    checked_gaussian,
    checked_positive,
    per_state,
)

UNIT_GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)


class EntropyProjectionLayer(nn.Module):
    """Widens each Gaussian whose entropy H is below β by the factor exp((β − H)/n).

    `min_entropy` is β in nats over all n dimensions: a number, or a function of the step. The
    caller passes the step, so the layer keeps nothing between calls.
    """

    def __init__(self, min_entropy: float | Callable[[int], float]) -> None:
        super().__init__()
        if not callable(min_entropy):
            min_entropy = checked_finite("min_entropy", min_entropy)
        self.min_entropy = min_entropy

    def forward(self, p: Gaussian, step: int | None = None) -> Gaussian:
        """p's (B, n) mean, and its widened scale in the shape given (see `ProjectionLayer`)."""
        mean, scale = checked_gaussian("p", p)
        n = mean.shape[-1]
        entropy = half_log_det(scale) + n * UNIT_GAUSSIAN_ENTROPY
        factor = ((self.bound(step) - entropy).clamp(min=0) / n).exp()
        return mean, (scale * per_state(factor, scale)).reshape(p[1].shape)

    def bound(self, step: int | None = None) -> float:
        """β at `step`, which only a schedule needs."""
        if not callable(self.min_entropy):
            return self.min_entropy
        if step is None or step < 0:
            raise UsageError(f"step must be 0 or more when min_entropy is a schedule, got {step}")
        return checked_finite(f"min_entropy at step {step}", self.min_entropy(step))

    def extra_repr(self) -> str:
        return f"min_entropy={self.min_entropy}"


@dataclass(frozen=True)
class LinearEntropySchedule:
    """Goes from `initial` to `final` in `steps` equal steps, and stays there."""

    initial: float
    final: float
    steps: int

    def __post_init__(self) -> None:
        checked_finite("initial", self.initial)
        checked_finite("final", self.final)
        checked_positive("steps", self.steps)

    def __call__(self, step: int) -> float:
        return self.initial + (self.final - self.initial) * min(step / self.steps, 1.0)


@dataclass(frozen=True)
class ExponentialEntropySchedule:
    """Starts at `initial`, and halves its distance to `final` every `half_life` steps."""

    initial: float
    final: float
    half_life: float

    def __post_init__(self) -> None:
        checked_finite("initial", self.initial)
        checked_finite("final", self.final)
        checked_positive("half_life", self.half_life)

    def __call__(self, step: int) -> float:
        return self.final + (self.initial - self.final) * math.pow(0.5, step / self.half_life)
