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
from metarl.sampling.rollout import rollout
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


def run_trial(
    family: TaskFamily,
    task: Task,
    seed: Seed,
    *,
    agent: Agent,
    episodes: Sequence[int],
    cut_at: int | None = None,
    scoring: str | None = None,
) -> Trial:
    """Draw `episodes[i]` episodes after i adaptation steps, with a copy of `agent`.

    A test passes its `scoring`. With "mode", with `cut_at` or for a sequential agent, the trial
    then keeps other batches than those that the agent adapts on: at each stage, `episodes[-1]`
    whole episodes that all start from the agent as it is, and that it never learns from.
    """
    agent, batches = copy.deepcopy(agent), []
    draw = partial(rollout, family, task, policy=agent)
    by_mode = scoring == "mode"
    is_scored_apart = by_mode or (scoring and (cut_at or agent.sequential))

    def experience(seed: Seed, count: int) -> EpisodeBatch:
        parts, left, at_once = [], count, count
        while left:
            size, tries = agent.next_draw(left, at_once)
            key = (*seed, count - left) if agent.sequential else seed
            how: dict[str, Any]
            how = {"view": tries, "deterministic": True} if tries else {"cut_at": cut_at}
            try:
                parts.append(draw(key, episodes=size, **how))
            except UnstableSimulation:
                if not tries or size == 1:
                    raise
                at_once = 1  # so that it costs one try alone
                continue
            agent.observe(parts[-1])
            left -= size
        return EpisodeBatch.concatenate(*parts) if agent.sequential else parts[0]

    with seeded_globals(generator(seed)):  # for an agent that draws from torch or NumPy
        for step, count in enumerate(episodes):
            is_last = step == len(episodes) - 1
            if is_scored_apart:
                scored = 1 if by_mode and family.deterministic else episodes[-1]
                key, twin = (*seed, len(episodes) + step), copy.deepcopy(agent)
                batches.append(draw(key, policy=twin, episodes=scored, deterministic=by_mode))
                if not is_last:
                    experience((*seed, step), count)
            else:
                batches.append(experience((*seed, step), count))
            if not is_last:
                agent.adapt()
    return Trial(task.name, batches, agent)
