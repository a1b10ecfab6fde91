"""Settings as dataclass fields that carry their own help text and valid range."""

import functools
import math
import numbers
import types
import typing
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, Self

from metarl.errors import UsageError, unknown_choice

LARGEST = 1e18  # of any number: it fits an int64, and its square a float32


def setting(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float = LARGEST,
) -> Any:
    return field(
        default=default, metadata={"help": help, "least": least, "above": above, "most": most}
    )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of settings, checked on creation whether they came from Python, a file or flags."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            kind, optional = self.kinds()[entry.name]
            if value is not None or not optional:
                value = _checked(entry.name, value, kind, entry.metadata)
                object.__setattr__(self, entry.name, value)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in cls.kinds():
                raise unknown_choice("setting", name, cls.kinds())
        return cls(**values)

    @classmethod
    @functools.cache
    def kinds(cls) -> dict[str, tuple[Any, bool]]:
        """Each setting's type, and whether it may also be None."""
        kinds = {}
        for name, hint in typing.get_type_hints(cls).items():
            optional = typing.get_origin(hint) in (typing.Union, types.UnionType)
            kinds[name] = (typing.get_args(hint)[0] if optional else hint, optional)
        return kinds

    def as_dict(self, group: "type[Settings] | None" = None) -> dict[str, Any]:
        """All values, or those that belong to `group`."""
        values = asdict(self)
        return {name: values[name] for name in (group or self).kinds()}


def _checked(name: str, value: Any, kind: Any, limits: Mapping[str, Any]) -> Any:
    def refuse(expected: str) -> UsageError:
        return UsageError(f"{flag(name)} must be {expected}, not {value!r}")

    if typing.get_origin(kind) is Literal:
        if value not in typing.get_args(kind):
            raise unknown_choice(flag(name), value, typing.get_args(kind))
        return value
    if typing.get_origin(kind) is tuple:
        if not isinstance(value, list | tuple):
            raise refuse("a list")
        return tuple(_checked(name, item, typing.get_args(kind)[0], limits) for item in value)
    if kind in (bool, str):
        if not isinstance(value, kind):
            raise refuse("true or false" if kind is bool else "text")
        return value

    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not _finite(value):
        raise refuse("a whole number" if kind is int else "a finite number")
    if kind is int and value != math.floor(value):
        raise refuse("a whole number")
    if limits["least"] is not None and value < limits["least"]:
        raise refuse(f"at least {limits['least']}")
    if limits["above"] is not None and value <= limits["above"]:
        raise refuse(f"above {limits['above']}")
    if value > limits["most"]:
        raise refuse(f"at most {limits['most']}")
    return kind(value)


def _finite(value: numbers.Real) -> bool:
    return isinstance(value, int) or math.isfinite(value)
