"""Five small Gymnasium environments: discrete and continuous, dense and sparse."""

from itertools import permutations
from typing import Any

import gymnasium as gym
import numpy as np

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class _Hidden(gym.Env):
    """An environment whose `state` is its observation, and starts at `start`."""

    start: Any

    def set_task(self, task: Any) -> None:
        self.task = task

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.start
        return self.state, {}

    def spread(self, count: int, size: int) -> np.ndarray:
        """(count, size) in [-1, 1], one in each stratum, so that batches differ little."""
        strata = self.np_random.permuted(np.tile(np.arange(count), (size, 1)), axis=1).T
        return 2 * (strata + self.np_random.random((count, size))) / count - 1


class Line(_Hidden):
    """The manual's example. Discrete, dense, and the goal differs: either end of seven cells."""

    observation_space, action_space = gym.spaces.Discrete(7), gym.spaces.Discrete(3)
    max_episode_length, start = 8, 3

    def sample_tasks(self, n: int) -> list[str]:
        return self.np_random.choice(["left", "right"], n).tolist()

    def step(self, action: int) -> Step:
        self.state = min(max(self.state + action - 1, 0), 6)
        gap = abs(self.state - (0 if self.task == "left" else 6))
        return self.state, -gap, gap == 0, False, {"success": gap == 0}


class Miswired(_Hidden):
    """Discrete, sparse, and the dynamics differ: which button moves towards the paying cell."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(3)
    max_episode_length, start = 5, 1

    def sample_tasks(self, n: int) -> list[Any]:
        wirings = self.np_random.permutation(list(permutations((-1, 0, 1))))
        return np.resize(wirings, (n, 3)).tolist()

    def step(self, action: int) -> Step:
        self.state = max(self.state + self.task[action], 0)
        arrived = self.state == 3
        return self.state, float(arrived), arrived, False, {"success": arrived}


class Velocity(_Hidden):
    """Continuous, dense, and the goal differs: hold a hidden velocity in three dimensions."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (3,))
    max_episode_length, start = 8, np.zeros(3)

    def sample_tasks(self, n: int) -> list[Any]:
        return list(0.6 * self.spread(n, 3))

    def step(self, action: np.ndarray) -> Step:
        self.state = 0.5 * (self.state + action)
        miss = self.state - self.task
        return self.state, -(float(miss @ miss) ** 0.5), False, False, {}


class Wind(_Hidden):
    """Continuous, dense, and the dynamics differ: stay in place against a hidden wind."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = gym.spaces.Box(-0.02, 0.02, (1,))
    max_episode_length, start = 5, np.zeros(1)

    def sample_tasks(self, n: int) -> list[float]:
        return (0.015 * self.spread(n, 1)[:, 0]).tolist()

    def step(self, action: np.ndarray) -> Step:
        self.state = self.state + action + self.task
        return self.state, -abs(float(self.state[0])), False, False, {}


class Spot(_Hidden):
    """Continuous, sparse, and the goal differs: set a dial from 0 to 100 near a hidden value."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Box(0, 100, (1,))
    max_episode_length, start = 3, 0

    def sample_tasks(self, n: int) -> list[float]:
        return (50 + 30 * self.spread(n, 1)[:, 0]).tolist()

    def step(self, action: np.ndarray) -> Step:
        is_near = abs(float(action[0]) - self.task) < 12
        return 0, float(is_near), False, False, {"success": is_near}


ENVIRONMENTS = (Line, Miswired, Velocity, Wind, Spot)
