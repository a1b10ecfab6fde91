"""The one loop over a task, for training, tests and videos: act, adapt, and act again."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from metarl.envs.base import Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import UnstableSimulation
from metarl.sampling.agent import Agent
from metarl.sampling.mapper import SideBySide
from metarl.sampling.rollout import rollouts
from metarl.seeding import Seed, generator, seeded_globals


@dataclass(frozen=True)
class Trial:
    """An agent's encounter with one task."""

    name: str  # of the task's class
    batches: list[EpisodeBatch]  # after 0, 1, ... adaptation steps
    agent: Agent  # after the last step

    @property
    def n_steps(self) -> int:
        return sum(batch.n_steps for batch in self.batches)


def run_trials(
    family: TaskFamily,
    tasks: Sequence[Task],
    seeds: Sequence[Seed],
    *,
    agent: Agent,
    episodes: Sequence[int],
    cut_at: int | None = None,
    scoring: str | None = None,
) -> list[Trial]:
    """On each task, draw `episodes[i]` episodes after i adaptation steps, with a copy of `agent`.

    A test passes its `scoring`. With "mode", with `cut_at` or for a sequential agent, a trial
    then keeps other batches than those that the agent adapts on: at each stage, `episodes[-1]`
    whole episodes that all start from the agent as it is, and that it never learns from.
    """
    agents, stages = [copy.deepcopy(agent) for _ in tasks], []
    by_mode = scoring == "mode"
    is_scored_apart = by_mode or (scoring and (cut_at or agent.sequential))

    def draw(key: Seed, actors: Sequence[Agent], **how: Any) -> list[EpisodeBatch]:
        return rollouts(family, tasks, [(*seed, *key) for seed in seeds], actors, **how)

    def experience(step: int, count: int) -> list[EpisodeBatch]:
        parts, left, at_once = [], count, count
        while left:
            size, tries = agents[0].next_draw(left, at_once)
            key = (step, count - left) if agent.sequential else (step,)
            how: dict[str, Any]
            how = {"view": tries, "deterministic": True} if tries else {"cut_at": cut_at}
            try:
                parts.append(draw(key, agents, episodes=size, **how))
            except UnstableSimulation:
                if not tries or size == 1:
                    raise
                at_once = 1  # so that it costs one try alone
                continue
            agent.observe_all(agents, parts[-1])
            left -= size
        return [EpisodeBatch.concatenate(*task) for task in zip(*parts, strict=True)]

    with seeded_globals(generator(seeds[0])):  # for an agent that draws from torch or NumPy
        for step, count in enumerate(episodes):
            is_last = step == len(episodes) - 1
            if is_scored_apart:
                scored = 1 if by_mode and family.deterministic else episodes[-1]
                key, twins = (len(episodes) + step,), list(map(copy.deepcopy, agents))
                stages.append(draw(key, twins, episodes=scored, deterministic=by_mode))
                if not is_last:
                    experience(step, count)
            else:
                stages.append(experience(step, count))
            if not is_last:
                agent.adapt_all(agents)
    each = zip(tasks, agents, *stages, strict=True)
    return [Trial(task.name, batches, adapted) for task, adapted, *batches in each]


def trial_function(agent: Agent, episodes: Sequence[int], **options: Any) -> SideBySide[Trial]:
    """`run_trials` with these arguments, as a function to map over tasks."""
    function = partial(run_trials, agent=agent, episodes=episodes, **options)
    at_once = episodes[-1] if agent.sequential else max(episodes)
    return SideBySide(function, agent.most_side_by_side, at_once)
