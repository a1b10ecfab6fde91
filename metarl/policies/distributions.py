"""Action distributions for N states.

Unlike `torch.distributions` they are plain tuples of tensors, which cost nothing to build at
every step, and they draw from a generator that is passed in.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from metarl.divergences import categorical_kl, covariance_kl, half_log_det, mean_kl, whiten

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


class Gaussian(NamedTuple):
    mean: Tensor  # (N, A)
    scale: Tensor  # (N or 1, A) standard deviations, or (N or 1, A, A) Cholesky factors

    def sample(self, rng: np.random.Generator) -> Tensor:
        """(N, A)."""
        return self.transform(
            torch.from_numpy(rng.standard_normal(size=self.mean.shape)).to(self.mean)
        )

    def transform(self, noise: Tensor) -> Tensor:
        """(N, A) standard normal draws as draws of this distribution."""
        if self.scale.ndim == 2:
            return torch.addcmul(self.mean, self.scale, noise)
        return self.mean + (self.scale @ noise.unsqueeze(-1)).squeeze(-1)

    def mode(self) -> Tensor:
        """(N, A)."""
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        """(N, A) actions to (N,)."""
        normaliser = half_log_det(self.scale) + self.mean.shape[1] * HALF_LOG_2PI
        return -mean_kl(actions, self.mean, self.scale) - normaliser

    def entropy(self) -> Tensor:
        """(N,)."""
        count, size = self.mean.shape
        return (half_log_det(self.scale) + size * (0.5 + HALF_LOG_2PI)).expand(count)

    def kl(self, other: Any) -> Tensor:
        """KL(self‖other): (N,)."""
        return mean_kl(self.mean, other.mean, other.scale) + covariance_kl(self.scale, other.scale)

    def whitened(self, other: Any) -> Tensor:
        """(N, ·) coordinates of `other`, in which a small KL is half the squared distance."""
        if self.scale.ndim == 2:
            stretch = math.sqrt(2) * other.scale / self.scale
        else:
            ratio = torch.linalg.solve_triangular(self.scale, other.scale, upper=False)
            stretch = (
                ratio
                * (1 + torch.eye(ratio.shape[1], dtype=ratio.dtype, device=ratio.device)).sqrt()
            ).flatten(1)
        return torch.cat([whiten(other.mean, self.scale), stretch.expand(len(self.mean), -1)], 1)


class Squashed(NamedTuple):
    """limit · tanh of a Gaussian."""

    gaussian: Gaussian
    limit: float

    def sample(self, rng: np.random.Generator) -> Tensor:
        """(N, A)."""
        return self.limit * self.gaussian.sample(rng).tanh()

    def mode(self) -> Tensor:
        """(N, A): the Gaussian's, squashed."""
        return self.limit * self.gaussian.mean.tanh()

    def rsample(self) -> tuple[Tensor, Tensor]:
        """Differentiable (N, A) actions, and the (N,) log-densities of actions / limit."""
        raw = self.gaussian.transform(torch.randn_like(self.gaussian.mean))
        log_slopes = 2 * (math.log(2) - raw - softplus(-2 * raw))  # log(1 − tanh²), and stable
        return self.limit * raw.tanh(), self.gaussian.log_prob(raw) - log_slopes.sum(1)


class Categorical(NamedTuple):
    log_probs: Tensor  # (N, A), normalised; or (N, P, A) for P independent choices

    def sample(self, rng: np.random.Generator) -> Tensor:
        """(N,) or (N, P)."""
        noise = torch.from_numpy(rng.gumbel(size=self.log_probs.shape)).to(self.log_probs)
        return (self.log_probs + noise).argmax(-1)

    def mode(self) -> Tensor:
        """(N,) or (N, P)."""
        return self.log_probs.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        """(N,) or (N, P) choices to (N,)."""
        return _over_parts(self.log_probs.gather(-1, actions[..., None])[..., 0])

    def entropy(self) -> Tensor:
        """(N,)."""
        return _over_parts(-(self.log_probs.exp() * self.log_probs).sum(-1))

    def kl(self, other: Any) -> Tensor:
        """KL(self‖other): (N,)."""
        # The second derivative holds 1/q², which overflows float32 for a confident policy.
        p, q = (x.log_probs.double().exp().flatten(0, -2) for x in (self, other))
        return _over_parts(categorical_kl(p, q).view(self.log_probs.shape[:-1]).to(self.log_probs))

    def whitened(self, other: Any) -> Tensor:
        """(N, ·) coordinates of `other`, in which a small KL is half the squared distance."""
        return ((self.log_probs / 2).exp() * other.log_probs).flatten(1)


def _over_parts(values: Tensor) -> Tensor:
    return values if values.ndim == 1 else values.sum(1)


Distribution = Gaussian | Categorical


def map_tensors(function: Callable[[Tensor], Tensor], distribution: Distribution) -> Distribution:
    return type(distribution)(*map(function, distribution))


def detached(distribution: Distribution) -> Distribution:
    return map_tensors(Tensor.detach, distribution)
