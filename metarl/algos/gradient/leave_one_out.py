"""SG-MRL's default baseline: what would the return have been without inner episode k?

With θ′₋ₖ the inner step redone without it, the episode's credit is c_k = J(θ′) − J(θ′₋ₖ).
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from metarl.algos.gradient.inner_objectives import log_likelihood, ratio_increments
from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import Phase
from metarl.algos.gradient.stacks import Stack, chunks, repeated
from metarl.parameters import as_leaves

# Each fold costs a pass over the data. Beyond this many, episodes are left out in groups, which is
# just as unbiased and keeps the cost linear in the batch.
MAX_FOLDS = 20


@torch.enable_grad()
def reweighted_credits(
    learner: Learner, inner: Phase, outer: Phase, *, per_step: bool = False
) -> tuple[Tensor, float]:
    """The last inner batch's (K,) credits, and the effective sample size of their ratios.

    J(θ′₋ₖ) is estimated by reweighting the outer episodes, so no new ones are needed.
    """
    weights, rows = _weights_without_each_fold(learner, inner), []
    steps = max(inner.episodes.n_steps, outer.episodes.n_steps)
    for folds in chunks([steps] * len(weights), learner.stack_limit):
        parameters = repeated(as_leaves(inner.parameters), len(folds))
        before, after = Stack([inner] * len(folds)), Stack([outer] * len(folds))
        objective = (learner.predict_stack(parameters, before).log_probs * weights[folds]).sum()
        adapted = learner.ascend(parameters, objective, before.mean_rewards)
        with torch.no_grad():
            rows.append(learner.predict_stack(adapted, after).log_probs - outer.log_probs)
    log_ratios = torch.cat(rows).double()  # (folds, N)

    if per_step:
        changes, log_weights = log_ratios.expm1(), log_ratios
    else:
        changes = ratio_increments(log_ratios, outer.episodes)
        log_weights = outer.episodes.sum_per_episode(log_ratios)
    shares = log_weights.softmax(-1)
    effective_sample_size = (1 / shares.square().sum(-1)).mean().item() / shares.shape[-1]
    return -(changes * outer.advantages).mean(-1)[_folds(inner)], effective_sample_size


@torch.enable_grad()
def linear_credits(learner: Learner, phases: Sequence[Phase]) -> Tensor:
    """c_k ≈ ∇J(θ′) · (θ′ − θ′₋ₖ) for every inner batch, (steps, K): no ratio can degenerate.

    Leaving an episode out only changes the weights on log π in the inner objective, so one
    derivative by those weights serves every k.
    """
    *inner, outer = phases
    weights = [(phase.advantages / phase.episodes.n_steps).requires_grad_() for phase in inner]
    parameters = as_leaves(inner[0].parameters)
    for phase, weight in zip(inner, weights, strict=True):
        log_probs = learner.predict(parameters, phase.episodes).log_probs
        objective = log_probs @ weight
        level = phase.episodes.rewards.mean()
        parameters = learner.ascend(parameters, objective, level, create_graph=True)
    gain = log_likelihood(learner.predict(parameters, outer.episodes).log_probs, outer)
    influences = torch.autograd.grad(gain, weights)
    credits = [
        ((weight.detach() - _weights_without_each_fold(learner, phase)) @ influence)[_folds(phase)]
        for phase, weight, influence in zip(inner, weights, influences, strict=True)
    ]
    return torch.stack(credits)


@torch.no_grad()
def _weights_without_each_fold(learner: Learner, inner: Phase) -> Tensor:
    """(folds, N): a row weights log π to give the inner step on the other folds' episodes.

    The baseline is refitted, the advantages standardised again, and a reward-aware rate read
    afresh. Otherwise episode k would stay in its own baseline, and bias the estimator.
    """
    episodes, folds = inner.episodes, _folds(inner)
    others = folds.unique()[:, None] != folds
    steps = (others * episodes.lengths).sum(1, keepdim=True)
    weights = learner.inner_advantages(episodes, others).values / steps
    if rate := learner.reward_aware_rate:
        rewards = (others * episodes.sum_per_episode(episodes.rewards)).sum(1, keepdim=True)
        weights = weights * rate(rewards / steps) / rate(episodes.rewards.mean())
    return weights.to(inner.advantages.dtype)


def _folds(inner: Phase) -> Tensor:
    """(K,): each episode's fold."""
    return torch.arange(len(inner.episodes.lengths)) % MAX_FOLDS
