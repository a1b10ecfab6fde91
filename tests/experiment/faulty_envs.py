"""Environments that misbehave once a file named after the fault is in the current folder."""

import os
import signal
import time
import traceback
from pathlib import Path

import numpy as np

from metarl.envs.checking import check_before_training
from tests.envs.sample_envs import Line


class Faulty(Line):
    def sample_tasks(self, count):
        return [{"name": "walk", "goal": goal} for goal in super().sample_tasks(count)]

    def set_task(self, task):
        self.goal = task["goal"]

    def reset(self, *, seed=None, options=None):
        callers = {frame.f_code for frame, _ in traceback.walk_stack(None)}
        self.is_rehearsal = seed == 0 or check_before_training.__code__ in callers
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        faults = [] if self.is_rehearsal else os.listdir()
        if "raise" in faults:
            raise ZeroDivisionError("the simulator broke")
        if "hang" in faults:
            Path(f"hanging-{os.getpid()}").touch()
            while True:
                try:  # noqa: SIM105
                    time.sleep(1)
                except BaseException:  # as careless code does
                    pass
        if "die-once" in faults and _take("die-once"):
            os.kill(os.getpid(), signal.SIGKILL)
        if "nan-observation" in faults:
            observation = observation * np.nan
        if "inf-reward" in faults:
            reward = np.inf
        return observation, reward, *rest


class OddlyNamed(Line):
    NAMES = ("open, slowly", "open; slowly", 'café "$HOME" $x^$', "=1+1", "from a file\r", "a\nb")

    def sample_tasks(self, count):
        return [self.NAMES[i % len(self.NAMES)] for i in range(count)]

    def set_task(self, task):
        self.goal = len(task) / 10


def _take(path):
    try:
        os.unlink(path)
    except FileNotFoundError:  # another worker was first
        return False
    return True
