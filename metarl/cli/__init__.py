"""The `metarl` command: arguments in, one call out."""

import argparse
import io
import sys
from collections.abc import Sequence
from typing import NoReturn

from metarl.cli import comparing, gradients, training, using
from metarl.errors import RunError, UsageError
from metarl.experiment.interruption import exiting_on_signals


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 2 is a user's error, 1 a fault in a run, and 130 or 143 an interruption."""
    parser = _Parser(prog="metarl", description="Gradient-based meta-reinforcement learning.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    # Each module imports torch only inside its commands, so that --help and typos are quick.
    for module in (training, using, comparing, gradients):
        module.add_commands(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a name's letters
    try:
        with exiting_on_signals():
            arguments = vars(parser.parse_args(argv))
            arguments.pop("command")(**arguments)
    except (UsageError, RunError) as error:
        print("metarl:", *str(error).splitlines(), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
