"""The errors that the command line reports in one line, and notes that stop nothing."""

import difflib
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class UsageError(ValueError):
    """A setting, file or environment that cannot be used. The message names the cause."""


class Misfits(UsageError):
    """Several things at once that keep an environment from being trained on."""

    def __init__(self, each: list[str]) -> None:
        super().__init__(each)
        self.each = each

    def __str__(self) -> str:
        more = f" (and {len(self.each) - 1} more: `metarl check` lists them)"
        return self.each[0] + more * (len(self.each) > 1)


class RunError(RuntimeError):
    """A fault that stops a run under way. The last checkpoint stays good."""


class UnstableSimulation(RunError):
    """The physics blew up. Other actions on the same task will most likely not do so."""


@contextmanager
def refusing_exit(culprit: str) -> Iterator[None]:
    """`sys.exit(0)` in a user's code would end the run as if it had succeeded."""
    try:
        yield
    except SystemExit as stop:
        frame, line = list(traceback.walk_tb(stop.__traceback__))[-1]
        handlers = [getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()]
        if isinstance(stop, KeyboardInterrupt) or frame.f_code in handlers:
            raise
        place = f"{frame.f_code.co_qualname} ({frame.f_code.co_filename}, line {line})"
        raise RunError(f"{culprit} called sys.exit({stop.code!r}) in {place}") from None


_note_takers: list[Callable[[str], object]] = [
    lambda text: print(f"metarl: {text}", file=sys.stderr)
]


def note(text: str) -> None:
    """Tell the user something that stops nothing."""
    _note_takers[-1](text)


@contextmanager
def taking_notes(take: Callable[[str], object], *, shown: bool = True) -> Iterator[None]:
    """Hand each note and Python warning to `take`. If `shown`, they also go where they did."""
    show_note, show_warning = _note_takers[-1], warnings.showwarning

    def take_note(text: str) -> None:
        if shown:
            show_note(text)
        take(text)

    def take_warning(message: Any, category: Any, file: str, line: int, *rest: Any) -> None:
        if shown:
            show_warning(message, category, file, line, *rest)
        take(f"warning: {message} ({category.__name__} in {file}, line {line})")

    _note_takers.append(take_note)
    warnings.showwarning = take_warning  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show_warning
        _note_takers.pop()


def unknown_choice(kind: str, given: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(given), choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return UsageError(f"unknown {kind} {given!r}{hint}; choose from: {', '.join(choices)}")
