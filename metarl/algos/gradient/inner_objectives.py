"""What an inner step climbs.

Each takes the (N,) log-probabilities of a phase's actions under the parameters being adapted. At
the parameters that drew the phase all have the same gradient, so they adapt alike. They differ in
their second derivatives, and so in the meta-gradient.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from metarl.algos.gradient.samples import Phase
from metarl.episodes import EpisodeBatch

InnerObjective = Callable[[Tensor, Phase], Tensor]


def log_likelihood(log_probs: Tensor, phase: Phase) -> Tensor:
    """mean(log π · Â)."""
    return (log_probs * phase.advantages).mean()


def likelihood_ratio(log_probs: Tensor, phase: Phase) -> Tensor:
    """mean(π/π_sampling · Â): LVC's inner objective, and every algorithm's outer one.

    Rothfuss et al. (2019), equation 12. Its derivatives are those of π/⊥π where the phase was
    drawn, and it stays a true importance weight once the meta-optimizer has moved on.
    """
    return ((log_probs - phase.log_probs).exp() * phase.advantages).mean()


def dice(log_probs: Tensor, phase: Phase) -> Tensor:
    """mean((W_t − W_{t−1}) · Â_t), W being the running product of the ratios.

    With the return-to-go for Â this telescopes into DiCE's Σ W_t r_t, up to a constant
    (Foerster et al., 2018; equation 7 of Rothfuss et al., 2019).
    """
    return (ratio_increments(log_probs - phase.log_probs, phase.episodes) * phase.advantages).mean()


def ratio_increments(log_ratios: Tensor, episodes: EpisodeBatch) -> Tensor:
    """W_t − W_{t−1} for (..., N) log-ratios, where W_t = Π_{u ≤ t} ratio_u and W_{−1} = 1."""
    products = episodes.pad(log_ratios).cumsum(-1).exp()
    return episodes.unpad(products.diff(prepend=torch.ones_like(products[..., :1])))


# These are means of Â times a term that looks at one step. So a subsample of the steps estimates
# them, and they take a stack of tasks as they take a phase.
PER_STEP_OBJECTIVES = (log_likelihood, likelihood_ratio)
