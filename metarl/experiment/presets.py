"""Each benchmark's settings, where they differ from the defaults in `metarl.settings`."""

from typing import Any

_METAWORLD = {
    "iterations": 100,
    "episodes_per_task": 10,
    "inner_lr": 0.2,
    "max_kl": 0.03,
    "fisher_subsample": 0.05,
    "normalize_observations": True,
    "evaluate_every": 20,
    "test_goals": 4,
    "final_test_goals": 50,
    "adaptation_episodes": 10,
}
_LOCOMOTION = {
    "iterations": 100,
    "episodes_per_task": 10,
    "hidden_sizes": (64, 64),
    "fisher_subsample": 0.2,
    "normalize_observations": True,
}
PRESETS: dict[str, dict[str, Any]] = {
    "navigation": {"fisher_subsample": 0.2},
    "corners": {"hidden_sizes": (64, 64), "fisher_subsample": 0.2},
    "bandit": {"hidden_sizes": (), "episodes_per_task": 10},
    "tabular": {"hidden_sizes": (), "episodes_per_task": 10},
    "ml1": _METAWORLD,
    "ml10": _METAWORLD,
    "ml25": _METAWORLD | {"meta_batch_size": 25, "iterations": 80},
    "ml45": _METAWORLD | {"meta_batch_size": 45},
    "cheetah": _LOCOMOTION,
    "ant": _LOCOMOTION,
    "walker": _LOCOMOTION,
}

BY_ALGORITHM: dict[str, dict[str, dict[str, Any]]] = {
    family: {"sgmrl": {"correction_ratios": "linear", "correction_weight": 0.1}}
    for family in ("ml1", "ml10", "ml25", "ml45", "cheetah", "ant", "walker")
}


def preset(benchmark: str, algo: str) -> dict[str, Any]:
    """`cheetah-dir` and `ml1-reach` take their family's preset. A user's environment has none."""
    family = benchmark.partition("-")[0]
    return PRESETS.get(family, {}) | BY_ALGORITHM.get(family, {}).get(algo, {})
