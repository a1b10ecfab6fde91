"""`--init-from`: starting from the weights of another run."""

from pathlib import Path
from typing import Any

from metarl.algos import MetaAlgorithm
from metarl.config.building import settings_of
from metarl.config.schema import Config
from metarl.envs.base import TaskFamily
from metarl.envs.metaworld.benchmarks import require_unseen_test_goals
from metarl.envs.registry import VIEWS, is_users, view_name
from metarl.errors import UsageError
from metarl.inputs.settings import flag
from metarl.policies.context import SquashedSettings
from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.restoring import load_state
from metarl.runs.run_folder import CHECKPOINT


def inherited_settings(run: Config) -> dict[str, Any]:
    """What a run takes from its `--init-from` source, unless told otherwise."""
    if not (run.init_from and Path(run.init_from, CHECKPOINT).is_file()):
        return {}
    source = load_checkpoint(Path(run.init_from)).config
    names = [name for name in SquashedSettings.kinds() if name != "ignore_observations"]
    # What is idle in one environment may matter in another.
    if (run.benchmark, run.env_args) == (source.benchmark, source.env_args):
        names.append("ignore_observations")
    values = {k: v for k, v in source.parts.items() if k in names}
    # Another environment's bounds are scaled, and a checkpoint does not choose what is imported.
    is_unscaled = source.view == "raw" and run.benchmark != source.benchmark
    if source.view in VIEWS and not (is_unscaled and is_users(run.benchmark)):
        values |= {"view": source.view, "view_args": source.view_args}
    if run.benchmark == source.benchmark and run.benchmark.startswith("ml1-"):
        # With another seed's goals, it might be tested on those that the source trained on.
        values["goal_seed"] = source.goals_seed
    return values


def load_initial_weights(algo: MetaAlgorithm, family: TaskFamily, folder: Path) -> None:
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
    if config.benchmark == family.name and family.seed is not None:
        require_unseen_test_goals(family.name, family.seed, config.goals_seed)
    load_state(algo, checkpoint.algorithm, f"--init-from {folder}", "start_from")
