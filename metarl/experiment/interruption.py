"""Stopping on Ctrl-C or SIGTERM."""

import shlex
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from metarl.errors import RunError


@contextmanager
def explaining_how_to_resume(folder: Path) -> Iterator[None]:
    """Make SIGTERM unwind as Ctrl-C does, and end either, or a fault, with the resume command."""
    advice = f"continue with: metarl resume {shlex.quote(str(folder))}"
    in_main_thread = threading.current_thread() is threading.main_thread()
    if in_main_thread:
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        print(f"Stopped; {advice}", file=sys.stderr)
        raise
    except RunError as error:
        raise RunError(f"{error}. The last checkpoint is kept; {advice}") from None
    finally:
        if in_main_thread:
            signal.signal(signal.SIGTERM, previous)
