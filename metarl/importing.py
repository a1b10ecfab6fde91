"""The `module:Class` names by which settings refer to a user's own code."""

import importlib
import os
import sys
from typing import Any

from metarl.errors import UsageError


def import_object(path: str) -> Any:
    """Import `module:Name`, looking in the current folder too.

    An error raised inside the user's module is theirs, and keeps its traceback.
    """
    module_name, _, name = path.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), name]):
        raise UsageError(f"{path!r} is not of the form module:Class")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(
            f"cannot import {path!r}: no module {module_name!r} is installed or in {os.getcwd()}"
        ) from None
    if not hasattr(module, name):
        raise UsageError(f"cannot import {path!r}: module {module_name!r} has no {name!r}")
    return getattr(module, name)


def import_path(definition: Any) -> str:
    """The `module:Name` of a class or function."""
    return f"{definition.__module__}:{definition.__qualname__}"
