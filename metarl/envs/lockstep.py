"""Gymnasium environments behind the batched interface."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from metarl.envs.base import BatchedEnv, Outcomes, Step
from metarl.errors import UsageError


class GymnasiumBatch(BatchedEnv):
    """One episode from each of `envs`, whose task is already set."""

    def __init__(self, envs: Sequence[gymnasium.Env], rng: np.random.Generator) -> None:
        self._envs = envs
        self._seeds = rng.integers(2**31, size=len(envs)).tolist()
        self._observation_space = envs[0].observation_space
        self._action_space = envs[0].action_space
        self._observations = np.zeros((len(envs), spaces.flatdim(self._observation_space)))
        self._terminated = np.zeros(len(envs), dtype=bool)
        self._truncated = np.zeros(len(envs), dtype=bool)
        self._rewards: list[np.ndarray] = []
        self._successes: list[np.ndarray] = []
        self._reports_success = False

    def reset(self) -> np.ndarray:
        for k, (env, seed) in enumerate(zip(self._envs, self._seeds, strict=True)):
            self._observe(k, env.reset(seed=seed)[0])
        return self._observations

    def step(self, actions: np.ndarray) -> Step:
        actions = self._into_space(actions)
        rewards = np.zeros(len(self._envs))
        successes = np.zeros(len(self._envs), dtype=bool)
        for k in np.flatnonzero(~(self._terminated | self._truncated)).tolist():
            observation, rewards[k], terminated, truncated, info = self._envs[k].step(actions[k])
            self._observe(k, observation)
            self._terminated[k], self._truncated[k] = terminated, truncated
            if "success" in info:
                self._reports_success = True
                successes[k] = info["success"]
        self._rewards.append(rewards)
        self._successes.append(successes)
        return Step(self._observations, self._terminated, self._truncated)

    def outcomes(self) -> Outcomes:
        successes = np.stack(self._successes, axis=1) if self._reports_success else None
        return Outcomes(np.stack(self._rewards, axis=1), successes)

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

    def _observe(self, episode: int, observation: Any) -> None:
        self._observations[episode] = np.asarray(
            spaces.flatten(self._observation_space, observation)
        )

    def _into_space(self, actions: np.ndarray) -> np.ndarray:
        space = self._action_space
        if isinstance(space, spaces.Discrete):
            return actions + space.start
        assert isinstance(space, spaces.Box)
        return np.clip(actions.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)
