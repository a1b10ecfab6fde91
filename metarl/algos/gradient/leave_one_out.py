"""SG-MRL's default baseline: what would the return have been without inner episode k?

With θ′₋ₖ the inner step redone without it, the episode's credit is c_k = J(θ′) − J(θ′₋ₖ).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from metarl.algos.gradient.inner_objectives import log_likelihood, ratio_increments
from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import Phase
from metarl.algos.gradient.stacks import Stack
from metarl.episodes import EpisodeBatch
from metarl.parameters import as_leaves

# Each fold costs a pass over the data. Beyond this many, episodes are left out in groups, which is
# just as unbiased and keeps the cost linear in the batch.
MAX_FOLDS = 20


@torch.enable_grad()
def reweighted_credits(
    learner: Learner, inner: Sequence[Phase], outer: Sequence[Phase], *, per_step: bool = False
) -> tuple[Tensor, Tensor]:
    """T tasks' (T, K) credits for their last inner batch, and the (T,) effective sample sizes.

    J(θ′₋ₖ) is estimated by reweighting the outer episodes, so no new ones are needed.
    """
    before, after = Stack(inner), Stack(outer)
    weights, theta, rows = _weights_without_each_fold(learner, before), before.parameters, []
    steps = len(before) * max(before.shares.shape[1], after.shares.shape[1])
    for folds in learner.chunks([steps] * len(weights), len(before)):
        count = len(weights[folds])
        start, end = before.tiled(count), after.tiled(count)
        parameters = as_leaves({k: v.repeat(count, *[1] * (v.ndim - 1)) for k, v in theta.items()})
        objective = (
            learner.predict(parameters, start).log_probs * weights[folds].flatten(0, 1)
        ).sum()
        adapted = learner.ascend(parameters, objective, start.mean_rewards)
        with torch.no_grad():
            rows.append(learner.predict(adapted, end).log_probs.unflatten(0, (count, -1)))
    is_real = after.shares > 0
    log_ratios = (torch.cat(rows) - after.log_probs).double()[:, is_real]  # (folds, all steps)

    episodes = EpisodeBatch.concatenate(*after.batches)
    changes = log_ratios.expm1() if per_step else ratio_increments(log_ratios, episodes)
    owners = is_real.nonzero()[:, 0]
    gains = changes * (after.advantages / after.shares.numel())[is_real]
    credits = -gains.new_zeros(len(weights), len(after)).index_add(1, owners, gains)

    if per_step:
        log_weights = log_ratios.split([batch.n_steps for batch in after.batches], 1)
    else:
        log_weights = episodes.sum_per_episode(log_ratios).chunk(len(after), 1)
    sizes = [(1 / x.softmax(1).square().sum(1)).mean() / x.shape[1] for x in log_weights]
    return credits.T[:, _folds(before)], torch.stack(sizes)


@torch.enable_grad()
def linear_credits(learner: Learner, tasks: Sequence[Sequence[Phase]]) -> Tensor:
    """c_k ≈ ∇J(θ′) · (θ′ − θ′₋ₖ) for every inner batch, (T, steps, K): no ratio can degenerate.

    Leaving an episode out only changes the weights on log π in the inner objective, so one
    derivative by those weights serves every k.
    """
    *inner, outer = map(Stack, zip(*tasks, strict=True))
    weights = [(stack.advantages / stack.shares.numel()).requires_grad_() for stack in inner]
    parameters = as_leaves(inner[0].parameters)
    for stack, weight in zip(inner, weights, strict=True):
        objective = (learner.predict(parameters, stack).log_probs * weight).sum()
        parameters = learner.ascend(parameters, objective, stack.mean_rewards, create_graph=True)
    gain = outer.total(log_likelihood, learner.predict(parameters, outer).log_probs)
    credits = []
    for stack, weight, influence in zip(
        inner, weights, torch.autograd.grad(gain, weights), strict=True
    ):
        changes = weight.detach() - _weights_without_each_fold(learner, stack)
        credits.append((changes * influence).sum(2).T[:, _folds(stack)])
    return torch.stack(credits, 1)


@torch.no_grad()
def _weights_without_each_fold(learner: Learner, inner: Stack) -> Tensor:
    """(folds, T, N): they weight log π to give each task's inner step on the other folds' episodes.

    The baseline is refitted, the advantages standardised again, and a reward-aware rate read
    afresh. Otherwise episode k would stay in its own baseline, and bias the estimator.
    """
    episodes, folds = EpisodeBatch.concatenate(*inner.batches), _folds(inner)
    others = folds.unique()[:, None] != folds
    advantages = learner.inner_advantages(episodes, others, len(inner)).values.to(inner.shares)
    weights = advantages.new_zeros(len(others), *inner.shares.shape)
    weights[:, inner.shares > 0] = advantages
    steps = others.double() @ episodes.lengths.view(len(inner), -1).T.double()
    factors = 1 / steps
    if rate := learner.reward_aware_rate:
        returns = episodes.sum_per_episode(episodes.rewards).view(len(inner), -1)
        factors = factors * rate(others.double() @ returns.T / steps) / rate(inner.mean_rewards)
    return weights * factors.to(weights)[..., None]


def _folds(inner: Stack) -> Tensor:
    """(K,): each episode's fold."""
    return torch.arange(len(inner.batches[0].lengths)) % MAX_FOLDS
