"""Make `results/`.

    python -m benchmarks.learning run [PREFIX...]        # into results/; skips finished runs
    python -m benchmarks.learning table                  # writes results/README.md
    python -m benchmarks.learning shrink                 # gives the figures a palette

`run` gives each run one core, so its `Time/` columns are core-seconds.
"""

import argparse
from importlib import import_module

MODULES = {"run": "studies", "table": "overview", "shrink": "figures"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=MODULES)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    import_module(f"benchmarks.learning.{MODULES[arguments.command]}").main(*arguments.names)
