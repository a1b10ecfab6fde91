"""Every run in `results/`."""

from pathlib import Path

from benchmarks.learning.training import Run, finish_all
from metarl.envs.locomotion import LOCOMOTION_NAMES

ESTIMATORS = ("sgmrl", "maml", "emaml", "promp")
UNTRAINED = "--untrained --steps 0"
UNBIASED = "--correction-weight 1 --correction-ratios cumulative"
# The estimators are compared on a network that is small enough to tune each of them.
SMALL_NAVIGATION = (
    "navigation --hidden-sizes 32 32 --activation tanh --inner-lr 0.1 --extra-step-scale 1 "
    "--iterations 40 --init-std 1 --max-kl 0.02 --initial-kl-weight 1 --cg-steps 10 "
    "--gae-lambda 1 --min-std 1e-6 --outer-lr 0.003 --kl-penalty 0.0005"
)
SMALL_REACH = (
    "ml1-reach --iterations 40 --meta-batch-size 10 --episodes-per-task 5 --adaptation-episodes 5 "
    "--max-episode-length 100 --fisher-subsample 0.5 --final-test-goals 50 "
    "--inner-lr 0.2 --gae-lambda 1 --max-kl 0.03 --initial-kl-weight 0 --evaluate-every 20 "
    "--test-goals 4"
)

THREE, FIVE = range(1, 4), range(1, 6)
# Folder in results/: the arguments of `metarl train`, and the seeds.
STUDIES = {
    "ml45/sgmrl": ("ml45", [2]),  # its batch size was chosen on seed 1
    **{f"ml10/{algo}": (f"ml10 --algo {algo}", THREE) for algo in ("sgmrl", "maml")},
    **{
        f"{name}/{algo}": (f"{name} --algo {algo}", THREE)
        for name in ("cheetah-dir", "cheetah-vel")
        for algo in ("sgmrl", "maml")
    },
    **{
        f"{name}/sgmrl": (name, [1])
        for name in ("ml1-reach", "ant-dir", "ant-vel", "walker-dir", "walker-vel")
    },
    **{
        f"{name}/{algo}": (f"{name} --algo {algo}", FIVE)
        for name in ("corners", "bandit")
        for algo in ESTIMATORS
    },
    **{
        f"navigation/{algo}": (f"navigation --algo {algo}", FIVE)
        for algo in ("sgmrl", "maml", "promp")
    },
    **{
        f"small-navigation/{algo}": (f"{SMALL_NAVIGATION} --algo {algo}", FIVE)
        for algo in ("sgmrl", "emaml", "promp")
    },
    "small-navigation/maml": (
        f"{SMALL_NAVIGATION} --algo maml --inner-lr 0.3 --initial-kl-weight 0",
        FIVE,
    ),
    "small-navigation/sgmrl-unbiased": (f"{SMALL_NAVIGATION} {UNBIASED}", FIVE),
    **{f"small-step/{algo}": (f"bandit --algo {algo} --inner-lr 2", FIVE) for algo in ESTIMATORS},
    "full-fisher/navigation": (f"{SMALL_NAVIGATION} --fisher-subsample 1", THREE),
    "projection/navigation": (f"{SMALL_NAVIGATION} --meta-optimizer projection", THREE),
    "projection/reach": (f"{SMALL_REACH} --meta-optimizer projection", THREE),
    "projection/reach-trpo": (SMALL_REACH, THREE),
}


def _metaworld_evaluations(train_goals: int, untrained_goals: int) -> list[str]:
    untrained = f"{UNTRAINED} --goals"
    return [
        f"--split train --goals {train_goals}",
        f"--split train {untrained} {min(train_goals, untrained_goals)}",
        f"--split test {untrained} {untrained_goals}",
    ]


# Beyond the test that ends each run, by the top folder in results/.
EVALUATIONS = {
    "ml10": _metaworld_evaluations(train_goals=10, untrained_goals=5),
    "ml45": _metaworld_evaluations(train_goals=3, untrained_goals=5),
    "ml1-reach": _metaworld_evaluations(train_goals=20, untrained_goals=20),
    # The MAML paper's test has 40 episodes a step.
    "navigation": ["--steps 3 --goals 200 --episodes 40 --test-episodes 10", UNTRAINED],
    **{name: [UNTRAINED] for name in LOCOMOTION_NAMES},
}


def all_runs() -> list[Run]:
    return [
        Run(
            Path("results", name, f"seed-{seed}"),
            f"{arguments} --seed {seed}",
            EVALUATIONS.get(name.partition("/")[0], ()),
        )
        for name, (arguments, seeds) in STUDIES.items()
        for seed in seeds
    ]


def main(*prefixes: str) -> None:
    runs = [
        run
        for run in all_runs()
        if run.folder.relative_to("results").as_posix().startswith(prefixes or "")
    ]
    if not runs:
        raise SystemExit(f"no run starts with {' or '.join(prefixes)}: {', '.join(STUDIES)}")
    for folder in finish_all(runs):
        print(folder, flush=True)
