"""Resolving a run's settings: defaults, then the preset, then a file, then flags."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from metarl.algos import ALGORITHMS, MetaAlgorithm, find_algorithm
from metarl.algos.pearl.pearl import PEARL
from metarl.config.building import POLICIES, find_policy, settings_groups, unused_settings
from metarl.config.describing import named, stand_ins
from metarl.config.migrations import migrate_config
from metarl.config.presets import preset
from metarl.config.schema import Config, ExperimentSettings, differences
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError, note, unknown_choice
from metarl.inputs.json_files import read_json
from metarl.inputs.settings import Settings, flag

# Accepted for any run, with a warning where its classes lack them. Later groups win a shared name.
BUILT_IN: tuple[type[Settings], ...] = tuple(
    dict.fromkeys(kind.settings_class for kind in (*ALGORITHMS.values(), *POLICIES.values()))
)[::-1]
# The settings whose default, None, stands for each algorithm's own choice.
OWN_CHOICES = {
    entry.name
    for kind in ALGORITHMS.values()
    for entry in fields(kind.settings_class)
    if entry.name in kind.defaults and entry.default is None
}
# What a file says about its own algorithm, policy or benchmark does not carry over to another.
_BOUND_TO = {
    "algo": ("algo_args", *OWN_CHOICES),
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
    if not named(chosen).get("benchmark"):
        raise UsageError("name a benchmark; `metarl list` shows them")
    algorithm, policy = classes_of(chosen)
    run = Config.from_mapping(named(chosen))
    chosen |= {k: v for k, v in inherited(run).items() if chosen.get(k) is None}
    chosen = {"policy": algorithm.default_policy} | named(chosen)
    parts = (run.algo, run.env_args, chosen.get("view"), chosen["policy"])
    values = preset(run.benchmark, *parts) | chosen

    resolved: dict[str, Any] = {}
    for group in settings_groups(algorithm, policy):
        open_choices = {entry.name for entry in fields(group) if entry.default is None}
        own = {k: v for k, v in algorithm.defaults.items() if k not in open_choices}
        resolved |= group(
            **{k: v for k, v in (own | values).items() if k in group.kinds()}
        ).as_dict()
    return Config.from_mapping(resolved)


def given_settings(flags: Mapping[str, Any], config_file: Path | None = None) -> dict[str, Any]:
    """What the user asked for, each value checked."""

    def interpret(values: Any) -> dict[str, Any]:
        values = stored_settings(values)
        for choice, names in _BOUND_TO.items():
            if values.get(choice) not in (None, flags.get(choice, values.get(choice))):
                if choice == "algo" and is_set_foreign(values, flags["algo"]):
                    del values["training_tasks"]
                if choice != "benchmark" and ":" in str(values[choice]):
                    values = {k: v for k, v in values.items() if k in _known(values | dict(flags))}
                values = {k: v for k, v in values.items() if k not in {*names, choice}}
                if choice == "algo" and values.get("policy") in POLICIES:
                    del values["policy"]
        _check(values, values | dict(flags))
        return values

    groups_for(flags)  # so that a fault in a flag is not blamed on the file
    flags = _without_open_set(flags)
    chosen = ({} if config_file is None else read_json(config_file, interpret)) | dict(flags)
    _check(flags, chosen)
    return chosen


def stored_settings(content: Any) -> dict[str, Any]:
    """The settings in a file, which may be the `config.json` of a run of any format."""
    if not isinstance(content, dict):
        raise UsageError('expected one JSON object, such as {"iterations": 10}')
    values = _without_open_set(migrate_config(content))
    return {k: v for k, v in values.items() if k not in ("format", "unused", "env_digest")}


def is_set_foreign(stored: Mapping[str, Any], algo: Any) -> bool:
    """Whether a file has `training_tasks` only because PEARL needs them, and `algo` is another."""
    is_pearls = "training_tasks" in stored and (
        stored.get("algo") == "pearl" or "pearl_revision" in stored
    )
    return is_pearls and not issubclass(classes_of({"algo": algo})[0], PEARL)


def classes_of(chosen: Mapping[str, Any]) -> tuple[Any, Any]:
    """The classes of the algorithm and the policy that `chosen` names or holds."""
    names = ExperimentSettings(
        **{k: v for k, v in named(chosen).items() if k in ("algo", "policy")}
    )
    given = {k: v if isinstance(v, type) else type(v) for k, v in stand_ins(chosen).items()}
    algorithm: Any = given.get("algo") or find_algorithm(names.algo)
    policy = names.policy if "policy" in chosen else algorithm.default_policy
    return algorithm, given.get("policy") or find_policy(policy)


def groups_for(chosen: Mapping[str, Any]) -> list[type[Settings]]:
    """The settings of the run, and of those two."""
    return settings_groups(*classes_of(chosen))


def warn_of_unused(
    flags: Mapping[str, Any], config_file: Path | None, config: Config, algo: MetaAlgorithm
) -> None:
    """Say which of the user's settings have no effect. A run's own config lists them all."""
    if config_file and "unused" not in read_json(config_file, migrate_config):
        flags = given_settings(flags, config_file)
    asked = {k: v for k, v in flags.items() if k not in Config.kinds() and v is not None}
    not_taken = f"{type(algo).__name__} and {type(algo.policy).__name__} do not take it"
    reasons = dict.fromkeys(differences(asked, config.parts), not_taken) | unused_settings(algo)
    for name in filter(reasons.get, asked):
        note(f"warning: {flag(name)} has no effect, since {reasons[name]}")


def _without_open_set(values: Mapping[str, Any]) -> dict[str, Any]:
    """No number of training tasks leaves a method that needs one its own."""
    return {k: v for k, v in values.items() if k != "training_tasks" or v is not None}


def _known(chosen: Mapping[str, Any]) -> dict[str, type[Settings]]:
    return {name: group for group in (*BUILT_IN, *groups_for(chosen)) for name in group.kinds()}


def _check(values: Mapping[str, Any], chosen: Mapping[str, Any]) -> None:
    known = _known(chosen)
    for name, value in named(values).items():
        if name not in known:
            raise unknown_choice("setting", name, known)
        known[name].check(name, value)
