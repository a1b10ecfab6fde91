"""The two interfaces between the library and an environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from metarl.envs.settings import Split
from metarl.errors import UsageError
from metarl.inputs.arguments import RemembersArguments
from metarl.seeding import Seed, generator, joined
from metarl.spec import EnvSpec

SPLITS: tuple[Split, ...] = ("train", "val", "test")
# The threads that a batch may simulate on: more than one where cores outnumber tasks.
BATCH_THREADS = ContextVar("batch_threads", default=1)


@dataclass(frozen=True)
class Task:
    """A small message that fixes one task. Logs group tasks by `name`, the task's class."""

    name: str
    value: Any
    # Of the policy's view: a training task's frame.
    variation: Any = field(default=None, kw_only=True, compare=False, repr=False)


def names_of(tasks: Sequence[Task]) -> str:
    return ", ".join(dict.fromkeys(task.name for task in tasks))


class Step(NamedTuple):
    observations: np.ndarray  # (K, D)
    terminated: np.ndarray  # (K,) bool: the episode reached a terminal state
    truncated: np.ndarray  # (K,) bool: the environment cut it short


class Outcomes(NamedTuple):
    rewards: np.ndarray  # (K, T)
    successes: np.ndarray | None  # (K, T) bool; None where the task defines no success


class BatchedEnv(ABC):
    """K episodes of one task, stepped in lockstep, once.

    The caller enforces the horizon, copies the arrays it is given, and ignores every entry of an
    episode after its end.
    """

    @abstractmethod
    def reset(self) -> np.ndarray:
        """The first observations, (K, D)."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Apply (K, A) unbounded actions, to be clipped here, or (K,) choices from 0."""

    @abstractmethod
    def outcomes(self) -> Outcomes:
        """Rewards and successes of all T steps so far.

        They come last because a policy needs neither, so they can be computed over whole arrays.
        """

    def last_rewards(self) -> np.ndarray:
        """The latest step's (K,) rewards. Only an actor that listens to them makes this run."""
        return self.outcomes().rewards[:, -1]

    def infos(self) -> dict[str, np.ndarray]:
        """For each of the family's `logged_info`, (K,) means over an episode's steps, or NaN."""
        return {}

    def render(self) -> np.ndarray:
        """The first episode's current state as an (H, W, 3) uint8 picture."""
        raise UsageError("this environment cannot be rendered")


class TaskFamily(RemembersArguments, ABC):
    """A distribution of tasks. It is pickled once for each worker, and caches are left behind."""

    name: str  # of the benchmark, and by default of its one task class
    spec: EnvSpec
    engine: str | None = None  # of a family that has several
    seed: int | None = None  # of a family with a fixed set of goals
    reward_version: str | None = None  # of a family that has several
    # The module:Name and the arguments that built it, where those are not its own class's.
    origin: tuple[str, dict[str, Any]] | None = None
    rebuilt_by_name = True  # False if nothing records how it was set up
    revision: int | None = None  # of a benchmark that has changed; stored runs keep theirs
    splits: tuple[Split, ...] = ("train", "test")  # with "val", meta-tests choose a checkpoint
    logged_info: tuple[str, ...] = ()  # the entries of `info` that a batch is to report
    caveats: tuple[str, ...] = ()  # printed with its held-out figures
    deterministic = False  # whether the task and the actions alone decide an episode
    scoring: Literal["sample", "mode"] = "sample"  # the actions that its protocol scores
    # Of tasks side by side, where physics costs so much that more are better given to a worker.
    most_episodes: int | None = None

    @abstractmethod
    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        """Tasks for one training iteration."""

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        """`goals` tasks of each class. Fresh draws serve a family with one class and no split."""
        return self.sample_tasks(goals, rng)

    def split_rng(self, split: Split, seed: Seed) -> np.random.Generator:
        """The generator for `evaluation_tasks`. Where splits are fresh draws, they must differ."""
        return generator(seed if split == "test" else (*seed, 2**16 + SPLITS.index(split)))

    def for_tests(self) -> "TaskFamily":
        """The family that meta-tests use. It shares nothing with this one that episodes change."""
        return self

    @property
    def unwrapped(self) -> "TaskFamily":
        return self

    def task_features(self, task: Task) -> np.ndarray:
        """What the oracle is told of a task, (F,): by default the numbers in its value."""
        if not (numbers := _numbers(task.value)):
            raise UsageError(
                f"the oracle is told the numbers in a task, and {task.value!r} has none: give "
                "tasks as numbers, arrays or dicts of those"
            )
        return np.array(numbers)

    def close(self) -> None:
        """Release what episodes have opened. The family can still be used afterwards."""

    def as_task(self, value: Any) -> Task:
        """The `Task` for a raw value such as a goal. A `Task` passes through."""
        return value if isinstance(value, Task) else Task(self.name, value)

    @abstractmethod
    def start(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> BatchedEnv:
        """New episodes that depend on the arguments alone. They may end this family's last ones."""

    @property
    def is_stacked(self) -> bool:
        """Whether `start_all` takes several tasks."""
        return type(self).start is StackedFamily.start

    def start_all(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> BatchedEnv:
        """`episodes` episodes of each task in one batch, task after task."""
        (task,), (rng,) = tasks, rngs
        return self.start(task, episodes, rng)


class StackedFamily(TaskFamily):
    """A family whose episodes are rows of arrays, so that many tasks run side by side."""

    @abstractmethod
    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        """`episodes` episodes for each of these tasks' values, task after task.

        Each draw from `rng` needs `size=`, with a row for every episode.
        """

    def start(
        self, task: Task, episodes: int, rng: np.random.Generator, *, render: bool = False
    ) -> BatchedEnv:
        return self.start_rows([task.value], episodes, rng)

    def start_all(
        self, tasks: Sequence[Task], episodes: int, rngs: Sequence[np.random.Generator]
    ) -> BatchedEnv:
        if len(tasks) == 1:
            return super().start_all(tasks, episodes, rngs)
        return self.start_rows([task.value for task in tasks], episodes, joined(rngs))


def _numbers(value: Any) -> list[float]:
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        return [number for part in value for number in _numbers(part)]
    array = np.ravel(value)
    return array.astype(float).tolist() if array.dtype.kind in "biuf" else []
