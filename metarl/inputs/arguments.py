"""Remembering a constructor's arguments, so that a run can build its objects again."""

import copy
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from metarl.errors import UsageError
from metarl.inputs.settings import is_plain


class Opaque(NamedTuple):
    """In the place of an argument that is not plain data."""

    kind: str


class RemembersArguments:
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        with suppress(TypeError):  # a wrong call, which `__init__` reports; or a copy
            bound = inspect.signature(instance.__init__).bind(*args, **kwargs)  # type: ignore[misc]
            vars(instance)["_arguments"] = _by_name(bound)
        return instance


def arguments_of(instance: object) -> dict[str, Any]:
    """The arguments that were given, by name and in the signature's order."""
    return dict(getattr(instance, "_arguments", {}))


def _by_name(bound: inspect.BoundArguments) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= {key: _remembered(item) for key, item in value.items()}
        elif parameter.kind is parameter.VAR_POSITIONAL:
            arguments |= {f"{name}[{i}]": Opaque("positional") for i in range(len(value))}
        elif value is not parameter.default:
            arguments[name] = _remembered(value)
    return arguments


def _remembered(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return copy.deepcopy(value) if is_plain(value) else Opaque(type(value).__name__)


def plain_share(owner: str, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The arguments that a config can hold, and why those are not all, if so."""
    plain = {name: value for name, value in arguments.items() if not isinstance(value, Opaque)}
    for name in (name for name in arguments if name not in plain):
        return plain, f"{owner}'s argument {name} ({arguments[name].kind}) is not plain data"
    return plain, ""


def construct(factory: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The call's result. Arguments that do not fit are refused in one line."""
    require_arguments(factory, *args, **kwargs)
    return factory(*args, **kwargs)


def require_arguments(factory: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    try:
        signature_of(factory).bind(*args, **kwargs)
    except TypeError as error:
        label = getattr(factory, "__name__", repr(factory))
        raise UsageError(
            f"{label} cannot be built {'with these' if kwargs else 'without'} arguments "
            f"({error}): see --env-args, --view-args, --policy-args and --algo-args"
        ) from None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    if isinstance(function, type) and issubclass(function, RemembersArguments):
        function = partial(function.__init__, None)
    try:
        return inspect.signature(function)
    except ValueError:  # compiled code may publish none
        return inspect.signature(lambda *args, **kwargs: None)
