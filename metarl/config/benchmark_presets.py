"""Each benchmark's settings, where they differ from the defaults of the settings.

docs/tuning.md says which of them are tuned, and how.
"""

from typing import Any

Preset = dict[str, Any]

_METAWORLD: Preset = {
    "iterations": 210,
    "meta_batch_size": 10,
    "episodes_per_task": 10,
    "train_episode_length": 150,
    "inner_lr": 0.05,
    "gae_lambda": 0.93,
    "max_kl": 0.05,
    "fisher_subsample": 0.1,
    "normalize_observations": True,
    "evaluate_every": 30,
    "test_goals": 2,
    "final_test_goals": 20,
    "adaptation_episodes": 10,
    "cut_adaptation": True,  # the inner step is meta-learned for episodes of that length
    # Where the hand has to grasp, the gradient's noise limits what is learned.
    "value_baseline": "random-features",
    "pre_adaptation_weight": 1.0,
    "cg_steps": 20,
}
_ML1: Preset = {"evaluate_every": 10, "final_test_goals": 50}
# The next few rewards show where the goal is, and later ones mostly add noise.
_SHORT_SIGHTED: Preset = {"inner_discount": 0.8, "inner_lr": 0.04, "discount": 0.97}
_REACH = (_METAWORLD | _ML1 | _SHORT_SIGHTED) | {
    "iterations": 30,
    "inner_lr": 0.03,
    "discount": 0.9,
    "pre_adaptation_weight": 0.0,
    "cg_steps": 10,
    # The objects, now and a step ago: where the idle puck lies tells the 50 training goals apart.
    "ignore_observations": (*range(4, 18), *range(22, 36)),
}
_ONE_CLASS = _METAWORLD | _ML1 | _SHORT_SIGHTED | {"iterations": 100, "pre_adaptation_weight": 0.3}
_MANY_CLASSES = (_METAWORLD | _SHORT_SIGHTED) | {
    "inner_lr": 0.03,
    "gae_lambda": 0.9,
    "tries": 10,
}
_LOCOMOTION: Preset = {
    "iterations": 80,
    "meta_batch_size": 4,
    "episodes_per_task": 10,
    "hidden_sizes": (64, 64),
    "normalize_observations": True,
    "max_kl": 0.05,
    "initial_kl_weight": 0.0,
    "cg_steps": 6,
    "fisher_subsample": 0.2,
    "evaluate_every": 20,
    "test_goals": 4,
    "final_test_goals": 20,
}
# Opposite directions cancel until a step tells them apart, so they need a large one.
_CHEETAH_DIR = _LOCOMOTION | {"iterations": 50, "inner_lr": 1.0, "discount": 0.9}
# It trains on whole episodes: a fast gait that lasts for half of one falls in the other half.
_ROBOT = _LOCOMOTION | {
    "iterations": 100,
    "meta_batch_size": 8,
    "episodes_per_task": 4,
    "adaptation_episodes": 10,
    "inner_lr": 0.15,
    "inner_discount": 0.9,
    "discount": 0.98,
    "gae_lambda": 0.9,
    "value_baseline": "random-features",
    "pre_adaptation_weight": 0.3,
    "cg_steps": 10,
    "init_std": 0.7,
    "min_std": 0.25,  # or the noise shrinks before the robot has learned to run
    "final_test_goals": 40,
}
_WALKER_DIR = _ROBOT | {
    "meta_batch_size": 4,
    "episodes_per_task": 10,
    "pre_adaptation_weight": 0.0,
    "final_test_goals": 10,
}
_ANT = _LOCOMOTION | {
    "iterations": 160,
    "train_episode_length": 100,
    "activation": "relu",
    "init_std": 0.3,  # with more noise the ant jumps, which ends its episode
    "min_std": 0.15,
    "discount": 0.97,
    "gae_lambda": 0.8,
    "max_kl": 0.02,
    "cg_steps": 10,
    "fisher_subsample": 0.5,
    "evaluate_every": 40,
    "test_goals": 2,
}
USERS: Preset = {
    "normalize_observations": True,
    "reward_aware_rate": True,
    "hidden_sizes": (64, 64),
}
_SMALL: Preset = {"max_kl": 0.02, "evaluate_every": 20}
# The network and the batch sizes are the MAML paper's.
_NAVIGATION: Preset = {
    "iterations": 40,
    "reward_aware_rate": True,
    "activation": "relu",
    "init_std": 0.5,  # with more noise the point seldom hits the goal, which ends its episode
    "inner_lr": 0.15,
    "gae_lambda": 0.85,
    "extra_step_scale": 0.4,
    "max_kl": 0.025,
    "initial_kl_weight": 0.0,
    "cg_steps": 6,
    "fisher_subsample": 0.1,
    "evaluate_every": 20,
    "final_test_goals": 100,
}
_CORNERS = _SMALL | {
    "iterations": 50,
    "fisher_subsample": 0.1,
    "meta_batch_size": 12,
    "episodes_per_task": 10,
    "hidden_sizes": (32, 32),
    "init_std": 3.0,  # actions reach ±10: with 1, a first batch often earns nothing to adapt on
    "outer_lr": 0.003,
    "final_test_goals": 25,
}
# The batch sizes and the rates of ProMP's exploration experiment, which runs five times as long.
_MOMENTUM: Preset = {
    "iterations": 100,
    "meta_batch_size": 40,
    "inner_steps": 3,
    "inner_lr": 0.1,
    "hidden_sizes": (64, 64),
    "initial_kl_weight": 0.0,
    "fisher_subsample": 0.1,
    "evaluate_every": 100,
    "final_test_goals": 25,
    "test_episodes": 10,
}
_TABLES = _SMALL | {
    "iterations": 60,
    "episodes_per_task": 10,
    "hidden_sizes": (),
    "inner_lr": 8.0,
    "outer_lr": 0.03,
    "final_test_goals": 1000,
    "test_episodes": 10,
}
_GRIDS = _SMALL | {
    "hidden_sizes": (64, 64),
    "normalize_observations": True,
    "final_test_goals": 500,
}
# No method has gained over its wrong-task control on these, so they have no settings of their own.
WITHOUT_GAIN = ("walker-vel", "hopper-params", "walker-params")
UNTUNED = ("ml25", "mt10", "mt50")
PRESETS: dict[str, Preset] = {
    "navigation": _NAVIGATION,
    "corners": _CORNERS,
    "momentum": _MOMENTUM,
    "semicircle": _SMALL | {"hidden_sizes": (64, 64), "final_test_goals": 200},
    "gridworld": _GRIDS,
    "dark-room": _GRIDS,
    "bandit": _TABLES | {"cg_steps": 3},
    "arms": _TABLES | {"cg_steps": 3, "inner_lr": "auto", "final_test_goals": 2000},
    "tabular": _TABLES,
    "ml1": _ONE_CLASS,
    "ml1-reach": _REACH,
    "ml1-push": _ONE_CLASS | {"inner_lr": 0.06, "max_kl": 0.03},
    "ml10": _MANY_CLASSES | {"iterations": 200, "evaluate_every": 50},
    # Every class is in every batch: steps on a third of them undo each other.
    "ml25": _MANY_CLASSES | {"meta_batch_size": 25, "iterations": 80},
    "ml45": _MANY_CLASSES
    | {"meta_batch_size": 45, "episodes_per_task": 5, "iterations": 297, "evaluate_every": 50},
    "mt10": _METAWORLD | {"inner_steps": 0, "initial_kl_weight": 0.0, "iterations": 400},
    "mt50": _METAWORLD
    | {"inner_steps": 0, "initial_kl_weight": 0.0, "meta_batch_size": 50, "episodes_per_task": 5},
    "cheetah-dir": _CHEETAH_DIR,
    "cheetah-vel": _ROBOT | {"reward_aware_rate": True},
    "ant-dir": _ANT | {"meta_batch_size": 2, "episodes_per_task": 20},
    "ant-vel": _ANT | {"init_std": 0.25, "final_test_goals": 40},
    "walker-dir": _WALKER_DIR,
    **dict.fromkeys(WITHOUT_GAIN, _ROBOT),
}
