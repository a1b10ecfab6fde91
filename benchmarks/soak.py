"""Watch a run's memory, open files and child processes, and say whether they stay flat.

    python benchmarks/soak.py navigation --iterations 500
    python benchmarks/soak.py ml10 --iterations 30 --evaluate-every 5 --samples soak.csv

Other arguments go to `metarl train`; without --out, the run is thrown away. The second quarter of
the iterations is compared with the last, the first being the warm-up. Exits with 1 on growth.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

Sample = dict[str, float]
MEMORY_TOLERANCE = 0.05
FEWEST_ITERATIONS = 8


def measure(driver: psutil.Process) -> Sample:
    children = driver.children(recursive=True)
    return {
        "driver MB": driver.memory_info().rss / 1e6,
        "children MB": sum(child.memory_info().rss for child in children) / 1e6,
        "driver files": driver.num_fds(),
        "children files": sum(child.num_fds() for child in children),
        "child processes": len(children),
    }


def watch(flags: Sequence[str], folder: Path) -> dict[int, Sample]:
    """Run `metarl train`, and return each iteration's medians. A very quick one may be missed."""
    command = [sys.executable, "-m", "metarl", "train", *flags, "--out", str(folder)]
    readings: dict[int, list[Sample]] = defaultdict(list)
    with psutil.Popen(command, stdin=subprocess.DEVNULL) as driver:
        while driver.poll() is None:
            with suppress(FileNotFoundError, psutil.Error):  # starting or ending
                iteration = (folder / "debug.log").read_bytes().count(b"| Iteration ")
                reading = measure(driver)
                readings[iteration].append(reading)
            time.sleep(0.1)
    if driver.returncode:
        sys.exit(driver.returncode)
    # The last readings are of the final test and the exit.
    return {i: _medians(group) for i, group in readings.items() if i < max(readings)}


def _medians(samples: Sequence[Sample]) -> Sample:
    return {name: statistics.median_low(s[name] for s in samples) for name in samples[0]}


def compare(samples: Sequence[Sample]) -> dict[str, tuple[float, float, bool]]:
    """For each quantity: its early and its late level, and whether that is flat."""
    quarter = len(samples) // 4
    early, late = _medians(samples[quarter : 2 * quarter]), _medians(samples[-quarter:])
    slack = {name: MEMORY_TOLERANCE * early[name] if "MB" in name else 0 for name in early}
    return {n: (early[n], late[n], late[n] <= early[n] + slack[n]) for n in early}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--out", type=Path, help="keep the run in this folder")
    parser.add_argument("--samples", type=Path, help="write every iteration's sample to this CSV")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        samples = watch(flags, arguments.out or Path(scratch))
    if len(samples) < FEWEST_ITERATIONS:
        parser.error(f"{len(samples)} iterations were sampled, of {FEWEST_ITERATIONS} needed")
    if arguments.samples:
        with arguments.samples.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["iteration", *samples[min(samples)]])
            writer.writerows([i, *sample.values()] for i, sample in samples.items())

    verdicts = compare(list(samples.values()))
    print(f"\n{f'{len(samples)} iterations':18}{'2nd quarter':>12}{'4th quarter':>12}{'most':>8}")
    for name, (early, late, is_flat) in verdicts.items():
        most = max(sample[name] for sample in samples.values())
        print(f"{name:18}{early:12.0f}{late:12.0f}{most:8.0f}  {'flat' if is_flat else 'GROWS'}")
    sys.exit(not all(is_flat for _, _, is_flat in verdicts.values()))


if __name__ == "__main__":
    main()
