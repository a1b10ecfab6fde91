"""Resolving a run's settings: defaults, then the preset, then a file, then flags."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from metarl.algos import MAMLSettings, MetaAlgorithm, find_algorithm
from metarl.algos.gradient.settings import CORRECTION_SETTINGS
from metarl.algos.pearl.pearl import PEARLSettings
from metarl.algos.rl2 import RL2Settings
from metarl.config.building import (
    POLICIES,
    find_policy,
    settings_groups,
    settings_of,
    unused_settings,
)
from metarl.config.migrations import migrate_config
from metarl.config.presets import preset
from metarl.config.schema import Config, ExperimentSettings
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError, note, unknown_choice
from metarl.inputs.json_files import read_json
from metarl.inputs.settings import Settings, flag
from metarl.policies.context import SquashedSettings
from metarl.policies.mlp import PolicySettings
from metarl.policies.recurrent import RecurrentSettings

# Accepted for any run, with a warning where its classes lack them.
BUILT_IN: tuple[type[Settings], ...] = (
    *(PEARLSettings, RL2Settings, MAMLSettings),
    *(RecurrentSettings, SquashedSettings, PolicySettings),
)
# What a file says about its own algorithm, policy or benchmark does not carry over to another.
_BOUND_TO = {
    "algo": ("meta_optimizer", "algo_args", *CORRECTION_SETTINGS),
    "policy": ("policy_args",),
    "benchmark": (*EnvSettings.kinds(), "scoring", "view", "view_args", "tries"),
    "view": ("view_args",),
}


def resolve_config(
    flags: Mapping[str, Any],
    config_file: Path | None = None,
    inherited: Callable[[Config], Mapping[str, Any]] = lambda run: {},
) -> Config:
    """`inherited` gives the settings that come between the preset and the user's."""
    chosen = given_settings(flags, config_file)
    if not chosen.get("benchmark"):
        raise UsageError("name a benchmark; `metarl list` shows them")
    run = Config.from_mapping(chosen)
    algorithm = find_algorithm(run.algo)
    defaults = algorithm.defaults
    values = preset(run.benchmark, run.algo) | {"policy": algorithm.default_policy}
    chosen |= {k: v for k, v in inherited(run).items() if chosen.get(k) is None}
    # Other classes may need what is idle in the benchmark's own, and a view renumbers it.
    if run.env_args or chosen.get("view") not in (None, "raw", "scaled", "features"):
        values.pop("ignore_observations", None)
    values |= chosen

    resolved: dict[str, Any] = {}
    for group in groups_for(chosen):
        # None already stands for the algorithm's own choice.
        own = {
            f.name: defaults[f.name]
            for f in fields(group)
            if f.name in defaults and f.default is not None
        }
        resolved |= group(**own | {k: v for k, v in values.items() if k in group.kinds()}).as_dict()
    return Config.from_mapping(resolved)


def given_settings(flags: Mapping[str, Any], config_file: Path | None = None) -> dict[str, Any]:
    """What the user asked for, each value checked."""

    def interpret(values: Any) -> dict[str, Any]:
        values = stored_settings(values)
        for choice, names in _BOUND_TO.items():
            if values.get(choice) not in (None, flags.get(choice, values.get(choice))):
                if choice != "benchmark" and ":" in str(values[choice]):
                    values = {k: v for k, v in values.items() if k in _known(values | dict(flags))}
                values = {k: v for k, v in values.items() if k not in {*names, choice}}
                if choice == "algo" and values.get("policy") in POLICIES:
                    del values["policy"]
        _check(values, values | dict(flags))
        return values

    groups_for(flags)  # so that a fault in a flag is not blamed on the file
    chosen = ({} if config_file is None else read_json(config_file, interpret)) | dict(flags)
    _check(flags, chosen)
    return chosen


def stored_settings(content: Any) -> dict[str, Any]:
    """The settings in a file, which may be the `config.json` of a run of any format."""
    if not isinstance(content, dict):
        raise UsageError('expected one JSON object, such as {"iterations": 10}')
    return {k: v for k, v in migrate_config(content).items() if k not in ("format", "unused")}


def groups_for(chosen: Mapping[str, Any]) -> list[type[Settings]]:
    """The settings of the run, and of the algorithm and the policy that `chosen` names."""
    names = ExperimentSettings(**{k: chosen[k] for k in ("algo", "policy") if k in chosen})
    algorithm = find_algorithm(names.algo)
    policy = names.policy if "policy" in chosen else algorithm.default_policy
    return settings_groups(algorithm, find_policy(policy))


def warn_of_unused(flags: Mapping[str, Any], config_file: Path | None, algo: MetaAlgorithm) -> None:
    """Say which of the user's settings have no effect. A run's own config lists them all."""
    is_stored = config_file is not None and "unused" in read_json(config_file, migrate_config)
    chosen = flags if is_stored else given_settings(flags, config_file)
    built, unused = settings_of(algo) | settings_of(algo.policy), unused_settings(algo)
    classes = f"{type(algo).__name__} and {type(algo.policy).__name__}"
    for name, value in Config.from_mapping(chosen).parts.items():
        if value is not None and (name in unused or built.get(name) != value):
            reason = unused.get(name, f"{classes} do not take it")
            note(f"warning: {flag(name)} has no effect, since {reason}")


def _known(chosen: Mapping[str, Any]) -> dict[str, type[Settings]]:
    return {name: group for group in (*BUILT_IN, *groups_for(chosen)) for name in group.kinds()}


def _check(values: Mapping[str, Any], chosen: Mapping[str, Any]) -> None:
    known = _known(chosen)
    for name, value in values.items():
        if name not in known:
            raise unknown_choice("setting", name, known)
        known[name].check(name, value)
