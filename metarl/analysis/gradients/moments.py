"""An estimator's exact mean and variance on a meta-batch, from each task's outcomes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from metarl.analysis.gradients.outcomes import Outcomes


class Moments(NamedTuple):
    mean: Tensor  # (P,)
    variance: float  # the trace of the covariance


def exact_moments(tasks: Sequence[Outcomes], outer_episodes: int) -> Moments:
    """The moments of mean_i [g_i + s_i · mean_{j ≠ i} R_j], without listing its joint outcomes.

    A task's gradient g and return R are means over its outer episodes, and s is its slope. Write
    s and R as their means plus deviations s̃ and R̃. What is linear in those is a sum of independent
    terms, one a task. The rest, Σ_{i ≠ j} s̃_i R̃_j, has mean zero and is uncorrelated with them.
    """
    others = (1 - torch.eye(len(tasks), dtype=torch.float64)) / max(len(tasks) - 1, 1)
    returns = [_moments(t, t.returns[None, :, None], outer_episodes) for t in tasks]
    slopes = [_moments(t, t.slopes[:, None], outer_episodes) for t in tasks]
    baselines = others @ torch.cat([moments.mean for moments in returns])
    other_slopes = others @ torch.stack([moments.mean for moments in slopes])

    linear, covariances = [], []
    for i, task in enumerate(tasks):
        surprise = task.returns - returns[i].mean  # (M,)
        own = task.gradients + baselines[i] * task.slopes[:, None]
        linear.append(_moments(task, own + surprise[:, None] * other_slopes[i], outer_episodes))
        weights = task.history_probabilities * (task.episode_probabilities @ surprise)
        covariances.append(weights @ task.slopes)
    covariance = torch.stack(covariances)  # (tasks, P): of a task's slope with its own return
    products = torch.outer(_variances(slopes), _variances(returns)) + covariance @ covariance.T
    variance = _variances(linear).sum() + (others.square() * products).sum()
    return Moments(torch.stack([m.mean for m in linear]).mean(0), variance.item() / len(tasks) ** 2)


def _moments(task: Outcomes, values: Tensor, outer_episodes: int) -> Moments:
    """Of the mean of (H or 1, M or 1, P) values over an outer batch: the law of total variance."""
    given_history = (task.episode_probabilities[..., None] * values).sum(1)
    mean = task.history_probabilities @ given_history
    between = (given_history - mean).square().sum(-1)
    deviations = (values - given_history[:, None]).square().sum(-1)
    within = (task.episode_probabilities * deviations).sum(1)
    return Moments(mean, float(task.history_probabilities @ (between + within / outer_episodes)))


def _variances(moments: Sequence[Moments]) -> Tensor:
    return torch.tensor([entry.variance for entry in moments], dtype=torch.float64)
