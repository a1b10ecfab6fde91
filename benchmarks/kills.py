"""Kill one run again and again, resume it each time, and compare it with an unbroken run.

    python -m benchmarks.kills [--kills 50] [--seed 0]

SIGKILL goes to the driver alone, at a random moment of its start-up or of an iteration, or while it
writes a checkpoint. The number of workers changes from resume to resume. Needs Linux or macOS.
"""

import argparse
import tempfile
from pathlib import Path

from tests.experiment.kills import kill_and_compare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        counts = kill_and_compare(Path(scratch), arguments.kills, arguments.seed)
    for name, count in sorted(counts.items()):
        print(f"{count:5}  {name}")
    print("No process stayed behind. Rows, events, weights and the final test are identical.")


if __name__ == "__main__":
    main()
