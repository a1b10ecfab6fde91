"""Several tasks in one tensor, so that one pass through the network serves them all."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from metarl.algos.gradient.samples import Phase, Prediction
from metarl.parameters import Parameters
from metarl.policies.distributions import Distribution

# Of a stack. Larger ones fall out of the processor's cache, and save no more calls worth saving.
MOST_STEPS, MOST_PARAMETERS = 4096, 2**20


def chunks(steps: Sequence[int], most_tasks: int) -> Iterator[range]:
    """Runs of tasks that each fit a stack. They depend on sizes alone, and so never on threads."""
    start = 0
    for end in range(1, len(steps)):
        if (
            end - start == most_tasks
            or (end + 1 - start) * max(steps[start : end + 1]) > MOST_STEPS
        ):
            yield range(start, end)
            start = end
    yield range(start, len(steps))


def for_each_task(function: Callable[..., Any], count: int, *stacked: Any) -> Any:
    """`torch.vmap`. A stack of one does without it, so any function will do there."""
    if count > 1:
        return torch.vmap(function, randomness="different")(*stacked)
    return tree_map(lambda x: x[None], function(*tree_map(lambda x: x[0], stacked)))


def repeated(parameters: Parameters, count: int) -> Parameters:
    """The same parameters for each of `count` tasks."""
    return {name: theta.expand(count, *theta.shape) for name, theta in parameters.items()}


class Stack:
    """One phase of T tasks, as (T, N, ...) tensors. A shorter task repeats its last step."""

    def __init__(self, phases: Sequence[Phase]) -> None:
        self.phases, self._counts = phases, [phase.episodes.n_steps for phase in phases]
        counts = torch.tensor(self._counts, device=phases[0].log_probs.device)[:, None]
        steps = torch.arange(max(self._counts), device=counts.device)
        self._rows = counts.cumsum(0) - counts + steps.minimum(counts - 1)
        self.observations = self._stacked([phase.episodes.observations for phase in phases])
        self.actions = self._stacked([phase.episodes.actions for phase in phases])
        self.mean_rewards = torch.stack([phase.episodes.rewards.mean() for phase in phases])
        # (T, N): a sum weighted by these is a task's mean over its real steps.
        self.shares = (steps < counts).to(self.observations) / counts

    def __len__(self) -> int:
        return len(self.phases)

    @cached_property
    def distribution(self) -> Distribution:
        """That of the policies that drew the phases."""
        parts = zip(*(phase.distribution for phase in self.phases), strict=True)
        return type(self.phases[0].distribution)(*map(self._stacked, parts))

    @property
    def parameters(self) -> Parameters:
        names = self.phases[0].parameters
        return {k: torch.stack([phase.parameters[k] for phase in self.phases]) for k in names}

    def mean(self, function: Callable[..., Tensor], *distributions: Distribution) -> Tensor:
        """(T,): each task's mean of a function with a value for each step."""
        return (for_each_task(function, len(self), *distributions) * self.shares).sum(1)

    def split(self, values: Tensor) -> list[Tensor]:
        """(T, N, ...) as each task's own steps."""
        rows = zip(values.unbind(), self._counts, strict=True)
        return [row[:count] if count < len(row) else row for row, count in rows]

    def split_prediction(self, prediction: Prediction) -> list[Prediction]:
        kind, parts = type(prediction.distribution), map(self.split, prediction.distribution)
        rows = zip(self.split(prediction.log_probs), *parts, strict=True)
        return [Prediction(kind(*distribution), log_probs) for log_probs, *distribution in rows]

    def _stacked(self, tensors: Sequence[Tensor]) -> Tensor:
        """A state-independent scale keeps its one row."""
        if len({len(tensor) for tensor in tensors}) == 1:
            return torch.stack(list(tensors))
        return torch.cat(list(tensors))[self._rows]
