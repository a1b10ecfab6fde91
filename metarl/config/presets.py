"""Each benchmark's settings, where they differ from the defaults of the settings.

docs/tuning.md says which of them are tuned, and how.
"""

from typing import Any

from metarl.algos.registry import algorithm_name
from metarl.envs.registry import BENCHMARKS, is_metaworld, is_users
from metarl.errors import unknown_choice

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
_CHEETAH_VEL = _LOCOMOTION | {
    "iterations": 100,
    "meta_batch_size": 8,
    "episodes_per_task": 4,
    "adaptation_episodes": 10,
    "inner_lr": 0.15,
    "inner_discount": 0.9,
    "reward_aware_rate": True,
    "discount": 0.98,
    "gae_lambda": 0.9,
    "value_baseline": "random-features",
    "pre_adaptation_weight": 0.3,
    "cg_steps": 10,
    "init_std": 0.7,
    "min_std": 0.25,  # or the noise shrinks before the robot has learned to run
    "final_test_goals": 40,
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
_WALKER = _LOCOMOTION | {"inner_lr": 0.5, "discount": 0.97}
_USERS: Preset = {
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
# The sizes and the rates of ProMP's exploration experiment.
_MOMENTUM: Preset = {
    "iterations": 500,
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
    "cheetah-vel": _CHEETAH_VEL,
    "ant-dir": _ANT | {"meta_batch_size": 2, "episodes_per_task": 20},
    "ant-vel": _ANT | {"init_std": 0.25, "final_test_goals": 40},
    "walker-dir": _WALKER,
    "walker-vel": _WALKER,
    **dict.fromkeys(("hopper-params", "walker-params"), _LOCOMOTION | {"meta_batch_size": 10}),
}

# A robot's preset is here until it has shown a clear gain from adapting, on a flattened curve.
UNTUNED = (
    *("cheetah-dir", "ant-dir", "ant-vel", "walker-dir", "walker-vel"),
    *("hopper-params", "walker-params"),
    *("tabular", "ml25", "mt10", "mt50"),
)

# Over long episodes the exact credits are too noisy for any weight.
_LINEAR: Preset = {"correction_ratios": "linear"}
_ON_EVERY_BENCHMARK: dict[str, Preset] = {
    "cavia": {"inner_lr": "auto"},  # a context needs a far larger α
    "multitask": {"inner_lr": "auto"},  # an α that suits meta-trained weights wrecks these
    "rl2": {"hidden_sizes": (64,), "activation": "tanh", "gae_lambda": 0.95},
    "varibad": {
        "hidden_sizes": (64, 64),
        "activation": "tanh",
        "gae_lambda": 0.95,
        "memory_size": 64,
        "normalize_observations": True,
    },
    "pearl": {
        "hidden_sizes": (64, 64),
        "activation": "relu",
        "state_dependent_std": True,
        "init_std": 1.0,
        "min_std": 1e-6,
        "normalize_observations": True,
    },
}
_ON_METAWORLD: dict[str, Preset] = {
    "sgmrl": _LINEAR,
    "rl2": {
        # Dense rewards show the task within an episode, and memory of an earlier one misleads.
        "trial_episodes": 1,
        "episodes_per_task": 10,
        "reward_changes": True,
        "chunk_steps": 50,
        "hidden_sizes": (128, 128),
        "activation": "relu",
        "init_std": 0.7,
        "min_std": 0.2,
        "use_critic": False,
        "discount": 0.97,
        "gae_lambda": 0.9,
        "learning_rate_decay": 0.03,  # at a constant rate, classes are learned and lost in turn
        "clip_range": 0.3,
    },
}
_ON_NEW_CLASSES: dict[str, Preset] = _ON_METAWORLD | {
    "rl2": _ON_METAWORLD["rl2"] | {"inner_steps": 1},  # for the tries
    "pearl": {"tries": 0},  # its encoder needs the episodes
    "oracle": {"view": "features"},  # it is told a place, so it must see where things are
}
_RL2_ON_ARMS: Preset = {
    "iterations": 100,
    "memory_size": 32,
    "hidden_sizes": (32,),
    "epochs": 3,
    "minibatches": 4,
    "shared_scale": True,
    "discount": 1.0,
}
_SEARCH: Preset = {
    "iterations": 250,
    "trial_episodes": 4,
    "meta_batch_size": 24,
    "episodes_per_task": 4,
    "memory_size": 64,
    "normalize_observations": True,
    "learning_rate": 0.005,
    "learning_rate_decay": 0.015,
    "minibatches": 4,
    "shared_scale": True,
    "discount": 0.97,
    "gae_lambda": 0.9,
    "entropy_weight": 0.04,
    "evaluate_every": 50,
}
_DARK_ROOM = _SEARCH | {
    "iterations": 200,
    "learning_rate_decay": 0.01,
    "learning_rate": 0.004,
    "epochs": 3,
    "discount": 0.93,
    "gae_lambda": 0.8,
    "entropy_weight": 0.02,
}
_SEMICIRCLE = _SEARCH | {
    "iterations": 200,
    "trial_episodes": 3,
    "learning_rate_decay": 0.01,
    "entropy_weight": 0.01,  # without it, the search shrinks to a part of the arc
}
_BELIEF: Preset = {"reward_from_state": True, "belief_updates": 6, "belief_learning_rate": 0.005}
BY_ALGORITHM: dict[str, dict[str, Preset]] = {
    **{name: {"sgmrl": _LINEAR} for name in PRESETS.keys() - {"bandit", "arms", "tabular"}},
    **{name: _ON_METAWORLD for name in PRESETS if name.startswith(("ml", "mt"))},
    **dict.fromkeys(("ml25", "ml45"), _ON_NEW_CLASSES),
    # With few goals of a class in a batch, PPO tells them apart by where their objects start.
    "ml10": _ON_NEW_CLASSES
    | {"rl2": _ON_NEW_CLASSES["rl2"] | {"meta_batch_size": 40, "episodes_per_task": 5}},
    "navigation": {
        "sgmrl": _LINEAR,
        "promp": {
            "outer_lr": 0.003,
            "init_std": 0.45,
            "min_std": 0.3,
            "kl_penalty": 0.05,
            "extra_step_scale": 0.44,
        },
        "cavia": {
            "context_size": 2,
            "inner_lr": 100.0,
            "activation": "tanh",
            "pre_adaptation_weight": 0.3,
            "max_kl": 0.05,
        },
        "rl2": {
            "iterations": 50,
            "trial_episodes": 3,
            "episodes_per_task": 4,
            "chunk_steps": 100,
            "memory_size": 64,
            "learning_rate": 0.002,
            "discount": 0.9,
            "minibatches": 4,
            "shared_scale": True,
        },
        "pearl": {
            "iterations": 16,
            "context_size": 3,
            "training_tasks": 200,
            "episodes_per_task": 2,
            "meta_batch_size": 20,
            "adaptation_episodes": 20,
            "discount": 0.8,
            "updates": 600,
            "update_tasks": 16,
            "update_steps": 48,
            "bottleneck_weight": 0.0002,
        },
    },
    "corners": {
        "sgmrl": _LINEAR,
        "pearl": {
            "action_limit": 3.0,  # at 1, it takes a whole episode to reach a corner
            "updates": 250,
        },
    },
    "cheetah-vel": {
        "sgmrl": _LINEAR,
        "pearl": {
            "iterations": 30,
            "context_size": 3,
            "training_tasks": 40,
            "episodes_per_task": 1,
            "meta_batch_size": 20,
            "train_episode_length": 100,
            "discount": 0.95,
            "updates": 800,
            "update_steps": 32,
            "learning_rate": 0.002,
            "bottleneck_weight": 0.0004,
        },
    },
    "semicircle": {"sgmrl": _LINEAR, "rl2": _SEMICIRCLE, "varibad": _BELIEF | {"latent_size": 4}},
    "gridworld": {"sgmrl": _LINEAR, "rl2": _SEARCH, "varibad": _BELIEF},
    "dark-room": {"sgmrl": _LINEAR, "rl2": _DARK_ROOM, "varibad": _BELIEF},
    "bandit": {
        "cavia": {"inner_lr": 100.0, "hidden_sizes": (16,), "cg_steps": 10},
        "rl2": _RL2_ON_ARMS
        | {
            "trial_episodes": 11,  # a test's ten pulls, and the one that scores
            "learning_rate": 0.01,
            "gae_lambda": 0.9,
            "entropy_weight": 0.25,  # with less it settles for the safe arm
        },
    },
    "arms": {
        # A trial is one episode, so all the adapting happens within it.
        "rl2": _RL2_ON_ARMS
        | {
            "trial_episodes": 1,
            "meta_batch_size": 40,
            "episodes_per_task": 32,
            "learning_rate": 0.005,
            "gae_lambda": 0.5,
            "entropy_weight": 0.01,
            "context_steps": 10,
        }
    },
}
BY_POLICY: dict[tuple[str, str | None], Preset] = {
    ("arms", "transformer"): {"learning_rate": 0.003},
}


def preset(
    benchmark: str,
    algo: str,
    env_args: Any = None,
    view: str | None = None,
    policy: str | None = None,
) -> Preset:
    """An `ml1-<class>` without a preset takes `ml1`'s. Users' environments share one too."""
    method = _ON_EVERY_BENCHMARK.get(algo, {})
    if is_users(benchmark):
        # Nothing pays CAVIA for the noise that it explores with, and a context cannot raise it.
        return _USERS | method | ({"min_std": 0.15} if algo == "cavia" else {})
    name = "ml1" if benchmark.startswith("ml1-") and benchmark not in PRESETS else benchmark
    own = BY_ALGORITHM.get(name, {})
    if algo == "varibad":  # it shares RL²'s PPO, and so starts from its settings
        dynamics_differ = name == "tabular" or name.endswith("-params") or is_metaworld(benchmark)
        method = method | own.get("rl2", {}) | {"decode_transitions": dynamics_differ}
    values = PRESETS.get(name, {}) | method | own.get(algo, {}) | BY_POLICY.get((name, policy), {})
    # Other classes may need what is idle in the benchmark's own, and a view renumbers it.
    if env_args or view not in (None, "raw", "scaled", "features"):
        values.pop("ignore_observations", None)
    return values


def preset_for(kind: Any, benchmark: str, algo: type | None = None, **changes: Any) -> Preset:
    """The share of a benchmark's preset that a policy, an algorithm or `MetaEvaluator` takes.

    With `algo`, a policy or an evaluator gets that algorithm's own values.
    """
    if not (benchmark in BENCHMARKS or is_metaworld(benchmark) or is_users(benchmark)):
        raise unknown_choice("benchmark", benchmark, [*BENCHMARKS, "module:Class"])
    values = preset(benchmark, algorithm_name(algo or kind))
    return {k: v for k, v in values.items() if k in kind.settings_class.kinds()} | changes
