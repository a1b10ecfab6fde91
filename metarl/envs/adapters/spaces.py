"""Between Gymnasium's spaces and a policy's flat arrays. Nothing is cut, wrapped or broadcast."""

import math
import reprlib
from collections.abc import Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.spec import EnvSpec

_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_INTEGERS = (int, np.integer)
_FLAGS = (bool, np.bool_, type(None))
_NUMBERS = (float, int, np.floating, np.integer, Real)  # the slow test last


class Misfit(ValueError):
    """A value from an environment that is not what it should be."""


def env_spec(observations: Any, actions: Any, horizon: int) -> EnvSpec:
    parts: tuple[int, ...] = ()
    if isinstance(actions, spaces.MultiDiscrete):
        parts = tuple(actions.nvec.ravel().tolist())
    elif isinstance(actions, spaces.MultiBinary):
        parts = (2,) * spaces.flatdim(actions)
    bounds = None
    if isinstance(actions, spaces.Box):
        bounds = tuple(actions.low.ravel().tolist()), tuple(actions.high.ravel().tolist())
    return EnvSpec(
        observation_size=spaces.flatdim(observations),
        action_size=sum(parts) or int(spaces.flatdim(actions)),
        max_episode_length=horizon,
        discrete=not isinstance(actions, spaces.Box),
        action_parts=parts,
        action_bounds=bounds,
        layout=layout_of(observations),
        flatten=partial(flatten, observations),
    )


def layout_of(space: Any) -> Any:
    """What `flatten` needs of an observation space, as plain data."""
    if isinstance(space, spaces.Dict):
        return "dict", [(key, layout_of(part)) for key, part in space.items()]
    if isinstance(space, spaces.Tuple):
        return "tuple", [layout_of(part) for part in space]
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return "choices", (np.ravel(sizes).tolist(), np.ravel(space.start).tolist())
    return "numbers", math.prod(space.shape)


def space_of(layout: Any) -> Any:
    """A space that flattens observations as the one with this layout does."""
    kind, content = layout
    if kind == "dict":
        return spaces.Dict([(key, space_of(part)) for key, part in content])
    if kind == "tuple":
        return spaces.Tuple(map(space_of, content))
    if kind == "choices":
        return spaces.MultiDiscrete(content[0], start=content[1])
    return spaces.Box(-np.inf, np.inf, (content,), np.float64)


def space_misfits(observations: Any, actions: Any, owner: str) -> Iterator[str]:
    is_integer_box = isinstance(actions, spaces.Box) and actions.dtype.kind != "f"
    if is_integer_box or not isinstance(actions, _LEAVES):
        yield (
            f"{owner}.action_space is {_describe(actions)}: use a floating-point Box, Discrete, "
            "MultiDiscrete or MultiBinary from gymnasium.spaces"
        )
    yield from _observation_misfits(observations, f"{owner}.observation_space")


def require_same_spaces(env: Any, observations: Any, actions: Any) -> None:
    """Refuse spaces other than a policy's. The bounds of an observation play no part in those."""
    now = env.observation_space
    if any(_observation_misfits(now, "")) or layout_of(now) != layout_of(observations):
        raise _changed("observation_space", observations, now)
    if env.action_space != actions:
        raise _changed("action_space", actions, env.action_space)


def flatten(space: Any, value: Any) -> np.ndarray:
    """An observation as a (D,) vector. Choices become one-hot."""
    # The two usual cases come first, since this runs at every step of every episode.
    if isinstance(space, spaces.Box) and type(value) is np.ndarray:
        if value.shape == space.shape and value.dtype.kind == space.dtype.kind == "f":
            return value.astype(space.dtype).ravel()
    elif (
        isinstance(space, spaces.Discrete)
        and isinstance(value, _INTEGERS)
        and 0 <= (choice := int(value) - int(space.start)) < space.n
    ):
        one_hot = np.zeros(space.n)
        one_hot[choice] = 1
        return one_hot
    if isinstance(space, spaces.Dict | spaces.Tuple):
        try:
            parts = [(part, value[key]) for key, part in _parts(space)]
        except (LookupError, TypeError):
            raise _misfit(value, space) from None
        return np.concatenate([np.empty(0), *(flatten(*part) for part in parts)])
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        raise _misfit(value, space) from None
    if array.dtype.kind not in "biuf" or array.size != math.prod(space.shape):
        raise _misfit(value, space)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return array.astype(space.dtype if space.dtype.kind == "f" else float).ravel()
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    choices = array.ravel().astype(float) - np.ravel(space.start)
    if not ((choices >= 0) & (choices < sizes) & (choices % 1 == 0)).all():
        raise _misfit(value, space)
    one_hot = np.zeros(sizes.sum())
    one_hot[sizes.cumsum() - sizes + choices.astype(int)] = 1
    return one_hot


def into_space(space: Any, actions: np.ndarray) -> np.ndarray:
    """A policy's actions for K episodes as members of the space."""
    actions = actions.reshape(-1, *space.shape)
    if isinstance(space, spaces.Box):
        return np.clip(actions, space.low, space.high).astype(space.dtype)
    return (actions + getattr(space, "start", 0)).astype(space.dtype)


def truth(value: Any, label: str) -> bool:
    """A flag. `bool` alone would take NaN, 0.2 and "False" for True."""
    if isinstance(value, _FLAGS):
        return bool(value)
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        raise Misfit(f"{label} {shown(value)}, which must be True, False, 1 or 0")
    return bool(array.item())


def success(info: Any) -> bool | None:
    """Under Meta-World's key, or that of Stable-Baselines3 and Gymnasium-Robotics."""
    if "success" in info:
        return truth(info["success"], 'info["success"]')
    return truth(info["is_success"], 'info["is_success"]') if "is_success" in info else None


def number(value: Any, label: str = "the reward") -> float:
    if not isinstance(value, _NUMBERS) and (
        np.ndim(value) or np.asarray(value).dtype.kind not in "biuf"
    ):
        raise Misfit(f"{label} {shown(value)}, which must be one number")
    return float(value)


def shown(value: Any) -> str:
    """A value on one short line."""
    is_array = isinstance(value, np.ndarray)
    return " ".join(reprlib.repr(value.tolist() if is_array else value).split())


def _misfit(value: Any, space: Any) -> Misfit:
    shape = f"of shape {value.shape}, " if isinstance(value, np.ndarray) else ""
    return Misfit(f"an observation {shape}{shown(value)}, that does not fit {_line(space)}")


def _changed(name: str, before: Any, now: Any) -> Misfit:
    return Misfit(
        f"{name} changed from {_line(before)} to {_line(now)}, but one policy serves every task: "
        "give them all the largest space, and pad"
    )


def _parts(space: spaces.Dict | spaces.Tuple) -> Any:
    return space.items() if isinstance(space, spaces.Dict) else enumerate(space)


def _observation_misfits(space: Any, label: str) -> Iterator[str]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in _parts(space):
            yield from _observation_misfits(part, f"{label}[{key!r}]")
    elif not isinstance(space, _LEAVES):
        yield (
            f"{label} is {_describe(space)}: use a Box, Discrete, MultiDiscrete, MultiBinary, "
            "Dict or Tuple from gymnasium.spaces"
        )


def _describe(space: Any) -> str:
    library = type(space).__module__.partition(".")[0]
    return "missing" if space is None else f"{_line(space)} from {library}"


def _line(space: Any) -> str:
    return " ".join(repr(space).split())
