"""Telling apart environments that no config describes, such as two instances of one class."""

import zlib
from collections.abc import Mapping
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from metarl.envs.adapters.user import GymnasiumFamily
from metarl.envs.base import TaskFamily
from metarl.seeding import generator, seeded_globals

# These tell how an environment is named, shown or run, and not what it is.
_INCIDENTAL = {"name", "origin", "rebuilt_by_name", "spec", "logged_info", "render_mode"}


def digest(family: TaskFamily) -> str:
    """Of a seeded draw of tasks and a first step, a dash, and of the plain attributes.

    Whatever does not repeat is left out.
    """
    steady = _traits(family.unwrapped) & _traits(family.unwrapped)
    seen = {trait for trait in steady if trait.startswith(("drawn tasks=", "first step="))}
    return "-".join(f"{zlib.crc32(repr(sorted(x)).encode()):08x}"[:6] for x in (seen, steady))


def behave_alike(first: str, second: str) -> bool:
    """By their digests. An attribute alone, such as a log's path, may be new at each launch."""
    return first.partition("-")[0] == second.partition("-")[0]


def _traits(family: TaskFamily) -> set[str]:
    with seeded_globals(generator((0,))):
        tasks = family.sample_tasks(3, generator((0,)))
        is_wrapped = isinstance(family, GymnasiumFamily)
        states: Any = family.states(tasks[0]) if is_wrapped else [vars(family)]  # type: ignore[attr-defined]
    family.close()
    return {f"drawn tasks={_text([task.value for task in tasks])}"} | {
        f"{name}={text}"
        for state in states
        for name, value in state.items()
        if name not in _INCIDENTAL and "seed" not in name and (text := _text(value))
    }


def _text(value: Any, depth: int = 4) -> str:
    """Empty for what is not plain data. Numbers are rounded, so that machines agree."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.ravel().tolist()
    elif is_dataclass(value) or isinstance(value, SimpleNamespace):
        value = getattr(value, "__dict__", None)
    if isinstance(value, Mapping):
        value = sorted(f"{_text(k)}:{_text(item, depth - 1)}" for k, item in value.items() if depth)
    if isinstance(value, list | tuple):
        return ",".join(_text(item, depth - 1) for item in value if depth)
    if isinstance(value, float):
        return f"{value:.5g}"
    return str(value) if isinstance(value, str | int) else ""
