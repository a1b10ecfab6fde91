"""The `metarl` command: arguments in, one call out."""

import io
import sys
from collections.abc import Sequence

from metarl import __version__
from metarl.cli import comparing, evaluating, gradients, sweeping, training
from metarl.cli.flags import Parser
from metarl.errors import RunError, UsageError, note, refusing_exit
from metarl.runs.interruption import exiting_on_signals
from metarl.streams import surviving_closed_pipes


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status 2 is a user's error, 1 a fault in a run, and 130 or 143 an interruption."""
    parser = Parser(prog="metarl", description="Meta-reinforcement learning.")
    parser.add_argument("--version", action="version", version=f"metarl {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    # Each module imports torch only inside its commands, so that --help and typos are quick.
    for module in (training, sweeping, evaluating, comparing, gradients):
        module.add_commands(commands)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a name's letters
    with surviving_closed_pipes():
        try:
            with exiting_on_signals():
                arguments = vars(parser.parse_args(argv))
                with refusing_exit("your code"):
                    return arguments.pop("command")(**arguments) or 0
        except (UsageError, RunError) as error:
            note(" ".join(str(error).splitlines()))
            return 2 if isinstance(error, UsageError) else 1
        except KeyboardInterrupt:
            return 130
