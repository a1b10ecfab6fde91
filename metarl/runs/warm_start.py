"""`--init-from`: starting from the weights of another run."""

from pathlib import Path
from typing import Any

from metarl.algos import MetaAlgorithm
from metarl.config.building import POLICIES, settings_of
from metarl.config.schema import Config
from metarl.envs.base import TaskFamily
from metarl.envs.registry import VIEWS, is_users, require_unseen_goals, seeds_share_goals, view_name
from metarl.errors import UsageError
from metarl.inputs.settings import flag
from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.restoring import load_state
from metarl.runs.run_folder import CHECKPOINT


def inherited_settings(run: Config) -> dict[str, Any]:
    """What a run takes from its `--init-from` source, unless told otherwise."""
    if not (run.init_from and Path(run.init_from, CHECKPOINT).is_file()):
        return {}
    source = load_checkpoint(Path(run.init_from)).config
    names = {name for kind in POLICIES.values() for name in kind.settings_class.kinds()}
    # What is idle in one environment may matter in another.
    if (run.benchmark, run.env_args) != (source.benchmark, source.env_args):
        names.remove("ignore_observations")
    values = {k: v for k, v in source.parts.items() if k in names}
    # Another environment's bounds are scaled, and a checkpoint does not choose what is imported.
    is_unscaled = source.view == "raw" and run.benchmark != source.benchmark
    if source.view in VIEWS and not (is_unscaled and is_users(run.benchmark)):
        values |= {"view": source.view, "view_args": source.view_args}
    if run.benchmark == source.benchmark and seeds_share_goals(run.benchmark):
        values["goal_seed"] = source.goals_seed
    return values


def load_initial_weights(run: Config, algo: MetaAlgorithm, family: TaskFamily) -> None:
    if run.init_from is None:
        return
    folder = Path(run.init_from)
    checkpoint = load_checkpoint(folder)
    config = checkpoint.config
    ours = settings_of(algo.policy)
    # These change the policy without changing its shape.
    for name in ours.keys() & config.parts.keys() & {"activation", "min_std", "action_limit"}:
        if ours[name] != config.parts[name]:
            needed = f"{flag(name)} {config.parts[name]}"
            raise UsageError(f"--init-from {folder} needs {needed}, as in that run")
    is_unscaled = config.view == "raw" and config.benchmark != family.name
    if view_name(family.spec) not in (config.view, "scaled" * is_unscaled):
        raise UsageError(f"--init-from {folder} needs --view {config.view}, as in that run")
    require_unseen_goals(family, config.benchmark, config.goals_seed)
    needed = f", which has --policy {config.policy}," * (config.policy != run.policy)
    load_state(algo, checkpoint.algorithm, f"--init-from {folder}{needed}", "start_from")
