"""The one rollout function."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from metarl.envs.base import BatchedEnv, Task, TaskFamily, names_of
from metarl.episodes import EpisodeBatch
from metarl.errors import RunError, UnstableSimulation, note
from metarl.policies import Policy
from metarl.policies.acting import ViewedActor
from metarl.sampling.agent import Agent
from metarl.seeding import Seed, generator, joined, seeded_globals
from metarl.views import View


class NonFiniteActions(RunError):
    """A fault of the policy, and not of the environment."""


def rollout(
    family: TaskFamily, task: Task, seed: Seed, *, policy: Policy | Agent, **options: Any
) -> EpisodeBatch:
    """`rollouts` of one task."""
    return rollouts(family, [task], [seed], [policy], **options)[0]


def rollouts(
    family: TaskFamily,
    tasks: Sequence[Task],
    seeds: Sequence[Seed],
    agents: Sequence[Any],
    *,
    episodes: int,
    cut_at: int | None = None,
    deterministic: bool = False,
    view: View | None = None,
) -> list[EpisodeBatch]:
    """Run `episodes` episodes of each task in lockstep, for at most `cut_at` steps each.

    Each task has its seed and its agent, which for a single task may be a policy. A batch holds
    what the policy saw and put out, inside its view or the given one. It depends on the arguments
    alone.
    """
    horizon, policy = family.spec.max_episode_length, agents[0]
    env_rngs, policy_rngs = ([generator((*seed, part)) for seed in seeds] for part in (0, 1))
    for rng in env_rngs[1:]:
        rng.integers(2**32)  # the draw that seeds the globals, if the task runs alone
    with seeded_globals(env_rngs[0]):
        env = family.start_all(tasks, episodes, env_rngs)
        if isinstance(policy, Agent):
            act, policy = policy.actor_of_all(agents, deterministic), policy.policy
        else:
            act = policy.actor(deterministic)
        view = view or (policy.view if isinstance(policy, Policy) else View.of(family.spec))
        if tasks[0].variation is not None:
            view = view.varied(np.repeat([task.variation for task in tasks], episodes, 0))
        shape = (len(tasks) * episodes, view.source.observation_size)
        actor = ViewedActor(act, policy, shape[0], view)
        # Drawing such an episode again would only repeat a blow-up of the physics.
        is_fixed = deterministic and family.deterministic and shape[0] == 1
        length, name = min(horizon, cut_at or horizon), names_of(tasks)
        batch = _run(env, name, actor, shape, joined(policy_rngs), length, is_fixed)
    return batch.by_task(len(tasks))


def _run(
    env: BatchedEnv,
    task: str,
    actor: ViewedActor,
    shape: tuple[int, int],
    rng: np.random.Generator,
    horizon: int,
    ends_at_blow_up: bool,
) -> EpisodeBatch:
    """`shape` is that of one step's observations. `task` is for messages."""

    def see(observations: np.ndarray) -> None:
        _require_shape(observations, shape, "observations", env, task)
        actor.see(observations)

    see(env.reset())
    running = np.ones(shape[0], dtype=bool)
    terminated = np.zeros(shape[0], dtype=bool)
    lengths = np.zeros(shape[0], dtype=np.int64)
    for step in range(1, horizon + 1):
        actions = actor.act(rng)
        # Before the step: a NaN action makes environments fail in ways that hide its cause.
        if not (np.isfinite(actions).all() or np.isfinite(actions[running]).all()):
            _require_finite(actor.inputs[-1][running], "observation", task)
            raise NonFiniteActions(
                f"the policy's actions are not finite in task {task!r}; "
                "if adaptation diverged, lower --inner-lr"
            )
        try:
            current, now_terminated, now_truncated = env.step(actions)
        except UnstableSimulation as error:
            if not ends_at_blow_up or step == 1:
                raise
            note(f"warning: {error}. The episode ends there")
            break
        lengths += running
        terminated |= running & now_terminated
        running &= ~(now_terminated | now_truncated)
        if actor.observes_rewards:
            rewards = np.where(lengths == step, env.last_rewards(), 0.0)
            _require_finite(rewards, "reward", task)
            actor.hear(rewards, ~running | (step == horizon))
        see(current)
        if not running.any():
            break
    rewards, successes = env.outcomes()
    steps = len(actor.inputs) - 1
    if len(actor.outputs) == steps:  # or the last step blew up, and may have left a column
        _require_shape(rewards, (shape[0], steps), "rewards", env, task)
    if successes is not None and not np.isin(successes, (0, 1)).all():
        raise RunError(f"{type(env).__name__}'s successes in task {task!r} are not all flags")
    seen = torch.from_numpy(np.stack(actor.inputs, axis=1))
    batch = EpisodeBatch.from_padded(
        seen[:, :-1],
        torch.from_numpy(np.stack(actor.outputs[:steps], axis=1)),
        torch.tensor(rewards[:, :steps]),
        torch.from_numpy(lengths),
        torch.from_numpy(terminated),
        None if successes is None else torch.tensor(successes[:, :steps], dtype=torch.bool),
    )
    _require_finite(batch.observations.numpy(), "observation", task)
    _require_finite(batch.rewards.numpy(), "reward", task)
    infos = {key: torch.tensor(means) for key, means in env.infos().items()}
    finals = seen[torch.arange(len(seen)), batch.lengths]
    return replace(batch, infos=infos or None, final_observations=finals)


def _require_shape(
    values: np.ndarray, shape: tuple[int, ...], what: str, env: BatchedEnv, task: str
) -> None:
    if np.shape(values) != shape:
        raise RunError(
            f"{type(env).__name__} gave {what} of shape {np.shape(values)} in task {task!r}, "
            f"and not {shape}"
        )


def _require_finite(values: np.ndarray, what: str, task: str) -> None:
    if not np.isfinite(values).all():
        raise RunError(f"the environment gave a NaN or infinite {what} in task {task!r}")
