"""Every setting. Its name is at once a keyword argument, a `--config` key and a flag."""

from dataclasses import dataclass
from typing import Literal

from metarl.validation import Settings, setting

CORRECTION_SETTINGS = ("correction_weight", "correction_baseline", "correction_ratios")


@dataclass(frozen=True, kw_only=True)
class PolicySettings(Settings):
    hidden_sizes: tuple[int, ...] = setting((100, 100), "widths of the hidden layers", least=1)
    activation: Literal["tanh", "relu"] = setting("tanh", "nonlinearity of the hidden layers")
    normalize_observations: bool = setting(
        False, "standardise observations by running statistics, frozen within an iteration"
    )
    init_std: float = setting(1.0, "initial standard deviation of a Gaussian policy", above=0)
    min_std: float = setting(1e-6, "floor under that standard deviation", least=0)
    state_dependent_std: bool = setting(False, "let the network output the Gaussian's scale")
    covariance: Literal["diagonal", "full"] = setting("diagonal", "form of the Gaussian's scale")


@dataclass(frozen=True, kw_only=True)
class AlgorithmSettings(Settings):
    meta_batch_size: int = setting(20, "tasks per iteration", least=1)
    episodes_per_task: int = setting(20, "episodes per task and batch", least=1)
    train_episode_length: int | None = setting(
        None, "cut training episodes to this many steps; tests still run whole ones", least=1
    )
    inner_steps: int = setting(1, "adaptation steps", least=1)
    inner_lr: float = setting(0.1, "size α of an adaptation step", least=0)
    learn_inner_lr: bool = setting(False, "learn α for each parameter (Meta-SGD)")

    discount: float = setting(0.99, "discount γ of the advantages", least=0, most=1)
    gae_lambda: float = setting(1.0, "GAE's λ", least=0, most=1)
    value_baseline: Literal["linear", "none"] = setting("linear", "baseline of the advantages")
    normalize_inner_advantages: bool = setting(True, "standardise advantages in inner steps")
    normalize_outer_advantages: bool = setting(True, "standardise advantages in the outer loss")
    entropy_weight: float = setting(0.0, "bonus on the adapted policy's entropy", least=0)

    # None stands for the algorithm's own choice.
    correction_weight: float | None = setting(
        None,
        "weight of the correction: without a preset, 1 for sgmrl and 0.1 for emaml",
        least=0,
    )
    correction_baseline: Literal["leave-one-out", "other-tasks", "none"] | None = setting(
        None, "its baseline: leave-one-out for sgmrl, other-tasks for emaml"
    )
    correction_ratios: Literal["cumulative", "per-step", "linear"] | None = setting(
        None, "how leave-one-out reweights the outer steps: only cumulative is unbiased"
    )
    meta_optimizer: Literal["trpo", "adam", "ppo", "projection"] | None = setting(
        None, "the outer step: ppo for promp, otherwise trpo"
    )

    max_kl: float = setting(0.01, "trpo: bound δ on the adapted policies' mean KL", above=0)
    initial_kl_weight: float = setting(
        0.0, "trpo: weight with which the KL before adaptation counts towards δ", least=0
    )
    cg_steps: int = setting(10, "trpo: conjugate-gradient steps", least=1)
    fisher_subsample: float = setting(
        1.0, "trpo: share of the steps in the Fisher product", above=0, most=1
    )
    outer_lr: float = setting(1e-3, "adam, ppo, projection: Adam's step size", above=0)
    outer_steps: int = setting(5, "ppo, projection: Adam steps per iteration", least=1)
    clip_range: float = setting(0.3, "ppo: how far a ratio may leave 1", above=0)
    kl_penalty: float = setting(5e-4, "ppo: penalty on the KL before adaptation", least=0)
    projection: Literal["kl", "wasserstein", "frobenius"] = setting("kl", "projection: the layer")
    mean_bound: float = setting(0.03, "projection: bound on the mean, per state", above=0)
    cov_bound: float = setting(1e-3, "projection: bound on the covariance, per state", above=0)
    projection_penalty: float = setting(
        10.0, "projection: pull of the network towards its projection", least=0
    )


@dataclass(frozen=True, kw_only=True)
class MetaTestSettings(Settings):
    evaluate_every: int = setting(10, "iterations between meta-tests; 0 for none at all", least=0)
    test_goals: int = setting(10, "held-out goals per class in a meta-test", least=1)
    final_test_goals: int = setting(40, "the same for the test that ends a run", least=1)
    adaptation_episodes: int | None = setting(
        None, "episodes per adaptation step in a test: as in training by default", least=1
    )
    test_episodes: int = setting(3, "episodes that score the adapted policy on a goal", least=1)
    extra_step_scale: float = setting(
        1.0, "factor on α in a test's steps beyond those of training", least=0
    )


@dataclass(frozen=True, kw_only=True)
class RunnerSettings(Settings):
    seed: int = setting(1, "source of all randomness", least=0, most=2**32 - 1)
    workers: int | None = setting(
        None, "cores to use: by default all usable ones, up to one per task", least=1
    )
    device: str = setting("cpu", "torch device of the meta-update")
    ray_address: str | None = setting(None, "sample on the Ray cluster at this address")


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(Settings):
    benchmark: str = setting("", "a preset or module:Class")
    algo: str = setting("sgmrl", "an algorithm's name or module:Class")
    policy: str = setting("mlp", "mlp, or the module:Class of a Policy")
    iterations: int = setting(100, "meta-updates in all", least=1)
    engine: Literal["batched", "stock"] | None = setting(
        None, "Meta-World's engine: batched by default"
    )
    goal_seed: int | None = setting(
        None, "seed of Meta-World's goals: the run's by default", least=0, most=2**32 - 1
    )
    max_episode_length: int | None = setting(
        None, "horizon: the environment's own by default", least=1
    )
    init_from: str | None = setting(None, "start from the weights in this run folder")


@dataclass(frozen=True, kw_only=True)
class Config(
    MetaTestSettings, PolicySettings, AlgorithmSettings, RunnerSettings, ExperimentSettings
):
    """All that defines a run: the content of its `config.json`."""
