"""The settings of MAML and its relatives, grouped by what they configure."""

from dataclasses import dataclass
from typing import Literal

from metarl.algos.base import TrialSettings
from metarl.algos.value_baselines import BaselineName
from metarl.inputs.settings import Settings, setting


def _under(*optimizers: str) -> dict[str, tuple[str, ...]]:
    return {"meta_optimizer": optimizers}


@dataclass(frozen=True, kw_only=True)
class InnerStepSettings(Settings):
    """The inner step."""

    inner_lr: float | Literal["auto"] = setting(
        "auto", "size α of an adaptation step; auto lets it set itself", least=0
    )
    max_inner_kl: float = setting(
        50.0, "InnerKL above which an automatic α is cut back", above=0, when={"inner_lr": ["auto"]}
    )
    inner_discount: float | None = setting(
        None, "γ of an adaptation step's advantages, if not --discount", least=0, most=1
    )
    learn_inner_lr: bool = setting(False, "learn a factor on α for each parameter (Meta-SGD)")
    reward_aware_rate: bool = setting(
        False, "learn a factor on α from the batch's mean reward, so that far goals get long steps"
    )


@dataclass(frozen=True, kw_only=True)
class ObjectiveSettings(Settings):
    """Advantages and the outer objective."""

    gae_lambda: float = setting(1.0, "GAE's λ", least=0, most=1)
    value_baseline: BaselineName = setting(
        "auto", "baseline fitted to each batch: auto is linear, in time alone for 2 to 9 episodes"
    )
    normalize_inner_advantages: bool = setting(True, "standardise advantages in inner steps")
    normalize_outer_advantages: bool = setting(True, "standardise advantages in the outer loss")
    pre_adaptation_weight: float = setting(
        0.0, "weight of the unadapted policy's return beside the adapted one's", least=0
    )
    entropy_weight: float = setting(0.0, "bonus on the adapted policy's entropy", least=0)


@dataclass(frozen=True, kw_only=True)
class CorrectionSettings(Settings):
    """The correction of sgmrl and emaml."""

    # None stands for the algorithm's own choice.
    correction_weight: float | Literal["auto"] | None = setting(
        None, "its weight: auto for sgmrl, as much as the data supports; 1 for emaml", least=0
    )
    correction_baseline: Literal["leave-one-out", "other-tasks", "none"] | None = setting(
        None, "its baseline: leave-one-out for sgmrl, other-tasks for emaml"
    )
    correction_ratios: Literal["cumulative", "per-step", "linear"] | None = setting(
        None,
        "how leave-one-out reweights the outer steps: only cumulative is unbiased",
        when={"correction_baseline": ["leave-one-out"]},
    )
    correction_scores: Literal["sum", "mean"] | None = setting(
        None, "sum of the log-probabilities for sgmrl, their mean for emaml"
    )


@dataclass(frozen=True, kw_only=True)
class OuterStepSettings(Settings):
    """The meta-optimizers."""

    meta_optimizer: Literal["trpo", "adam", "ppo", "projection"] | None = setting(
        None, "the outer step: ppo for promp, otherwise trpo"
    )
    max_kl: float = setting(
        0.01, "trpo: bound δ on the adapted policies' mean KL", above=0, when=_under("trpo")
    )
    initial_kl_weight: float = setting(
        1.0, "trpo: weight of the KL before adaptation within δ", least=0, when=_under("trpo")
    )
    cg_steps: int = setting(10, "trpo: conjugate-gradient steps", least=1, when=_under("trpo"))
    fisher_subsample: float | Literal["auto"] = setting(
        "auto",
        "trpo: share of the steps in the Fisher product; auto takes 5,000 of each phase",
        above=0,
        most=1,
        when=_under("trpo"),
    )
    outer_lr: float = setting(
        1e-3,
        "adam, ppo, projection: Adam's step size",
        above=0,
        when=_under("adam", "ppo", "projection"),
    )
    outer_steps: int = setting(
        5, "ppo, projection: Adam steps per iteration", least=1, when=_under("ppo", "projection")
    )
    clip_range: float = setting(
        0.3, "ppo: how far a ratio may leave 1", above=0, when=_under("ppo")
    )
    kl_penalty: float = setting(
        5e-4, "ppo: penalty on the KL before adaptation", least=0, when=_under("ppo")
    )
    projection: Literal["kl", "wasserstein", "frobenius"] = setting(
        "kl", "projection: the layer", when=_under("projection")
    )
    mean_bound: float = setting(
        0.03, "projection: bound on the mean, per state", above=0, when=_under("projection")
    )
    cov_bound: float = setting(
        1e-3, "projection: bound on the covariance, per state", above=0, when=_under("projection")
    )
    projection_penalty: float = setting(
        10.0, "projection: pull towards the projection", least=0, when=_under("projection")
    )


@dataclass(frozen=True, kw_only=True)
class MAMLSettings(
    OuterStepSettings, CorrectionSettings, ObjectiveSettings, InnerStepSettings, TrialSettings
):
    """Subclass this to give a relative of MAML settings of its own."""


CORRECTION_SETTINGS = tuple(CorrectionSettings.kinds())
