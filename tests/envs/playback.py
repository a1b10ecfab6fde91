"""Plays fixed actions through a task family."""

from typing import NamedTuple

import numpy as np

from metarl.seeding import seeded_globals


class Playback(NamedTuple):
    observations: np.ndarray  # (K, T + 1, D)
    terminated: np.ndarray  # (K, T)
    truncated: np.ndarray  # (K, T)
    rewards: np.ndarray  # (K, T)
    successes: np.ndarray | None  # (K, T)


def play(family, task, actions, seed=0):
    """`actions` is (K, T, A), or (K, T) if discrete. `task` may be a raw value."""
    actions = np.asarray(actions, dtype=int if family.spec.discrete else np.float32)
    rng = np.random.default_rng(seed)
    with seeded_globals(rng):
        batch = family.start(family.as_task(task), len(actions), rng)
        first = batch.reset().copy()
        steps = [[part.copy() for part in batch.step(step)] for step in actions.swapaxes(0, 1)]
    observations, terminated, truncated = (np.stack(part, 1) for part in zip(*steps, strict=True))
    observations = np.concatenate([first[:, None], observations], axis=1)
    return Playback(observations, terminated, truncated, *batch.outcomes())
