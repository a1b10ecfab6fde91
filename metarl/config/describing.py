"""Classes and objects that a script hands in, as the names and arguments of a `Config`."""

from collections.abc import Mapping
from typing import Any

from metarl.algos import MetaAlgorithm
from metarl.algos.registry import algorithm_name
from metarl.config.building import policy_name, settings_groups, settings_of, settled
from metarl.config.schema import PARTS, Config
from metarl.envs.adapters.user import as_family
from metarl.envs.base import TaskFamily
from metarl.envs.registry import family_origin, name_of_view
from metarl.envs.settings import EnvSettings
from metarl.errors import UsageError
from metarl.inputs.arguments import arguments_of, plain_share
from metarl.inputs.importing import import_path, is_definition
from metarl.inputs.settings import flag, is_plain
from metarl.policies import Policy
from metarl.views import View

Obstacles = dict[str, str]  # by part, what a config cannot say about it


def describe(algo: Any, family: TaskFamily, **run: Any) -> tuple[Config, Obstacles]:
    """The config that builds a launcher's objects again."""
    settings_groups(algo, algo.policy)
    arguments, obstacles = _arguments({"env": family, "algo": algo, "policy": algo.policy})
    if not isinstance(algo, MetaAlgorithm):
        obstacles["algo"] = f"{type(algo).__name__} is no subclass of metarl.MetaAlgorithm"
    config = Config(benchmark=family_origin(family)[0], **arguments, **run)
    return settled(config, algo, family), obstacles


def describe_instances(flags: Mapping[str, Any]) -> tuple[dict[str, Any], Obstacles]:
    """`flags`, with the settings and arguments of each instance among them."""
    flags = dict(flags)
    if isinstance(algo := flags.get("algo"), MetaAlgorithm):
        if flags.get("policy", algo.policy) is not algo.policy:
            raise UsageError(f"this {type(algo).__name__} is already built, and has its policy")
        flags["policy"] = algo.policy
    built = {part: value for part, value in stand_ins(flags).items() if not is_definition(value)}
    for part, value in built.items():
        own = settings_of(value)
        free = {"benchmark", "max_episode_length", "log_info"}
        fixed = EnvSettings.kinds().keys() - free if part == "env" else {*own, f"{part}_args"}
        for name in sorted(flags.keys() & fixed):
            raise UsageError(
                f"{flag(name)} cannot change a {type(value).__name__} that is already built: "
                "give its class instead"
            )
        flags |= {} if part == "env" else own
    if "env" in built:
        family = as_family(built["env"], max_episode_length=flags.get("max_episode_length"))
        flags["benchmark"] = built["env"] = family
        if (view := family.spec.view) and "view" not in flags:
            flags = {"view": type(view), "view_args": view.arguments} | flags
    arguments, obstacles = _arguments(built)
    return flags | arguments, obstacles


def stand_ins(flags: Mapping[str, Any]) -> dict[str, Any]:
    """By part, the classes and instances that `flags` have in the place of names."""
    values = {part: flags.get(key) for part, key in PARTS.items()}
    return {part: v for part, v in values.items() if not (isinstance(v, str) or is_plain(v))}


def named(flags: Mapping[str, Any]) -> dict[str, Any]:
    """`flags`, with the name of each of those."""
    return dict(flags) | {PARTS[k]: _name(k, value) for k, value in stand_ins(flags).items()}


def _name(part: str, value: Any) -> str:
    if isinstance(value, TaskFamily):
        return family_origin(value)[0]
    kind = value if is_definition(value) else type(value)
    if part == "env":
        return import_path(kind)
    base, name_of = {
        "algo": (MetaAlgorithm, algorithm_name),
        "policy": (Policy, policy_name),
        "view": (View, name_of_view),
    }[part]
    if not (isinstance(kind, type) and issubclass(kind, base)) or isinstance(value, View):
        raise UsageError(f"{part} must be a name or a subclass of metarl.{base.__name__}")
    return name_of(kind)


def _arguments(built: Mapping[str, Any]) -> tuple[dict[str, Any], Obstacles]:
    values, obstacles = {}, {}
    for part, value in built.items():
        if part == "env":
            _, values["env_args"], obstacles[part] = family_origin(value)
        else:  # the first argument is the policy or the spec
            given, own = list(arguments_of(value).items())[1:], settings_of(value)
            extra = {name: item for name, item in given if name not in own}
            values[f"{part}_args"], obstacles[part] = plain_share(type(value).__name__, extra)
    return values, {part: reason for part, reason in obstacles.items() if reason}
