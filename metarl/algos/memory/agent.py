"""The agent that adapts by remembering."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import torch

from metarl.episodes import EpisodeBatch
from metarl.policies.acting import Actor
from metarl.policies.memory import Memory, MemoryActor, MemoryPolicy
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import MOST_TASKS


class MemoryAgent(Agent):
    """One trial, or with `sequential` off one for each episode of a batch, as in training."""

    policy: MemoryPolicy
    most_side_by_side = MOST_TASKS

    def __init__(self, policy: MemoryPolicy, sequential: bool = True) -> None:
        self.policy, self.sequential = policy, sequential
        self._unread: list[EpisodeBatch] = []

    @property
    def memory(self) -> Memory:
        return self.policy.memory or self.policy.blank()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)  # nothing is changed in place

    def actor(self, deterministic: bool = False) -> Actor:
        return MemoryActor(self.policy, self.memory, deterministic)

    def observe(self, episodes: EpisodeBatch) -> None:
        self.observe_all([self], [episodes])

    def adapt(self) -> None:
        self.adapt_all([self])

    @classmethod
    def actor_of_all(cls, agents: Sequence[Self], deterministic: bool = False) -> Actor:
        if len(agents) == 1:
            return agents[0].actor(deterministic)
        return MemoryActor(agents[0].policy, cls._joined(agents), deterministic)

    @classmethod
    def observe_all(cls, agents: Sequence[Self], batches: Sequence[EpisodeBatch]) -> None:
        for agent, episodes in zip(agents, batches, strict=True):
            agent._unread = agent._unread + (episodes.split() if agent.sequential else [episodes])
        if agents[0].sequential:  # in training it can wait, and the last batch is never needed
            cls.adapt_all(agents)

    @classmethod
    def adapt_all(cls, agents: Sequence[Self]) -> None:
        for batches in zip(*(agent._unread for agent in agents), strict=True):
            episodes, memory = steps_of(batches), cls._joined(agents)
            share = len(episodes.lengths) // len(memory.state)
            memory = Memory(*(x.repeat_interleave(share, 0) for x in memory))
            parts = (x.chunk(len(agents)) for x in agents[0].policy.recall(memory, episodes))
            for agent, *own in zip(agents, *parts, strict=True):
                agent.policy, agent._unread = agent.policy.changed(memory=Memory(*own)), []

    @staticmethod
    def _joined(agents: Sequence["MemoryAgent"]) -> Memory:
        return Memory(*map(torch.cat, zip(*(agent.memory for agent in agents), strict=True)))


def steps_of(batches: Sequence[EpisodeBatch]) -> EpisodeBatch:
    """The batches as one, without what they log, which may differ between tasks."""
    names = ("observations", "actions", "rewards", "lengths", "terminated")
    columns: list[Any] = [torch.cat([getattr(batch, n) for batch in batches]) for n in names]
    return EpisodeBatch(*columns)
