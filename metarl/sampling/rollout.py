"""The one rollout function."""

from dataclasses import replace

import numpy as np
import torch

from metarl.envs.base import BatchedEnv, Task, TaskFamily
from metarl.episodes import EpisodeBatch
from metarl.errors import RunError, UnstableSimulation, note
from metarl.policies import Policy
from metarl.policies.acting import ViewedActor
from metarl.sampling.agent import Agent
from metarl.seeding import Seed, generator, seeded_globals
from metarl.views import View


def rollout(
    family: TaskFamily,
    task: Task,
    seed: Seed,
    *,
    policy: Policy | Agent,
    episodes: int,
    cut_at: int | None = None,
    deterministic: bool = False,
    view: View | None = None,
) -> EpisodeBatch:
    """Run `episodes` episodes of a task in lockstep, for at most `cut_at` steps each.

    The batch holds what the policy saw and put out, inside its view or the given one. It depends
    on the arguments alone.
    """
    horizon = family.spec.max_episode_length
    env_rng, policy_rng = generator(seed).spawn(2)
    with seeded_globals(env_rng):
        env = family.start(task, episodes, env_rng)
        if isinstance(policy, Agent):
            act, policy = policy.actor(deterministic), policy.policy
        else:
            act = policy.mode_actor() if deterministic else policy.actor()
        view = view or (policy.view if isinstance(policy, Policy) else View.of(family.spec))
        if task.variation is not None:
            view = view.varied(task.variation)
        actor = ViewedActor(act, policy, episodes, view)
        shape = (episodes, view.source.observation_size)
        # Drawing such an episode again would only repeat a blow-up of the physics.
        is_fixed = deterministic and family.deterministic and episodes == 1
        return _run(env, task, actor, shape, policy_rng, min(horizon, cut_at or horizon), is_fixed)


def _run(
    env: BatchedEnv,
    task: Task,
    actor: ViewedActor,
    shape: tuple[int, int],
    rng: np.random.Generator,
    horizon: int,
    ends_at_blow_up: bool,
) -> EpisodeBatch:
    """`shape` is that of one step's observations."""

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
        if not np.isfinite(actions[running]).all():
            _require_finite(actor.inputs[-1][running], "observation", task)
            raise RunError(
                f"the policy's actions are not finite in task {task.name!r}; "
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
        raise RunError(f"{type(env).__name__}'s successes in task {task.name!r} are not all flags")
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
    values: np.ndarray, shape: tuple[int, ...], what: str, env: BatchedEnv, task: Task
) -> None:
    if np.shape(values) != shape:
        raise RunError(
            f"{type(env).__name__} gave {what} of shape {np.shape(values)} in task {task.name!r}, "
            f"and not {shape}"
        )


def _require_finite(values: np.ndarray, what: str, task: Task) -> None:
    if not np.isfinite(values).all():
        raise RunError(f"the environment gave a NaN or infinite {what} in task {task.name!r}")
