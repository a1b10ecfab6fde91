"""`wrap_experiment`: a run folder for a launcher's function."""

import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metarl.runs.run_folder import fresh_folder


@dataclass(frozen=True)
class ExperimentContext:
    snapshot_dir: Path


def wrap_experiment(
    function: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    log_dir: str | os.PathLike[str] | None = None,
) -> Any:
    """Decorate `function(ctxt, ...)` so that it is called without its first argument.

    The run goes to `log_dir`, or else to a new folder `runs/<name>`, named after the function by
    default. As in garage, a call may start with a dict of these two options.
    """
    if function is None:
        return functools.partial(wrap_experiment, name=name, log_dir=log_dir)

    @functools.wraps(function)
    def experiment(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], dict) and args[0] and {"name", "log_dir"} >= set(args[0]):
            options: dict[str, Any] = {"name": name, "log_dir": log_dir} | args[0]
            return wrap_experiment(function, **options)(*args[1:], **kwargs)
        folder = Path(log_dir) if log_dir else fresh_folder(name or function.__name__)
        try:
            return function(ExperimentContext(folder), *args, **kwargs)
        finally:
            if not log_dir:
                with contextlib.suppress(OSError):
                    os.removedirs(folder)  # only if the function wrote nothing

    return experiment
