"""MuJoCo's warnings as Python errors."""

import warnings

import mujoco

from metarl.envs.base import Task
from metarl.errors import UnstableSimulation


class StabilityGuard:
    """A reusable context that raises `UnstableSimulation` if `task` blows up inside it.

    Left alone, MuJoCo writes to MUJOCO_LOG.TXT, resets the state and carries on.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self._messages: list[str] = []

    def __enter__(self) -> None:
        self._outer_handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(self._messages.append)

    def __exit__(self, *exception: object) -> None:
        mujoco.set_mju_user_warning(self._outer_handler)
        while self._messages:
            message = f"MuJoCo, in {self._task.name} with goal {self._task.value}: "
            message += self._messages.pop(0)
            if "unstable" in message:
                raise UnstableSimulation(message.rstrip("."))
            warnings.warn(message, RuntimeWarning, stacklevel=2)
