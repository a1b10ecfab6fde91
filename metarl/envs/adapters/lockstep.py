"""Gymnasium environments behind the batched interface."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from metarl.envs.adapters.spaces import Misfit, flatten, into_space, number, shown, truth
from metarl.envs.base import BatchedEnv, Outcomes, Step
from metarl.errors import RunError, UsageError

_MAPPINGS = (dict, Mapping)  # the slow test last


class GymnasiumBatch(BatchedEnv):
    """One episode from each of `envs`, whose task is already set. `source` names both in errors."""

    def __init__(
        self,
        envs: Sequence[gymnasium.Env],
        rng: np.random.Generator,
        source: str = "the environment",
        logged_info: Sequence[str] = (),
    ) -> None:
        self._envs, self._source = envs, source
        self._seeds = rng.integers(2**31, size=len(envs)).tolist()
        self._observation_space = envs[0].observation_space
        size = gymnasium.spaces.flatdim(self._observation_space)
        self._observations = np.zeros((len(envs), size))
        self._terminated = np.zeros(len(envs), dtype=bool)
        self._truncated = np.zeros(len(envs), dtype=bool)
        self._rewards: list[np.ndarray] = []
        self._successes: list[np.ndarray] = []
        self._reports_success = False
        self._info_sums = {key: np.zeros((2, len(envs))) for key in logged_info}  # and counts

    def reset(self) -> np.ndarray:
        for k, (env, seed) in enumerate(zip(self._envs, self._seeds, strict=True)):
            first = env.reset(seed=seed)
            try:
                self._observations[k] = flatten(self._observation_space, read_reset(first))
            except Misfit as misfit:
                raise RunError(f"{self._source}: reset returned {misfit}") from None
        return self._observations

    def step(self, actions: np.ndarray) -> Step:
        actions = into_space(self._envs[0].action_space, actions)
        self._rewards.append(np.zeros(len(self._envs)))
        self._successes.append(np.zeros(len(self._envs), dtype=bool))
        for k in np.flatnonzero(~(self._terminated | self._truncated)).tolist():
            step = self._envs[k].step(actions[k])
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
            picture: Any = self._envs[0].render() if hasattr(self._envs[0], "render") else None
        except NotImplementedError:
            picture = None
        if picture is None or np.ndim(picture) != 3:
            raise UsageError(
                "this environment cannot be rendered: with render_mode='rgb_array', its render() "
                "must return an (H, W, 3) picture"
            )
        return np.asarray(picture)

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
        if "success" in info:
            self._reports_success = True
            self._successes[-1][k] = truth(info["success"], 'info["success"]')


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
