"""All that keeps an environment from being trained on, found by drawing tasks and one step."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from metarl.envs.adapters.inspection import class_name, find_horizon, required_method, spaces_of
from metarl.envs.adapters.lockstep import read_reset, read_step
from metarl.envs.adapters.spaces import (
    Misfit,
    flatten,
    number,
    shown,
    space_misfits,
    success,
    truth,
)
from metarl.errors import UsageError
from metarl.inputs.arguments import signature_of
from metarl.inputs.pickling import pickled


def takes_split(env: Any) -> bool:
    """Whether `sample_tasks` has an argument `split`, for "train", "val" or "test"."""
    return "split" in signature_of(required_method(env, "sample_tasks")).parameters


def draw_values(env: Any, count: int, split: str = "train") -> list[Any]:
    """`env.sample_tasks(count)`, checked. It is told the split if it has such an argument."""
    name, sample_tasks = class_name(env), required_method(env, "sample_tasks")
    values = sample_tasks(count, split=split) if takes_split(env) else sample_tasks(count)
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise UsageError(
            f"{name}.sample_tasks({count}) must return a list of tasks, not {type(values).__name__}"
        )
    values = list(values)
    if len(values) != count:
        raise UsageError(
            f"{name}.sample_tasks({count}) returned {len(values)} tasks: "
            "it must return as many as it is asked for, repeating some if need be"
        )
    pickled(values, f"a task of {name}")
    return values


def find_misfits(env: Any, horizon: int | None) -> list[str]:
    """Every misfit that can be told without mending another. The user's exceptions pass through."""
    name, found = class_name(env), []

    def attempt(check: Callable[..., Any], *arguments: Any, source: str = "") -> Any:
        try:
            return check(*arguments)
        except (UsageError, Misfit) as misfit:
            found.append(f"{source}{misfit}")
            return None

    needed = ("sample_tasks", "set_task", "reset", "step")
    sample_tasks, set_task, reset, step = (attempt(required_method, env, key) for key in needed)
    takes_seed = not reset or all(map(_takes_seed, (env, getattr(env, "unwrapped", env))))
    if not takes_seed:
        found.append(
            f"{name}.reset takes no seed, as in old gym: define reset(self, *, seed=None, "
            "options=None), returning (observation, info), or wrap it with Shimmy"
        )
    found += (faulty_spaces := list(space_misfits(*spaces_of(env), name)))
    if horizon is None:
        attempt(find_horizon, env, None)
    tasks = sample_tasks and attempt(draw_values, env, 3)
    if not (tasks and set_task and reset and step and hasattr(spaces_of(env)[1], "sample")):
        return found

    def try_one_step() -> None:
        task = f"in task {shown(tasks[0])}"
        set_task(tasks[0])
        first, source = reset(seed=0) if takes_seed else reset(), f"{name}.reset {task} returned "
        observations, actions = spaces_of(env)  # the task may have replaced them
        if not faulty_spaces:
            faulty_spaces.extend(space_misfits(observations, actions, name))
            found.extend(faulty_spaces)
        count = len(found)
        first = attempt(read_reset, first, source=source)
        if len(found) == count and not faulty_spaces:
            attempt(flatten, observations, first, source=source)
        source = f"{name}.step {task} returned "
        if result := attempt(read_step, step(actions.sample()), source=source):
            if not faulty_spaces:
                attempt(flatten, observations, result[0], source=source)
            attempt(number, result[1], source=source)
            attempt(truth, result[2], "terminated", source=source)
            attempt(truth, result[3], "truncated", source=source)
            attempt(success, result[4], source=source)

    try:
        try_one_step()
    except Exception:
        if not found:  # otherwise it may well follow from those
            raise
    return found


def _takes_seed(env: Any) -> bool:
    try:
        signature_of(env.reset).bind_partial(seed=0)
    except TypeError:
        return False
    return True
