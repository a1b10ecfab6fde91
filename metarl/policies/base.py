"""What the algorithms ask of a policy."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from metarl.policies.distributions import Distribution
from metarl.spec import EnvSpec


class Policy(nn.Module, ABC):
    """A memoryless policy. Inner steps adapt every parameter that requires a gradient."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.spec = spec

    @abstractmethod
    def forward(self, observations: Tensor) -> Distribution:
        """The action distribution for (N, D) observations."""

    def observe(self, observations: Tensor) -> None:
        """Take note of (N, D) training observations. Called between iterations only."""

    @torch.no_grad()
    def act(self, observation: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """An unclipped action for one observation: drawn with `rng`, or else the likeliest."""
        flat = torch.as_tensor(observation).to(next(self.parameters())).reshape(1, -1)
        distribution = self(flat)
        actions = distribution.mode() if rng is None else distribution.sample(rng)
        return actions.cpu().numpy()[0]
