"""An inner rate that depends on how well the task is going.

A policy gradient says which way is better, and hardly how far: the baseline takes out the level of
the rewards, and with it the distance to the goal. So a task's rate is 2α·sigmoid(w·z), where z is
its batch's mean reward, standardised over tasks, and the outer step learns w from 0.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from metarl.episodes import EpisodeBatch

MEMORY = 10  # iterations behind the statistics, since rewards rise as the policy learns
LIMIT = 5.0  # on z


class RewardAwareRate(nn.Module):
    iterations: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, like: Tensor) -> None:
        super().__init__()
        self.slope = nn.Parameter(like.new_zeros(1))
        self.register_buffer("iterations", torch.tensor(0, device=like.device))
        self.register_buffer("mean", like.new_zeros(()))
        self.register_buffer("variance", like.new_zeros(()))

    def forward(self, mean_rewards: Tensor) -> Tensor:
        """The factor on α, between 0 and 2, for mean rewards of any shape."""
        z = (mean_rewards - self.mean).to(self.slope) / self.variance.sqrt()
        z = torch.where(self.variance > 0, z.clamp(-LIMIT, LIMIT), 0)
        return 2 * torch.sigmoid(self.slope[0] * z)

    def observe(self, batches: Sequence[EpisodeBatch]) -> None:
        """Merge in an iteration's inner batches. Only later iterations' steps are changed by it."""
        levels = torch.stack([batch.rewards.mean() for batch in batches]).to(self.mean)
        variance, mean = torch.var_mean(levels, correction=0)
        self.iterations += 1
        share = 1 / min(int(self.iterations), MEMORY)
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)
