"""What acts and adapts on a task: in a worker, in an evaluation or on a robot."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from torch import Tensor
from torch.overrides import TorchFunctionMode

from metarl.episodes import EpisodeBatch
from metarl.policies import Policy
from metarl.policies.acting import Actor
from metarl.views import View


class Draw(NamedTuple):
    """The next episodes that an agent wants to adapt on."""

    episodes: int
    tries: View | None = None  # makes them whole and deterministic, each through its own variation


class Agent(ABC):
    """Each task gets a deep copy of the agent that its algorithm handed out, and may change it."""

    policy: Policy  # as adapted so far
    # True draws a batch's episodes one after another, and shows each to `observe` as it ends.
    sequential = False
    # Whether it can learn only from actions drawn by `policy`, as collected ones must then be.
    is_on_policy = False
    # A test's factor on the size of the steps beyond those of training, for agents that step.
    extra_step_scale = 1.0
    # The episodes that a test gives it for a step by default, if not `episodes_per_task`.
    adaptation_episodes: int | None = None
    # How many copies, each on its own task, `actor_of_all` can serve with one call a step.
    most_side_by_side = 1

    def actor(self, deterministic: bool = False) -> Actor:
        """What chooses the actions of one rollout. It may keep a state from step to step."""
        return self.policy.actor(deterministic)

    def repeatable_actor(self) -> Actor:
        """One that draws nothing at random, as a try needs."""
        return self.actor(deterministic=True)

    def next_draw(self, left: int, at_once: int) -> Draw:
        """With `left` episodes to go until its next step, a draw of at most `at_once`."""
        return Draw(1 if self.sequential else min(left, at_once))

    @abstractmethod
    def observe(self, episodes: EpisodeBatch) -> None:
        """Take in episodes of the task, which this agent drew as it is now."""

    @abstractmethod
    def adapt(self) -> None:
        """Take one adaptation step, on what has been observed."""

    @classmethod
    def actor_of_all(cls, agents: Sequence[Self], deterministic: bool = False) -> Actor:
        """One actor for copies side by side. Each has an equal share of the rows, in order.

        Each of its draws from `rng` needs `size=`, with as many rows.
        """
        (agent,) = agents
        return agent.actor(deterministic)

    @classmethod
    def observe_all(cls, agents: Sequence[Self], batches: Sequence[EpisodeBatch]) -> None:
        for agent, episodes in zip(agents, batches, strict=True):
            agent.observe(episodes)

    @classmethod
    def adapt_all(cls, agents: Sequence[Self]) -> None:
        for agent in agents:
            agent.adapt()


def copied(agent: Agent) -> Agent:
    """A deep copy. A tensor that it kept from a step loses its graph, as on the way to a worker."""
    with _WithoutGraphs():
        return copy.deepcopy(agent)


class _WithoutGraphs(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone().requires_grad_()
        return func(*args, **kwargs or {})
