"""The agent that adapts by gradient steps."""

import copy
from collections.abc import Callable
from typing import Any, Self

import torch

from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import Phase, TaskSample
from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.parameters import as_leaves
from metarl.policies import Policy
from metarl.sampling.agent import Agent


class GradientAgent(Agent):
    """Keeps the batches that it has stepped on, so that the meta-update can replay the steps."""

    is_on_policy = True

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.policy = learner.policy
        self.parameters = {k: v.detach().clone() for k, v in learner.initial_parameters().items()}
        self.phases: list[Phase] = []
        self._observed: list[EpisodeBatch] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Nothing here is changed in place, so copies can share it all."""
        return copy.copy(self)

    def observe(self, episodes: EpisodeBatch) -> None:
        if not episodes.rewards.isfinite().all():
            raise UsageError("the episodes have a NaN or infinite reward")
        self._observed = [*self._observed, episodes]

    @torch.enable_grad()
    def adapt(self) -> None:
        learner, parameters = self.learner, as_leaves(self.parameters)
        phase, log_probs = learner.phase(parameters, self._batch(), learner.inner_advantages)
        scale = 1.0 if len(self.phases) < learner.trained_steps else self.extra_step_scale
        objective = scale * learner.objective(log_probs, phase)
        stepped = learner.ascend(parameters, objective, phase.episodes.rewards.mean())
        self.parameters = {name: theta.detach() for name, theta in stepped.items()}
        self.policy = learner.policy_with(self.parameters)
        self.phases, self._observed = [*self.phases, phase], []

    @torch.no_grad()
    def sample(self, name: str = "") -> TaskSample:
        """The inner batches, and as the outer one what has been observed since the last step."""
        learner = self.learner
        outer, _ = learner.phase(self.parameters, self._batch(), learner.outer_advantages)
        phases = [*self.phases, outer]
        adapted = learner.predict(self.parameters, phases[0].episodes).distribution
        return TaskSample(name, phases, phases[0].distribution.kl(adapted).mean().item())

    def _batch(self) -> EpisodeBatch:
        if not self._observed:
            raise UsageError("the agent has observed no episodes since its last step")
        return EpisodeBatch.concatenate(*self._observed)


def sample_from(
    learner: Learner, draw: Callable[[Policy, int], EpisodeBatch], steps: int
) -> TaskSample:
    """Adapt on batches that come from `draw(policy, step)`, and not from a task family."""
    agent = GradientAgent(learner)
    for step in range(steps + 1):
        agent.observe(draw(agent.policy, step))
        if step < steps:
            agent.adapt()
    return agent.sample()
