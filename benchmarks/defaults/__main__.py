"""Train every method with no flags, and fail if a run loses what it has learned.

    python -m benchmarks.defaults [--algo NAME...] [--workers N]

Runs go to runs/defaults, and an interrupted benchmark continues.
"""

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

import metarl
from benchmarks.defaults.environments import ENVIRONMENTS, Line
from metarl.algos import ALGORITHMS

ROOT = Path("runs/defaults")
WINDOW = 10  # iterations in a mean
MOST_LOST = 0.1  # of a run's gain


def applies(algo: str, env: type) -> bool:
    """PEARL needs continuous actions, and the oracle tasks that are numbers."""
    is_discrete = metarl.as_family(env).spec.discrete
    return not (algo == "pearl" and is_discrete) and not (algo == "oracle" and env is Line)


def returns(history: list[dict], prefix: str = "") -> np.ndarray:
    """Each iteration's return, with every task class counting equally."""
    classes = {name.split("/")[0] for name in history[0] if name.endswith("/NumEpisodes")}
    columns = [f"{prefix}{name}/AverageReturn" for name in classes - {"Average", "MetaTest"}]
    return np.nanmean([[row.get(name, np.nan) for name in columns] for row in history], axis=1)


def course(folder: Path) -> tuple[float, float, float]:
    """The untrained return, and the best and the last mean of `WINDOW` adapted ones."""
    history = metarl.load_run(folder, simulator=False).history
    means = np.convolve(returns(history), np.full(WINDOW, 1 / WINDOW), "valid")
    return returns(history[:1], "PreAdaptation/")[0], means.max(), means[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    parser.add_argument("--workers", type=int)
    arguments, rows = parser.parse_args(), []
    for algo in arguments.algo:
        names = [f"{env.__module__}:{env.__name__}" for env in ENVIRONMENTS if applies(algo, env)]
        grid = {"algo": [algo], "benchmark": names, "seed": [1, 2, 3] if algo == "sgmrl" else [1]}
        if failures := metarl.sweep(ROOT / algo, grid, workers=arguments.workers):
            raise SystemExit(failures)
        for folder in sorted((ROOT / algo).glob("*/seed-*")):
            first, best, last = course(folder)
            lost = (best - last) / (best - first)
            rows.append(
                [algo, folder.parent.name.split("-")[-1], folder.name, first, best, last, lost]
            )
    headings = ["method", "environment", "seed", "untrained", "best", "last", "gain lost"]
    print(tabulate(rows, headings, "github", floatfmt=(*[".3g"] * 6, ".1%")))
    if not all(0 <= row[-1] <= MOST_LOST for row in rows):
        raise SystemExit(f"a run ended more than {MOST_LOST:.0%} of its gain below its best")


if __name__ == "__main__":
    main()
