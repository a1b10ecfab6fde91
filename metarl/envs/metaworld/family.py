"""A Meta-World benchmark as a task family."""

import socket
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from metarl.envs.base import SPLITS, BatchedEnv, Split, Task, TaskFamily
from metarl.envs.metaworld.benchmarks import (
    MULTITASK,
    NEW_CLASS_SUITES,
    Classes,
    benchmark_classes,
    benchmark_goals,
    caveats,
    check_benchmark,
    check_seed,
)
from metarl.envs.metaworld.hand_view import HandView
from metarl.envs.metaworld.tasks import HORIZON, VERSION_SUFFIX, VisibleTask, from_stock_task
from metarl.errors import RunError, UsageError, unknown_choice
from metarl.seeding import Seed, generator
from metarl.spec import EnvSpec

if TYPE_CHECKING:
    from metarl.envs.metaworld.batched import BatchedEngine
    from metarl.envs.metaworld.stock import StockEngine

ENGINES = ("batched", "stock")
REWARD_VERSIONS = ("v1", "v2")

# What the batched engine and our goals are tested against.
MATCHED = {"metaworld": "3.1.2", "mujoco": "3.3.0", "reward version": "v2"}


class MetaWorldFamily(TaskFamily):
    """`ml10`, `mt50`, `ml1-<class>` or another benchmark, with Meta-World's goals for `seed`.

    `train`, `val` and `test` replace a split's classes. `engine` is "batched" or "stock". The
    attribute of that name is the one in use: "stock" wherever the batched engine has not been
    matched to what is installed.
    """

    deterministic = True
    scoring = "mode"
    reward_version: str
    seed: int

    def __init__(
        self,
        benchmark: str,
        *,
        seed: int = 1,
        engine: str = "batched",
        max_episode_length: int = HORIZON,
        reward_version: str = "v2",
        train: str | Sequence[str] | None = None,
        val: str | Sequence[str] | None = None,
        test: str | Sequence[str] | None = None,
    ) -> None:
        check_benchmark(benchmark)
        check_seed(seed)
        if engine not in ENGINES:
            raise unknown_choice("engine", engine, ENGINES)
        if reward_version not in REWARD_VERSIONS:
            raise unknown_choice("reward version", reward_version, REWARD_VERSIONS)
        if not 1 <= max_episode_length <= HORIZON:
            raise UsageError(
                f"max_episode_length must be from 1 to {HORIZON}, Meta-World's horizon, "
                f"not {max_episode_length}"
            )
        self.name = benchmark
        self.seed = seed
        self.reward_version = reward_version
        self.engine = _usable_engine(engine, reward_version)
        self.spec = EnvSpec(39, 4, max_episode_length)
        if benchmark in NEW_CLASS_SUITES:
            self.spec = self.spec.through(HandView)
        self.revision = 2 if benchmark == "ml10" else None
        self.shows_goals = benchmark in MULTITASK
        self._benchmark, self._chosen = benchmark, {"train": train, "val": val, "test": test}
        self._tasks: dict[int, dict[Split, list[list[Task]]]] = {}  # by revision
        classes = benchmark_classes(benchmark, 2, **self._chosen)
        self.splits = tuple(s for s in classes if s != "val" or val is not None)
        self.caveats = caveats(benchmark, classes)

    def tasks(self, split: Split) -> list[Task]:
        """Every task of a split, in Meta-World's order."""
        return [task for tasks in self._classes(split) for task in tasks]

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        """Training tasks, spread evenly over the classes. Goals repeat only once all are used."""
        classes = self._classes("train")
        shares = np.bincount(
            np.resize(rng.permutation(len(classes)), count), minlength=len(classes)
        )
        drawn = [
            tasks[goal]
            for tasks, share in zip(classes, shares, strict=True)
            for goal in np.resize(rng.permutation(len(tasks)), share)
        ]
        view = self.spec.view
        return [replace(task, variation=view and view.training_variation(rng)) for task in drawn]

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        """`goals` distinct goals of each class of `split`."""
        classes = self._classes(split)
        available = min(map(len, classes))
        if not 1 <= goals <= available:
            raise UsageError(
                f"{self.name} has {available} {split} goals for each class: "
                f"ask for 1 to {available}, not {goals}"
            )
        return [tasks[goal] for tasks in classes for goal in rng.permutation(len(tasks))[:goals]]

    def split_rng(self, split: Split, seed: Seed) -> np.random.Generator:
        """The splits have goals of their own."""
        return generator(seed)

    def as_task(self, value: Any) -> Task:
        """One of `tasks(split)`, or a task of Meta-World's own."""
        if isinstance(value, Task):
            return value
        if not hasattr(value, "env_name"):
            raise UsageError(
                f"a {self.name} task comes from tasks(split) or from metaworld, not {value!r}"
            )
        return from_stock_task(value)

    def start(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> BatchedEnv:
        if isinstance(task, VisibleTask) != self.shows_goals:
            kinds = ("hides", "shows") if self.shows_goals else ("shows", "hides")
            raise UsageError(
                f"this {task.name} task {kinds[0]} its goal, in the last three observations, and "
                f"{self.name} {kinds[1]} goals: only mt10 and mt50 show them"
            )
        return self._start(task, episodes, rng, render)

    def task_features(self, task: Task) -> np.ndarray:
        """The goal's position, and which of the training classes the task belongs to, if any."""
        shown = self._start(VisibleTask(task.name, task.value), 1, generator((0,)), render=False)
        names = [tasks[0].name for tasks in self._classes("train")]
        return np.append(shown.reset()[0, -3:], [name == task.name for name in names])

    def _start(
        self, task: Task, episodes: int, rng: np.random.Generator, render: bool
    ) -> BatchedEnv:
        if render or self.engine == "stock":
            return self._stock_engine.start(task, episodes, rng, self.logged_info)
        return self._batched_engine.start(task, episodes)

    def close(self) -> None:
        if engine := vars(self).pop("_stock_engine", None):
            engine.close()

    def __getstate__(self) -> dict[str, Any]:
        engines = ("_batched_engine", "_stock_engine")
        return {name: value for name, value in vars(self).items() if name not in engines}

    def _classes(self, split: Split) -> list[list[Task]]:
        if split not in SPLITS:
            raise unknown_choice("split", split, SPLITS)
        if (revision := self.revision or 2) not in self._tasks:
            classes = benchmark_classes(self._benchmark, revision, **self._chosen)
            self._tasks[revision] = _tasks_by_class(self._benchmark, self.seed, classes)
        return self._tasks[revision][split]

    # The engines are imported late: a driver that only hands out tasks needs no MuJoCo.
    @cached_property
    def _batched_engine(self) -> "BatchedEngine":
        if unmatched := _unmatched(self.reward_version):  # on another machine than the driver's
            raise RunError(
                f"the batched engine cannot run on {socket.gethostname()}, which has {unmatched}: "
                "install the same versions on every node"
            )
        from metarl.envs.metaworld.batched import BatchedEngine

        return BatchedEngine()

    @cached_property
    def _stock_engine(self) -> "StockEngine":
        from metarl.envs.metaworld.stock import StockEngine

        return StockEngine(self.reward_version)


def _unmatched(reward_version: str) -> str:
    found = {
        "metaworld": version("metaworld"),
        "mujoco": version("mujoco"),
        "reward version": reward_version,
    }
    return " and ".join(f"{k} {found[k]} (only {v})" for k, v in MATCHED.items() if found[k] != v)


def _usable_engine(engine: str, reward_version: str) -> str:
    if engine == "batched" and (unmatched := _unmatched(reward_version)):
        warnings.warn(
            "using the slower stock engine, because the batched engine has not been matched to "
            + unmatched,
            stacklevel=3,
        )
        return "stock"
    return engine


def _tasks_by_class(benchmark: str, seed: int, classes: Classes) -> dict[Split, list[list[Task]]]:
    kind = VisibleTask if benchmark in MULTITASK else Task
    tasks: dict[Split, list[list[Task]]] = {
        split: [
            [kind(name + VERSION_SUFFIX, goal) for goal in goals] for name, goals in drawn.items()
        ]
        for split, drawn in benchmark_goals(benchmark, seed, classes).items()
    }
    is_usual = all(classes[s] == benchmark_classes(benchmark)[s] for s in SPLITS if s != "val")
    if version("metaworld") != MATCHED["metaworld"] and is_usual:
        # Another release may draw other goals, so it has to draw them itself.
        from metarl.envs.metaworld.stock import stock_tasks

        for split, drawn in stock_tasks(benchmark, seed).items():
            tasks[split] = [list(group) for _, group in groupby(drawn, key=lambda task: task.name)]
    return tasks
