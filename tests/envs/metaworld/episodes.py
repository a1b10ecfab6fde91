"""Episodes from Meta-World's own environments, and the same actions replayed in ours."""

import os
import warnings
from typing import NamedTuple

import metaworld
import numpy as np
from metaworld.policies import ENV_POLICY_MAP

from metarl.envs.metaworld import to_stock_task

LONG = os.environ.get("METARL_LONG_TESTS") == "1"


class Episodes(NamedTuple):
    actions: np.ndarray  # (K, T, 4)
    observations: np.ndarray  # (K, T + 1, 39)
    rewards: np.ndarray  # (K, T)
    successes: np.ndarray  # (K, T)


def random_actor(rng):
    """Uniform actions, some out of range, around a drift that takes the hand somewhere."""
    drift = rng.uniform(-0.4, 0.4, 4)
    return lambda env, observation: drift + rng.uniform(-1.2, 1.2, 4)


def expert_actor(task, rng, noise, goal_error=0.0):
    """Meta-World's scripted expert with Gaussian noise, told the hidden goal to `goal_error`.

    A misled expert carries its object into the zones that rewards penalise.
    """
    expert = ENV_POLICY_MAP[task.name]()
    error = goal_error * rng.uniform(-1, 1, 3)

    def act(env, observation):
        told = np.concatenate([observation[:-3], env._target_pos + error])
        with warnings.catch_warnings(action="ignore"):  # it warns of its own large actions
            action = expert.get_action(told)
        return np.clip(action, -1, 1) + rng.normal(0, noise, 4)

    return act


def stock_episodes(task, actors, steps, **settings):
    """An episode of each actor, from a newly built environment."""
    env = metaworld.ALL_V3_ENVIRONMENTS[task.name](**settings)
    env.set_task(to_stock_task(task))
    episodes = [_episode(env, actor, steps) for actor in actors]
    return Episodes(*map(np.array, zip(*episodes, strict=True)))


def _episode(env, actor, steps):
    actions, observations, rewards, successes = [], [env.reset()[0]], [], []
    for _ in range(steps):
        actions.append(actor(env, observations[-1]).astype(np.float32))
        observation, reward, _, _, info = env.step(np.clip(actions[-1], -1, 1))
        observations.append(observation)
        rewards.append(float(reward))
        successes.append(bool(info["success"]))
    return actions, observations, rewards, successes


def replay(family, task, actions):
    """The episodes that `family` makes of (K, T, 4) actions."""
    env = family.start(task, len(actions), np.random.default_rng(0))
    observations = [env.reset().copy()]
    observations += [env.step(step).observations.copy() for step in actions.swapaxes(0, 1)]
    return Episodes(actions, np.stack(observations, axis=1), *env.outcomes())


def assert_identical(ours, theirs):
    for name, a, b in zip(Episodes._fields, ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b, err_msg=name)
