"""Value baselines that are fitted afresh to each batch, in float64."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from metarl.episodes import EpisodeBatch

# Relative to each feature's mean square: enough to make dependent features solvable, and too
# little to bend the fit.
RIDGE = 1e-10
FEW_EPISODES = range(2, 10)


class Baseline(Protocol):
    def __call__(self, episodes: EpisodeBatch, returns: Tensor, included: Tensor) -> Tensor:
        """(M, N) predictions of the (N,) float64 returns-to-go.

        Row m may depend only on the episodes that row m of `included`, (M, K), marks.
        """


def linear_baseline(episodes: EpisodeBatch, returns: Tensor, included: Tensor) -> Tensor:
    """Least-squares fits of (N,) returns on [o, o², t, t², t³, 1]: (M, N) predictions.

    These are the features of Duan et al. (2016). A fit with fewer than two steps for each uses
    those of t alone. Where the batch has more than K episodes, each K are a task with its own fits.
    """
    mask, included = episodes.mask, included.double()
    tasks = len(mask) // included.shape[1]
    observations = episodes.pad(episodes.observations.T.double()).movedim(0, 1)
    times = torch.arange(mask.shape[1], device=mask.device).double()
    powers = torch.stack([times, times**2, times**3, torch.ones_like(times)]) * mask[:, None]
    features = torch.cat([observations, observations**2, powers], 1)  # (tasks · K, F, T)
    size = features.shape[1]

    def summed(by_episode: Tensor) -> Tensor:
        """The normal equations add up over episodes, so a refit without one costs a small solve."""
        return included @ by_episode.view(tasks, included.shape[1], -1)

    gram = summed(features @ features.mT).unflatten(2, (size, size))  # (tasks, M, F, F)
    moments = summed(features @ episodes.pad(returns)[..., None])
    norms = gram.diagonal(dim1=2, dim2=3).sqrt()
    norms = torch.where(norms > 0, norms, 1.0)
    # With so few steps the fit would reproduce the returns, and leave no advantage to learn from.
    too_few = summed(episodes.lengths.double()) < 2 * size
    norms[..., :-4].masked_fill_(too_few, torch.inf)
    gram = gram / norms[..., None] / norms[..., None, :]
    gram.diagonal(dim1=2, dim2=3).add_(RIDGE)
    weights = torch.linalg.solve(gram, (moments / norms)[..., None])[..., 0] / norms
    return episodes.unpad(
        (weights.repeat_interleave(included.shape[1], 0) @ features).movedim(1, 0)
    )


def cautious_baseline(episodes: EpisodeBatch, returns: Tensor, included: Tensor) -> Tensor:
    """`linear_baseline`, on time alone for a batch of a few episodes.

    Observations tell so few episodes apart. A fit on them would explain away the differences
    between their returns, which are what a step learns from.
    """
    if included.shape[1] in FEW_EPISODES:
        episodes = replace(episodes, observations=episodes.observations[:, :0])
    return linear_baseline(episodes, returns, included)


STACKED_BASELINES = (linear_baseline, cautious_baseline)  # they take many tasks at once


@dataclass(frozen=True)
class RandomFeatureBaseline:
    """Ridge regression of returns on fixed random tanh features (Rahimi and Recht, 2007).

    Values that hinge on how two objects lie to each other, as in grasping, are beyond
    `linear_baseline`. The inputs are the observation, the time and the previous reward, none of
    which depends on the step's own action.
    """

    discount: float
    features: int = 128
    steps_per_feature: int = 5  # at least: a closer fit would leave no advantage to learn from
    ridge: float = 1e-4

    def __call__(self, episodes: EpisodeBatch, returns: Tensor, included: Tensor) -> Tensor:
        """(M, N) predictions of (N,) returns, from the episodes that (M, K) `included` marks."""
        times = episodes.mask.nonzero()[:, 1].double()
        last_rewards = episodes.unpad(pad(episodes.pad(episodes.rewards), (1, -1)))
        inputs = torch.column_stack([episodes.observations.double(), times, last_rewards])
        rows = included.repeat_interleave(episodes.lengths, dim=1)
        return torch.stack([self._fit(inputs, returns, kept) for kept in rows])

    def _fit(self, inputs: Tensor, returns: Tensor, kept: Tensor) -> Tensor:
        """(N,) from (N, D + 2) inputs. Only the (N,) `kept` steps enter any statistic."""
        steps, horizon = int(kept.sum()), inputs[kept, -2].max() + 1
        times = (inputs[:, -2:-1] / horizon).clamp(max=1)
        inputs = _standardised(inputs, kept)
        weights = _random_layer(inputs.shape[1], self.features).to(inputs)
        hidden = torch.addmm(weights[-1], inputs, weights[:-1]).tanh()
        # A state's value is about its rate of reward times the discounted steps that remain.
        remaining = horizon * (1 - times)
        if self.discount < 1:
            remaining = 1 - self.discount**remaining
        rates = torch.cat([inputs[:, -1:], hidden], 1)[:, : steps // self.steps_per_feature]
        features = _standardised(torch.cat([times, times**2, times**3, rates * remaining], 1), kept)

        x, y = features[kept], returns[kept]
        gram = x.T @ x
        gram.diagonal().add_(self.ridge * steps)
        return y.mean() + features @ torch.linalg.solve(gram, (y - y.mean()) @ x)


def _standardised(values: Tensor, kept: Tensor) -> Tensor:
    """(N, D), by the statistics of the `kept` rows."""
    spread, mean = torch.std_mean(values[kept], dim=0, correction=0)
    # The floor keeps the rounding errors of a constant from becoming a feature.
    return (values - mean) / (spread + 1e-4 * mean.abs()).clamp(min=1e-30)


@cache
def _random_layer(inputs: int, outputs: int) -> Tensor:
    """(inputs + 1, outputs): weights, then biases. NumPy never changes this generator's stream."""
    layer = np.random.RandomState(0).standard_normal((inputs + 1, outputs))
    layer[:-1] /= math.sqrt(inputs)
    layer[-3:-1] *= 2  # the time and the reward tell more than one coordinate does
    return torch.from_numpy(layer)
