"""Make `results/`.

    python -m benchmarks.learning run [PREFIX...]   # trains the runs that are missing
    python -m benchmarks.learning unpack            # writes them all as folders in runs/reference
    python -m benchmarks.learning report            # rebuilds the tables and figures

`run` gives each run one core, so its `Time/` columns are core-seconds.
"""

import argparse
from importlib import import_module

MODULES = {"run": "studies", "unpack": "reports", "report": "reports"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=MODULES)
    parser.add_argument("prefixes", nargs="*")
    arguments = parser.parse_args()
    if arguments.prefixes and arguments.command != "run":
        parser.error("only `run` takes prefixes")
    module = import_module(f"benchmarks.learning.{MODULES[arguments.command]}")
    getattr(module, arguments.command)(*arguments.prefixes)
