"""Turning a checkpoint back into objects."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from metarl.algos import MetaAlgorithm
from metarl.config.building import build_algorithm, build_family, settings_of
from metarl.config.migrations import CHANGED_DEFAULTS, ONCE_ALWAYS_LISTED
from metarl.config.schema import MACHINE, PARTS, Config, differences, read_config
from metarl.envs.base import TaskFamily
from metarl.envs.registry import set_view
from metarl.errors import UsageError, note
from metarl.inputs.arguments import arguments_of
from metarl.inputs.importing import announce_import, is_out_of_reach
from metarl.inputs.settings import flag
from metarl.policies import Policy
from metarl.runs.checkpoints import Checkpoint
from metarl.runs.run_folder import CHECKPOINT, CONFIG
from metarl.spec import EnvSpec
from metarl.views import RawView


def obstacles(checkpoint: Checkpoint) -> dict[str, str]:
    """By part, why the run cannot build it again by itself."""
    names = {part: getattr(checkpoint.config, key) or "" for part, key in PARTS.items()}
    return {
        part: f"{name.partition(':')[2]} is defined in a script, a notebook or a function"
        for part, name in names.items()
        if is_out_of_reach(name)
    } | checkpoint.obstacles


def rebuild(
    folder: Path,
    checkpoint: Checkpoint,
    env_config: Config | None = None,
    *,
    env: TaskFamily | None = None,
    algo: Any = None,
    policy: Any = None,
    view: Any = None,
    untrained: bool = False,
) -> tuple[MetaAlgorithm, TaskFamily]:
    """A run's objects as they were at the checkpoint, or before any training.

    `env` stands in for the run's family, or `env_config` for its settings. `algo`, `policy`
    and `view` build those three.
    """
    given = {"env": env, "algo": algo, "policy": policy, "view": view}
    for part, reason in obstacles(checkpoint).items():
        is_bare_class = isinstance(given[part], type) and part in checkpoint.obstacles
        if given[part] is None or is_bare_class:
            raise UsageError(
                f"this run cannot be rebuilt from its folder, since {reason}: build its objects "
                f"again, then call runner.setup and runner.restore, or load_run(..., {part}=)"
            )
    config = checkpoint.config
    _announce_imports(folder, config, [part for part in given if given[part] is None])
    family = env or build_family((env_config or config).changed(view=None, view_args={}))
    set_view(family, view or config.view, config.view_args)
    if checkpoint.spec:
        EnvSpec(**checkpoint.spec).require_fit(family.spec.source)
    built = build_algorithm(config, family.spec, algo, policy)
    if not untrained:
        load_state(built, checkpoint.algorithm, "the checkpoint")
    _require_stored_settings(built, config)
    return built, family


def adopt_stored_defaults(saved: Config, family: TaskFamily, *parts: Any) -> None:
    """Give a script's objects the run's values, where it relied on a default that has changed."""
    for part in parts:
        own = settings_of(part)
        changed = {
            name for mark in CHANGED_DEFAULTS if mark in own for name in CHANGED_DEFAULTS[mark]
        }
        left_out = changed - arguments_of(part).keys()
        if stored := {k: v for k, v in saved.as_dict().items() if k in left_out}:
            part.settings = replace(part.settings, **stored)
    if saved.view == "raw" and family.spec.view is None:  # before actions were scaled to bounds
        family.spec = family.spec.through(RawView)
        for policy in (getattr(part, "policy", None) for part in parts):
            if isinstance(policy, Policy):
                policy.spec, policy.view = family.spec, family.spec.view
    family = family.unwrapped
    if family.revision and "revision" not in arguments_of(family):
        family.revision = saved.env_revision or 1


def require_same_run(current: Config, checkpoint: Checkpoint) -> None:
    """Refuse a script's objects if the run was made with others."""
    saved, now, free = checkpoint.config.as_dict(), current.as_dict(), {*MACHINE}
    if checkpoint.version == 1:  # it recorded less
        free |= {*(f"{part}_args" for part in PARTS), "reward_version", "env_revision"}
        free |= {"benchmark"} if checkpoint.obstacles else set()
    for name in differences(now, now | saved, free):
        raise UsageError(f"the run was made with {flag(name)} {saved[name]}, not {now[name]}")


def shown_iterations(folder: Path, config: Config) -> int:
    """The total in `config.json`: the one setting there whose edit a resume can follow."""
    shown, stored = (_shown_config(folder) or config).as_dict(), config.as_dict()
    for name in differences(shown, stored, {"iterations", *MACHINE}):
        raise UsageError(
            f"{folder / CONFIG} was edited: it has {name} {shown[name]!r}, and the run has "
            f"{stored.get(name)!r}. A run keeps its settings, so undo that, or start a new run "
            "with --config and --init-from"
        )
    return shown["iterations"]


def load_state(
    target: Any, state: dict[str, Any], source: str, method: str = "load_state_dict"
) -> None:
    try:
        getattr(target, method)(state)
    except (RuntimeError, KeyError, ValueError) as error:
        detail = str(error).splitlines()[1:2] or [str(error)]
        raise UsageError(
            f"{source} does not fit this policy and environment: {detail[0].strip()}"
        ) from None


def _announce_imports(folder: Path, config: Config, parts: list[str]) -> None:
    """A checkpoint must run no code that its reader cannot see named beforehand."""
    stored, source = config.as_dict(), folder / CHECKPOINT
    for part in (part for part in parts if ":" in (stored[PARTS[part]] or "")):
        path, shown = stored[PARTS[part]], _shown_config(folder)
        claimed = {k: getattr(shown or config, k) for k in (PARTS[part], f"{part}_args")}
        for name in differences(claimed, stored):
            raise UsageError(
                f"{source} would import {path} with {name} {stored[name]!r}, but {CONFIG} has "
                f"{claimed[name]!r}: nothing was imported"
            )
        announce_import(path, folder, source, is_shown=shown is not None)


def _shown_config(folder: Path) -> Config | None:
    return read_config(folder / CONFIG) if (folder / CONFIG).exists() else None


def _require_stored_settings(algo: MetaAlgorithm, config: Config) -> None:
    """The run's classes may have changed since."""
    built, stored = settings_of(algo) | settings_of(algo.policy), config.as_dict()
    wanted = {name: value for name, value in config.parts.items() if value is not None}
    for name in differences(wanted, built, ONCE_ALWAYS_LISTED - built.keys()):
        now = f"give {built[name]!r}" if name in built else "lack it (a newer metarl's?)"
        raise UsageError(f"the run has {flag(name)} {stored[name]!r}, and its classes now {now}")
    for name in built.keys() - stored.keys():
        note(f"the run is older than the setting {flag(name)}, which takes {built[name]!r}")
