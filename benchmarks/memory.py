"""The lower bound on memory beside the measured peak of the whole process tree.

python benchmarks/memory.py
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from metarl import load_run
from metarl.evaluation.memory import least_memory

SHORT = "--iterations 2 --evaluate-every 0 --cg-steps 2"
CASES = [
    "bandit --workers 1",
    "navigation --workers 2",
    "corners --workers 1 --hidden-sizes 100 100 --episodes-per-task 60 --fisher-subsample 1",
    "navigation --workers 1 --algo rl2",
    "navigation --workers 1 --algo pearl --updates 20",
]
TEST = {"adaptation_episodes": 5000, "final_test_goals": 1, "workers": 1}


def peak_bytes(arguments: str) -> float:
    command = [sys.executable, "-m", "metarl", *arguments.split()]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in tree))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"metarl {arguments} failed")
    return peak


def show(name: str, bound: float, peak: float) -> None:
    print(f"| `{name}` | {bound / 1e6:,.0f} | {peak / 1e6:,.0f} | {bound / peak:.0%} |")


if __name__ == "__main__":
    print("| | bound, MB | peak, MB | share |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(CASES):
            folder = Path(scratch, str(number))
            peak = peak_bytes(f"train {case} {SHORT} --inner-lr 0.1 --out {folder}")
            run = load_run(folder)
            show(case, least_memory(run.config, run.family.spec), peak)
        run, flags = load_run(Path(scratch, "2")), "--episodes 5000 --goals 1 --workers 1"
        bound = least_memory(run.config.changed(**TEST), run.family.spec, training=False)
        show(f"evaluate {flags}", bound, peak_bytes(f"evaluate {run.folder} {flags}"))
