"""Looking into a user's environment, and refusing by name what cannot be trained on."""

import inspect
import math
import pickle
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium import spaces

from metarl.envs.garage_adapter import GarageAdapter
from metarl.errors import UsageError


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # compiled code may publish none
        return inspect.signature(lambda *args, **kwargs: None)


def pickled(value: Any, label: str) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{label} cannot be pickled for the workers: {error}") from None


def is_factory(env: Any) -> bool:
    return isinstance(env, type) or (callable(env) and not hasattr(env, "step"))


def as_factory(env: Any) -> Callable[..., Any]:
    """A picklable function of no arguments that builds `env`, or a copy of an instance."""
    if not is_factory(env):
        return partial(pickle.loads, pickled(env, f"this {type(env).__name__} instance"))
    label = getattr(env, "__name__", repr(env))
    try:
        signature_of(env).bind()
    except TypeError as error:
        raise UsageError(
            f"{label} cannot be built without arguments ({error}): give them defaults, "
            "or name a function that builds it"
        ) from None
    pickled(env, label)
    return env


def innermost(env: Any) -> Any:
    """The user's own object, under every wrapper and adapter."""
    env = getattr(env, "unwrapped", env)
    return innermost(env.garage_env) if isinstance(env, GarageAdapter) else env


def _attribute(env: Any, name: str) -> Any:
    """The outermost wrapper's `name`, or None. Gymnasium's wrappers forward nothing themselves."""
    try:
        return env.get_wrapper_attr(name) if isinstance(env, gymnasium.Env) else getattr(env, name)
    except AttributeError:
        return None


def required_method(env: Any, name: str) -> Callable[..., Any]:
    method = _attribute(env, name)
    if not callable(method):
        raise UsageError(
            f"{type(innermost(env)).__name__} has no {name} method: a task family is a "
            "Gymnasium environment with sample_tasks(n) and set_task(task)"
        )
    return method


def find_horizon(env: Any, given: int | None) -> int:
    name = type(innermost(env)).__name__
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
    return int(float(horizon))


def check_interface(env: Any) -> None:
    name = type(innermost(env)).__name__
    for method in ("sample_tasks", "set_task", "reset", "step"):
        required_method(env, method)
    try:
        for layer in (env, getattr(env, "unwrapped", env)):
            signature_of(layer.reset).bind_partial(seed=0)
    except TypeError:
        raise UsageError(
            f"{name}.reset takes no seed, as in old gym: define reset(self, *, seed=None, "
            "options=None), returning (observation, info)"
        ) from None
    actions = getattr(env, "action_space", None)
    is_real_box = isinstance(actions, spaces.Box) and np.issubdtype(actions.dtype, np.floating)
    if not (is_real_box or isinstance(actions, spaces.Discrete)):
        raise UsageError(
            f"{name}.action_space is {_describe(actions)}: use a floating-point Box or a "
            "Discrete from gymnasium.spaces"
        )
    _check_observation_space(getattr(env, "observation_space", None), f"{name}.observation_space")


def _check_observation_space(space: Any, label: str) -> None:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            _check_observation_space(part, f"{label}[{key!r}]")
    elif not isinstance(space, spaces.Box | spaces.Discrete):
        raise UsageError(
            f"{label} is {_describe(space)}: use a Box, Discrete or Dict from gymnasium.spaces"
        )


def _describe(space: Any) -> str:
    if space is None:
        return "missing"
    return f"{' '.join(repr(space).split())} from {type(space).__module__.partition('.')[0]}"


def check_first_step(env: Any) -> None:
    name = type(innermost(env)).__name__
    first = env.reset(seed=0)
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], Mapping)):
        raise UsageError(f"{name}.reset must return (observation, info), not a bare observation")
    _check_observation(env.observation_space, first[0], f"{name}.reset")
    step = env.step(env.action_space.sample())
    if not (isinstance(step, tuple) and len(step) == 5 and isinstance(step[4], Mapping)):
        is_old_gym = isinstance(step, tuple) and len(step) == 4
        raise UsageError(
            f"{name}.step must return (observation, reward, terminated, truncated, info)"
            + (", not old gym's 4 values" if is_old_gym else ", with info a dict")
        )
    _check_observation(env.observation_space, step[0], f"{name}.step")
    if step[1] is None or np.ndim(step[1]) != 0:
        raise UsageError(f"{name}.step must return one number as the reward, not {step[1]!r}")


def _check_observation(space: spaces.Space, observation: Any, source: str) -> None:
    try:
        fits = len(spaces.flatten(space, observation)) == spaces.flatdim(space)
    except (LookupError, TypeError, ValueError):
        fits = False
    if not fits or observation is None:
        is_array = isinstance(observation, np.ndarray)
        shown = f"of shape {observation.shape}" if is_array else repr(observation)
        raise UsageError(f"{source} returned an observation {shown} that does not fit {space}")
