"""The `module:Class` names by which settings refer to a user's own code."""

import importlib.util
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from metarl.errors import UsageError, note, refusing_exit


def import_object(path: str) -> Any:
    """Import `module:Name`, looking in the current folder too."""
    module_name, _, name = path.partition(":")
    if not name.isidentifier():
        raise UsageError(f"{path!r} is not of the form module:Class")
    module = import_module(module_name, path)
    if not hasattr(module, name):
        raise UsageError(f"cannot import {path!r}: module {module_name!r} has no {name!r}")
    return getattr(module, name)


def import_module(name: str, path: str) -> ModuleType:
    """The module of `path`. An error raised inside it is the user's, and keeps its traceback."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"{path!r} is not of the form module:Class")
    _search_current_folder()
    try:
        with refusing_exit(f"importing {name}"):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(
            f"cannot import {path!r}: no module {name!r} is installed or in {os.getcwd()}"
        ) from None


def announce_import(path: str, folder: Path, source: object, *, is_shown: bool) -> None:
    """Name code before `source` has it run. None may come with `folder` that no config shows."""
    file = _module_file(path)
    if not is_shown and file and folder.resolve() in file.resolve().parents:
        raise UsageError(
            f"{source} would import {path} from inside {folder}, and no config.json shows that: "
            f"read {file}, and move it elsewhere if you trust it"
        )
    note(f"importing {path}" + (f" from {file}" if file else ""))


def _module_file(path: str) -> Path | None:
    """Where the module of `module:Name` lies. Nothing is imported, not even its packages."""
    _search_current_folder()
    top, *below = path.partition(":")[0].split(".")
    with suppress(ValueError, ImportError):
        spec = importlib.util.find_spec(top)
        for name in below:
            spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
        return Path(spec.origin) if spec and spec.has_location and spec.origin else None
    return None


def _search_current_folder() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def import_class(path: str, base: type, flag: str) -> Any:
    kind = import_object(path)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UsageError(f"{flag} {path} is not a subclass of metarl.{base.__name__}")
    return kind


def import_path(definition: Any) -> str:
    """The `module:Name` of a class or function."""
    return f"{definition.__module__}:{definition.__qualname__}"


def is_definition(value: Any) -> bool:
    """Whether it is a class or a function with a name, and no instance, lambda or partial."""
    return isinstance(value, type | FunctionType) and value.__name__.isidentifier()


def is_out_of_reach(path: str) -> bool:
    """Whether only the script, notebook or function that defined it can find what `path` names."""
    return path.startswith("__main__:") or "<" in path
