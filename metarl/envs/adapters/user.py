"""A user's own environment, with `sample_tasks(n)` and `set_task(task)`, as a task family."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from metarl.envs.adapters.garage_adapter import GarageAdapter, is_garage_environment
from metarl.envs.adapters.inspection import (
    as_factory,
    class_name,
    find_horizon,
    innermost,
    is_factory,
    layers,
    refuse_vector,
    required_method,
    spaces_of,
)
from metarl.envs.adapters.lockstep import GymnasiumBatch
from metarl.envs.adapters.misfits import draw_values, find_misfits, takes_split
from metarl.envs.adapters.randomness import draw_seeds, repeatable_construction, seed_environment
from metarl.envs.adapters.spaces import Misfit, env_spec, flatten, number, shown
from metarl.envs.base import SPLITS, Split, Task, TaskFamily
from metarl.errors import Misfits, UsageError, refusing_exit
from metarl.inputs.arguments import signature_of
from metarl.inputs.importing import import_path
from metarl.seeding import restored_globals, seed_globals, seeded_globals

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

    _envs: list[Any]  # one for each episode of a batch
    _source_env: Any
    _render_env: Any
    _tester: TaskFamily | None

    def __init__(
        self, env: Any, *, name: str | None = None, max_episode_length: int | None = None
    ) -> None:
        self._factory = as_factory(env)
        vars(self).update(_nothing_built())
        self._names_are_classes = True
        probe = self._build()
        self._class_name = class_name(probe)
        self._envs.append(probe)
        try:
            self._rehearse(probe, max_episode_length)
        except BaseException:
            self.close()
            raise
        importable = is_factory(env) and "<" not in getattr(env, "__qualname__", "<")
        self.name = name or import_path(env if importable else type(innermost(probe)))
        self.rebuilt_by_name = importable or name is not None
        self.origin = (self.name, {})
        self.close()  # the rehearsal may have left state behind, in this process alone

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | _nothing_built()

    def for_tests(self) -> TaskFamily:
        if self._tester is None:
            self._tester = copy.copy(self)
        return self._tester

    def close(self) -> None:
        opened: list[Any] = [*self._envs, self._source_env, self._render_env, self._tester]
        vars(self).update(_nothing_built())
        for env in opened:
            if hasattr(env, "close"):
                env.close()

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        return self._draw(count, rng, "train")

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        """`goals` tasks of each named class; a very rare class may come short, or be missed."""
        plain_draw = self._draw(goals, rng, split)
        if all(task.name == self._class_name for task in plain_draw):
            return plain_draw
        classes: dict[str, list[Task]] = defaultdict(list)
        for _ in range(_SURVEY_ROUNDS):
            for task in self._draw(max(_SURVEY_SIZE, goals), rng, split):
                classes[task.name].append(task)
            if len(classes) > _SURVEY_SIZE // 2:
                return plain_draw
            if all(len(tasks) >= goals for tasks in classes.values()):
                break
        return [task for name in sorted(classes) for task in classes[name][:goals]]

    def as_task(self, value: Any) -> Task:
        return value if isinstance(value, Task) else Task(self._task_name(value), value)

    def start(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> GymnasiumBatch:
        while len(self._envs) < episodes:
            self._envs.append(self._build())
        envs = self._envs[:episodes]
        if render:
            if self._render_env is None:
                self._render_env = self._build(render=True)
            envs[0] = self._render_env
        task_rng = np.random.default_rng(task.seed if isinstance(task, _SeededTask) else 0)
        (task_seeds,), global_seed = draw_seeds(task_rng), int(task_rng.integers(2**32))
        with restored_globals():
            for env in envs:
                seed_environment(env, task_seeds)
                seed_globals(global_seed)
                # A copy, because an environment may write into the task that it is given.
                required_method(env, "set_task")(copy.deepcopy(task.value))
        for env, seeds in zip(envs, draw_seeds(rng, episodes), strict=True):
            seed_environment(env, seeds)  # episodes must differ even where reset() ignores its seed
        source = f"{self._class_name} in task {shown(task.value)}"
        return GymnasiumBatch(envs, rng, source, self.logged_info, self._spaces)

    def states(self, task: Task) -> list[dict[str, Any]]:
        """Each layer's attributes after a seeded step, which overwrites what episodes have left."""
        self._envs.append(env := self._build())
        step = np.frombuffer(self._first_step(env, task))
        return [{"first step": step}, *(getattr(layer, "__dict__", {}) for layer in layers(env))]

    def _draw(self, count: int, rng: np.random.Generator, split: Split) -> list[Task]:
        env = self._task_source()
        seed_environment(env, *draw_seeds(rng))
        with seeded_globals(rng), refusing_exit(f"{self._class_name}.sample_tasks"):
            values = draw_values(env, count, split)
        seeds = rng.integers(2**63, size=count).tolist()
        return [
            _SeededTask(self._task_name(value), value, seed)
            for value, seed in zip(values, seeds, strict=True)
        ]

    def _build(self, *, render: bool = False) -> Any:
        takes_mode = render and "render_mode" in signature_of(self._factory).parameters
        env = _construct(
            partial(self._factory, render_mode="rgb_array") if takes_mode else self._factory
        )
        if is_garage_environment(env):
            return GarageAdapter(env)
        if render and not takes_mode:
            getattr(env, "unwrapped", env).render_mode = "rgb_array"
        return env

    def _task_source(self) -> Any:
        """An environment that only draws tasks, so that no episode's state can affect them."""
        if self._source_env is None:
            self._source_env = self._build()
        return self._source_env

    def _task_name(self, value: Any) -> str:
        if self._names_are_classes and isinstance(value, str):
            return str(value)
        if self._names_are_classes and isinstance(value, Mapping):
            return str(value.get("name", value.get("task_name", self._class_name)))
        return self._class_name

    def _rehearse(self, probe: Any, horizon: int | None) -> None:
        """Draw tasks and take one step now, so that a misfit is refused before any sampling."""
        if innermost(self._task_source()) is innermost(probe):
            raise UsageError(
                f"the factory returns the same {self._class_name} each time, but every episode "
                "needs its own: build a new one in each call, or pass the instance itself"
            )
        rng = np.random.default_rng(0)
        if hasattr(probe, "step"):
            seed_environment(probe, *draw_seeds(rng))
        with seeded_globals(rng), refusing_exit(self._class_name):
            if misfits := find_misfits(probe, horizon):
                raise Misfits(misfits)
        horizon = find_horizon(probe, horizon)
        if takes_split(probe):
            self.splits = SPLITS
        self._spaces = copy.deepcopy(spaces_of(probe))  # a later task may write into them
        self.spec = env_spec(*self._spaces, horizon)
        task = self.sample_tasks(3, rng)[0]
        self._envs += [self._build(), self._build()]
        first, second = (self._first_step(env, task) for env in self._envs[1:])
        self.copies_agree = first == second
        if task.name != self._class_name:
            names = {task.name for task in self.sample_tasks(_SURVEY_SIZE, rng)}
            self._names_are_classes = len(names) <= _SURVEY_SIZE // 2  # or they label single tasks

    def _first_step(self, env: Any, task: Task) -> bytes:
        """Its observation and reward, with every seed fixed."""
        rng = np.random.default_rng(0)
        seed_environment(env, *draw_seeds(rng))
        with seeded_globals(rng), refusing_exit(self._class_name):
            required_method(env, "set_task")(copy.deepcopy(task.value))
            env.reset(seed=0)
            env.action_space.seed(0)  # the task or the reset may have built it anew
            observation, reward, *_ = env.step(env.action_space.sample())
        with suppress(Misfit):  # training names it
            return np.append(flatten(env.observation_space, observation), number(reward)).tobytes()
        return b""


def as_family(
    env: Any, *, name: str | None = None, max_episode_length: int | None = None
) -> TaskFamily:
    """A `TaskFamily` as it is, the family that a class or factory builds, or a wrapped `env`."""
    kind = getattr(env, "func", env)  # under a partial
    if is_factory(env) and (not isinstance(kind, type) or issubclass(kind, TaskFamily)):
        product = _construct(as_factory(env))
        if isinstance(product, TaskFamily):
            env = product
        elif hasattr(product, "close"):
            product.close()
    if not isinstance(env, TaskFamily):
        return GymnasiumFamily(env, name=name, max_episode_length=max_episode_length)
    env = _assignable(env)
    if name is None and max_episode_length is None:
        return env
    family = copy.copy(env)
    if max_episode_length is not None:
        family.spec = replace(env.spec, max_episode_length=max_episode_length)
    if name is not None:
        family.name, family.origin, family.rebuilt_by_name = name, (name, {}), True
    return family


def _assignable(family: TaskFamily) -> TaskFamily:
    """A run sets its family's horizon, view and name, which a read-only property would refuse."""
    kind, members = type(family), {"spec", "name"}
    fixed = {k: getattr(family, k) for k in members if isinstance(getattr(kind, k, 0), property)}
    if fixed:
        names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
        family = copy.copy(family)
        family.__class__ = type(kind.__name__, (kind,), names | dict.fromkeys(fixed))
        vars(family).update(fixed)
    return family


def _construct(factory: Callable[[], Any]) -> Any:
    # Whether a worker had to build an environment must change no later draw.
    with repeatable_construction(), refusing_exit("the environment's constructor"):
        env = factory()
    try:
        refuse_vector(env)
    except UsageError:
        env.close()  # it may have started processes
        raise
    return env


def _nothing_built() -> dict[str, Any]:
    return {"_envs": [], "_source_env": None, "_render_env": None, "_tester": None}
