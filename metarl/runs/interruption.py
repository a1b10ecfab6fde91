"""Stopping on Ctrl-C or SIGTERM. The command line imports this before torch, so it stays light."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from metarl.errors import RunError

_advice: list[str] = []  # how to continue the run under way, if there is one


class Stopped(SystemExit, KeyboardInterrupt):
    """Caught as a `KeyboardInterrupt`; uncaught, it ends a script without a traceback."""


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """End the process at once, which a run survives as it does any kill.

    An exception would not do for the command line: inside an import or a finalizer it is printed
    or turned into another, and an environment's bare `except` swallows it.
    """
    with _handling_signals(_exit):
        yield


@contextmanager
def explaining_how_to_resume(advice: str) -> Iterator[None]:
    """Make SIGTERM unwind as Ctrl-C does, and end either, or a fault, with `advice`."""
    _advice.append(advice)
    try:
        with _handling_signals(_unwind):
            yield
    except (KeyboardInterrupt, SystemExit):
        print(f"Stopped; {advice}", file=sys.stderr)
        raise
    except RunError as error:
        raise RunError(f"{error}. The last checkpoint is kept; {advice}") from None
    finally:
        _advice.remove(advice)


@contextmanager
def _handling_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Take over the signals that nobody else handles or ignores."""
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            is_free = signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
            if is_free and threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _unwind(number: int, _frame: object) -> NoReturn:
    raise Stopped(128 + number)


def _exit(number: int, _frame: object) -> NoReturn:
    with suppress(OSError):  # not `print`, which the signal may have interrupted
        os.write(2, os.fsencode("; ".join(["\nStopped", *_advice]) + "\n"))
    for child in multiprocessing.active_children():
        child.terminate()
    os._exit(128 + number)
