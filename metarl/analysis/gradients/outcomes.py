"""Running the training code on everything that one task can draw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from metarl.algos import MAML
from metarl.algos.gradient.samples import TaskSample
from metarl.analysis.gradients.enumeration import Enumeration
from metarl.analysis.gradients.mdp import TabularMDP
from metarl.analysis.gradients.tabular_samples import adapt_on, single_episodes


class Outcomes(NamedTuple):
    """One estimator on one task, for H histories of inner batches and M single outer episodes.

    The task's share of the estimate is `gradients` + `slopes` × the other tasks' mean return.
    """

    histories: Tensor  # (H, inner steps) batch numbers
    history_probabilities: Tensor  # (H,)
    episode_probabilities: Tensor  # (H, M), given the history
    returns: Tensor  # (M,)
    gradients: Tensor  # (H, M, P), of the total return
    slopes: Tensor  # (H, P)


def enumerate_outcomes(
    mdp: TabularMDP,
    every: Enumeration,
    algos: Mapping[str, MAML],
    on_history: Callable[[], object] = lambda: None,
) -> dict[str, Outcomes]:
    """The outcomes of estimators that adapt alike, so that each history is adapted on once."""
    adapter = next(iter(algos.values()))
    histories = torch.tensor(list(product(range(len(every.batches)), repeat=mdp.inner_steps)))
    episodes = torch.arange(len(every.states))
    unrewarded, rewarded = (_other_tasks(mdp, every, algos, total) for total in (0.0, 1.0))

    log_histories = every.log_orderings[histories].sum(1)
    log_episodes = every.log_dynamics.repeat(len(histories), 1)
    size = sum(parameter.numel() for parameter in adapter.learner.meta_parameters())
    shape = (len(algos), len(histories), len(episodes), size)
    gradients = torch.zeros(shape, dtype=torch.float64)
    slopes = torch.zeros_like(gradients[:, :, 0])
    for h, batches in enumerate(every.batches[histories]):
        sample = adapt_on(adapter, every, [*batches, episodes])
        *inner, outer = sample.phases
        log_histories[h] += every.log_dynamics[batches].sum()
        log_histories[h] += sum(phase.log_probs.sum() for phase in inner)
        log_episodes[h] += outer.episodes.sum_per_episode(outer.log_probs)
        singles = [replace(sample, phases=[*inner, phase]) for phase in single_episodes(outer)]
        for i, (label, algo) in enumerate(algos.items()):
            for m, single in enumerate(singles):
                annotated = algo.annotate(single)
                gradients[i, h, m] = _first_task_gradient(algo, [annotated, *unrewarded[label]])
            if rewarded[label] and algo.corrections(rewarded[label]) is not None:
                shifted = _first_task_gradient(algo, [annotated, *rewarded[label]])
                slopes[i, h] = shifted - gradients[i, h, -1]
        on_history()

    shared = (histories, log_histories.exp(), log_episodes.exp(), every.rewards.sum(1))
    # The loss is minus a mean over steps.
    return {
        label: Outcomes(*shared, -mdp.horizon * gradients[i], -mdp.horizon * slopes[i])
        for i, label in enumerate(algos)
    }


def _other_tasks(
    mdp: TabularMDP, every: Enumeration, algos: Mapping[str, MAML], total_return: float
) -> dict[str, list[TaskSample]]:
    """Stand-ins for the rest of a meta-batch, whose episodes all have this return."""
    constant = every._replace(rewards=torch.full_like(every.rewards, total_return / mdp.horizon))
    # One outer episode, as the task itself has, so that a mean over all steps weighs tasks alike.
    batches = [*[every.batches[0]] * mdp.inner_steps, every.batches[0][:1]]
    sample = adapt_on(next(iter(algos.values())), constant, batches)
    return {label: [algo.annotate(sample)] * (len(mdp.tasks) - 1) for label, algo in algos.items()}


def _first_task_gradient(algo: MAML, samples: Sequence[TaskSample]) -> Tensor:
    """(P,). The other tasks give their baseline, and need no gradient."""
    return algo.meta_objective(samples).task_gradient(0)
