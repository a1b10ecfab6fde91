"""The Hessian of one task's KL constraint, through the inner steps."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.autograd import grad

from metarl.algos.inner_objectives import PER_STEP_OBJECTIVES
from metarl.algos.learner import Learner
from metarl.algos.samples import Phase
from metarl.optimizers.conjugate_gradient import LinearMap
from metarl.parameters import flatten, unflatten


@torch.enable_grad()
def fisher_product(learner: Learner, phases: Sequence[Phase], subsample: float) -> LinearMap:
    """v ↦ JᵀF′Jv, with J = ∂θ′/∂θ and F′ the adapted policy's Fisher matrix.

    The KL's own gradient is zero at the sampling parameters, which removes the term with third
    derivatives. The three graphs are built once, on a `subsample` share of the steps.
    """
    inner_share = subsample if learner.objective in PER_STEP_OBJECTIVES else 1.0
    parameters = learner.initial_parameters()
    for phase, following in pairwise(phases):
        stepped, _ = learner.replay_step(parameters, phase.subsample(inner_share))
        # The subsample gives the derivative; the value stays that of the step on all the data.
        parameters = {k: following.parameters[k] + (v - v.detach()) for k, v in stepped.items()}
    adapted, meta = list(parameters.values()), learner.meta_parameters()

    # Jᵀu is linear in u, so its derivative by u gives Jv, with or without learned rates.
    u = [torch.zeros_like(theta, requires_grad=True) for theta in adapted]
    pullback = grad(adapted, meta, u, create_graph=True, materialize_grads=True)

    outer = phases[-1].subsample(subsample)
    leaves = {name: theta.detach().requires_grad_() for name, theta in parameters.items()}
    kl = outer.distribution.kl(learner.predict(leaves, outer.episodes).distribution).mean()
    kl_gradient = grad(kl, list(leaves.values()), create_graph=True, materialize_grads=True)

    def product(vector: Tensor) -> Tensor:
        moved = _vjp(pullback, u, unflatten(vector, meta))
        curved = _vjp(kl_gradient, list(leaves.values()), moved)
        return flatten(_vjp(adapted, meta, curved))

    return product


def _vjp(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], vectors: Sequence[Tensor]
) -> Sequence[Tensor]:
    return grad(outputs, inputs, vectors, retain_graph=True, materialize_grads=True)
