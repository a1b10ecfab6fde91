"""Policies that take a context vector beside the observation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metarl.errors import UsageError
from metarl.inputs.settings import setting
from metarl.parameters import Parameters
from metarl.policies.acting import Actor
from metarl.policies.base import Policy
from metarl.policies.distributions import Squashed
from metarl.policies.mlp import PolicySettings, mlp_on_features, normalizer_for
from metarl.policies.normalizer import ObservationNormalizer
from metarl.spec import EnvSpec


@dataclass(frozen=True, kw_only=True)
class ContextSettings(PolicySettings):
    """The policy of cavia and pearl."""

    context_size: int = setting(5, "length of the vector that stands for the task", least=1)


@dataclass(frozen=True, kw_only=True)
class SquashedSettings(ContextSettings):
    """The policy of pearl."""

    action_limit: float = setting(1.0, "actions lie within ± this", above=0)


class ContextPolicy(Policy):
    """π(a | s, context). The context is a parameter, zero until an agent adapts it."""

    settings_class: ClassVar[type[ContextSettings]] = ContextSettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        self.normalizer = normalizer_for(spec, self.settings) or nn.Identity()
        size = spec.observation_size + self.settings.context_size
        self.network = mlp_on_features(spec, size, self.settings)
        self.context = nn.Parameter(torch.zeros(self.settings.context_size))

    def forward(self, observations: Tensor) -> Any:
        return self.given(observations, self.context.expand(observations.shape[0], -1))

    def given(self, observations: Tensor, contexts: Tensor) -> Any:
        """The action distribution for (N, D) observations and (N, C) contexts."""
        return self.network(torch.cat([self.normalizer(observations), contexts], 1))

    def actor(self, deterministic: bool = False, stacked: Parameters | None = None) -> Actor:
        if type(self) is not ContextPolicy:  # a subclass may compute otherwise
            return super().actor(deterministic, stacked)
        inner = {name.removeprefix("network."): value for name, value in (stacked or {}).items()}
        contexts = inner.pop("context", self.context[None]).detach().numpy()
        choose = self.network.actor(deterministic, inner)
        standardise = getattr(self.normalizer, "frozen", lambda: np.asarray)()

        def act(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            rows = contexts.repeat(len(observations) // len(contexts), 0)
            return choose(np.concatenate([standardise(observations), rows], 1), rng)

        return act

    def observe(self, observations: Tensor) -> None:
        if isinstance(self.normalizer, ObservationNormalizer):
            self.normalizer.update(observations, robust=True)


class SquashedPolicy(ContextPolicy):
    """The same with bounded actions, as SAC needs (Haarnoja et al., 2018, appendix C)."""

    settings_class = SquashedSettings

    def __init__(self, spec: EnvSpec, **settings: Any) -> None:
        if isinstance(spec, EnvSpec) and spec.discrete:
            raise UsageError("pearl and its policy need continuous actions: try --algo rl2")
        super().__init__(spec, **settings)

    def given(self, observations: Tensor, contexts: Tensor) -> Squashed:
        return Squashed(super().given(observations, contexts), self.settings.action_limit)
