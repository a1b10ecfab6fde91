"""Checking on whole meta-batches that an estimator has the form that `exact_moments` assumes."""

from collections.abc import Sequence

import numpy as np
import torch

from metarl.algos import MAML
from metarl.analysis.gradients.enumeration import Enumeration
from metarl.analysis.gradients.mdp import TabularMDP
from metarl.analysis.gradients.outcomes import Outcomes
from metarl.analysis.gradients.tabular_samples import adapt_on

META_BATCHES = 12
# Standardising equal advantages divides their rounding error by 1e-8.
TOLERANCE = 1e-6


def follows_outcomes(
    mdp: TabularMDP, algo: MAML, enumerations: Sequence[Enumeration], tasks: Sequence[Outcomes]
) -> bool:
    """Whether `tasks` predict the training gradient on random, shuffled meta-batches."""
    rng = np.random.default_rng(0)
    for _ in range(META_BATCHES):
        samples, gradients, slopes, returns = [], [], [], []
        for every, task in zip(enumerations, tasks, strict=True):
            h = int(rng.integers(len(task.histories)))
            outer = torch.from_numpy(rng.integers(len(task.returns), size=mdp.episodes_per_task))
            inner = every.batches[task.histories[h]][:, rng.permutation(mdp.episodes_per_task)]
            samples.append(algo.annotate(adapt_on(algo, every, [*inner, outer])))
            gradients.append(task.gradients[h, outer].mean(0))
            slopes.append(task.slopes[h])
            returns.append(task.returns[outer].mean())
        totals = torch.stack(returns)[:, None]
        baselines = (totals.sum() - totals) / max(len(tasks) - 1, 1)
        terms = torch.stack(gradients) + baselines * torch.stack(slopes)
        error = terms.mean(0) + mdp.horizon * algo.meta_objective(samples).gradient()
        scale = max(terms.abs().max().item(), *(t.rewards.abs().max().item() for t in mdp.tasks))
        if error.abs().max() > TOLERANCE * scale:
            return False
    return True
