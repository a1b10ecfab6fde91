"""Each benchmark's settings, where they differ from the defaults in `metarl.settings`."""

from typing import Any

_METAWORLD = {
    "iterations": 100,
    "episodes_per_task": 10,
    "fisher_subsample": 0.1,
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


def preset(benchmark: str) -> dict[str, Any]:
    """`cheetah-dir` and `ml1-reach` take their family's preset. A user's environment has none."""
    return PRESETS.get(benchmark.partition("-")[0], {})
