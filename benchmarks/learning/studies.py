"""Every run in `results/`, with the settings that it has beyond its preset."""

from pathlib import Path
from typing import Any

from benchmarks.learning.storage import RESULTS
from benchmarks.learning.training import Run, finish_all
from metarl.config.resolving import resolve_config
from metarl.inputs.json_files import read_json

Settings = dict[str, Any]

ESTIMATORS = ("sgmrl", "maml", "promp")
META_LEARNERS, REFERENCES = ("anil", "cavia", "rl2", "pearl"), ("multitask", "oracle")
OTHER_METHODS = (*META_LEARNERS, *REFERENCES)
FIXED_WEIGHT = {"correction_weight": 0.1}
SAMPLED = {"scoring": "sample"}
# With one rate for all tasks, as in the MAML paper.
PLAIN_NAVIGATION = {"benchmark": "navigation", "reward_aware_rate": False, "iterations": 100}
# The meta-optimizers are compared on a network that is small enough to tune each of them.
SMALL_NAVIGATION: Settings = {
    "benchmark": "navigation",
    "reward_aware_rate": False,
    "hidden_sizes": (32, 32),
    "activation": "tanh",
    "inner_lr": 0.1,
    "extra_step_scale": 1,
    "iterations": 40,
    "init_std": 1,
    "max_kl": 0.02,
    "initial_kl_weight": 1,
    "cg_steps": 10,
    "gae_lambda": 1,
    "min_std": 1e-6,
    "outer_lr": 0.003,
    "kl_penalty": 0.0005,
}
# The papers' inputs, objective and baseline, which show what the Meta-World presets' own are worth.
PLAIN: Settings = read_json(Path(__file__).parents[2] / "launchers/plain.json")
# With places in view and no tries. On ML10, val has five classes.
FEATURES: Settings = {"view": "features", "tries": 0}
ML10_FEATURES = FEATURES | {"benchmark": "ml10", "env_revision": 1, "iterations": 210}
# Some runs of RL² and PEARL are of their forms in version 0.2.
FIRST_RL2: Settings = {"equal_periods": False}
FIRST_PEARL: Settings = {"pearl_revision": 1, "bottleneck_weight": 0.003}
PLAIN_REACH = PLAIN | {"benchmark": "ml1-reach", "ignore_observations": ()}
SMALL_REACH = PLAIN_REACH | {
    "train_episode_length": None,
    "iterations": 40,
    "episodes_per_task": 5,
    "adaptation_episodes": 5,
    "max_episode_length": 100,
    "fisher_subsample": 0.5,
    "inner_lr": 0.2,
    "gae_lambda": 1,
    "max_kl": 0.03,
    "initial_kl_weight": 0,
    "evaluate_every": 20,
    "test_goals": 4,
    **FIXED_WEIGHT,
    **SAMPLED,
    "cut_adaptation": False,
}
# So few that the safe arm is a trap. No inner rate of 4, 8 and 30 was better for any estimator.
THREE_PULLS: Settings = {
    "benchmark": "bandit",
    "episodes_per_task": 3,
    "meta_batch_size": 60,
    "iterations": 40,
    "inner_lr": 30,
    "evaluate_every": 40,
}
HUNDRED_PULLS: Settings = {
    "benchmark": "arms",
    "max_episode_length": 100,
    "iterations": 240,
    "meta_batch_size": 32,
    "episodes_per_task": 12,
    "discount": 0.98,
    "gae_lambda": 0.6,
    "entropy_weight": 0.02,
    "evaluate_every": 240,
    "final_test_goals": 4000,
    "test_episodes": 2,
}
# Tests change no weight. On ML10 those of EVALUATIONS replace the run's own, alike for all.
OWN_TESTS: Settings = {"cut_adaptation": False, "val_goals": 0}
NO_OWN_TESTS: Settings = {"evaluate_every": 0}  # EVALUATIONS tests the final checkpoint
ABLATED = NO_OWN_TESTS | {"benchmark": "ml10", "algo": "sgmrl"}
TRANSFORMER: Settings = {"algo": "rl2", "policy": "transformer"}
PROJECTION = {"meta_optimizer": "projection"}
UNITS = {
    "plain": {},
    "rewards-0.01": {"reward_scale": 0.01},
    "rewards-100": {"reward_scale": 100},
    "observations-1000": {"observation_scale": 1000},
    "horizon-200": {"horizon": 200},
}

TWO_EPISODES: Settings = {"episodes_per_task": 2, "adaptation_episodes": 2}
# With two episodes a task that seldom earn anything, standardising and fitting leave only noise.
SPARSE: Settings = {
    "normalize_inner_advantages": False,
    "normalize_outer_advantages": False,
    "value_baseline": "none",
    "inner_lr": 0.1,
    "pre_adaptation_weight": 0.5,
    "min_std": 0.3,
    "normalize_observations": True,
}

ONE, THREE, FIVE = [1], range(1, 4), range(1, 6)
LATER_FIVE = range(2, 7)  # where a preset was chosen on seed 1
# The table of methods: on each benchmark, all take equal steps and adapt on equal episodes.
EQUAL: dict[str, tuple[Settings, Any]] = {
    "bandit/sgmrl-equal": ({"algo": "sgmrl", "iterations": 110, "meta_batch_size": 100}, FIVE),
    "gridworld/sgmrl": ({"episodes_per_task": 3, "meta_batch_size": 160}, FIVE),
    "gridworld/rl2": ({}, FIVE),
    "gridworld/varibad": ({}, LATER_FIVE),
    "semicircle/sgmrl": (SPARSE | {"episodes_per_task": 2, "meta_batch_size": 144}, FIVE),
    "semicircle/rl2": ({}, LATER_FIVE),
    "semicircle/varibad": ({}, LATER_FIVE),
    "semicircle/pearl": ({}, FIVE),
    "cheetah-vel/sgmrl-equal": (
        TWO_EPISODES | {"algo": "sgmrl", "meta_batch_size": 12, "iterations": 80},
        FIVE,
    ),
    "cheetah-vel/pearl": (
        TWO_EPISODES | {"train_episode_length": 200, "iterations": 47, "updates": 400},
        FIVE,
    ),
    "hopper-params/sgmrl": (
        TWO_EPISODES
        | {"meta_batch_size": 12, "iterations": 104, "inner_discount": 0.98, "inner_lr": 0.05},
        FIVE,
    ),
    "hopper-params/pearl": ({"adaptation_episodes": 2}, FIVE),
    **{
        f"{name}/{algo}": ({}, FIVE)
        for name in ("bandit", "cheetah-vel", "hopper-params")
        for algo in ("rl2", "varibad")
    },
}
# Folder in results/: the settings, and the seeds. A folder names its benchmark and its algorithm,
# unless the settings do.
STUDIES: dict[str, tuple[Settings, Any]] = {
    **EQUAL,
    "ml10/sgmrl": (NO_OWN_TESTS, THREE),
    **{f"ml10-ablation/{algo}": (ABLATED | {"algo": algo}, ONE) for algo in ("rl2", "multitask")},
    "ml10-ablation/no-frames": (ABLATED | {"view_args": {"frames": False}, "iterations": 150}, ONE),
    "ml10-ablation/no-slope": (ABLATED | {"view_args": {"slope": False}}, ONE),
    "ml10-features/sgmrl": (ML10_FEATURES | NO_OWN_TESTS | {"val_goals": 2}, THREE),
    "ml10-features/maml": (ML10_FEATURES | NO_OWN_TESTS | {"val_goals": 2}, THREE),
    "ml10-features/rl2": (
        ML10_FEATURES | NO_OWN_TESTS | FIRST_RL2 | {"val_goals": 2, "inner_steps": 0},
        THREE,
    ),
    "ml10-plain/maml": (
        ML10_FEATURES | PLAIN | OWN_TESTS | SAMPLED | {"evaluate_every": 30},
        THREE,
    ),
    "ml45/sgmrl": (NO_OWN_TESTS, [1, 2]),
    **{f"{name}/sgmrl": (NO_OWN_TESTS, ONE) for name in ("ml25", "mt10", "mt50")},
    "ml1-reach/sgmrl": ({"evaluate_every": 30}, FIVE),
    "ml1-reach-plain/maml": (PLAIN_REACH | {"evaluate_every": 30}, FIVE),
    "ml1-push/sgmrl": (NO_OWN_TESTS, [2, 3]),
    "ml1-pick-place/sgmrl": (NO_OWN_TESTS, [1, 2]),
    **{f"bandit/{algo}": ({}, FIVE) for algo in (*ESTIMATORS, "cavia")},
    **{f"three-pulls/{algo}": (THREE_PULLS, FIVE) for algo in ESTIMATORS},
    **{f"tabular/{algo}": ({}, FIVE) for algo in ("sgmrl", "maml")},
    **{f"momentum/{algo}": ({}, FIVE) for algo in ("sgmrl", "maml", "lvc")},
    **{f"momentum/{algo}": ({}, [1, 2]) for algo in ("emaml", "promp")},
    **{f"corners/{algo}": ({}, FIVE) for algo in (*ESTIMATORS, *OTHER_METHODS)},
    # Their presets were chosen on the earlier seeds.
    "dark-room/rl2": ({}, range(2, 5)),
    "dark-room/transformer": (TRANSFORMER, range(2, 5)),
    "arms/transformer": (TRANSFORMER, range(3, 6)),
    "cheetah-dir/sgmrl": ({}, FIVE),
    "cheetah-vel/sgmrl": ({}, THREE),
    **dict.fromkeys(("walker-dir/sgmrl", "ant-vel/varibad"), ({}, THREE)),
    **dict.fromkeys(("ant-dir/sgmrl", "ant-vel/sgmrl"), ({}, ONE)),
    **dict.fromkeys(("walker-vel/sgmrl", "walker-vel/varibad", "walker-params/sgmrl"), ({}, ONE)),
    **{f"navigation/{algo}": ({}, FIVE) for algo in (*ESTIMATORS, *META_LEARNERS)},
    **{f"navigation/{algo}": (PLAIN_NAVIGATION, FIVE) for algo in REFERENCES},
    "navigation-plain/maml": (PLAIN_NAVIGATION, FIVE),
    **{
        f"units/{name}": (
            {"benchmark": "benchmarks.learning.point:Point", "algo": "sgmrl", "env_args": arguments}
            | {"iterations": 20, "meta_batch_size": 10, "episodes_per_task": 10}
            | {"view": "raw", "hidden_sizes": (100, 100), "initial_kl_weight": 0},
            FIVE,
        )
        for name, arguments in UNITS.items()
    },
    **{
        f"optimizers/{name}": (settings | FIXED_WEIGHT | {"algo": "sgmrl"}, THREE)
        for name, settings in {
            "navigation-trpo": SMALL_NAVIGATION,
            "navigation-full-fisher": SMALL_NAVIGATION | {"fisher_subsample": 1},
            "navigation-projection": SMALL_NAVIGATION | PROJECTION,
            "reach-trpo": SMALL_REACH,
            "reach-projection": SMALL_REACH | PROJECTION,
        }.items()
    },
}
STUDIES |= {
    "navigation/pearl": (FIRST_PEARL, FIVE),
    "corners/pearl": (FIRST_PEARL | {"bottleneck_weight": 0.01}, FIVE),
    "navigation/rl2": ({"adaptation_episodes": 4}, FIVE),
    "corners/rl2": (FIRST_RL2 | {"adaptation_episodes": 10}, FIVE),
    "arms/rl2": (FIRST_RL2 | {"adaptation_episodes": 32}, FIVE),
    "arms-100/rl2": (FIRST_RL2 | HUNDRED_PULLS | {"adaptation_episodes": 12}, ONE),
}

# What the runs of these studies have, where a new one would choose by the size of its batches.
BEFORE_AUTO: Settings = {"value_baseline": "linear", "fisher_subsample": 1.0}
ARE_BEFORE_AUTO = (
    *(f"bandit/{algo}/" for algo in (*ESTIMATORS, "cavia")),
    *("three-pulls", "corners", "navigation", "units", "optimizers", "ant-", "ml"),
)

# These keep their first seed's weights: each benchmark's default, or the method that suits it.
WITH_WEIGHTS = (
    *(f"{name}/sgmrl" for name in ("ml10", "ml10-features", "ml25", "ml45", "mt10", "mt50")),
    *(f"ml1-{name}/sgmrl" for name in ("reach", "push", "pick-place")),
    *(f"{name}/sgmrl" for name in ("navigation", "corners", "momentum", "bandit", "tabular")),
    *(f"{robot}-{goal}/sgmrl" for robot in ("cheetah", "ant", "walker") for goal in ("dir", "vel")),
    *("hopper-params/sgmrl", "walker-params/sgmrl", "ml10-plain/maml"),
    *("arms/rl2", "dark-room/rl2", "gridworld/varibad", "semicircle/varibad"),
)

UNTRAINED = {"untrained": True, "steps": 0}
# The MAML paper's test has three steps of 40 episodes.
_SAME_EPISODES = {"episodes": 40, "test_episodes": 10, "goals": 200}
_THREE_STEPS = _SAME_EPISODES | {"steps": 3}
_PAPER_TEST = {
    "evaluation": _THREE_STEPS,
    "evaluation-paper-goals": _THREE_STEPS | {"goals": 40, "env_args": {"paper_goals": True}},
    "evaluation-untrained": UNTRAINED,
}


def _metaworld(train_goals: int, untrained_goals: int) -> dict[str, Settings]:
    train = {"split": "train", "goals": train_goals}
    return {
        "evaluation-train": train,
        "evaluation-train-untrained": train
        | UNTRAINED
        | {"goals": min(train_goals, untrained_goals)},
        "evaluation-untrained": UNTRAINED | {"goals": untrained_goals},
    }


_ML10_TESTS = _metaworld(train_goals=10, untrained_goals=5) | {
    "evaluation": {"goals": 20},
    "evaluation-val": {"split": "val", "goals": 10},
}
_SCORED_ALIKE = {"scoring": "mode", "cut_adaptation": True}
_NEW_CLASSES = {"split": "val", "goals": 3}
_NO_CURVE = {"episodes": [10]}

# Beyond the test that ends each run, by the start of its folder in results/: each file's name, and
# the arguments of `load_run` and `evaluate`.
EVALUATIONS: dict[str, dict[str, Settings]] = {
    "ml10/": {
        "evaluation": {"goals": 20},
        "evaluation-val": _NEW_CLASSES,
        "evaluation-val-gradient-step": _NEW_CLASSES | {"tries": 0},
        "evaluation-train": {"split": "train", "goals": 5},
    },
    "ml10-ablation/": {"evaluation-val": _NEW_CLASSES | _NO_CURVE},
    "ml10/sgmrl/seed-1": {
        "evaluation-val-untrained-tries": _NEW_CLASSES | _NO_CURVE | {"untrained": True}
    },
    **{
        start: {name: arguments | _SCORED_ALIKE for name, arguments in _ML10_TESTS.items()}
        for start in ("ml10-features/", "ml10-plain/")
    },
    "ml10-features/sgmrl/seed-1": {
        "evaluation-new-classes": _NEW_CLASSES | _NO_CURVE | {"env_revision": 2, "tries": 10}
    },
    **{start: {"evaluation": {"goals": 10} | _NO_CURVE} for start in ("ml25/", "ml45/")},
    "mt": {"evaluation": {"goals": 10}},
    "ml1-": _metaworld(train_goals=20, untrained_goals=20),
    # The runs of reach make this test themselves.
    **{f"ml1-{name}/": {"evaluation": {"goals": 50}} for name in ("push", "pick-place")},
    **{f"navigation/{algo}": _PAPER_TEST for algo in ESTIMATORS},
    "navigation-plain/": _PAPER_TEST,
    **{f"navigation/{algo}": {"evaluation": _SAME_EPISODES} for algo in OTHER_METHODS},
    # It trains on trials of three episodes.
    "navigation/rl2": {
        "evaluation": _SAME_EPISODES | {"episodes": 2},
        "evaluation-40-episodes": _SAME_EPISODES,
    },
    **{f"ant-{goal}/sgmrl": {"evaluation": {"goals": 10}} for goal in ("dir", "vel")},
}


def all_runs() -> list[Run]:
    runs = []
    for name, (settings, seeds) in STUDIES.items():
        named = dict(zip(("benchmark", "algo"), name.split("/"), strict=True))
        if f"{name}/".startswith(ARE_BEFORE_AUTO):
            today = resolve_config(named | settings).as_dict()
            named |= {key: value for key, value in BEFORE_AUTO.items() if today.get(key) == "auto"}
        # The table of reference runs gives standard errors over these tests' goals.
        per_goal = ["evaluation" if name.startswith("arms") else "evaluation-paper-goals"]
        for seed in seeds:
            path = f"{name}/seed-{seed}"
            tests = {
                k: v for s, e in EVALUATIONS.items() if path.startswith(s) for k, v in e.items()
            }
            keeps_weights = seed == seeds[0] and name in WITH_WEIGHTS
            all_settings = named | settings | {"seed": seed}
            runs.append(Run(RESULTS / path, all_settings, tests, keeps_weights, per_goal))
    return runs


def run(*prefixes: str) -> None:
    runs = [
        each
        for prefix in prefixes or [""]
        for each in all_runs()
        if each.folder.relative_to(RESULTS).as_posix().startswith(prefix)
    ]
    if not runs:
        raise SystemExit(f"no run starts with {' or '.join(prefixes)}: {', '.join(STUDIES)}")
    finish_all(runs)
