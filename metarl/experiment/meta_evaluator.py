"""Meta-testing: adapt to each goal from scratch, and score the policy at every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from metarl.algos import MAML
from metarl.algos.samples import TaskSample
from metarl.columns import HELD_OUT
from metarl.envs.base import Split, Task, TaskFamily
from metarl.performance import Scores, performance_columns
from metarl.sampling.mapper import TaskFunction, TaskMapper
from metarl.seeding import Seed, generator
from metarl.settings import MetaTestSettings


@dataclass(frozen=True)
class MetaTestResult:
    """`scores[goal][step]`, step 0 being the unadapted policy, and each goal's class name."""

    names: list[str]
    scores: list[list[Scores]]

    @property
    def steps(self) -> int:
        return len(self.scores[0]) - 1

    def returns(self, step: int) -> np.ndarray:
        """Each goal's mean return: (goals,)."""
        return np.array([goal[step].returns.mean() for goal in self.scores])

    def success_rates(self, step: int) -> np.ndarray | None:
        """Each goal's share of successful episodes, (goals,), or None if success is undefined."""
        if all(scores.successes is None for goal in self.scores for scores in goal):
            return None
        successes = [goal[step].successes for goal in self.scores]
        return np.array([0.0 if flags is None else flags.mean() for flags in successes])

    def columns(self) -> dict[str, float]:
        before, after = ([goal[step] for goal in self.scores] for step in (0, -1))
        columns = performance_columns(self.names, before, after)
        return {HELD_OUT + name: value for name, value in columns.items()}


class MetaEvaluator:
    """`settings` are those of `MetaTestSettings`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = MetaTestSettings.from_mapping(settings)

    def is_due(self, iteration: int) -> bool:
        return self.settings.evaluate_every > 0 and iteration % self.settings.evaluate_every == 0

    def draw_tasks(
        self, family: TaskFamily, seed: Seed, goals: int, split: Split = "test"
    ) -> list[Task]:
        return family.evaluation_tasks(split, goals, generator(seed))

    def adaptation_episodes(self, algo: MAML) -> int:
        return self.settings.adaptation_episodes or algo.settings.episodes_per_task

    def task_sampler(self, algo: MAML, steps: int | None = None) -> TaskFunction[TaskSample]:
        """The function that adapts to one task as a test does, at the current parameters."""
        steps = algo.settings.inner_steps if steps is None else steps
        return partial(
            algo.cpu_learner().sample_task,
            episodes=[self.adaptation_episodes(algo)] * steps + [self.settings.test_episodes],
            extra_step_scale=self.settings.extra_step_scale,
        )

    def evaluate(
        self,
        algo: MAML,
        mapper: TaskMapper,
        tasks: Sequence[Task],
        seed: Seed,
        *,
        steps: int | None = None,
        on_result: Callable[[], object] = lambda: None,
    ) -> MetaTestResult:
        """Take `steps` inner steps on each task, by default as many as in training.

        Each step's policy is scored on the episodes that it draws for the next step, and the last
        on `test_episodes` new ones.
        """
        function = partial(_score_task, self.task_sampler(algo, steps), algo.settings.discount)
        scores = mapper.map(function, tasks, seed, on_result)
        return MetaTestResult([task.name for task in tasks], scores)


def _score_task(
    sampler: TaskFunction[TaskSample], discount: float, family: TaskFamily, task: Task, seed: Seed
) -> list[Scores]:
    return [Scores.of(phase.episodes, discount) for phase in sampler(family, task, seed).phases]
