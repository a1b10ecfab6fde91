"""The training runs behind `results/`, and the tuning behind the small benchmarks' presets.

    python benchmarks/learning.py tune [BENCHMARK...]    # into runs/tuning; prints a table
    python benchmarks/learning.py run [PREFIX...]        # into results/; skips finished runs

Runs take one core each, so their `Time/` columns are core-seconds.
"""

import argparse
import contextlib
import csv
import io
import itertools
import shutil
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

from loky import ProcessPoolExecutor

from metarl.cli import main as metarl
from metarl.experiment import run_folder
from metarl.sampling.choice import usable_cores

KEPT = {
    run_folder.CHECKPOINT,
    run_folder.CONFIG,
    run_folder.EVALUATION,
    run_folder.METADATA,
    run_folder.PROGRESS,
}

# Every algorithm gets four runs: two inner rates, by two values of a setting of its own.
TUNING_SEED = 101
INNER_RATES = {"navigation": (0.1, 0.3), "corners": (0.2, 0.6), "bandit": (4, 8)}
OWN_SETTING = {
    "sgmrl": ("--correction-weight 0.1", "--correction-weight 0.3"),
    "maml": ("--initial-kl-weight 0", "--initial-kl-weight 1"),
    "emaml": ("--correction-weight 0.01", "--correction-weight 0.1"),
    "promp": ("--outer-lr 0.001", "--outer-lr 0.003"),
}
# With one pull an episode the correction is calm, and with 20 parameters Adam needs larger steps.
OWN_SETTING_ON_BANDIT = OWN_SETTING | {
    "sgmrl": ("--correction-weight 0.3", "--correction-weight 1"),
    "promp": ("--outer-lr 0.01", "--outer-lr 0.03"),
}

UNBIASED = "--correction-weight 1 --correction-ratios cumulative"
SMALL_REACH = (
    "ml1-reach --iterations 40 --meta-batch-size 10 --episodes-per-task 5 --adaptation-episodes 5 "
    "--max-episode-length 100 --fisher-subsample 0.5 --final-test-goals 50"
)
# Folder in results/: the arguments of `metarl train`, and the number of seeds.
RESULTS = {
    **{
        f"{benchmark}/{algo}": (f"{benchmark} --algo {algo}", 5)
        for benchmark in INNER_RATES
        for algo in OWN_SETTING
    },
    "navigation/sgmrl-unbiased": (f"navigation {UNBIASED}", 5),
    **{f"small-step/{algo}": (f"bandit --algo {algo} --inner-lr 2", 5) for algo in OWN_SETTING},
    "full-fisher/navigation": ("navigation --fisher-subsample 1", 3),
    "projection/navigation": ("navigation --meta-optimizer projection", 3),
    "projection/reach": (f"{SMALL_REACH} --meta-optimizer projection", 3),
    "projection/reach-trpo": (SMALL_REACH, 3),
}


def train(folder: Path, arguments: str) -> Path:
    """Train unless `folder` holds a finished run, and keep the files that others are made from."""
    if not (folder / run_folder.EVALUATION).exists():
        shutil.rmtree(folder, ignore_errors=True)
        output = io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            status = metarl(["train", *arguments.split(), "--workers", "1", "--out", str(folder)])
        if status:
            raise RuntimeError(f"metarl train {arguments}:\n{output.getvalue()[-500:]}")
        for file in folder.iterdir():
            if file.name not in KEPT:
                file.unlink()
    return folder


def train_all(runs: dict[Path, str]) -> Iterator[Path]:
    with ProcessPoolExecutor(usable_cores(), env={"OMP_NUM_THREADS": "1"}) as pool:
        yield from pool.map(train, runs, runs.values())


def tune(benchmarks: Iterable[str]) -> None:
    runs = {}
    for benchmark in benchmarks:
        own = OWN_SETTING_ON_BANDIT if benchmark == "bandit" else OWN_SETTING
        for algo, rate in itertools.product(own, INNER_RATES[benchmark]):
            for setting in own[algo]:
                arguments = f"{benchmark} --algo {algo} --inner-lr {rate} {setting}"
                runs[Path("runs/tuning", arguments)] = (
                    f"{arguments} --seed {TUNING_SEED} --test-goals 1 --final-test-goals 1"
                )
    print("| run | training return after adaptation, last 15 iterations |\n|---|--:|")
    for folder in train_all(runs):
        with (folder / run_folder.PROGRESS).open(encoding="utf-8", newline="") as file:
            returns = [float(row["Average/AverageReturn"]) for row in csv.DictReader(file)]
        print(f"| `{folder.name}` | {statistics.mean(returns[-15:]):.4g} |", flush=True)


def run(prefixes: tuple[str, ...]) -> None:
    runs = {
        Path("results", name, f"seed-{seed}"): f"{arguments} --seed {seed}"
        for name, (arguments, seeds) in RESULTS.items()
        if name.startswith(prefixes)
        for seed in range(1, seeds + 1)
    }
    for folder in train_all(runs):
        print(folder, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["tune", "run"])
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    if arguments.command == "tune":
        tune(arguments.names or INNER_RATES)
    else:
        run(tuple(arguments.names) or ("",))


if __name__ == "__main__":
    main()
