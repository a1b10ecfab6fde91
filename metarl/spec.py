"""What a policy needs to know about an environment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EnvSpec:
    """Observations are flat vectors. `action_size` counts dimensions, or choices if `discrete`."""

    observation_size: int
    action_size: int
    max_episode_length: int
    discrete: bool = False
