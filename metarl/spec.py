"""What a policy needs to know about an environment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from metarl.errors import UsageError


@dataclass(frozen=True)
class EnvSpec:
    """Observations are flat vectors. `action_size` counts dimensions, or choices if `discrete`."""

    observation_size: int
    action_size: int
    max_episode_length: int
    discrete: bool = False
    action_parts: tuple[int, ...] = ()  # of several choices at once: each one's number of options
    # The lowest and the highest continuous action, where a policy's ±1 is to stand for those.
    action_bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    # The observation space as plain data, which gives `flatten` without the environment.
    layout: Any = field(default=None, compare=False, repr=False)
    # From an environment's own observation, such as a dict, to that vector.
    flatten: Callable[[Any], Any] | None = field(default=None, compare=False, repr=False)

    def stored(self) -> dict[str, Any]:
        """The arguments that are plain data."""
        sizes = ("observation_size", "action_size", "max_episode_length")
        plain: dict[str, Any] = {name: int(getattr(self, name)) for name in sizes}
        return plain | {"discrete": bool(self.discrete), "action_parts": self.action_parts}

    def require_fit(self, env: "EnvSpec") -> None:
        """Refuse an environment that a policy built for this spec cannot act in."""
        for name in ("observation_size", "action_size", "discrete", "action_parts"):
            if getattr(self, name) != getattr(env, name):
                raise UsageError(
                    f"the policy was built for {name}={getattr(self, name)}, and the environment "
                    f"has {name}={getattr(env, name)}"
                )
