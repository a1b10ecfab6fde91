"""A stopwatch, a memory gauge and fresh processes."""

import multiprocessing
import pickle
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


def timed(function: Callable[..., Result], *arguments: Any) -> tuple[float, Result]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def peak_memory() -> int:
    # Not `getrusage`, whose peak a child inherits from its parent.
    return _status_bytes("VmHWM")


def current_memory() -> int:
    return _status_bytes("VmRSS")


def _status_bytes(field: str) -> int:
    [kilobytes] = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


class FreshProcess:
    """A new interpreter that calls functions of one module, which this process need not import."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def call(self, function: str, *arguments: Any) -> Any:
        # As bytes, because torch would send every tensor through a shared-memory file.
        request = pickle.dumps(arguments)
        return self._executor.submit(_call, self._module, function, request).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._executor.shutdown()


def _call(module: str, function: str, request: bytes) -> Any:
    return getattr(import_module(module), function)(*pickle.loads(request))
