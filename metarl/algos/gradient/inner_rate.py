"""An inner rate that sets itself.

α starts where a step moves the policy a little, and then climbs the adapted return. It changes
between iterations only, so each meta-gradient is the exact one for a fixed α.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch

from metarl.algos.gradient.agent import sample_from
from metarl.algos.gradient.inner_objectives import log_likelihood
from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import TaskSample
from metarl.algos.gradient.stacks import Stack, stacked
from metarl.episodes import EpisodeBatch
from metarl.parameters import as_leaves

FIRST_KL = 0.03
# A change of α moves the adapted policies too, so it has a trust region of its own.
CHANGE_KL, LARGEST_LOG_CHANGE = 0.01, 0.2


def calibrate(learner: Learner, batches: Sequence[EpisodeBatch]) -> None:
    """Set α so that a step on these tasks' batches has a mean KL of `FIRST_KL`, if one can."""

    def mean_kl() -> float:
        return float(np.mean([_inner_kl(learner, batch) for batch in batches]))

    for _ in range(20):
        kl = mean_kl()
        if kl < 1e-12 or abs(math.log(kl / FIRST_KL)) < 0.1:  # the first: no reward to go by
            return
        learner.inner_lr *= _factor_towards(FIRST_KL, kl)
    # The steps saturate the network, as a context can, and α would get no gradient. Go back to
    # where the KL grows nearly as α².
    kl = mean_kl()
    for _ in range(100):
        learner.inner_lr /= 2
        previous, kl = kl, mean_kl()
        if kl <= previous / 3:
            return


def next_rate(learner: Learner, samples: Sequence[TaskSample], max_kl: float) -> float:
    """α moved up or down by the tasks' agreement on whether their steps fell short."""
    kl = float(np.mean([sample.inner_kl for sample in samples]))
    if not kl <= max_kl:
        return learner.inner_lr * _factor_towards(max_kl, kl)
    parts = learner.chunks([sample.batches[-1].n_steps for sample in samples])
    slopes = np.concatenate([_slopes(learner, samples[part]) for part in parts])
    if not (kl > 0 and slopes.any() and np.isfinite(slopes).all()):
        return learner.inner_lr
    evidence = slopes.sum() / np.linalg.norm(slopes)  # about standard normal where α is right
    reach = min(LARGEST_LOG_CHANGE, math.sqrt(CHANGE_KL / kl))
    return learner.inner_lr * math.exp(reach * np.clip(evidence / 2, -1, 1))


def _inner_kl(learner: Learner, batch: EpisodeBatch) -> float:
    return sample_from(learner, lambda policy, step: batch, steps=1).inner_kl


def _factor_towards(target: float, kl: float) -> float:
    """The KL grows as α² for small steps, and far faster for wild ones."""
    return max(math.sqrt(target / kl), 0.1) if math.isfinite(kl) else 0.1


@torch.enable_grad()
def _slopes(learner: Learner, samples: Sequence[TaskSample]) -> np.ndarray:
    """Each task's dJ/d log α = ∇J(θ′) · (θ′ − θ), (T,)."""
    device = learner.meta_parameters()[0].device
    outer = Stack([sample.phases[-1].to(device) for sample in samples])
    start = stacked([sample.phases[0].parameters for sample in samples])
    end = as_leaves(outer.parameters)
    gain = outer.total(log_likelihood, learner.predict(end, outer).log_probs)
    gradients = torch.autograd.grad(gain, list(end.values()), materialize_grads=True)
    terms = (g * (end[k].detach() - start[k].to(g)) for k, g in zip(end, gradients, strict=True))
    return torch.cat([term.reshape(len(samples), -1) for term in terms], 1).sum(1).cpu().numpy()
