"""garage environments as Gymnasium ones. They are known by their shape: garage is not imported."""

import operator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


def is_garage_environment(env: Any) -> bool:
    """Whether `env` has the members that set `garage.Environment` apart from Gymnasium's `Env`."""
    return not isinstance(env, gymnasium.Env) and all(
        hasattr(env, member) for member in ("spec", "render_modes", "visualize")
    )


class GarageAdapter(gymnasium.Env):
    """A garage `Environment`, wrappers included, behind Gymnasium's interface."""

    def __init__(self, garage_env: Any) -> None:
        self.garage_env = garage_env
        self.max_episode_length = garage_env.spec.max_episode_length
        self._converted = (None, None)
        self._follow_spaces()

    def get_wrapper_attr(self, name: str) -> Any:
        """Look in the garage environment too, which is where `set_task` and the like are."""
        return getattr(self if hasattr(self, name) else self.garage_env, name)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # garage's reset takes no seed: its environments draw from the global generators.
        first = self.garage_env.reset()
        self._follow_spaces()
        return first

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self.garage_env.step(action)
        return step.observation, step.reward, step.terminal, step.timeout, step.env_info

    def render(self) -> Any:
        can_draw = "rgb_array" in self.garage_env.render_modes
        return self.garage_env.render("rgb_array") if can_draw else None

    def close(self) -> None:
        self.garage_env.close()

    def _follow_spaces(self) -> None:
        """A task may replace them, which must show here to be refused."""
        stated = self.garage_env.observation_space, self.garage_env.action_space
        if all(map(operator.is_, stated, self._converted)):
            return
        self._converted = stated
        self.observation_space, self.action_space = map(_convert_space, stated)
        if isinstance(self.action_space, spaces.Box) and self.action_space.high.dtype.kind == "f":
            # garage clips no action, and its normalize() takes ±1 while stating the inner bounds.
            bound = np.full_like(self.action_space.high, np.inf)
            self.action_space = spaces.Box(-bound, bound, dtype=bound.dtype.type)


def _convert_space(space: Any) -> Any:
    """Gymnasium's version of an akro space. Other kinds pass through, to be refused by name."""
    kinds = {ancestor.__name__ for ancestor in type(space).__mro__}
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, dtype=space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "Dict" in kinds:
        return spaces.Dict([(key, _convert_space(part)) for key, part in space.spaces.items()])
    return space
