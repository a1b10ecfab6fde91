"""What the algorithms ask of a policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from metarl.errors import UsageError
from metarl.policies.distributions import Distribution
from metarl.spec import EnvSpec

# From (K, D) observations to (K, A) actions or (K,) choices.
Actor = Callable[[np.ndarray, np.random.Generator], np.ndarray]


class Policy(nn.Module, ABC):
    """A memoryless policy. Inner steps adapt every parameter that requires a gradient."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        if not isinstance(spec, EnvSpec):
            raise UsageError(
                f"a policy needs metarl.as_family(env).spec, not {type(spec).__name__}"
            )
        self.spec = spec

    @abstractmethod
    def forward(self, observations: Tensor) -> Distribution:
        """The action distribution for (N, D) observations."""

    def actor(self) -> Actor:
        """A function that draws actions as this policy does now, for one rollout."""

        @torch.inference_mode()
        def draw(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            return self(torch.from_numpy(observations)).sample(rng).numpy()

        return draw

    def observe(self, observations: Tensor) -> None:
        """Take note of (N, D) training observations. Called between iterations only."""

    @torch.no_grad()
    def act(self, observation: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """An unclipped action for one observation: drawn with `rng`, or else the likeliest."""
        flat = torch.as_tensor(observation).to(next(self.parameters())).reshape(1, -1)
        distribution = self(flat)
        actions = distribution.mode() if rng is None else distribution.sample(rng)
        return actions.cpu().numpy()[0]
