"""The one loop over a task, for training, tests and videos: act, adapt, and act again."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from metarl.envs.base import Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import UnstableSimulation
from metarl.sampling.agent import Agent, copied
from metarl.sampling.mapper import SideBySide
from metarl.sampling.rollout import rollouts
from metarl.seeding import Seed, generator, seeded_globals


@dataclass(frozen=True)
class Trial:
    """An agent's encounter with one task."""

    name: str  # of the task's class
    batches: list[EpisodeBatch]  # after 0, 1, ... adaptation steps
    agent: Agent  # after the last step
    # Each step's episodes. In training they are all but the last of `batches`.
    adapted_on: list[EpisodeBatch] = field(default_factory=list, kw_only=True)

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
    agents, stages, lessons = [copy.deepcopy(agent) for _ in tasks], [], []
    test: dict[str, Any] = {"episodes": episodes, "cut_at": cut_at, "scoring": scoring}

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
            is_apart = _is_scored_apart(agent, cut_at, scoring)
            if is_apart:
                stages.append(score_agents(family, tasks, seeds, agents, step=step, **test))
            else:
                stages.append(experience(step, count))
            if step < len(episodes) - 1:
                lessons.append(experience(step, count) if is_apart else stages[-1])
                agent.adapt_all(agents)
    return [
        Trial(task.name, [s[i] for s in stages], agents[i], adapted_on=[s[i] for s in lessons])
        for i, task in enumerate(tasks)
    ]


def score_agents(
    family: TaskFamily,
    tasks: Sequence[Task],
    seeds: Sequence[Seed],
    agents: Sequence[Agent],
    *,
    episodes: Sequence[int],
    cut_at: int | None,
    scoring: str | None,
    step: int | None = None,
) -> list[EpisodeBatch]:
    """The episodes that score a test's last stage, or that of `step`, with any agents in its place.

    They share its seeds, so that differences from it are paired.
    """
    step, by_mode = len(episodes) - 1 if step is None else step, scoring == "mode"
    phase = step + len(episodes) * _is_scored_apart(agents[0], cut_at, scoring)
    keys, twins = [(*seed, phase) for seed in seeds], list(map(copied, agents))
    count = 1 if by_mode and family.deterministic else episodes[-1]
    return rollouts(family, tasks, keys, twins, episodes=count, deterministic=by_mode)


def _is_scored_apart(agent: Agent, cut_at: int | None, scoring: str | None) -> bool:
    return scoring == "mode" or bool(scoring and (cut_at or agent.sequential))


def trial_function(agent: Agent, episodes: Sequence[int], **options: Any) -> SideBySide[Trial]:
    """`run_trials` with these arguments, as a function to map over tasks."""
    function = partial(run_trials, agent=agent, episodes=episodes, **options)
    at_once = episodes[-1] if agent.sequential else max(episodes)
    return SideBySide(function, agent.most_side_by_side, at_once)
