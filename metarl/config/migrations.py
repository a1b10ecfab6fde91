"""Reading what earlier formats wrote. The values here are history, and never follow a default."""

from collections import ChainMap
from typing import Any

from metarl.errors import UsageError

VERSION = 3

_FORMAT_1_KEYS = set(
    """
    benchmark algo policy iterations engine goal_seed max_episode_length init_from seed workers
    device ray_address meta_batch_size episodes_per_task inner_steps inner_lr
    learn_inner_lr discount gae_lambda value_baseline normalize_inner_advantages
    normalize_outer_advantages entropy_weight correction_weight correction_baseline
    correction_ratios meta_optimizer max_kl initial_kl_weight cg_steps fisher_subsample outer_lr
    outer_steps clip_range kl_penalty projection mean_bound cov_bound projection_penalty
    hidden_sizes activation normalize_observations init_std min_std state_dependent_std covariance
    evaluate_every test_goals final_test_goals adaptation_episodes test_episodes
    """.split()  # noqa: SIM905
)
_FORMAT_1_OPTIMIZERS = {
    "trpo": ["max_kl", "initial_kl_weight", "cg_steps", "fisher_subsample"],
    "adam": ["outer_lr"],
    "ppo": ["outer_lr", "outer_steps", "clip_range", "kl_penalty"],
    "projection": [
        *("outer_lr", "outer_steps", "projection"),
        *("mean_bound", "cov_bound", "projection_penalty"),
    ],
}
# Settings that came during format 2, each as runs had it before, under an older setting of its
# class. Without the key, a preset's value would take its place.
_ADDED_SINCE: dict[str, dict[str, Any]] = {
    "inner_lr": {"inner_discount": None, "reward_aware_rate": False},
    "normalize_observations": {"ignore_observations": []},
    "trial_episodes": {"value_baseline": "linear", "learning_rate_decay": 0.0},
    "memory_size": {"reward_changes": False},
}
# What a script that leaves these out got then, and what it gets now, differ. Each group is under a
# setting of its class.
CHANGED_DEFAULTS = {
    "inner_lr": (
        *("inner_lr", "initial_kl_weight", "value_baseline", "fisher_subsample"),
        *("correction_weight", "correction_ratios", "correction_scores"),
    ),
    "scoring": ("scoring", "val_goals", "adaptation_episodes"),
    "trial_episodes": ("inner_steps", "equal_periods"),
    "pearl_revision": (
        *("pearl_revision", "updates", "learning_rate"),
        *("bottleneck_weight", "episodes_per_task", "discount"),
    ),
}


def migrate_config(values: dict[str, Any]) -> dict[str, Any]:
    """A stored config in today's format. A user's file with some of the settings stays as it is."""
    if values.get("format", 1) not in range(1, VERSION + 1):
        raise UsageError(
            f"it has format version {values['format']}, and this metarl reads up to {VERSION}: "
            "upgrade metarl"
        )
    if "format" not in values:
        if not values.keys() >= _FORMAT_1_KEYS:
            return values
        values = _from_format_1(values)
    return _from_format_2(values) if values.get("format", 1) < 3 else values


def _from_format_2(values: dict[str, Any]) -> dict[str, Any]:
    added = [later for older, later in _ADDED_SINCE.items() if older in values]
    values = dict(ChainMap(values, *added))
    has_features = values.pop("metaworld_features", False) and values.get("normalize_observations")
    values |= {"view": "features" if has_features else "raw", "view_args": {}, "tries": 0}
    if "unused" in values:
        values["unused"] = [name for name in values["unused"] if name != "metaworld_features"]
    if values.get("benchmark") == "ml10":
        values["env_revision"] = 1
    if "trial_episodes" in values:
        values["equal_periods"] = False
        if not values.get("adaptation_episodes"):
            values["adaptation_episodes"] = values.get("episodes_per_task")
    if "bottleneck_weight" in values:
        values["pearl_revision"] = 1
    return values


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    used = _FORMAT_1_OPTIMIZERS.get(str(values["meta_optimizer"]), [])
    unused = {name for names in _FORMAT_1_OPTIMIZERS.values() for name in names if name not in used}
    if values["benchmark"] in ("bandit", "tabular"):
        unused |= {"init_std", "min_std", "state_dependent_std", "covariance"}
    if values["correction_baseline"] != "leave-one-out":
        unused.add("correction_ratios")
    is_revised = values["benchmark"] in ("corners", "walker-dir", "walker-vel")
    added = {
        "env_revision": 1 if is_revised else None,
        "train_episode_length": None,
        "extra_step_scale": 1.0,
        "cut_adaptation": False,
        "val_goals": 0,
        "scoring": "sample",
        "max_inner_kl": 50.0,
        "pre_adaptation_weight": 0.0,
        "correction_scores": None if values["correction_weight"] is None else "sum",
        "unused": sorted({*unused, "max_inner_kl"}),
    }
    return added | values


def migrate_checkpoint(content: dict[str, Any]) -> dict[str, Any]:
    content["config"] = migrate_config(content["config"])
    if content["version"] == 1:
        reason = "the script that made the run set it up"
        content["obstacles"] = {} if content["rebuildable"] else {"env": reason}
    return content


# Format 1 listed these whatever the run's classes, and a resume keeps them.
ONCE_ALWAYS_LISTED = migrate_config(dict.fromkeys(_FORMAT_1_KEYS)).keys()
