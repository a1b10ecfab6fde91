"""The Hessian of the KL constraint, through the inner steps."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.autograd import grad

from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import Prediction
from metarl.algos.gradient.stacks import Stack, for_each_task, repeated
from metarl.optimizers.conjugate_gradient import LinearMap
from metarl.parameters import flatten, unflatten


@torch.enable_grad()
def fisher_product(
    learner: Learner, stacks: Sequence[Stack], initial_weight: float, initial_share: float
) -> LinearMap:
    """v ↦ Σ over tasks of JᵀF′Jv, with J = ∂θ′/∂θ and F′ the adapted policy's Fisher matrix.

    Near the sampling parameters the KL is half a sum of squares, ½‖r(θ) − r₀‖², so its Hessian is
    (∂r/∂θ)ᵀ(∂r/∂θ), and needs no third derivative. `initial_weight` times the initial policy's KL
    is added, on that share of the first stack's steps. The graphs are built once.
    """
    theta = repeated(learner.initial_parameters(), len(stacks[0]))
    parameters, predictions = theta, []
    for stack, following in pairwise(stacks):
        stepped, before = learner.replay_step(parameters, stack)
        predictions.append(before)
        # A subsample gives the derivative; the value stays that of the step on all the data.
        drawing = following.parameters
        parameters = {k: drawing[k] + (v - v.detach()) for k, v in stepped.items()}
    predictions.append(learner.predict(parameters, stacks[-1]))
    r = [_coordinates(stacks[-1], predictions[-1])]
    if initial_weight:
        first, initial = stacks[0], predictions[0]
        if initial_share < 1:
            first = Stack(first.phases, initial_share)
            initial = learner.predict(theta, first)
        r.append(math.sqrt(initial_weight) * _coordinates(first, initial))

    # (∂r/∂θ)ᵀu is linear in u, so its derivative by u gives (∂r/∂θ)v.
    meta, u = learner.meta_parameters(), [torch.zeros_like(x, requires_grad=True) for x in r]
    pullback = grad(r, meta, u, create_graph=True, allow_unused=True)
    used = [i for i, part in enumerate(pullback) if part is not None]

    def product(vector: Tensor) -> Tensor:
        parts = unflatten(vector, meta)
        change = grad([pullback[i] for i in used], u, [parts[i] for i in used], retain_graph=True)
        return flatten(grad(r, meta, change, retain_graph=True, materialize_grads=True))

    return product


def _coordinates(stack: Stack, prediction: Prediction) -> Tensor:
    """r, (T, N, ·), for each task's mean KL."""
    pair = (stack.distribution, prediction.distribution)
    whitened = for_each_task(lambda old, new: old.whitened(new), len(stack), *pair)
    return whitened * stack.shares.sqrt()[..., None]
