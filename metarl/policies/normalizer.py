"""Observation normalisation whose state travels with the policy."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from metarl.errors import UsageError

# In standard deviations. It tames a coordinate that was constant in training and then moves.
LIMIT = 10.0
# Statistics are settled once a batch is a smaller share than this of all that they rest on.
SETTLED_SHARE = 0.01


class ObservationNormalizer(nn.Module):
    """Standardises by the statistics of all observations given to `update` so far.

    The `ignored` coordinates come out as zero.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    ignored: tuple[int, ...] = ()

    def __init__(self, size: int, ignored: tuple[int, ...] = ()) -> None:
        super().__init__()
        if ignored and max(ignored) >= size:
            raise UsageError(
                f"--ignore-observations has {max(ignored)}, but an observation's coordinates "
                f"are 0 to {size - 1}"
            )
        self.ignored = ignored
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def forward(self, observations: Tensor) -> Tensor:
        """(N, D) to (N, D)."""
        return ((observations - self.mean) * self.inverse_std()).clamp(-LIMIT, LIMIT)

    def inverse_std(self) -> Tensor:
        factors = (self.variance + 1e-6).rsqrt()
        if self.ignored:
            factors[list(self.ignored)] = 0
        return factors

    def spreads(self) -> np.ndarray:
        """The (D,) standard deviations so far."""
        return self.variance.sqrt().numpy()

    def frozen(self) -> Callable[[np.ndarray], np.ndarray]:
        """`forward` in NumPy, with the statistics so far."""
        mean, factor = self.mean.numpy(), self.inverse_std().numpy()
        return lambda values: np.minimum(np.maximum((values - mean) * factor, -LIMIT), LIMIT)

    def update(self, observations: Tensor, *, robust: bool = False) -> None:
        """Merge in the statistics of (N, D) observations.

        With `robust`, a batch counts as at most `LIMIT` deviations from settled statistics, in root
        mean square. Otherwise one episode in which the simulator flings an object would rescale a
        trained policy's inputs for good, which no trust region sees.
        """
        variance, mean = torch.var_mean(observations.to(self.mean), dim=0, correction=0)
        self.count += len(observations)
        share = len(observations) / int(self.count)
        shift = mean - self.mean
        if robust and share < SETTLED_SHARE:
            excess = ((variance + shift**2) * (self.inverse_std() / LIMIT) ** 2).clamp(min=1)
            variance, shift = variance / excess, shift / excess.sqrt()
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * variance
        self.mean = self.mean + share * shift
