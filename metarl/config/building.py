"""From a `Config` to the objects of a run."""

import copy
from collections.abc import Mapping
from typing import Any

from metarl.algos import ALGORITHMS, MetaAlgorithm, find_algorithm
from metarl.algos.registry import algorithm_name
from metarl.config.schema import Config, RunSettings
from metarl.envs.base import TaskFamily
from metarl.envs.registry import family_settings, make_family, own_arguments
from metarl.envs.revealed import RevealedTasks
from metarl.errors import UsageError, unknown_choice
from metarl.inputs.arguments import construct, signature_of
from metarl.inputs.importing import import_class, import_path, is_definition
from metarl.inputs.settings import Settings
from metarl.policies import (
    BeliefPolicy,
    CategoricalMLPPolicy,
    ContextPolicy,
    GaussianMLPPolicy,
    MLPPolicy,
    Policy,
    RecurrentPolicy,
    SquashedPolicy,
    TransformerPolicy,
)
from metarl.seeding import set_seed
from metarl.spec import EnvSpec
from metarl.views import View

POLICIES: dict[str, Any] = {
    "mlp": MLPPolicy,
    "context": ContextPolicy,
    "squashed": SquashedPolicy,
    "gru": RecurrentPolicy,
    "transformer": TransformerPolicy,
    "belief": BeliefPolicy,
}
_RESERVED = ("format", "unused", "env_digest", "parts", "config", "out", "help", "command")


def find_policy(name: str) -> type[Policy]:
    if ":" in name:
        return import_class(name, Policy, "--policy")
    if name not in POLICIES:
        raise unknown_choice("policy", name, [*POLICIES, "module:Class"])
    return POLICIES[name]


def policy_name(kind: type) -> str:
    """The inverse of `find_policy`."""
    kind = MLPPolicy if kind in (CategoricalMLPPolicy, GaussianMLPPolicy) else kind
    return next((name for name in POLICIES if POLICIES[name] is kind), import_path(kind))


def policy_for(kind: Any, spec: EnvSpec) -> Any:
    """The class to build for these actions."""
    if kind is MLPPolicy:
        return CategoricalMLPPolicy if spec.discrete else GaussianMLPPolicy
    return kind


def settings_groups(algo: Any, policy: Any) -> list[type[Settings]]:
    """The dataclasses that a run's config is composed of, from its two classes or objects."""
    groups = [RunSettings, *(getattr(part, "settings_class", Settings) for part in (algo, policy))]
    names = [*(name for group in groups for name in group.kinds()), *_RESERVED]
    names.remove("training_tasks")  # a method that needs a fixed set declares its own default
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"the setting {name!r} is declared twice in this run: rename one")
    return groups


def build_family(config: Config, env: Any = None, view: Any = None) -> TaskFamily:
    """`env`, a class or an instance, and the class `view` stand in for the config's names."""
    names = ["max_episode_length", "log_info", "view_args"]
    options: dict[str, Any] = {"view": view or config.view}
    if env is None or is_definition(env):  # an instance has these already
        names += ["env_args", "engine", "reward_version"]
        options |= {"seed": config.goals_seed, "revision": config.env_revision}
    options |= {name: getattr(config, name) for name in names}
    family = make_family(config.benchmark if env is None else env, **options)
    return as_seen_by(config, family)


def as_seen_by(config: Config, family: TaskFamily) -> TaskFamily:
    """The family, with its tasks revealed if the run's method is meant to see them."""
    sees_task = ALGORITHMS.get(config.algo, MetaAlgorithm).sees_task
    is_due = sees_task and not isinstance(family, RevealedTasks)
    return RevealedTasks(family) if is_due else family


def build_algorithm(
    config: Config, spec: EnvSpec, algo: Any = None, policy: Any = None
) -> MetaAlgorithm:
    """An untrained algorithm and its policy. `algo` and `policy` stand in for the names."""
    algo, policy = algo or find_algorithm(config.algo), policy or find_policy(config.policy)
    set_seed(config.seed)
    if not isinstance(policy, Policy):
        policy = _build(policy_for(policy, spec), spec, config, config.policy_args)
    if isinstance(algo, MetaAlgorithm):
        return algo
    return _build(algo, policy, config, config.algo_args)


def matched(family: TaskFamily, algo: Any) -> TaskFamily:
    """The family that a run records, which must have the view that its policy acts through.

    A policy that was built with a view keeps it, and any other takes the family's.
    """
    if getattr(algo, "sees_task", False) != isinstance(family, RevealedTasks):
        raise UsageError(
            "an algorithm trains on RevealedTasks(family) if and only if it sees_task: got "
            f"{type(algo).__name__} on {type(family).__name__}"
        )
    if isinstance(policy := algo.policy, Policy):
        if (view := policy.spec.view) and view is not family.spec.view:
            family = copy.copy(family)
            family.spec = family.spec.through(type(view), **view.arguments)
        policy.spec.require_fit(family.spec)
        policy.spec, policy.view = family.spec, View.of(family.spec)
    return family


def settled(config: Config, algo: Any, family: TaskFamily) -> Config:
    """`config` with what it left to its objects, such as the horizon, as they have chosen it."""
    values = config.as_dict(RunSettings) | family_settings(family, config.seed)
    values |= {"algo": algorithm_name(type(algo)), "policy": policy_name(type(algo.policy))}
    values["env_args"] = own_arguments(config.benchmark, config.env_args)
    for key, part in (("algo_args", algo), ("policy_args", algo.policy)):
        own = settings_of(part)
        values |= own | {key: {k: v for k, v in values[key].items() if k not in own}}
    values["scoring"] = config.scoring or family.scoring
    if config.val_goals is None:
        values["val_goals"] = config.test_goals if "val" in family.splits else 0
    return Config.from_mapping(values | {"unused": sorted(unused_settings(algo))})


def settings_of(part: Any) -> dict[str, Any]:
    settings = getattr(part, "settings", None)
    return settings.as_dict() if isinstance(settings, Settings) else {}


def unused_settings(algo: Any) -> dict[str, str]:
    """The algorithm's and the policy's settings that have no effect, each with the reason."""
    if not isinstance(algo, MetaAlgorithm):
        return {}
    unused, settings = algo.unused_settings(), getattr(algo.policy, "settings", None)
    if isinstance(settings, Settings):
        actions = "discrete" if algo.policy.spec.discrete else "continuous"
        unused |= settings.without_effect(**{"the action space": actions})
    return unused


def _build(kind: Any, first: Any, config: Config, extra: Mapping[str, Any]) -> Any:
    """A constructor that takes no `**settings` is given only those that it names."""
    parameters = signature_of(kind).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    settings = config.as_dict(getattr(kind, "func", kind).settings_class)  # it may be a partial
    taken = {name: value for name, value in settings.items() if takes_any or name in parameters}
    return construct(kind, first, **taken | dict(extra))
