"""What a worker brings back from one task."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from metarl.episodes import EpisodeBatch
from metarl.parameters import Parameters
from metarl.policies.distributions import Distribution, map_tensors
from metarl.sampling.trials import Trial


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
class TaskSample(Trial):
    """A trial as the meta-update needs it: each batch with the policy that drew it."""

    batches: list[EpisodeBatch] = field(init=False)
    agent: Any = field(default=None, init=False)  # stays in the worker
    phases: list[Phase]
    inner_kl: float  # from the initial to the adapted policy, on the first batch's states
    credits: Tensor | None = None  # (S, K): leave-one-out's c_k for the last S inner batches
    effective_sample_size: float | None = None  # of the ratios behind those, from 0 to 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "batches", [phase.episodes for phase in self.phases])
