"""The one loop over a task, for training, tests and videos: act, adapt, and act again."""

import copy
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from metarl.envs.base import Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import RunError, UnstableSimulation, UsageError
from metarl.sampling.agent import Agent, copied
from metarl.sampling.mapper import SideBySide
from metarl.sampling.rollout import NonFiniteActions, rollouts
from metarl.sampling.tries import Tries
from metarl.seeding import Seed, generator, seeded_globals


@dataclass(frozen=True)
class Trial:
    """An agent's encounter with one task."""

    name: str  # of the task's class
    batches: list[EpisodeBatch]  # after 0, 1, ... adaptation steps
    agent: Agent  # after the last step
    # The episodes that score it, or why there are none, had each step only had so many episodes.
    curve: dict[int, EpisodeBatch | str] = field(default_factory=dict, kw_only=True)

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
    curve: Sequence[int] = (),
) -> list[Trial]:
    """On each task, draw `episodes[i]` episodes after i adaptation steps, with a copy of `agent`.

    A test passes its `scoring`. With "mode", with `cut_at` or for a sequential agent, a trial
    then keeps other batches than those that the agent adapts on: at each stage, `episodes[-1]`
    whole episodes that all start from the agent as it is, and that it never learns from.
    It may also pass the rising numbers of episodes of a `curve`, which change nothing else.
    """
    agents, stages = [copy.deepcopy(agent) for _ in tasks], []
    test: dict[str, Any] = {"episodes": episodes, "cut_at": cut_at, "scoring": scoring}
    drawn: list[EpisodeBatch] = []  # to adapt on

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

    def shorter_trials(count: int) -> Sequence[EpisodeBatch | str]:
        if not is_nested(agent, episodes):
            sizes: dict[str, Any] = {"episodes": [count] * (len(episodes) - 1) + [episodes[-1]]}
            trials = run_trials(family, tasks, seeds, agent=agent, **test | sizes)
            return [trial.batches[-1] for trial in trials]
        twins, done = [copy.deepcopy(agent) for _ in tasks], 0
        try:
            while done < count:
                size = twins[0].next_draw(count - done, count).episodes
                agent.observe_all(twins, [_span(batch, done, done + size) for batch in drawn])
                done += size
            agent.adapt_all(twins)
        except Exception as error:  # a method may need more episodes, and its test must stand
            if not (isinstance(error, UsageError | RunError) or _is_from_plugin(error)):
                raise
            return [f"{type(error).__name__}: {error}"] * len(tasks)
        try:
            return score_agents(family, tasks, seeds, twins, **test)
        except NonFiniteActions as error:  # such as from the variance of one episode
            return [str(error)] * len(tasks)

    curves: list[dict[int, EpisodeBatch | str]] = [{} for _ in tasks]
    with seeded_globals(generator(seeds[0])):  # for an agent that draws from torch or NumPy
        for step, count in enumerate(episodes):
            is_last = step == len(episodes) - 1
            if _is_scored_apart(agent, cut_at, scoring):
                stages.append(score_agents(family, tasks, seeds, agents, step=step, **test))
                drawn = drawn if is_last else experience(step, count)
            else:
                stages.append(experience(step, count))
                drawn = drawn if is_last else stages[-1]
            if not is_last:
                agent.adapt_all(agents)
        for count in curve:
            for own, point in zip(curves, shorter_trials(count), strict=True):
                own[count] = point
    each = zip(tasks, agents, curves, *stages, strict=True)
    return [Trial(task.name, batches, last, curve=own) for task, last, own, *batches in each]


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


def is_nested(agent: Agent, episodes: Sequence[int]) -> bool:
    """Whether a trial with fewer episodes would draw the first of this one's."""
    return len(episodes) == 2 and not (isinstance(agent, Tries) and agent.tries < episodes[0])


def _is_scored_apart(agent: Agent, cut_at: int | None, scoring: str | None) -> bool:
    return scoring == "mode" or bool(scoring and (cut_at or agent.sequential))


def _is_from_plugin(error: Exception) -> bool:
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__))
    return any(name.partition(".")[0] not in ("metarl", "torch", "numpy") for name in modules)


def _span(batch: EpisodeBatch, start: int, stop: int) -> EpisodeBatch:
    """Episodes `start` to `stop`."""
    steps = slice(int(batch.lengths[:start].sum()), int(batch.lengths[:stop].sum()))

    def part(values: Tensor | None) -> Any:
        return None if values is None else values[start:stop]

    per_step: list[Any] = [x[steps] for x in (batch.observations, batch.actions, batch.rewards)]
    per_episode = (batch.lengths, batch.terminated, batch.successes, None, batch.final_observations)
    return EpisodeBatch(*per_step, *map(part, per_episode))


def trial_function(agent: Agent, episodes: Sequence[int], **options: Any) -> SideBySide[Trial]:
    """`run_trials` with these arguments, as a function to map over tasks."""
    function = partial(run_trials, agent=agent, episodes=episodes, **options)
    at_once = episodes[-1] if agent.sequential else max(episodes)
    return SideBySide(function, agent.most_side_by_side, at_once)
