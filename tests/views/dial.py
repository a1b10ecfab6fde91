"""One problem in any units, with a choice for an observation."""

import gymnasium as gym
import numpy as np


class Dial(gym.Env):
    """Hit a hidden share of the way between the action's bounds."""

    observation_space, max_episode_length = gym.spaces.Discrete(4, start=1), 3

    def __init__(self, low=-1.0, high=1.0):
        self.low, self.high = low, high
        self.action_space = gym.spaces.Box(low, high, (1,), np.float64)

    def sample_tasks(self, n):
        return self.np_random.uniform(0.2, 0.8, n).tolist()

    def set_task(self, task):
        self.target = task

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 1
        return self.time, {}

    def step(self, action):
        self.time += 1
        miss = abs((action[0] - self.low) / (self.high - self.low) - self.target)
        return self.time, -miss, False, False, {}


class Table(Dial):
    """Tasks are indices into a short table."""

    def sample_tasks(self, n):
        return (self.np_random.integers(50, size=n) / 50).tolist()
