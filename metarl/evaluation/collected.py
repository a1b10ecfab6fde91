"""Episodes that a user collected, as on a robot: reading them, and refusing those that mislead."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from metarl.episodes import EpisodeBatch
from metarl.errors import UsageError, note
from metarl.policies import Gaussian, Policy

_FIELDS = ("observations", "actions", "rewards")
# The mean of n squared standard normal draws leaves these bounds less often than this.
_CHANCE = 1e-9


def read_episodes(episodes: Sequence[Mapping[str, Any]], policy: Policy) -> EpisodeBatch:
    """Each has T `observations` (or one more), `actions` and `rewards`, and maybe `terminated`."""
    if isinstance(episodes, Mapping) or not len(episodes):
        raise UsageError(f"give a list of episodes, each a dict of {', '.join(_FIELDS)}")
    parts = []
    for number, episode in enumerate(episodes):
        try:
            parts.append(_read_episode(episode, policy))
        except (ValueError, TypeError) as error:
            raise UsageError(f"episode {number}: {error}") from None
    return EpisodeBatch.concatenate(*parts)


@torch.no_grad()
def require_drawn_by(policy: Policy, batch: EpisodeBatch) -> None:
    """A gradient step learns from the policy's own noise, so the actions must have it."""
    from scipy.stats import chi2

    distribution = policy(batch.observations)
    advice = "draw them with policy.act(observation, rng), and keep them as drawn, before clipping"
    if isinstance(distribution, Gaussian):
        at_mode = distribution.log_prob(distribution.mode())
        count = batch.actions.numel()
        spread = float(2 * (at_mode - distribution.log_prob(batch.actions)).sum()) / count
        is_noiseless = spread < 1e-6
        low, high = chi2.ppf([_CHANCE, 1 - _CHANCE], count) / count
        if not is_noiseless and not low <= spread <= high:
            raise UsageError(
                f"the actions have {math.sqrt(spread):.2g} times this policy's noise: {advice}"
            )
    else:
        is_mode = torch.equal(batch.actions, distribution.mode())
        is_noiseless = is_mode and distribution.log_prob(batch.actions).sum() < math.log(1e-4)
    if is_noiseless:
        raise UsageError(f"the actions are deterministic, so they teach nothing: {advice}")
    if batch.rewards.min() == batch.rewards.max():
        note("warning: every step earned the same reward, so these episodes say little of the task")


def _read_episode(episode: Mapping[str, Any], policy: Policy) -> EpisodeBatch:
    view, spec, dtype = policy.view, policy.spec.source, next(policy.parameters()).dtype
    if not isinstance(episode, Mapping) or not episode.keys() >= {*_FIELDS}:
        raise ValueError(f"it must be a dict of {', '.join(_FIELDS)}")
    rewards = np.asarray(episode["rewards"], dtype=float)
    if rewards.ndim != 1 or not len(rewards):
        raise ValueError(f"rewards must have shape (T,), not {rewards.shape}")
    steps, seen = len(rewards), episode["observations"]
    choice = (len(spec.action_parts),) if spec.action_parts else ()
    arrays = {
        "observations": np.array(
            [policy.flat(o) for o in seen][: steps if len(seen) == steps + 1 else None]
        ),
        "actions": np.asarray(episode["actions"], dtype=float),
        "rewards": rewards,
    }
    shapes = [(spec.observation_size,), choice if spec.discrete else (spec.action_size,), ()]
    for (name, array), shape in zip(arrays.items(), shapes, strict=True):
        if array.shape != (steps, *shape):
            raise ValueError(f"{name} must have shape {(steps, *shape)}, not {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name}[{np.argwhere(~np.isfinite(array))[0, 0]}] is NaN or infinite")
    actions = arrays["actions"]
    options = np.array(spec.action_parts or spec.action_size)
    if spec.discrete and not ((actions % 1 == 0) & (actions >= 0) & (actions < options)).all():
        raise ValueError(f"actions must be whole numbers from 0 to {options - 1}")
    state, inputs = np.zeros((1, view.state_size)), []
    for observation, reward in zip(arrays["observations"], [0.0, *rewards], strict=False):
        row, state = view.see(observation[None].astype(float), np.array([reward]), state)
        inputs.append(row[0])
    return EpisodeBatch(
        torch.tensor(np.array(inputs), dtype=dtype),
        torch.tensor(view.from_env(actions), dtype=torch.int64 if spec.discrete else dtype),
        torch.tensor(rewards),
        torch.tensor([steps]),
        torch.tensor([bool(np.any(episode.get("terminated", False)))]),
    )
