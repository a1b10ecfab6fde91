"""From a `Config` to the objects of a run, and back."""

from typing import Any, NamedTuple

from metarl.algos import MAML, find_algorithm
from metarl.algos.family import algorithm_name
from metarl.envs.base import TaskFamily
from metarl.envs.registry import make_family
from metarl.errors import UsageError, unknown_choice
from metarl.experiment.meta_evaluator import MetaEvaluator
from metarl.importing import import_object, import_path
from metarl.policies import CategoricalMLPPolicy, GaussianMLPPolicy, MLPPolicy, Policy
from metarl.seeding import set_seed
from metarl.settings import AlgorithmSettings, Config, MetaTestSettings, PolicySettings
from metarl.spec import EnvSpec
from metarl.validation import Settings


class Components(NamedTuple):
    """The arguments of `LocalRunner.setup`."""

    algo: MAML
    env: TaskFamily
    meta_evaluator: MetaEvaluator


def build(config: Config, family: TaskFamily | None = None) -> Components:
    """A run's objects, untrained. `family` stands in for the benchmark that `config` names."""
    algorithm = find_algorithm(config.algo)
    family = family or build_family(config)
    set_seed(config.seed)
    return Components(
        algorithm(_build_policy(config, family.spec), **config.as_dict(AlgorithmSettings)),
        family,
        MetaEvaluator(**config.as_dict(MetaTestSettings)),
    )


def build_family(config: Config) -> TaskFamily:
    return make_family(
        config.benchmark,
        seed=config.seed if config.goal_seed is None else config.goal_seed,
        engine=config.engine,
        max_episode_length=config.max_episode_length,
    )


def _build_policy(config: Config, spec: EnvSpec) -> Policy:
    if ":" in config.policy:
        kind = import_object(config.policy)
        if not (isinstance(kind, type) and issubclass(kind, Policy)):
            raise UsageError(f"--policy {config.policy} is not a subclass of metarl.Policy")
    elif config.policy == "mlp":
        kind = CategoricalMLPPolicy if spec.discrete else GaussianMLPPolicy
    else:
        raise unknown_choice("policy", config.policy, ["mlp", "module:Class"])
    settings = config.as_dict(PolicySettings)
    return kind(spec, **settings) if issubclass(kind, MLPPolicy) else kind(spec)


def describe(algo: Any, family: TaskFamily, evaluator: MetaEvaluator, **run: Any) -> Config:
    """The config from which `build` makes these objects again."""
    policy = algo.policy
    is_mlp = type(policy) in (CategoricalMLPPolicy, GaussianMLPPolicy)
    values = {
        "benchmark": family.name,
        "algo": algorithm_name(type(algo)),
        "policy": "mlp" if is_mlp else import_path(type(policy)),
        "engine": family.engine,
        "goal_seed": None if family.seed == run["seed"] else family.seed,
        "max_episode_length": family.spec.max_episode_length,
    }
    for part in (policy, algo, evaluator):
        settings = getattr(part, "settings", None)
        if isinstance(settings, Settings):
            values |= {k: v for k, v in settings.as_dict().items() if k in Config.kinds()}
    return Config.from_mapping(values | run)
