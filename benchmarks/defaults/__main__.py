"""Train every method with no flags, and fail if a run loses what it has learned.

    python -m benchmarks.defaults [--algo NAME...] [--workers N]

Runs go to runs/defaults, and an interrupted benchmark continues.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import sem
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


class Course(NamedTuple):
    untrained: float
    best: float  # mean of `WINDOW` successive adapted returns
    last: float
    noise: float  # the standard error of a difference between two such means
    untrained_noise: float  # and that of the untrained return

    @property
    def lost(self) -> float:
        return (self.best - self.last) / (self.best - self.untrained)

    @property
    def verdict(self) -> str:
        """One policy for opposite goals gains nothing, and so has nothing to lose."""
        if 0 <= self.lost <= MOST_LOST:
            return "holds"
        if self.best - self.untrained <= 2 * self.untrained_noise:
            return "no gain"
        return "noise" if self.best - self.last <= 2 * self.noise else "COLLAPSES"


def course(folder: Path) -> Course:
    history = metarl.load_run(folder, simulator=False).history
    adapted = returns(history)
    means = np.convolve(adapted, np.full(WINDOW, 1 / WINDOW), "valid")
    best = adapted[means.argmax() :][:WINDOW]
    noise = np.hypot(sem(best), sem(adapted[-WINDOW:]))
    first = history[0]["Average/StdReturn"] / history[0]["Average/NumEpisodes"] ** 0.5
    return Course(returns(history[:1], "PreAdaptation/")[0], means.max(), means[-1], noise, first)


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
            run = course(folder)
            names = [algo, folder.parent.name.split("-")[-1], folder.name.removeprefix("seed-")]
            rows.append([*names, run.untrained, run.best, run.last, run.lost, run.verdict])
    headings = ["method", "environment", "seed", "untrained", "best", "last", "gain lost", ""]
    print(tabulate(rows, headings, "github", floatfmt=(*[".3g"] * 6, ".1%")))
    if any(row[-1] == "COLLAPSES" for row in rows):
        raise SystemExit(f"a run ended more than {MOST_LOST:.0%} of its gain below its best")


if __name__ == "__main__":
    main()
