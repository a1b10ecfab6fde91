"""Tasks as plain data, and the numbers in them by name."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

_MOST_ITEMS = 64  # a longer list, such as a maze's cells, would swell every evaluation


def plain(value: Any) -> Any:
    """A value as JSON holds it, with None for each part that it cannot hold, or that is long."""
    if is_dataclass(value):
        value = {entry.name: getattr(value, entry.name) for entry in fields(value)}
    if hasattr(value, "tolist"):
        value = value.tolist() if math.prod(np.shape(value)) <= _MOST_ITEMS else None
    if isinstance(value, Mapping | list | tuple | range) and len(value) > _MOST_ITEMS:
        return None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_finite or isinstance(value, str | int) else None


def parameters(value: Any, name: str = "") -> Iterator[tuple[str, float]]:
    """The numbers in a plain task, named like `task`, `task[0]`, `mass` or `wind.speed`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from parameters(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from parameters(item, f"{name or 'task'}[{index}]")
    elif isinstance(value, int | float):
        yield name or "task", float(value)


def ranges(values: Sequence[Any]) -> dict[str, list[float]]:
    """Each parameter's least and greatest value in these plain tasks."""
    found: dict[str, list[float]] = {}
    for value in values:
        for name, number in parameters(value):
            found.setdefault(name, []).append(number)
    return {name: [min(numbers), max(numbers)] for name, numbers in found.items()}
