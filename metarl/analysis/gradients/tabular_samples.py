"""Enumerated episodes in the form that the training code takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from metarl.algos import MAML
from metarl.algos.gradient.agent import sample_from
from metarl.algos.gradient.samples import Phase, TaskSample
from metarl.analysis.gradients.enumeration import Enumeration
from metarl.analysis.gradients.mdp import TabularMDP
from metarl.episodes import EpisodeBatch
from metarl.policies import Policy
from metarl.policies.distributions import Categorical
from metarl.spec import EnvSpec


class TabularPolicy(Policy):
    """A softmax over the logits of a one-hot state."""

    def __init__(self, mdp: TabularMDP) -> None:
        n_states, n_actions = mdp.logits.shape
        super().__init__(EnvSpec(n_states, n_actions, mdp.horizon, discrete=True))
        self.logits = nn.Parameter(mdp.logits.clone())

    def forward(self, observations: Tensor) -> Categorical:
        return Categorical((observations @ self.logits).log_softmax(-1))


def algorithm_settings(mdp: TabularMDP) -> dict[str, Any]:
    """The settings under which the advantages are plain returns-to-go."""
    return {
        "meta_batch_size": len(mdp.tasks),
        "episodes_per_task": mdp.episodes_per_task,
        "inner_steps": mdp.inner_steps,
        "inner_lr": mdp.inner_lr,
        "normalize_inner_advantages": mdp.normalize_inner_advantages,
        "normalize_outer_advantages": False,
        "discount": 1.0,
        "gae_lambda": 1.0,
        "value_baseline": "none",
    }


def adapt_on(algo: MAML, every: Enumeration, batches: Sequence[Tensor]) -> TaskSample:
    """Adapt as if these episode numbers had been drawn: the inner batches, then the outer one."""

    def draw(policy: Policy, step: int) -> EpisodeBatch:
        chosen = batches[step]
        return EpisodeBatch(
            one_hot(every.states[chosen].flatten(), policy.spec.observation_size).double(),
            every.actions[chosen].flatten(),
            every.rewards[chosen].flatten(),
            torch.full(chosen.shape, every.states.shape[1]),
            torch.zeros(chosen.shape, dtype=torch.bool),
        )

    return sample_from(algo.learner, draw, len(batches) - 1)


def single_episodes(phase: Phase) -> list[Phase]:
    """Each episode as a phase of its own. Its advantages must not depend on the others."""
    episodes, singles = phase.episodes, []
    for steps in torch.arange(episodes.n_steps).split(episodes.lengths.tolist()):
        alone = phase.select(steps)
        episode = replace(
            alone.episodes, lengths=episodes.lengths[:1], terminated=episodes.terminated[:1]
        )
        singles.append(replace(alone, episodes=episode))
    return singles
