"""The one rollout function."""

import numpy as np
import torch

from metarl.envs.base import BatchedEnv, Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import RunError
from metarl.policies import Policy
from metarl.seeding import Seed, generator, seeded_globals


def rollout(
    family: TaskFamily,
    task: Task,
    seed: Seed,
    *,
    policy: Policy,
    episodes: int,
    cut_at: int | None = None,
) -> EpisodeBatch:
    """Run `episodes` episodes of a task in lockstep, for at most `cut_at` steps each.

    The result depends on the arguments alone.
    """
    horizon = family.spec.max_episode_length
    env_rng, policy_rng = generator(seed).spawn(2)
    with seeded_globals(env_rng):
        env = family.start(task, episodes, env_rng)
        return _run(env, task, policy, policy_rng, min(horizon, cut_at or horizon))


def _run(
    env: BatchedEnv, task: Task, policy: Policy, rng: np.random.Generator, horizon: int
) -> EpisodeBatch:
    current = env.reset()
    dtype = next(policy.parameters()).detach().numpy().dtype
    running = np.ones(len(current), dtype=bool)
    terminated = np.zeros(len(current), dtype=bool)
    lengths = np.zeros(len(current), dtype=np.int64)
    observations, actions = [], []
    act = policy.actor()
    for _ in range(horizon):
        observations.append(current.astype(dtype))
        actions.append(act(observations[-1], rng))
        # Before the step: a NaN action makes environments fail in ways that hide its cause.
        if not np.isfinite(actions[-1][running]).all():
            _require_finite(observations[-1][running], "observation", task)
            raise RunError(
                f"the policy's actions are not finite in task {task.name!r}; "
                "if adaptation diverged, lower --inner-lr"
            )
        current, now_terminated, now_truncated = env.step(actions[-1])
        lengths += running
        terminated |= running & now_terminated
        running &= ~(now_terminated | now_truncated)
        if not running.any():
            break
    rewards, successes = env.outcomes()
    batch = EpisodeBatch.from_padded(
        torch.from_numpy(np.stack(observations, axis=1)),
        torch.from_numpy(np.stack(actions, axis=1)),
        torch.tensor(rewards),
        torch.from_numpy(lengths),
        torch.from_numpy(terminated),
        None if successes is None else torch.tensor(successes, dtype=torch.bool),
    )
    _require_finite(batch.observations.numpy(), "observation", task)
    _require_finite(batch.rewards.numpy(), "reward", task)
    return batch


def _require_finite(values: np.ndarray, what: str, task: Task) -> None:
    if not np.isfinite(values).all():
        raise RunError(f"the environment gave a NaN or infinite {what} in task {task.name!r}")
