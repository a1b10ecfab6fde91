"""Looking into a user's environment: its layers, its methods and its horizon."""

import math
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any

import gymnasium

from metarl.envs.adapters.garage_adapter import GarageAdapter
from metarl.errors import UsageError, note
from metarl.inputs.arguments import require_arguments
from metarl.inputs.pickling import pickled

_SPELLINGS = {"set_task": ("set_task", "reset_task")}


def is_factory(env: Any) -> bool:
    return isinstance(env, type) or (callable(env) and not hasattr(env, "step"))


def as_factory(env: Any) -> Callable[..., Any]:
    """A picklable function of no arguments that builds `env`, or a copy of an instance."""
    if not is_factory(env):
        refuse_vector(env)
        return partial(pickle.loads, pickled(env, f"this {type(env).__name__} instance"))
    require_arguments(env)
    pickled(env, getattr(env, "__name__", repr(env)))
    return env


def refuse_vector(env: Any) -> None:
    """Gymnasium's vector environments and Stable-Baselines3's, as a class or an instance."""
    kind = env if isinstance(env, type) else type(env)
    if issubclass(kind, gymnasium.vector.VectorEnv) or hasattr(kind, "step_async"):
        raise UsageError(
            f"{kind.__name__} is a vector environment: give a single one, of which metarl runs a "
            "copy for each episode"
        )


def spaces_of(env: Any) -> tuple[Any, Any]:
    return getattr(env, "observation_space", None), getattr(env, "action_space", None)


def layers(env: Any) -> Iterator[Any]:
    """Each wrapper and adapter from the outside in, and last the user's own object."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)
    elif isinstance(env, GarageAdapter):
        yield from layers(env.garage_env)
    elif "gym_env" in getattr(env, "__dict__", ()):  # Shimmy's
        yield from layers(env.gym_env)
    elif (core := getattr(env, "unwrapped", env)) is not env:
        yield from layers(core)


def innermost(env: Any) -> Any:
    return list(layers(env))[-1]


def class_name(env: Any) -> str:
    return type(innermost(env)).__name__


def required_method(env: Any, name: str) -> Callable[..., Any]:
    for spelling in _SPELLINGS.get(name, [name]):
        if callable(method := _attribute(env, spelling)):
            return method
    raise UsageError(
        f"{class_name(env)} has no {name} method: a task family is a Gymnasium environment with "
        "sample_tasks(n), and set_task(task) or reset_task(task)"
    )


def find_horizon(env: Any, given: int | None) -> int:
    name = class_name(env)
    # A TimeLimit that was applied by hand publishes its limit nowhere else.
    stated = [given, _attribute(env, "max_episode_length"), _attribute(env, "_max_episode_steps")]
    horizon = next((length for length in stated if length not in (None, math.inf)), None)
    if horizon is None:
        raise UsageError(
            f"{name} has no horizon: give it a max_episode_length attribute, "
            "or pass --max-episode-length"
        )
    if not isinstance(horizon, Real) or horizon < 1 or not float(horizon).is_integer():
        raise UsageError(f"{name}'s max_episode_length must be a positive integer, not {horizon!r}")
    limit = min(_time_limits(env), default=math.inf)
    if limit < float(horizon):
        note(f"warning: {name} has a time limit of {limit}, so that is the horizon, not {horizon}")
    return int(min(float(horizon), limit))


def _time_limits(env: Any) -> Iterator[float]:
    for layer in layers(env):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            yield layer._max_episode_steps
        elif isinstance(layer, GarageAdapter):
            yield layer.max_episode_length or math.inf


def _attribute(env: Any, name: str) -> Any:
    """The outermost wrapper's `name`, or None. Gymnasium's wrappers forward nothing themselves."""
    try:
        return env.get_wrapper_attr(name) if isinstance(env, gymnasium.Env) else getattr(env, name)
    except AttributeError:
        return None
