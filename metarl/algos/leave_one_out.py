"""SG-MRL's default baseline: what would the return have been without inner episode k?"""

import torch
from torch import Tensor
from torch.autograd import grad

from metarl.algos.inner_objectives import ratio_increments
from metarl.algos.learner import Learner
from metarl.algos.samples import Phase
from metarl.parameters import Parameters

# Each fold costs a pass over the data. Beyond this many, episodes are left out in groups, which is
# just as unbiased and keeps the cost linear in the batch.
MAX_FOLDS = 20


@torch.enable_grad()
def leave_one_out(
    learner: Learner, inner: Phase, outer: Phase, ratios: str | None = "cumulative"
) -> tuple[Tensor, float | None]:
    """The (K,) credits c_k = J(θ′) − J(θ′₋ₖ), and the effective sample size of their ratios.

    θ′₋ₖ is the inner step redone without episode k. Its return is estimated by reweighting the
    outer episodes, so no new ones are needed.
    """
    parameters = _leaves(inner.parameters)
    log_probs = learner.predict(parameters, inner.episodes).log_probs
    folds = torch.arange(len(inner.episodes.lengths)) % MAX_FOLDS
    weights = _step_weights_without_each(folds, learner, inner).to(log_probs.dtype)
    if ratios == "linear":
        return _linearised(learner, parameters, log_probs, weights, inner, outer)[folds], None

    rows = []
    for without_k in weights:
        adapted = learner.ascend(parameters, log_probs @ without_k, retain_graph=True)
        with torch.no_grad():
            rows.append(learner.predict(adapted, outer.episodes).log_probs - outer.log_probs)
    log_ratios = torch.stack(rows).double()  # (folds, N)

    if ratios == "per-step":
        changes, log_weights = log_ratios.expm1(), log_ratios
    else:
        changes = ratio_increments(log_ratios, outer.episodes)
        log_weights = outer.episodes.sum_per_episode(log_ratios)
    shares = log_weights.softmax(-1)
    effective_sample_size = (1 / shares.square().sum(-1)).mean().item() / shares.shape[-1]
    return -(changes * outer.advantages).mean(-1)[folds], effective_sample_size


def _step_weights_without_each(folds: Tensor, learner: Learner, inner: Phase) -> Tensor:
    """(folds, N): a row weights log π to give the inner objective of the other folds' episodes.

    The baseline is refitted and the advantages standardised again. Otherwise episode k would stay
    in its own baseline, and bias the estimator.
    """
    episodes = inner.episodes
    others = folds.unique()[:, None] != folds
    advantages = learner.inner_advantages(episodes, others).values
    return advantages / (others * episodes.lengths).sum(1, keepdim=True)


def _linearised(
    learner: Learner,
    parameters: Parameters,
    log_probs: Tensor,
    weights: Tensor,
    inner: Phase,
    outer: Phase,
) -> Tensor:
    """c_k ≈ ∇J(θ′) · (θ′ − θ′₋ₖ), which has no ratio to degenerate.

    θ′ is linear in the weights on log π, so one derivative by those weights serves every k.
    """
    adapted = _leaves(outer.parameters)
    gain = (learner.predict(adapted, outer.episodes).log_probs * outer.advantages).mean()
    outer_gradient = grad(gain, list(adapted.values()), materialize_grads=True)
    full = (inner.advantages / inner.episodes.n_steps).requires_grad_()
    stepped = learner.ascend(parameters, log_probs @ full, create_graph=True)
    (influence,) = grad(list(stepped.values()), full, outer_gradient)
    return (full.detach() - weights).double() @ influence.double()


def _leaves(parameters: Parameters) -> Parameters:
    return {name: theta.detach().requires_grad_() for name, theta in parameters.items()}
