"""Gymnasium environments behind the batched interface."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from metarl.envs.adapters.inspection import spaces_of
from metarl.envs.adapters.spaces import (
    Misfit,
    flatten,
    into_space,
    number,
    require_same_spaces,
    shown,
    success,
    truth,
)
from metarl.envs.base import BatchedEnv, Outcomes, Step
from metarl.errors import RunError, UsageError

_MAPPINGS = (dict, Mapping)  # the slow test last


class GymnasiumBatch(BatchedEnv):
    """One episode from each of `envs`, whose task is already set. `source` names both in errors.

    `spaces` are those of the policy's observations and actions, by default the first episode's.
    """

    def __init__(
        self,
        envs: Sequence[gymnasium.Env],
        rng: np.random.Generator,
        source: str = "the environment",
        logged_info: Sequence[str] = (),
        spaces: tuple[Any, Any] | None = None,
    ) -> None:
        self.envs, self._source = envs, source
        self._seeds = rng.integers(2**31, size=len(envs)).tolist()
        self._observation_space, self._action_space = spaces or spaces_of(envs[0])
        size = gymnasium.spaces.flatdim(self._observation_space)
        self._observations = np.zeros((len(envs), size))
        self._terminated = np.zeros(len(envs), dtype=bool)
        self._truncated = np.zeros(len(envs), dtype=bool)
        self._rewards: list[np.ndarray] = []
        self._successes: list[np.ndarray] = []
        self._reports_success = False
        self._info_sums = {key: np.zeros((2, len(envs))) for key in logged_info}  # and counts

    def reset(self) -> np.ndarray:
        for k, (env, seed) in enumerate(zip(self.envs, self._seeds, strict=True)):
            first = env.reset(seed=seed)
            if k == 0:  # the others have the same task
                self._require_same_spaces()
            try:
                self._observations[k] = flatten(self._observation_space, read_reset(first))
            except Misfit as misfit:
                raise RunError(f"{self._source}: reset returned {misfit}") from None
        return self._observations

    def step(self, actions: np.ndarray) -> Step:
        actions = into_space(self._action_space, actions)
        self._rewards.append(np.zeros(len(self.envs)))
        self._successes.append(np.zeros(len(self.envs), dtype=bool))
        for k in np.flatnonzero(~(self._terminated | self._truncated)).tolist():
            step = self.envs[k].step(actions[k])
            try:
                self._record(k, *read_step(step))
            except Misfit as misfit:
                raise RunError(f"{self._source}: step returned {misfit}") from None
        return Step(self._observations, self._terminated, self._truncated)

    def last_rewards(self) -> np.ndarray:
        return self._rewards[-1]

    def outcomes(self) -> Outcomes:
        successes = np.stack(self._successes, axis=1) if self._reports_success else None
        return Outcomes(np.stack(self._rewards, axis=1), successes)

    def infos(self) -> dict[str, np.ndarray]:
        with np.errstate(invalid="ignore"):
            return {key: total / count for key, (total, count) in self._info_sums.items()}

    def render(self) -> np.ndarray:
        try:
            picture: Any = self.envs[0].render() if hasattr(self.envs[0], "render") else None
        except NotImplementedError:
            picture = None
        if picture is None or np.ndim(picture) != 3:
            raise UsageError(
                "this environment cannot be rendered: with render_mode='rgb_array', its render() "
                "must return an (H, W, 3) picture"
            )
        return np.asarray(picture)

    def _require_same_spaces(self) -> None:
        try:
            require_same_spaces(self.envs[0], self._observation_space, self._action_space)
        except Misfit as misfit:
            raise RunError(f"{self._source}: {misfit}") from None

    def _record(
        self, k: int, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> None:
        self._observations[k] = flatten(self._observation_space, observation)
        self._rewards[-1][k] = number(reward)
        self._terminated[k] = truth(terminated, "terminated")
        self._truncated[k] = truth(truncated, "truncated")
        for key, sums in self._info_sums.items():
            if key in info:
                sums[:, k] += number(info[key], f"info[{key!r}]"), 1
        if (succeeded := success(info)) is not None:
            self._reports_success = True
            self._successes[-1][k] = succeeded


def read_reset(result: Any) -> Any:
    """The observation."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], _MAPPINGS)):
        raise Misfit("a bare observation, and must return (observation, info)")
    return result[0]


def read_step(result: Any) -> tuple[Any, ...]:
    if isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], _MAPPINGS):
        return result
    is_old_gym = isinstance(result, tuple) and len(result) == 4
    found = "old gym's 4 values" if is_old_gym else shown(result)
    raise Misfit(f"{found}, and must return (observation, reward, terminated, truncated, info)")
