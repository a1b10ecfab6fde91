"""The errors that the command line reports in one line, without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A setting, file or environment that cannot be used. The message names the cause."""


class RunError(RuntimeError):
    """A fault that stops a run under way. The last checkpoint stays good."""


def unknown_choice(kind: str, given: object, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    choices = list(choices)
    nearest = difflib.get_close_matches(str(given), choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return UsageError(f"unknown {kind} {given!r}{hint}; choose from: {', '.join(choices)}")
