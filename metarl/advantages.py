"""Generalised advantage estimation (Schulman et al., 2016, equation 16), in float64."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from metarl.baselines import RIDGE, Baseline, linear_baseline  # noqa: F401  RIDGE was released here
from metarl.episodes import EpisodeBatch

Array = TypeVar("Array", Tensor, np.ndarray)


def discount_cumsum(values: Array, discount: float) -> Array:
    """y[t] = Σ_{u ≥ t} discount^(u − t) · values[u] along the last axis of a tensor or array."""
    if not isinstance(values, Tensor):
        return discount_cumsum(torch.from_numpy(np.array(values) * 1.0), discount).numpy()
    sums, span = values * 1.0, 1
    while span < values.shape[-1]:  # each pass doubles the window that is summed
        sums = sums + discount**span * pad(sums[..., span:], (0, span))
        span *= 2
    return sums


class Advantages(NamedTuple):
    values: Tensor  # (M, N), zero on the episodes left out
    scale: Tensor  # (M,): what they were divided by


@dataclass(frozen=True)
class AdvantageEstimator:
    discount: float
    gae_lambda: float
    baseline: Baseline | bool  # True is the linear one, and False none
    normalize: bool

    def __call__(self, episodes: EpisodeBatch, included: Tensor | None = None) -> Advantages:
        """Advantages of M subsets of the episodes, each as if the others had never been drawn.

        `included` is (M, K) bool, and by default the single subset of all episodes. The objective
        is the return of the episode as it ran, so the value after its last step is zero.
        """
        if included is None:
            included = torch.ones(1, len(episodes.lengths), dtype=torch.bool)
        rewards = episodes.pad(episodes.rewards)
        values = rewards.new_zeros(1, *rewards.shape)
        if self.baseline:
            returns = episodes.unpad(discount_cumsum(rewards, self.discount))
            baseline = self.baseline if callable(self.baseline) else linear_baseline
            values = episodes.pad(baseline(episodes, returns, included))
        errors = rewards + self.discount * pad(values[..., 1:], (0, 1)) - values
        advantages = episodes.unpad(discount_cumsum(errors, self.discount * self.gae_lambda))

        kept = included.repeat_interleave(episodes.lengths, dim=1)
        advantages = advantages * kept
        if not self.normalize:
            return Advantages(advantages, advantages.new_ones(len(included)))
        count = kept.sum(1, keepdim=True)
        centred = (advantages - advantages.sum(1, keepdim=True) / count) * kept
        scale = (centred.square().sum(1, keepdim=True) / count).sqrt() + 1e-8
        return Advantages(centred / scale, scale[:, 0])
