"""The true meta-gradient of a tabular family. It shares no code with the estimators."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from metarl.analysis.gradients.enumeration import Enumeration
from metarl.analysis.gradients.mdp import TabularMDP, TabularTask


@torch.enable_grad()
def true_gradient(mdp: TabularMDP) -> Tensor:
    """∇V by the logits, (S·A,), V being the expected total return after adaptation."""
    logits = mdp.logits.clone().requires_grad_()
    gradients = [torch.autograd.grad(_meta_value(mdp, t, logits), logits)[0] for t in mdp.tasks]
    return torch.stack(gradients).mean(0).flatten()


def _meta_value(mdp: TabularMDP, task: TabularTask, initial: Tensor) -> Tensor:
    """Σ over the H sequences of inner batches of their probability × the adapted return."""
    every = Enumeration.of(mdp, task)
    advantages = every.rewards.flip(1).cumsum(1).flip(1)[every.batches].flatten(1)  # (B, K·T)
    if mdp.normalize_inner_advantages:
        spread = advantages.std(1, correction=0, keepdim=True)
        advantages = (advantages - advantages.mean(1, keepdim=True)) / (spread + 1e-8)
    pairs = (every.states * initial.shape[1] + every.actions)[every.batches].flatten(1)
    visits = one_hot(pairs, initial.numel()).double().unflatten(-1, initial.shape)
    counts = visits.sum(1)  # (B, S, A)
    weights = (visits * advantages[..., None, None]).mean(1)  # (B, S, A)
    log_chance = every.log_orderings + every.log_dynamics[every.batches].sum(1)

    logits, log_probabilities = initial[None], initial.new_zeros(1)  # (H, S, A) and (H,)
    for _ in range(mdp.inner_steps):
        log_policy = logits.log_softmax(-1)[:, None]
        drawn = log_chance + (counts * log_policy).sum((-2, -1))
        log_probabilities = (log_probabilities[:, None] + drawn).flatten()
        # ∇ log softmax(a) = onehot(a) − π
        ascent = weights - weights.sum(-1, keepdim=True) * log_policy.exp()
        logits = (logits[:, None] + mdp.inner_lr * ascent).flatten(0, 1)
    return log_probabilities.exp() @ _returns(mdp, task, logits.softmax(-1))


def _returns(mdp: TabularMDP, task: TabularTask, policies: Tensor) -> Tensor:
    """The (H,) expected returns of (H, S, A) policies, by backward induction."""
    values = policies.new_zeros(policies.shape[:2])
    for _ in range(mdp.horizon):
        action_values = task.rewards + torch.einsum("san,hn->hsa", task.transitions, values)
        values = (policies * action_values).sum(-1)
    return values[:, mdp.start_state]
