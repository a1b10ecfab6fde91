"""The control that tells identifying a task from getting better at all of them."""

from collections.abc import Sequence

import numpy as np

from metarl.envs.base import Task
from metarl.envs.repeatability import fingerprints
from metarl.evaluation.task_values import parameters, plain

MOST_TASKS = 256  # each one's adapted agent is kept until another task has scored it


def wrong_tasks(tasks: Sequence[Task]) -> dict[int, int]:
    """For each task's index, that of another task to adapt on. Empty if all tasks are equal.

    Sorted by class and value, each task takes the one half-way round, and so no near neighbour.
    Unless most tasks are equal, each is taken once: the control then scores the very same agents.
    """
    slots = np.linspace(0, len(tasks) - 1, min(len(tasks), MOST_TASKS)).round().astype(int).tolist()
    keys = {
        slot: (tasks[slot].name, [*parameters(plain(tasks[slot].value))], fingerprint)
        for slot, fingerprint in zip(slots, fingerprints([tasks[s] for s in slots]), strict=True)
    }
    ring, pairs = sorted(slots, key=keys.__getitem__), {}
    for place, slot in enumerate(ring):
        start = (place + len(ring) // 2) % len(ring)
        other = next((s for s in ring[start:] + ring[:start] if keys[s] != keys[slot]), None)
        if other is not None:
            pairs[slot] = other
    return dict(sorted(pairs.items()))
