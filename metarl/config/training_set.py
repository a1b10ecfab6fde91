"""`--training-tasks`: a fixed set of tasks, and tests that keep apart from it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any

from metarl.config.building import settings_of
from metarl.config.schema import Config
from metarl.envs.base import Task, TaskFamily
from metarl.envs.repeatability import fingerprints
from metarl.errors import UsageError
from metarl.seeding import Stream, generator

_LEAST_DRAW, _MOST_DRAWS, _PATIENCE = 32, 200, 1024  # the last counts tasks that are nothing new


def plain_draw(family: TaskFamily, seed: int, count: int | None) -> list[Task]:
    """Training tasks that are the same in every iteration, and may repeat."""
    return family.sample_tasks(count, generator((seed, Stream.FIXED_TASKS))) if count else []


def training_set(family: TaskFamily, config: Config, algo: Any) -> list[Task]:
    """Distinct tasks, the same for every method. Only one that needs a set may get repeats.

    Empty without `training_tasks`, and for a method that takes its own from `plain_draw`.
    """
    own = settings_of(algo)
    needs_set = "training_tasks" in own
    if not config.training_tasks or (needs_set and own.get("pearl_revision", 1) == 1):
        return []
    tasks, seen, repeats = plain_draw(family, config.seed, config.training_tasks), set(), []
    for index, key in enumerate(fingerprints(tasks)):
        repeats += [index] * (key in seen)
        seen.add(key)
    rng, misses = generator((config.seed, Stream.FIXED_TASKS, 1)), 0
    while repeats and misses < _PATIENCE + 10 * len(seen):
        drawn = family.sample_tasks(max(len(tasks), _LEAST_DRAW), rng)
        for task, key in zip(drawn, fingerprints(drawn), strict=True):
            misses += 1
            if repeats and key not in seen:
                tasks[repeats.pop()], misses = task, 0
                seen.add(key)
    if repeats and not needs_set:
        raise UsageError(
            f"--training-tasks is {len(tasks)}, but {family.name} draws only {len(seen)} "
            "distinct tasks"
        )
    return tasks


def drawn_apart(draw: Callable[[], list[Task]], trained: Sequence[Task]) -> list[Task]:
    """A draw with none of `trained`, if there are others. A class that has none is left out."""
    tasks, seen = draw(), set(fingerprints(trained))
    if not seen or seen.isdisjoint(fingerprints(tasks)):
        return tasks
    wanted, found = Counter(task.name for task in tasks), defaultdict(list)
    for attempt in range(min(_MOST_DRAWS, 2 + _PATIENCE // len(tasks))):
        drawn = draw() if attempt else tasks
        for task, key in zip(drawn, fingerprints(drawn), strict=True):
            if key not in seen:
                found[task.name].append(task)
        if all(len(found[name]) >= count for name, count in wanted.items()):
            break
    kept = [task for name, count in wanted.items() for task in islice(cycle(found[name]), count)]
    return kept or [task for others in found.values() for task in others][: len(tasks)] or tasks
