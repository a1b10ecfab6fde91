"""The agent that adapts by gradient steps."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch

from metarl.algos.gradient.learner import Learner
from metarl.algos.gradient.samples import Phase, TaskSample
from metarl.algos.gradient.stacks import Stack, stacked, unstacked
from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError
from metarl.parameters import Parameters, as_leaves
from metarl.policies import Policy
from metarl.policies.acting import Actor
from metarl.sampling.agent import Agent


class GradientAgent(Agent):
    """Keeps the batches that it has stepped on, so that the meta-update can replay the steps."""

    is_on_policy = True

    def __init__(self, learner: Learner) -> None:
        self.learner, self.most_side_by_side = learner, learner.stack_limit
        self.parameters = {k: v.detach().clone() for k, v in learner.initial_parameters().items()}
        self.phases: list[Phase] = []
        self._observed: list[EpisodeBatch] = []
        self._policy: Policy | None = learner.policy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Nothing here is changed in place, so copies can share it all."""
        return copy.copy(self)

    @property
    def policy(self) -> Policy:  # type: ignore[override]
        if self._policy is None:
            self._policy = self.learner.policy_with(self.parameters)
        return self._policy

    def observe(self, episodes: EpisodeBatch) -> None:
        if not np.isfinite(episodes.rewards.numpy()).all():
            raise UsageError("the episodes have a NaN or infinite reward")
        self._observed = [*self._observed, episodes]

    def adapt(self) -> None:
        self.adapt_all([self])

    @classmethod
    def actor_of_all(cls, agents: Sequence[Self], deterministic: bool = False) -> Actor:
        if len(agents) == 1 or not agents[0].phases:
            return agents[0].actor(deterministic)
        parameters = stacked([agent.parameters for agent in agents])
        return agents[0].learner.policy.actor(deterministic, parameters)

    @classmethod
    @torch.enable_grad()
    def adapt_all(cls, agents: Sequence[Self]) -> None:
        learner, first = agents[0].learner, agents[0]
        scale = 1.0 if len(first.phases) < learner.trained_steps else first.extra_step_scale
        for members, parameters, batches in cls._stacks(agents):
            stack, log_probs = learner.record(parameters, batches, learner.inner_advantages)
            objective = scale * stack.total(learner.objective, log_probs)
            stepped = unstacked(learner.ascend(parameters, objective, stack.mean_rewards))
            for agent, phase, theta in zip(members, stack.phases, stepped, strict=True):
                agent.parameters, agent._policy = theta, None
                agent.phases, agent._observed = [*agent.phases, phase], []

    @classmethod
    @torch.no_grad()
    def samples(cls, agents: Sequence[Self], names: Iterable[str]) -> list[TaskSample]:
        """The inner batches, and as the outer one what has been observed since the last step."""
        learner, tasks, kls = agents[0].learner, [], []
        for members, parameters, batches in cls._stacks(agents):
            outer = learner.record(parameters, batches, learner.outer_advantages)[0].phases
            tasks += [[*agent.phases, last] for agent, last in zip(members, outer, strict=True)]
            first = Stack([phases[0] for phases in tasks[-len(members) :]])
            adapted = learner.predict(parameters, first).distribution
            kls += first.mean(type(adapted).kl, first.distribution, adapted).tolist()
        return list(map(TaskSample, names, tasks, kls))

    @classmethod
    def _stacks(cls, agents: Sequence[Self]) -> Iterator[tuple[Sequence[Self], Parameters, Any]]:
        """Runs of agents, with their (T, ...) parameters and what each has observed."""
        if not agents[0]._observed:
            raise UsageError("the agent has observed no episodes since its last step")
        batches = [EpisodeBatch.concatenate(*agent._observed) for agent in agents]
        for part in agents[0].learner.chunks([batch.n_steps for batch in batches]):
            parameters = as_leaves(stacked([agent.parameters for agent in agents[part]]))
            yield agents[part], parameters, batches[part]


def sample_from(
    learner: Learner, draw: Callable[[Policy, int], EpisodeBatch], steps: int
) -> TaskSample:
    """Adapt on batches that come from `draw(policy, step)`, and not from a task family."""
    agent = GradientAgent(learner)
    for step in range(steps + 1):
        agent.observe(draw(agent.policy, step))
        if step < steps:
            agent.adapt()
    return GradientAgent.samples([agent], [""])[0]
