"""What a worker brings back from one task."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from metarl.episodes import EpisodeBatch
from metarl.parameters import Parameters
from metarl.policies.distributions import Distribution, map_tensors


class Prediction(NamedTuple):
    """A policy on the N steps of a phase."""

    distribution: Distribution
    log_probs: Tensor  # (N,), of the actions taken


@dataclass(frozen=True)
class Phase:
    """One batch of episodes, with the policy that drew it. Nothing here has a gradient."""

    episodes: EpisodeBatch
    parameters: Parameters
    distribution: Distribution  # at each of the N steps
    log_probs: Tensor  # (N,)
    advantages: Tensor  # (N,)
    advantage_scale: float  # what standardising divided them by

    def subsample(self, share: float) -> Self:
        """A fixed, scattered share of the steps. A stride could fall in with the horizon."""
        count = self.episodes.n_steps
        if share == 1:
            return self
        order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
        steps = order[: math.ceil(share * count)].sort().values
        return self.select(steps.to(self.log_probs.device))

    def select(self, steps: Tensor) -> Self:
        """The steps with these (n,) increasing indices. A state-independent scale stays whole."""
        count = self.episodes.n_steps
        return replace(
            self,
            episodes=self.episodes.select(steps),
            distribution=map_tensors(
                lambda tensor: tensor[steps] if len(tensor) == count else tensor, self.distribution
            ),
            log_probs=self.log_probs[steps],
            advantages=self.advantages[steps],
        )

    def to(self, device: torch.device) -> Self:
        return replace(
            self,
            episodes=self.episodes.to(device),
            parameters={name: tensor.to(device) for name, tensor in self.parameters.items()},
            distribution=map_tensors(lambda tensor: tensor.to(device), self.distribution),
            log_probs=self.log_probs.to(device),
            advantages=self.advantages.to(device),
        )


@dataclass(frozen=True)
class TaskSample:
    """A task's inner batches, then the batch drawn after the last inner step."""

    name: str
    phases: list[Phase]
    inner_kl: float  # from the initial to the adapted policy, on the first batch's states
    credits: Tensor | None = None  # (S, K): leave-one-out's c_k for the last S inner batches
    effective_sample_size: float | None = None  # of the ratios behind those, from 0 to 1

    @property
    def batches(self) -> list[EpisodeBatch]:
        return [phase.episodes for phase in self.phases]

    @property
    def n_steps(self) -> int:
        return sum(phase.episodes.n_steps for phase in self.phases)
