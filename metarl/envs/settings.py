"""The settings of an environment."""

from dataclasses import dataclass
from typing import Any, Literal

from metarl.inputs.settings import Settings, setting

Split = Literal["train", "val", "test"]


@dataclass(frozen=True, kw_only=True)
class EnvSettings(Settings):
    """The environment."""

    benchmark: str = setting("", "a preset or module:Class")
    env_args: dict[str, Any] = setting({}, "arguments of the environment's constructor")
    max_episode_length: int | None = setting(
        None, "horizon: the environment's own by default", least=1
    )
    engine: Literal["batched", "stock"] | None = setting(
        None, "Meta-World's engine: batched by default"
    )
    reward_version: Literal["v1", "v2"] | None = setting(
        None, "Meta-World's rewards: v2 by default"
    )
    goal_seed: int | None = setting(
        None, "seed of Meta-World's goals: the run's by default", least=0, most=2**32 - 1
    )
    log_info: tuple[str, ...] = setting((), "numeric entries of `info` to log, as means per step")
    env_revision: int | None = setting(
        None, "revision of corners, a walker or ml10: the latest by default", least=1, most=2
    )
