"""The points of an adaptation curve: how a test would have ended with fewer episodes a step."""

import copy
import traceback
from collections.abc import Sequence
from typing import Any

from metarl.envs.base import Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import RunError, UsageError
from metarl.sampling.agent import Agent
from metarl.sampling.rollout import NonFiniteActions
from metarl.sampling.trials import Trial, run_trials, score_agents
from metarl.sampling.tries import Tries
from metarl.seeding import Seed, generator, seeded_globals

# The points of a curve that was not asked for. A method with memory has one for each episode.
_SHORT, _SHORT_IN_MEMORY = (1, 2, 5), range(1, 10)


def short_curve(agent: Agent, episodes: Sequence[int]) -> list[int]:
    """A few smaller numbers of episodes, where they need no further episodes to adapt on."""
    in_memory = agent.sequential and not isinstance(agent, Tries)
    counts = _SHORT_IN_MEMORY if in_memory else _SHORT
    return [n for n in counts if n < episodes[0]] if _is_nested(agent, episodes) else []


def curve_point(
    family: TaskFamily,
    tasks: Sequence[Task],
    seeds: Sequence[Seed],
    trials: Sequence[Trial],
    count: int,
    *,
    agent: Agent,
    **test: Any,
) -> Sequence[EpisodeBatch | str]:
    """Each task's scoring episodes after `count` episodes a step, or why there are none.

    `trials` are what `run_trials` gave for the same arguments.
    """
    *steps, scored = test["episodes"]
    if not _is_nested(agent, test["episodes"]):
        test |= {"episodes": [count] * len(steps) + [scored]}
        return [t.batches[-1] for t in run_trials(family, tasks, seeds, agent=agent, **test)]
    twins, done = [copy.deepcopy(agent) for _ in tasks], 0
    with seeded_globals(generator(seeds[0])):
        try:
            while done < count:
                size = twins[0].next_draw(count - done, count).episodes
                agent.observe_all(twins, [t.adapted_on[0].span(done, done + size) for t in trials])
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


def _is_nested(agent: Agent, episodes: Sequence[int]) -> bool:
    """Whether a trial with fewer episodes would draw the first of this one's."""
    return len(episodes) == 2 and not (isinstance(agent, Tries) and agent.tries < episodes[0])


def _is_from_plugin(error: Exception) -> bool:
    modules = (f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(error.__traceback__))
    return any(name.partition(".")[0] not in ("metarl", "torch", "numpy") for name in modules)
