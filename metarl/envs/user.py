"""A user's own environment, with `sample_tasks(n)` and `set_task(task)`, as a task family."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.base import BatchedEnv, Split, Task, TaskFamily
from metarl.envs.garage_adapter import GarageAdapter, is_garage_environment
from metarl.envs.inspection import (
    as_factory,
    check_first_step,
    check_interface,
    find_horizon,
    innermost,
    is_factory,
    pickled,
    required_method,
    signature_of,
)
from metarl.envs.lockstep import GymnasiumBatch
from metarl.envs.task_update import SetTaskUpdate
from metarl.errors import UsageError
from metarl.importing import import_path
from metarl.seeding import seeded_globals
from metarl.spec import EnvSpec

# Evaluation finds the task classes by drawing this many tasks, at most this many times.
_SURVEY_SIZE = 256
_SURVEY_ROUNDS = 20


@dataclass(frozen=True)
class _SeededTask(Task):
    """What `set_task` draws at random is part of the task, so every episode must draw the same."""

    seed: int


class GymnasiumFamily(TaskFamily):
    """The tasks of a Gymnasium or garage environment, given as a class, factory or instance.

    An instance is copied and never stepped. `name` cannot tell how it was set up, so
    `rebuilt_by_name` is then False, as it is for a lambda or a local class.
    """

    def __init__(
        self, env: Any, *, name: str | None = None, max_episode_length: int | None = None
    ) -> None:
        self._factory = as_factory(env)
        self._envs: list[Any] = []
        self._source_env: Any = None
        self._render_env: Any = None
        probe = self._build()
        self._class_name = type(innermost(probe)).__name__
        check_interface(probe)
        if innermost(self._task_source()) is innermost(probe):
            raise UsageError(
                f"the factory returns the same {self._class_name} each time, but every episode "
                "needs its own: build a new one in each call, or pass the instance itself"
            )
        importable = is_factory(env) and "<" not in getattr(env, "__qualname__", "<")
        self.name = name or import_path(env if importable else type(innermost(probe)))
        self.rebuilt_by_name = importable or name is not None
        self.spec = EnvSpec(
            observation_size=spaces.flatdim(probe.observation_space),
            action_size=spaces.flatdim(probe.action_space),
            max_episode_length=find_horizon(probe, max_episode_length),
            discrete=isinstance(probe.action_space, spaces.Discrete),
        )
        self._envs.append(probe)
        self._rehearse()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_envs": [], "_source_env": None, "_render_env": None}

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        env = self._task_source()
        _seed_environment(env, rng)
        with seeded_globals(rng):
            values = required_method(env, "sample_tasks")(count)
            if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
                raise UsageError(
                    f"{self._class_name}.sample_tasks({count}) must return a list of tasks, "
                    f"not {type(values).__name__}"
                )
            values = list(values)
        if len(values) != count:
            raise UsageError(
                f"{self._class_name}.sample_tasks({count}) returned {len(values)} tasks: "
                "it must return as many as it is asked for, repeating some if need be"
            )
        seeds = rng.integers(2**63, size=count).tolist()
        return [
            _SeededTask(self._task_name(value), value, seed)
            for value, seed in zip(values, seeds, strict=True)
        ]

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        """`goals` tasks of each named class; a very rare class may come short, or be missed."""
        plain_draw = self.sample_tasks(goals, rng)
        if all(task.name == self._class_name for task in plain_draw):
            return plain_draw
        classes: dict[str, list[Task]] = defaultdict(list)
        for _ in range(_SURVEY_ROUNDS):
            for task in self.sample_tasks(max(_SURVEY_SIZE, goals), rng):
                classes[task.name].append(task)
            if len(classes) > _SURVEY_SIZE // 2:  # the names label single tasks, not classes
                return plain_draw
            if all(len(tasks) >= goals for tasks in classes.values()):
                break
        return [task for name in sorted(classes) for task in classes[name][:goals]]

    def as_task(self, value: Any) -> Task:
        return value if isinstance(value, Task) else Task(self._task_name(value), value)

    def start(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> BatchedEnv:
        return GymnasiumBatch(self._prepare(task, episodes, rng, render=render), rng)

    def _prepare(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> list[Any]:
        """One environment per episode, with the task set."""
        while len(self._envs) < episodes:
            self._envs.append(self._build())
        envs = self._envs[:episodes]
        if render:
            if self._render_env is None:
                self._render_env = self._build(render=True)
            envs[0] = self._render_env
        for index, env in enumerate(envs):
            task_rng = np.random.default_rng(task.seed if isinstance(task, _SeededTask) else 0)
            _seed_environment(env, task_rng)
            with seeded_globals(task_rng):
                # A copy, because an environment may write into the task that it is given.
                envs[index] = SetTaskUpdate(self._build, copy.deepcopy(task.value))(env)
            # Episodes must differ even where reset() ignores its seed.
            _seed_environment(envs[index], rng)
        return envs

    def _build(self, *, render: bool = False) -> Any:
        takes_mode = render and "render_mode" in signature_of(self._factory).parameters
        # Whether a worker had to build an environment must change no later draw.
        with seeded_globals(np.random.default_rng(0)):
            env = self._factory(render_mode="rgb_array") if takes_mode else self._factory()
        if is_garage_environment(env):
            return GarageAdapter(env)
        if render and not takes_mode:
            innermost(env).render_mode = "rgb_array"
        return env

    def _task_source(self) -> Any:
        """An environment that only draws tasks, so that no episode's state can affect them."""
        if self._source_env is None:
            self._source_env = self._build()
        return self._source_env

    def _task_name(self, value: Any) -> str:
        if isinstance(value, str):
            return str(value)
        if isinstance(value, Mapping):
            return str(value.get("name", value.get("task_name", self._class_name)))
        return self._class_name

    def _rehearse(self) -> None:
        """Draw tasks and take one step now, so that a misfit is refused before any sampling."""
        rng = np.random.default_rng(0)
        task = self.sample_tasks(3, rng)[0]
        if task.name != self._class_name:
            self.sample_tasks(_SURVEY_SIZE, rng)
        pickled(task, f"a task of {self._class_name}")
        with seeded_globals(rng):
            check_first_step(self._prepare(task, 1, rng)[0])


def as_family(
    env: Any, *, name: str | None = None, max_episode_length: int | None = None
) -> TaskFamily:
    """A `TaskFamily` as it is, the family that a class or factory builds, or a wrapped `env`."""
    builds_family = isinstance(env, type) and issubclass(env, TaskFamily)
    if builds_family or (is_factory(env) and not isinstance(env, type)):
        with seeded_globals(np.random.default_rng(0)):
            product = as_factory(env)()
        if isinstance(product, TaskFamily):
            env = product
    if not isinstance(env, TaskFamily):
        return GymnasiumFamily(env, name=name, max_episode_length=max_episode_length)
    if name is None and max_episode_length is None:
        return env
    family = copy.copy(env)
    family.name = name or env.name
    if max_episode_length is not None:
        family.spec = replace(env.spec, max_episode_length=max_episode_length)
    if name is not None:
        family.rebuilt_by_name = True
    return family


def _seed_environment(env: Any, rng: np.random.Generator) -> None:
    """Seed `np_random`, and the spaces, whose `sample()` has a generator of its own."""
    env = getattr(env, "unwrapped", env)
    own_seed, observation_seed, action_seed = rng.integers(2**31, size=3).tolist()
    env.np_random = np.random.default_rng(own_seed)
    env.observation_space.seed(observation_seed)
    env.action_space.seed(action_seed)
