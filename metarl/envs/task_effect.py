"""Does `set_task` do anything?

Tasks that play alike do not settle it, since a sparse reward hides their difference from random
actions. So the attributes are compared too, to see whether an episode uses any that differ.
"""

from contextlib import ExitStack
from itertools import product
from typing import Any, NamedTuple, NoReturn

import numpy as np

from metarl.envs.adapters.inspection import layers
from metarl.envs.adapters.user import GymnasiumFamily
from metarl.envs.base import Task
from metarl.envs.repeatability import begun, distinct, play, play_on, same
from metarl.errors import UsageError
from metarl.inputs.pickling import pickled
from metarl.seeding import generator

_DRAWS_PER_TRY = 32  # tasks may differ only rarely
_FEW_REWARDS = 4  # different values
_LONGEST_HORIZON = 10_000

_Attribute = tuple[int, str]  # the depth of its layer, and its name


class Verdict(NamedTuple):
    fault: str | None = None
    doubt: str | None = None


def task_effect(family: GymnasiumFamily, tries: int) -> Verdict:
    """Play up to `tries` tasks beside one other, and look into many more before finding a fault."""
    tasks = distinct(family.sample_tasks(tries * _DRAWS_PER_TRY, generator((0,))))
    if len(tasks) < 2 or family.spec.max_episode_length > _LONGEST_HORIZON:
        return Verdict()
    rewards: set[float] = set()
    for seed, task in enumerate(tasks[1 : tries + 1]):
        record = play(family, tasks[0], seed)
        if not same(record, play(family, task, seed)):
            return Verdict()
        rewards.update(np.ravel(record[-1]))
    name = family.name.rpartition(":")[2]
    for some in (tasks[:tries], tasks):
        kept = _differing(family, some)
        # Where rewards hardly vary, the step that would use the task may never have been reached.
        if kept and (len(rewards) <= _FEW_REWARDS or _uses(family, tasks[0], kept, tries)):
            return Verdict(
                doubt=f"the tasks of {name} gave the same episodes under random actions, which is "
                "as it should be only if they differ where those do not reach"
            )
    names = ", ".join(sorted({attribute for _, attribute in kept}))
    cause = f"step uses nothing that it sets ({names})" if kept else "after reset, no trace is left"
    return Verdict(
        f"{name}.set_task has no effect: different tasks give the same episodes, and {cause}. "
        "reset must keep the task, and step must use it"
    )


def _differing(family: GymnasiumFamily, tasks: list[Task]) -> set[_Attribute]:
    states = (_state(family, task) for task in tasks)
    first = next(states)
    return {key for state in states for key, _ in state.items() ^ first.items()}


def _state(family: GymnasiumFamily, task: Task) -> dict[_Attribute, Any]:
    with begun(family, task, 1) as (batch, _):
        stack = list(layers(batch.envs[0]))
        return {
            (depth, name): _content(value)
            for depth, layer in enumerate(stack)
            for name, value in list(getattr(layer, "__dict__", {}).items())
            if not any(value is inner for inner in stack)
        }


def _content(value: Any) -> Any:
    try:
        return hash(pickled(value, ""))
    except UsageError:
        return object()  # it may hold the task, so it equals nothing


class _Unusable:
    """Arithmetic, indexing and hashing fail by themselves."""

    def __eq__(self, *_: object) -> NoReturn:
        raise TypeError

    __bool__ = __str__ = __eq__


def _uses(family: GymnasiumFamily, task: Task, attributes: set[_Attribute], tries: int) -> bool:
    """Whether episodes fail or change when these are taken away after the reset."""
    for seed in range(tries):
        usual = play(family, task, seed)
        with begun(family, task, 2, seed) as (batch, first), ExitStack() as restoring:
            for env, (depth, name) in product(batch.envs, attributes):
                members = vars(list(layers(env))[depth])
                if name in members:
                    restoring.callback(members.__setitem__, name, members[name])
                    members[name] = _Unusable()
            try:
                if not same(usual, [first, *play_on(batch, family.spec, seed)]):
                    return True
            except Exception:
                return True
    return False
