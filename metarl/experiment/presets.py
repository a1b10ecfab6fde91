"""Each benchmark's settings, where they differ from the defaults in `metarl.settings`.

docs/results.md says which of them are tuned, and how.
"""

from typing import Any

Preset = dict[str, Any]

_METAWORLD: Preset = {
    "iterations": 120,
    "meta_batch_size": 10,
    "episodes_per_task": 10,
    "train_episode_length": 150,
    "inner_lr": 0.05,
    "gae_lambda": 0.93,
    "max_kl": 0.05,
    "initial_kl_weight": 1.0,
    "fisher_subsample": 0.1,
    "normalize_observations": True,
    "evaluate_every": 30,
    "test_goals": 2,
    "final_test_goals": 20,
    "adaptation_episodes": 10,
}
_LOCOMOTION: Preset = {
    "episodes_per_task": 10,
    "max_kl": 0.03,
    "hidden_sizes": (64, 64),
    "fisher_subsample": 0.1,
    "normalize_observations": True,
}
_SMALL: Preset = {"max_kl": 0.02, "initial_kl_weight": 1.0, "evaluate_every": 20}
_POINTS = _SMALL | {
    "iterations": 40,
    "hidden_sizes": (32, 32),
    "fisher_subsample": 0.1,
    "outer_lr": 0.003,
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
PRESETS: dict[str, Preset] = {
    "navigation": _POINTS | {"final_test_goals": 100},
    "corners": _POINTS | {"meta_batch_size": 12, "inner_lr": 0.2, "final_test_goals": 25},
    "bandit": _TABLES | {"cg_steps": 3},
    "tabular": _TABLES,
    "ml1": _METAWORLD | {"iterations": 30, "evaluate_every": 10, "final_test_goals": 50},
    "ml10": _METAWORLD,
    "ml25": _METAWORLD | {"meta_batch_size": 15, "iterations": 80},
    "ml45": _METAWORLD | {"meta_batch_size": 15, "iterations": 80},
    "cheetah": _LOCOMOTION,
    "ant": _LOCOMOTION,
    "walker": _LOCOMOTION,
}

# Over long episodes the unbiased correction is so noisy that it slows learning.
_SHRUNK: Preset = {"correction_ratios": "linear", "correction_weight": 0.1}
BY_ALGORITHM: dict[str, dict[str, Preset]] = {
    "navigation": {
        "sgmrl": _SHRUNK,
        "maml": {"inner_lr": 0.3, "initial_kl_weight": 0.0},
        "emaml": {"correction_weight": 0.01},
    },
    "corners": {"sgmrl": _SHRUNK | {"correction_weight": 0.3}},
    **{
        family: {"sgmrl": _SHRUNK}
        for family in ("ml1", "ml10", "ml25", "ml45", "cheetah", "ant", "walker")
    },
}


def preset(benchmark: str, algo: str) -> Preset:
    """`cheetah-dir` and `ml1-reach` take their family's preset. A user's environment has none."""
    family = benchmark.partition("-")[0]
    return PRESETS.get(family, {}) | BY_ALGORITHM.get(family, {}).get(algo, {})
