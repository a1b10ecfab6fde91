"""What a policy needs to know about an environment."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from metarl.errors import UsageError


@dataclass(frozen=True)
class EnvSpec:
    """Observations are flat vectors. `action_size` counts dimensions, or choices if `discrete`."""

    observation_size: int  # of what the policy sees
    action_size: int
    max_episode_length: int
    discrete: bool = False
    action_parts: tuple[int, ...] = ()  # of several choices at once: each one's number of options
    # The lowest and the highest continuous action, where a policy's ±1 is to stand for those.
    action_bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    # The observation space as plain data, which gives `flatten` without the environment.
    layout: Any = field(default=None, compare=False, repr=False)
    # From an environment's own observation, such as a dict, to a flat vector.
    flatten: Callable[[Any], Any] | None = field(default=None, compare=False, repr=False)
    view: Any = field(default=None, compare=False, repr=False)  # a `View`, if not the default one

    @property
    def source(self) -> "EnvSpec":
        """The environment's own spec, without the view."""
        if self.view is None:
            return self
        return replace(self, observation_size=self.view.source.observation_size, view=None)

    def through(self, view: Callable[..., Any], **arguments: Any) -> "EnvSpec":
        """The spec of a policy that sees the environment through a view of this class."""
        built = view(self.source, **arguments)
        built.arguments = arguments
        return replace(self, observation_size=built.size, view=built)

    def stored(self) -> dict[str, Any]:
        """The arguments of `source`, as plain data."""
        sizes = ("observation_size", "action_size", "max_episode_length")
        plain: dict[str, Any] = {name: int(getattr(self.source, name)) for name in sizes}
        plain |= {"discrete": bool(self.discrete), "action_parts": self.action_parts}
        bounds = self.action_bounds and tuple(tuple(map(float, x)) for x in self.action_bounds)
        return plain | {"action_bounds": bounds, "layout": self.layout}

    def require_fit(self, env: "EnvSpec") -> None:
        """Refuse an environment that a policy built for this spec cannot act in."""
        for name in ("observation_size", "action_size", "discrete", "action_parts"):
            if getattr(self, name) != getattr(env, name):
                raise UsageError(
                    f"the policy was built for {name}={getattr(self, name)}, and the environment "
                    f"has {name}={getattr(env, name)}"
                )
