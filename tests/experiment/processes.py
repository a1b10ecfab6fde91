"""Commands in processes of their own, and waiting for them."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from metarl.cli import main as metarl

PATIENCE = 300  # seconds

# Commands are forked from a process that has done nothing but import, which saves 4 s each.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["metarl.runs.runner", "metarl.runs.logs.run_log", "torch._dynamo"])


class Command:
    """`metarl ...` in a process and session of its own, with its output in `log`."""

    def __init__(self, log: Path, *arguments: object) -> None:
        self.log = log
        self._process = _FORKS.Process(target=_run, args=(log, [str(a) for a in arguments]))
        self._process.start()
        self.pid = self._process.pid

    def wait_until(self, condition: Callable[[], object], pause: float = 0.005) -> None:
        def check() -> object:
            assert self._process.is_alive(), f"the run ended early:\n{self.log.read_text()}"
            return condition()

        wait_until(check, pause)

    def finish(self) -> int:
        """The exit status, once every process that the command started is gone too."""
        self._process.join(PATIENCE)
        wait_until(lambda: not session_members(self.pid), pause=0.05)
        return self._process.exitcode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        for process in session_members(self.pid):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _run(log: Path, arguments: list[str]) -> None:
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.exit(metarl(arguments))


def session_members(session: int) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                members.append(psutil.Process(pid))
    return members


def wait_until(condition: Callable[[], object], pause: float = 0.005) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)
