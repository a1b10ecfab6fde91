"""A family whose observations tell the task. Only the oracle is given one."""

from dataclasses import replace
from typing import Any

import numpy as np

from metarl.envs.base import BatchedEnv, Outcomes, Split, Step, Task, TaskFamily
from metarl.errors import UsageError
from metarl.seeding import Seed, generator

CAVEAT = "Oracle: the policy is told its task, so this is a ceiling and no meta-RL result."


class RevealedTasks(TaskFamily):
    """`family`, with its `task_features` after each flat observation."""

    def __init__(self, family: TaskFamily) -> None:
        self._family = family
        self._size = len(family.task_features(family.sample_tasks(1, generator((0,)))[0]))
        self.name, source, view = family.name, family.spec.source, family.spec.view
        size = source.observation_size + self._size
        self.spec = replace(source, observation_size=size, flatten=None, layout=None)
        if view:
            self.spec = self.spec.through(type(view), **view.arguments)
        self.splits, self.caveats = family.splits, (CAVEAT, *family.caveats)
        self.deterministic, self.scoring = family.deterministic, family.scoring
        self.seed = family.seed

    @property
    def unwrapped(self) -> TaskFamily:
        return self._family

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        return self._family.sample_tasks(count, rng)

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        return self._family.evaluation_tasks(split, goals, rng)

    def split_rng(self, split: Split, seed: Seed) -> np.random.Generator:
        return self._family.split_rng(split, seed)

    def for_tests(self) -> TaskFamily:
        tester = self._family.for_tests()
        if tester is self._family:
            return self
        twin = object.__new__(RevealedTasks)
        vars(twin).update(vars(self), _family=tester)
        return twin

    def close(self) -> None:
        self._family.close()

    def as_task(self, value: Any) -> Task:
        return self._family.as_task(value)

    def start(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> BatchedEnv:
        features = self._family.task_features(task)
        if len(features) != self._size:
            raise UsageError(
                f"the oracle needs as many numbers for every task of {self.name}, and got "
                f"{self._size} and {len(features)}"
            )
        env = self._family.start(task, episodes, rng, render=render)
        return _RevealedBatch(env, np.tile(features, (episodes, 1)))


class _RevealedBatch(BatchedEnv):
    def __init__(self, env: BatchedEnv, features: np.ndarray) -> None:
        self._env, self._features = env, features

    def reset(self) -> np.ndarray:
        return np.hstack([self._env.reset(), self._features])

    def step(self, actions: np.ndarray) -> Step:
        step = self._env.step(actions)
        return step._replace(observations=np.hstack([step.observations, self._features]))

    def last_rewards(self) -> np.ndarray:
        return self._env.last_rewards()

    def outcomes(self) -> Outcomes:
        return self._env.outcomes()

    def infos(self) -> dict[str, np.ndarray]:
        return self._env.infos()

    def render(self) -> np.ndarray:
        return self._env.render()
