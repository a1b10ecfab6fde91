"""Generalised advantage estimation (Schulman et al., 2016, equation 16), in float64."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from metarl.baselines import STACKED_BASELINES, Baseline, linear_baseline
from metarl.episodes import EpisodeBatch

Array = TypeVar("Array", Tensor, np.ndarray)


def discount_cumsum(values: Array, discount: float | Tensor) -> Array:
    """y[t] = values[t] + discount · y[t + 1] along the last axis of a tensor or array.

    A tensor of the same shape gives each step a discount of its own.
    """
    if not isinstance(values, Tensor):
        return discount_cumsum(torch.from_numpy(np.array(values) * 1.0), discount).numpy()
    sums, span = values * 1.0, 1
    while span < values.shape[-1]:  # each pass doubles the window that is summed
        later = pad(sums[..., span:], (0, span))
        if isinstance(discount, Tensor):
            sums = sums.addcmul(discount, later)
            discount = discount * pad(discount[..., span:], (0, span))
        else:
            sums = sums.add(later, alpha=discount**span)
        span *= 2
    return sums


def generalized_advantages(
    rewards: Tensor, values: Tensor, discount: float | Tensor, gae_lambda: float
) -> Tensor:
    """(..., T) from (..., T) rewards and values, which are both zero after an episode's end."""
    errors = rewards + discount * pad(values[..., 1:], (0, 1)) - values
    return discount_cumsum(errors, discount * gae_lambda)


def centred(values: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """(..., N) values less their mean, and their (..., 1) scale. Values not `kept` must be zero."""
    count = kept.sum(-1, keepdim=True)
    values = (values - values.sum(-1, keepdim=True) / count) * kept
    return values, (values.square().sum(-1, keepdim=True) / count).sqrt() + 1e-8


class Advantages(NamedTuple):
    values: Tensor  # (M, N), zero on the episodes left out
    scale: Tensor  # (M, tasks): what they were divided by


@dataclass(frozen=True)
class AdvantageEstimator:
    discount: float
    gae_lambda: float
    baseline: Baseline | bool  # True is the linear one, and False none
    normalize: bool

    def __call__(
        self, episodes: EpisodeBatch, included: Tensor | None = None, tasks: int = 1
    ) -> Advantages:
        """Advantages of M subsets of the episodes, each as if the others had never been drawn.

        The batch holds K episodes of each of `tasks` tasks, which are fitted and scaled apart.
        `included` is (M, K) bool, and by default the single subset of all episodes. The objective
        is the return of the episode as it ran, so the value after its last step is zero.
        """
        if included is None:
            included = episodes.mask.new_ones(1, len(episodes.lengths) // tasks)
        rewards = episodes.pad(episodes.rewards)
        values = rewards.new_zeros(1, *rewards.shape)
        if self.baseline:
            returns = episodes.unpad(discount_cumsum(rewards, self.discount))
            values = episodes.pad(self._fit(episodes, returns, included, tasks))
        kept = included.repeat(1, tasks)[..., None] & episodes.mask
        advantages = generalized_advantages(rewards, values, self.discount, self.gae_lambda) * kept

        by_task, kept = (x.view(len(included), tasks, -1) for x in (advantages, kept))
        scale = torch.ones_like(by_task[..., :1])
        if self.normalize:
            by_task, scale = centred(by_task, kept)
        return Advantages(episodes.unpad((by_task / scale).view_as(advantages)), scale[..., 0])

    def _fit(self, episodes: EpisodeBatch, returns: Tensor, included: Tensor, tasks: int) -> Tensor:
        baseline = self.baseline if callable(self.baseline) else linear_baseline
        if baseline in STACKED_BASELINES:
            return baseline(episodes, returns, included)
        batches = episodes.by_task(tasks)
        each = zip(batches, returns.split([batch.n_steps for batch in batches]), strict=True)
        return torch.cat([baseline(*task, included) for task in each], 1)
