"""Our tasks as Meta-World's, and back."""

import pickle
from typing import TYPE_CHECKING

import numpy as np

from metarl.envs.base import Task

if TYPE_CHECKING:
    import metaworld

VERSION_SUFFIX = "-v3"
HORIZON = 500


def to_stock_task(task: Task) -> "metaworld.Task":
    """The message that a stock environment's `set_task` takes, with the goal hidden."""
    import metaworld

    settings = {
        "rand_vec": np.array(task.value),
        "env_cls": metaworld.ALL_V3_ENVIRONMENTS[task.name],
        "partially_observable": True,
    }
    return metaworld.Task(task.name, pickle.dumps(settings))


def from_stock_task(task: "metaworld.Task") -> Task:
    """The task with the same class and goal, for example from `metaworld.ML10().train_tasks`."""
    return Task(task.env_name, tuple(pickle.loads(task.data)["rand_vec"].tolist()))
