"""Turning a checkpoint back into objects."""

from pathlib import Path
from typing import Any

from metarl.algos import MAML
from metarl.envs.base import TaskFamily
from metarl.errors import UsageError
from metarl.experiment.checkpoints import Checkpoint, load_checkpoint
from metarl.experiment.components import Components, build
from metarl.policies import MLPPolicy
from metarl.settings import Config, RunnerSettings
from metarl.validation import flag


def can_rebuild(checkpoint: Checkpoint, family: TaskFamily | None = None) -> bool:
    """Whether the config names every object of the run, apart from a given `family`."""
    config = checkpoint.config
    names = [config.algo, config.policy, *([] if family else [config.benchmark])]
    importable = not any(name.startswith("__main__:") or "<locals>" in name for name in names)
    return importable and (checkpoint.rebuildable or family is not None)


def rebuild(
    checkpoint: Checkpoint, family: TaskFamily | None = None, *, untrained: bool = False
) -> Components:
    """A run's objects as they were at the checkpoint, or before any training."""
    if not can_rebuild(checkpoint, family):
        raise UsageError(
            "this run was put together in a script, from objects that cannot be imported by name: "
            "build them again, then call runner.setup and runner.restore, or load_run(..., env=)"
        )
    components = build(checkpoint.config, family)
    if not untrained:
        load_state(components.algo, checkpoint.algorithm, "the checkpoint")
    return components


def require_same_run(current: Config, saved: Config) -> None:
    for name, value in current.as_dict().items():
        if name not in RunnerSettings.kinds() and value != getattr(saved, name):
            raise UsageError(
                f"the run was made with {flag(name)} {getattr(saved, name)}, not {value}"
            )


def load_initial_weights(algo: MAML, folder: Path) -> None:
    """Take another run's policy, and its learned inner rates if both runs learn them."""
    checkpoint = load_checkpoint(folder)
    for name in ("activation", "min_std"):  # they change the policy without changing its shape
        theirs = getattr(checkpoint.config, name)
        if isinstance(algo.policy, MLPPolicy) and getattr(algo.policy.settings, name) != theirs:
            raise UsageError(f"--init-from {folder} needs {flag(name)} {theirs}, as in that run")
    saved = checkpoint.algorithm.get("learner", {})
    current = algo.learner.state_dict()
    rates = {k: saved.get(k, v) for k, v in current.items() if not k.startswith("policy.")}
    policy = {k: v for k, v in saved.items() if k.startswith("policy.")}
    load_state(algo.learner, policy | rates, f"--init-from {folder}")


def load_state(target: Any, state: dict[str, Any], source: str) -> None:
    try:
        target.load_state_dict(state)
    except (RuntimeError, KeyError, ValueError) as error:
        detail = str(error).splitlines()[1:2] or [str(error)]
        raise UsageError(
            f"{source} does not fit this policy and environment: {detail[0].strip()}"
        ) from None
