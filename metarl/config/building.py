"""From a `Config` to the objects of a run, and the record of such objects as a `Config`."""

from collections.abc import Mapping
from typing import Any

from metarl.algos import MetaAlgorithm, find_algorithm
from metarl.algos.registry import algorithm_name
from metarl.config.schema import Config, RunSettings
from metarl.envs.base import TaskFamily
from metarl.envs.registry import describe_family, make_family
from metarl.envs.revealed import RevealedTasks
from metarl.errors import UsageError, unknown_choice
from metarl.inputs.arguments import arguments_of, construct, obstacle, signature_of
from metarl.inputs.importing import import_class, import_path
from metarl.inputs.settings import Settings, is_plain
from metarl.policies import (
    CategoricalMLPPolicy,
    ContextPolicy,
    GaussianMLPPolicy,
    MLPPolicy,
    Policy,
    RecurrentPolicy,
    SquashedPolicy,
)
from metarl.seeding import set_seed
from metarl.spec import EnvSpec

POLICIES: dict[str, Any] = {
    "mlp": MLPPolicy,
    "context": ContextPolicy,
    "squashed": SquashedPolicy,
    "gru": RecurrentPolicy,
}
_POLICY_NAMES = {kind: name for name, kind in POLICIES.items()} | {
    CategoricalMLPPolicy: "mlp",
    GaussianMLPPolicy: "mlp",
}


def find_policy(name: str) -> type[Policy]:
    if ":" in name:
        return import_class(name, Policy, "--policy")
    if name not in POLICIES:
        raise unknown_choice("policy", name, [*POLICIES, "module:Class"])
    return POLICIES[name]


def settings_groups(algo: Any, policy: Any) -> list[type[Settings]]:
    """The dataclasses that a run's config is composed of, from its two classes or objects."""
    groups = [RunSettings, *(getattr(part, "settings_class", Settings) for part in (algo, policy))]
    names = [*(name for group in groups for name in group.kinds()), *_RESERVED]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"the setting {name!r} is declared twice in this run: rename one")
    return groups


_RESERVED = ("format", "unused", "parts", "config", "out", "help", "command")


def build_family(config: Config) -> TaskFamily:
    family = make_family(
        config.benchmark,
        seed=config.goals_seed,
        engine=config.engine,
        max_episode_length=config.max_episode_length,
        reward_version=config.reward_version,
        revision=config.env_revision,
        env_args=config.env_args,
        log_info=config.log_info,
        view=config.view,
        view_args=config.view_args,
    )
    return as_seen_by(config, family)


def as_seen_by(config: Config, family: TaskFamily) -> TaskFamily:
    """The family, with its tasks revealed if the run is the oracle's."""
    is_due = config.algo == "oracle" and not isinstance(family, RevealedTasks)
    return RevealedTasks(family) if is_due else family


def require_fair_view(algo: Any, family: TaskFamily) -> None:
    """The task reaches the oracle, and no other method."""
    if getattr(algo, "sees_task", False) != isinstance(family, RevealedTasks):
        raise UsageError(
            f"Oracle trains on RevealedTasks(family), and no other algorithm may: got "
            f"{type(algo).__name__} on {type(family).__name__}"
        )


def build_algorithm(
    config: Config, spec: EnvSpec, algo: Any = None, policy: Any = None
) -> MetaAlgorithm:
    """An untrained algorithm and its policy. `algo` and `policy` stand in for the classes."""
    algo, policy = algo or find_algorithm(config.algo), policy or find_policy(config.policy)
    if policy is MLPPolicy:
        policy = CategoricalMLPPolicy if spec.discrete else GaussianMLPPolicy
    set_seed(config.seed)
    network = _build(policy, spec, config, config.policy_args)
    return _build(algo, network, config, config.algo_args)


def describe(algo: Any, family: TaskFamily, **run: Any) -> tuple[Config, dict[str, str]]:
    """The config that builds these objects again, and by part what it cannot say about them."""
    policy = algo.policy
    settings_groups(algo, policy)
    values, env_obstacle = describe_family(family, run["seed"])
    values["algo"] = algorithm_name(type(algo))
    values["policy"] = _POLICY_NAMES.get(type(policy)) or import_path(type(policy))
    obstacles = {"env": env_obstacle}
    for key, part in (("algo", algo), ("policy", policy)):
        own = settings_of(part)
        # The first argument is the policy or the spec.
        extra = {k: v for k, v in list(arguments_of(part).items())[1:] if k not in own}
        values |= own | {f"{key}_args": {k: v for k, v in extra.items() if is_plain(v)}}
        obstacles[key] = obstacle(type(part).__name__, extra)

    unused = unused_settings(algo) if isinstance(algo, MetaAlgorithm) else {}
    if not isinstance(algo, MetaAlgorithm):
        obstacles["algo"] = f"{type(algo).__name__} is no subclass of metarl.MetaAlgorithm"
    config = Config.from_mapping(values | run | {"unused": sorted(unused)})
    return config, {part: reason for part, reason in obstacles.items() if reason}


def settings_of(part: Any) -> dict[str, Any]:
    settings = getattr(part, "settings", None)
    return settings.as_dict() if isinstance(settings, Settings) else {}


def unused_settings(algo: MetaAlgorithm) -> dict[str, str]:
    """The algorithm's and the policy's settings that have no effect, each with the reason."""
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
