"""PEARL's belief about the task, and the agent that acts on it."""

import copy
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from metarl.algos.pearl.replay import Transitions
from metarl.episodes import EpisodeBatch
from metarl.policies import Gaussian
from metarl.policies.acting import Actor
from metarl.policies.context import SquashedPolicy
from metarl.policies.normalizer import ObservationNormalizer
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import MOST_TASKS


def mlp(*sizes: int) -> nn.Sequential:
    layers = [
        layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True))
    ]
    return nn.Sequential(*layers[:-1])


class TaskEncoder(nn.Module):
    """q(z | c) ∝ Π_n N(z; f^μ(c_n), f^σ(c_n)) (Rakelly et al., 2019, equation 2)."""

    def __init__(self, policy: SquashedPolicy, clips: bool = False) -> None:
        super().__init__()
        self.clips = clips  # its inputs, as the weights of revision 1 expect
        size, settings = policy.spec.observation_size + policy.spec.action_size + 1, policy.settings
        self.normalizer = ObservationNormalizer(size)
        self.network = mlp(size, *settings.hidden_sizes, 2 * settings.context_size)

    def forward(self, context: Transitions) -> Gaussian:
        """(B, N) transitions of B tasks to their posteriors, (B, C)."""
        rows, scale = self.rows(context), self.normalizer
        # The scale is the untrained policy's: later rewards lie far out, and must still differ.
        inputs = scale(rows) if self.clips else ((rows - scale.mean) * scale.inverse_std()).asinh()
        means, raw = self.network(inputs).chunk(2, -1)
        precisions = 1 / (softplus(raw) + 1e-7)
        total = precisions.sum(1)
        return Gaussian((precisions * means).sum(1) / total, total.rsqrt())

    def rows(self, context: Transitions) -> Tensor:
        return torch.cat([context.observations, context.actions, context.rewards[..., None]], -1)


class PEARLAgent(Agent):
    """Posterior sampling: each episode draws a z from the belief, and keeps it (section 4.3)."""

    most_side_by_side = MOST_TASKS

    def __init__(self, policy: SquashedPolicy, encoder: TaskEncoder, scores_mean: bool) -> None:
        self._network, self.encoder, self._scores_mean = policy, encoder, scores_mean
        zeros = policy.context.detach()[None]
        self.belief = Gaussian(zeros, torch.ones_like(zeros))
        self._observed: list[EpisodeBatch] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # nothing is changed in place

    @cached_property
    def policy(self) -> SquashedPolicy:  # type: ignore[override]
        """With the belief's mean as its context."""
        policy = copy.deepcopy(self._network)
        policy.context.data.copy_(self.belief.mean[0])
        return policy

    def actor(self, deterministic: bool = False) -> Actor:
        return self.actor_of_all([self], deterministic)

    @classmethod
    def actor_of_all(cls, agents: Sequence[Self], deterministic: bool = False) -> Actor:
        network, contexts = agents[0]._network, None
        beliefs = [torch.cat(part) for part in zip(*(a.belief for a in agents), strict=True)]

        @torch.inference_mode()
        def act(observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            nonlocal contexts
            if contexts is None:
                episodes = len(observations) // len(agents)
                belief = Gaussian(*(part.repeat_interleave(episodes, 0) for part in beliefs))
                is_mean = deterministic and agents[0]._scores_mean
                contexts = belief.mean if is_mean else belief.sample(rng)
            actions = network.given(torch.from_numpy(observations), contexts)
            return (actions.mode() if deterministic else actions.sample(rng)).numpy()

        return act

    def repeatable_actor(self) -> Actor:
        return self.policy.actor(deterministic=True)

    def observe(self, episodes: EpisodeBatch) -> None:
        self._observed = [*self._observed, episodes]

    @torch.no_grad()
    def adapt(self) -> None:
        context = Transitions.of(EpisodeBatch.concatenate(*self._observed))
        self.belief = self.encoder(Transitions(*(column[None] for column in context)))
        vars(self).pop("policy", None)  # that of the earlier belief
