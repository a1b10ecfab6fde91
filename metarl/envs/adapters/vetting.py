"""Telling an environment from other code without calling it: a name may come from a run's files."""

import dis
import inspect
import sysconfig
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import FunctionType
from typing import Any

import gymnasium

from metarl.envs.adapters.inspection import is_factory
from metarl.envs.base import TaskFamily
from metarl.errors import UsageError


def require_environment(value: Any, name: str, *, has_arguments: bool) -> None:
    """Otherwise a config that names os:abort, or os:system with an argument, would be a command."""
    if has_arguments and not is_factory(value):
        raise UsageError(f"--env-args goes to a class or a function, and {name} is neither")
    if not _is_vetted(value, has_arguments):
        raise UsageError(
            f"{name} is neither an environment nor a function of your own that returns one, so it "
            "was not called. An installed function may need the annotation -> gymnasium.Env"
        )


def _is_vetted(value: Any, has_arguments: bool) -> bool:
    if isinstance(value, partial):
        makes_an_id = value.func is gymnasium.make and bool(value.args or not has_arguments)
        return makes_an_id or _is_vetted(value.func, has_arguments)
    if isinstance(value, type) or not is_factory(value):
        return _is_environment(value)
    routine = inspect.unwrap(value if inspect.isroutine(value) else type(value).__call__)
    function = getattr(routine, "__func__", routine)
    if not (isinstance(function, FunctionType) and _returns_something(function)):
        return False
    if function.__globals__["__name__"].partition(".")[0] == "metarl":
        return False
    return not _is_installed(function) or (not has_arguments and _names_environment(function))


def _is_environment(value: Any) -> bool:
    """Of a class or an instance."""
    kind = value if isinstance(value, type) else type(value)
    return issubclass(kind, TaskFamily) or (hasattr(value, "reset") and hasattr(value, "step"))


def _returns_something(function: FunctionType) -> bool:
    """More than a constant, which is all that a script's `main` returns."""
    return any(
        last.opname == "RETURN_VALUE"
        and (last.is_jump_target or before.opname not in ("LOAD_CONST", "LOAD_SMALL_INT"))
        for before, last in pairwise(dis.get_instructions(function))
    )


def _is_installed(function: FunctionType) -> bool:
    if not (file := function.__globals__.get("__file__")):
        return function.__module__ != "__main__"
    in_packages = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
    return bool(in_packages) or Path(file).is_relative_to(sysconfig.get_path("stdlib"))


def _names_environment(function: FunctionType) -> bool:
    """Whether it uses an environment or `gymnasium.make`, or is annotated to return an `Env`."""
    names = function.__code__.co_names
    used = [function.__globals__.get(name) for name in names]
    used += [
        vars(module).get(name) for module in used if inspect.ismodule(module) for name in names
    ]
    returned = function.__annotations__.get("return")
    is_annotated = isinstance(returned, str) and returned.endswith("Env")
    return is_annotated or any(x is gymnasium.make or _is_environment(x) for x in (*used, returned))
