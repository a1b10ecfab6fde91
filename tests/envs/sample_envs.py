"""A small environment as a user would write it."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Line(gymnasium.Env):
    """Walk along a line from 0 to the goal. Going below -2 cuts the episode short."""

    max_episode_length = 6

    def __init__(self):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,))
        self.action_space = spaces.Box(-2, 2, (1,))

    def sample_tasks(self, count):
        return self.np_random.uniform(1, 3, count)

    def set_task(self, task):
        self.goal = task

    def observe(self):
        return np.array([self.position], dtype=np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0.0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.position += float(np.sum(action))
        distance = abs(self.position - self.goal)
        arrived = distance < 0.1
        return self.observe(), -distance, arrived, self.position < -2, {"success": arrived}


def line_with(**members):
    """A subclass of `Line` with some members replaced, spaces included."""

    def construct(self):
        Line.__init__(self)
        vars(self).update({key: members[key] for key in members if key.endswith("_space")})

    return type("Variant", (Line,), {"__init__": construct, **members})
