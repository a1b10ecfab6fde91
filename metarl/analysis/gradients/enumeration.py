"""Every episode of a tabular task, and every batch of them."""

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import torch
from torch import Tensor

from metarl.analysis.gradients.mdp import TabularMDP, TabularTask
from metarl.errors import UsageError

MAX_GRADIENTS = 500_000  # each takes about a millisecond
MAX_STORED_VALUES = 50_000_000
MAX_TASK_STEPS = 10_000


class Enumeration(NamedTuple):
    """The M episodes that a task allows, and the B batches of K of them, regardless of order."""

    states: Tensor  # (M, T)
    actions: Tensor  # (M, T)
    rewards: Tensor  # (M, T)
    log_dynamics: Tensor  # (M,): an episode's log-probability, without the policy's part
    batches: Tensor  # (B, K) episode numbers
    log_orderings: Tensor  # (B,): log of the number of orders in which a batch can be drawn

    @classmethod
    def of(cls, mdp: TabularMDP, task: TabularTask) -> Self:
        n_actions = mdp.logits.shape[1]
        states = torch.full((n_actions, 1), mdp.start_state)
        actions = torch.arange(n_actions)[:, None]
        for _ in range(mdp.horizon - 1):  # the state after the last action matters to nothing
            possible = task.transitions[states[:, -1], actions[:, -1]] > 0
            parent, state, action = possible[..., None].expand(-1, -1, n_actions).nonzero().T
            states = torch.cat([states[parent], state[:, None]], dim=1)
            actions = torch.cat([actions[parent], action[:, None]], dim=1)
        moves = task.transitions[states[:, :-1], actions[:, :-1], states[:, 1:]]

        batches = list(combinations_with_replacement(range(len(states)), mdp.episodes_per_task))
        repeats = [sum(math.lgamma(n + 1) for n in Counter(batch).values()) for batch in batches]
        return cls(
            states,
            actions,
            task.rewards[states, actions],
            moves.log().sum(1),
            torch.tensor(batches),
            math.lgamma(mdp.episodes_per_task + 1) - torch.tensor(repeats, dtype=torch.float64),
        )


def count_histories(mdp: TabularMDP, n_estimators: int) -> int:
    """The sequences of inner batches of all tasks. Refuses, without listing any, too many."""
    refusal = UsageError(
        f"too large to enumerate within {MAX_GRADIENTS:,} gradients: lower horizon, "
        "episodes_per_task or inner_steps, allow fewer transitions, or choose fewer --estimators"
    )
    if mdp.horizon * mdp.episodes_per_task * mdp.inner_steps > MAX_TASK_STEPS:
        raise refusal
    histories = gradients = 0
    for task in mdp.tasks:
        episodes = _count_episodes(mdp, task)
        batches = math.comb(episodes + mdp.episodes_per_task - 1, mdp.episodes_per_task)
        sequences = batches**mdp.inner_steps
        histories += sequences
        gradients += sequences * (episodes + 1) * n_estimators
        if gradients > MAX_GRADIENTS:
            raise refusal
    if gradients * mdp.logits.numel() > MAX_STORED_VALUES:
        raise UsageError(
            f"too large to enumerate: {gradients:,} gradients of {mdp.logits.numel():,} logits "
            f"are more than {MAX_STORED_VALUES:,} numbers"
        )
    return histories


def _count_episodes(mdp: TabularMDP, task: TabularTask) -> int:
    """Exact up to `MAX_GRADIENTS`; beyond it, some number that is too large as well."""
    n_states, n_actions = mdp.logits.shape
    ways = (task.transitions > 0).sum(1)
    paths = (torch.arange(n_states) == mdp.start_state).long()
    for _ in range(mdp.horizon - 1):
        if paths.sum() > MAX_GRADIENTS:
            break
        paths = paths @ ways
    return int(paths.sum()) * n_actions
