"""What a policy needs to know about an environment."""

from dataclasses import dataclass

from metarl.errors import UsageError


@dataclass(frozen=True)
class EnvSpec:
    """Observations are flat vectors. `action_size` counts dimensions, or choices if `discrete`."""

    observation_size: int
    action_size: int
    max_episode_length: int
    discrete: bool = False

    def require_fit(self, env: "EnvSpec") -> None:
        """Refuse an environment that a policy built for this spec cannot act in."""
        for name in ("observation_size", "action_size", "discrete"):
            if getattr(self, name) != getattr(env, name):
                raise UsageError(
                    f"the policy was built for {name}={getattr(self, name)}, and the environment "
                    f"has {name}={getattr(env, name)}"
                )
