"""Trying out a family: does a seed repeat, does a task stay fixed, and do draws differ?"""

import copy
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle
import numpy as np

from metarl.envs.base import BatchedEnv, Task, TaskFamily
from metarl.inputs.pickling import pickled
from metarl.seeding import generator, seeded_globals
from metarl.spec import EnvSpec

_DRAW = 32


def frozen_draw(family: TaskFamily) -> int:
    """How many different tasks a draw holds if no seed changes it, and otherwise 0."""
    draws = [fingerprints(family.sample_tasks(_DRAW, generator((seed,)))) for seed in range(3)]
    tests = fingerprints(family.for_tests().evaluation_tasks("test", 1, generator((0,))))
    is_frozen = draws[0] == draws[1] == draws[2] and set(tests) & set(draws[0])
    return len(set(draws[0])) if is_frozen else 0


def unrepeatable(family: TaskFamily) -> Iterator[str]:
    """What goes wrong when a worker's copy of the family runs the same tasks."""
    name, twin = family.name.rpartition(":")[2], pickle.loads(cloudpickle.dumps(family))
    try:
        task, other = family.sample_tasks(2, generator((0,)))
        if fingerprints([task, other]) != fingerprints(twin.sample_tasks(2, generator((0,)))):
            yield f"{name}.sample_tasks draws from a source that a seed cannot reach"
        first = play(family, task)
        if not same(first, play(twin, task)):
            yield (
                f"two copies of {name} differ in task {task.name!r} for one seed and the same "
                "actions, so episodes may not share a goal: draw from self.np_random alone"
            )
            return
        play(family, other)
        if not same(first, play(family, task)):
            yield (
                f"{name} keeps state from earlier episodes, so task {task.name!r} does not repeat, "
                "and results depend on --workers"
            )
    finally:
        twin.close()
        family.close()


def distinct(tasks: list[Task]) -> list[Task]:
    return list(dict(zip(fingerprints(tasks), tasks, strict=True)).values())


@contextmanager
def begun(family: TaskFamily, task: Task, episodes: int, seed: int = 0) -> Iterator[Any]:
    """A batch that has been reset, and its first observations."""
    rng = generator((seed,))
    with seeded_globals(rng):
        batch = family.start(task, episodes, rng)
        yield batch, np.array(batch.reset())


def play(family: TaskFamily, task: Task, seed: int = 0) -> list[Any]:
    """All that two episodes of random actions show, with their rewards last."""
    with begun(family, task, 2, seed) as (batch, first):
        return [first, *play_on(batch, family.spec, seed)]


def play_on(batch: BatchedEnv, spec: EnvSpec, seed: int = 0) -> list[Any]:
    rng = generator((seed, 1))
    record: list[Any] = []
    for _ in range(spec.max_episode_length):
        step = batch.step(_random_actions(spec, rng))
        record += map(np.array, step)
        if (step.terminated | step.truncated).any():
            break
    rewards, successes = batch.outcomes()
    return [*record, False if successes is None else successes, rewards]


def _random_actions(spec: EnvSpec, rng: np.random.Generator) -> np.ndarray:
    if spec.action_parts:
        return rng.integers(spec.action_parts, size=(2, len(spec.action_parts)))
    if spec.discrete:
        return rng.integers(spec.action_size, size=2)
    actions = rng.standard_normal((2, spec.action_size), dtype=np.float32)
    if spec.action_bounds:
        low, high = np.array(spec.action_bounds)
        bounded = np.isfinite(high - low)
        actions[:, bounded] = rng.uniform(low[bounded], high[bounded], (2, bounded.sum()))
    return actions


def fingerprints(tasks: Sequence[Task]) -> list[bytes]:
    """Equal for equal tasks."""
    return [pickled((task.name, copy.deepcopy(task.value)), "a task") for task in tasks]


def same(first: list[Any], second: list[Any]) -> bool:
    pairs = zip(first, second, strict=False)
    return len(first) == len(second) and all(np.array_equal(*p, equal_nan=True) for p in pairs)
