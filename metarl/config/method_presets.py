"""Each method's settings on a benchmark, where they differ from the benchmark's preset."""

from typing import Any

from metarl.config.benchmark_presets import PRESETS, Preset

# Over long episodes the exact credits are too noisy for any weight.
_LINEAR: Preset = {"correction_ratios": "linear"}
ON_EVERY_BENCHMARK: dict[str, Preset] = {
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
_RL2_ON_ROBOTS: Preset = {
    "iterations": 130,
    "trial_episodes": 3,
    "meta_batch_size": 16,
    "episodes_per_task": 1,
    "adaptation_episodes": None,
    "value_baseline": "none",  # a fit to one trial would explain its return away
    "shared_scale": True,
    "gae_lambda": 0.9,
    "learning_rate": 0.002,
    "learning_rate_decay": 0.02,
    "chunk_steps": 25,
    "memory_size": 64,
    "hidden_sizes": (64, 64),
    "belief_updates": 3,
}
_PEARL_ON_ROBOTS: Preset = {
    "iterations": 54,
    "meta_batch_size": 20,
    "episodes_per_task": 2,
    "updates": 300,
    "update_steps": 32,
    "learning_rate": 0.002,
    "bottleneck_weight": 0.0004,
}


def _on_robot(**memory: Any) -> dict[str, Preset]:
    return {"sgmrl": _LINEAR, "rl2": _RL2_ON_ROBOTS | memory, "pearl": _PEARL_ON_ROBOTS}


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
    **dict.fromkeys(("cheetah-dir", "walker-dir", "walker-vel"), _on_robot()),
    **dict.fromkeys(("ant-dir", "ant-vel"), _on_robot(init_std=0.4)),
    **dict.fromkeys(("hopper-params", "walker-params"), _on_robot(iterations=88)),
    "cheetah-vel": _on_robot(iterations=80, discount=0.95)
    | {
        "pearl": _PEARL_ON_ROBOTS
        | {
            "iterations": 30,
            "context_size": 3,
            "training_tasks": 40,
            "episodes_per_task": 1,
            "train_episode_length": 100,
            "discount": 0.95,
            "updates": 800,
        },
    },
    "semicircle": {
        "sgmrl": _LINEAR,
        "rl2": _SEMICIRCLE,
        "varibad": _BELIEF | {"latent_size": 4},
        "pearl": {
            "iterations": 143,
            "training_tasks": 200,
            "meta_batch_size": 100,
            "episodes_per_task": 2,
            "updates": 70,
        },
    },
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
