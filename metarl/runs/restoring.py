"""Turning a checkpoint back into objects."""

import copy
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from metarl.algos import MAMLSettings, MetaAlgorithm
from metarl.config.building import build_algorithm, build_family, settings_of
from metarl.config.migrations import CHANGED_DEFAULTS
from metarl.config.schema import Config, RunnerSettings, read_config
from metarl.envs.base import TaskFamily
from metarl.envs.registry import set_view
from metarl.errors import UsageError, note
from metarl.inputs.arguments import arguments_of
from metarl.inputs.importing import module_file
from metarl.inputs.settings import Settings, flag
from metarl.policies import Policy
from metarl.policies.mlp import PolicySettings
from metarl.runs.checkpoints import Checkpoint
from metarl.runs.run_folder import CHECKPOINT, CONFIG
from metarl.spec import EnvSpec
from metarl.views import RawView, View

# The settings that name a part's class, and its constructor's arguments.
_NAMES = {"env": "benchmark", "algo": "algo", "policy": "policy", "view": "view"}
_ARGUMENTS = {part: f"{part}_args" for part in _NAMES}


def obstacles(checkpoint: Checkpoint) -> dict[str, str]:
    """By part, why the run cannot build it again by itself."""
    names = {part: getattr(checkpoint.config, key) or "" for part, key in _NAMES.items()}
    return {
        part: f"{name.partition(':')[2]} is defined in a script, a notebook or a function"
        for part, name in names.items()
        if name.startswith("__main__:") or "<locals>" in name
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


def share_view(policy: Policy, family: TaskFamily) -> TaskFamily:
    """The family that a run records, which must have the view that its policy acts through.

    A policy that was built with a view keeps it, and any other takes the family's.
    """
    if (view := policy.spec.view) and view is not family.spec.view:
        family = copy.copy(family)
        family.spec = family.spec.through(type(view), **view.arguments)
    policy.spec.require_fit(family.spec)
    policy.spec, policy.view = family.spec, View.of(family.spec)
    return family


def require_same_run(current: Config, checkpoint: Checkpoint) -> None:
    saved, free = checkpoint.config.as_dict(), set(RunnerSettings.kinds())
    if checkpoint.version == 1:  # it recorded less
        free |= {*_ARGUMENTS.values(), "reward_version", "env_revision"}
        free |= {"benchmark"} if checkpoint.obstacles else set()
    for name, value in current.as_dict().items():
        if name not in free and value != saved.get(name, value):
            raise UsageError(f"the run was made with {flag(name)} {saved[name]}, not {value}")


def shown_iterations(folder: Path, config: Config) -> int:
    """The total in `config.json`: the one setting there whose edit a resume can follow."""
    shown = _shown_config(folder) or config
    machine = RunnerSettings.kinds().keys() - {"seed"}
    for name in _differences(shown, config):
        if name not in {"iterations", *machine}:
            raise UsageError(
                f"{folder / CONFIG} was edited: it has {name} {shown.as_dict()[name]!r}, and the "
                f"run has {config.as_dict().get(name)!r}. A run keeps its settings, so undo that, "
                "or start a new run with --config and --init-from"
            )
    return shown.iterations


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
    outside = [part for part in parts if ":" in (getattr(config, _NAMES[part]) or "")]
    shown = _shown_config(folder) if outside else None
    for part in outside:
        path = getattr(config, _NAMES[part])
        file = module_file(path)
        for name in _differences(shown, config) if shown else ():
            if name in (_NAMES[part], _ARGUMENTS[part]):
                raise UsageError(
                    f"{folder / CHECKPOINT} would import {path} with {name} "
                    f"{getattr(config, name)!r}, but {CONFIG} has {getattr(shown, name)!r}: "
                    "nothing was imported"
                )
        if not shown and file and folder.resolve() in file.resolve().parents:
            raise UsageError(
                f"{folder / CHECKPOINT} would import {path} from inside the run folder, and no "
                f"{CONFIG} shows that: read {file}, and move it elsewhere if you trust it"
            )
        note(f"importing {path}" + (f" from {file}" if file else ""))


def _shown_config(folder: Path) -> Config | None:
    return read_config(folder / CONFIG) if (folder / CONFIG).exists() else None


def _differences(shown: Config, config: Config) -> list[str]:
    stored = config.as_dict()
    return [k for k, v in shown.as_dict().items() if _as_json(v) != _as_json(stored.get(k))]


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _require_stored_settings(algo: MetaAlgorithm, config: Config) -> None:
    built = settings_of(algo) | settings_of(algo.policy)
    # Format 1 lists the built-in settings whatever the classes.
    spare: set[str] = {*MAMLSettings.kinds(), *PolicySettings.kinds()} - built.keys()
    for name, value in config.parts.items():
        if name not in spare and value is not None and built.get(name, Settings) != value:
            now = f"give {built[name]!r}" if name in built else "lack it (a newer metarl's?)"
            raise UsageError(f"the run has {flag(name)} {value!r}, and its classes now {now}")
    for name in built.keys() - config.parts.keys():
        note(f"the run is older than the setting {flag(name)}, which takes {built[name]!r}")
