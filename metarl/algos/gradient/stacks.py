"""Several tasks in one tensor, so that one pass through the network serves them all."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from metarl.algos.gradient.inner_objectives import PER_STEP_OBJECTIVES, InnerObjective
from metarl.algos.gradient.samples import Phase, Prediction
from metarl.episodes import EpisodeBatch
from metarl.parameters import Parameters
from metarl.policies.distributions import Distribution

# Of a stack. With more numbers in a layer's output it falls out of a processor's cache, and saves
# no more calls worth saving. A GPU wants all the work that it can hold.
MOST_ACTIVATIONS, MOST_PARAMETERS = {"cpu": 2**19, "cuda": 2**25}, 2**20


def chunks(steps: Sequence[int], most_tasks: int, most_steps: int) -> Iterator[slice]:
    """Runs of tasks that each fit a stack. They depend on sizes alone, and so never on threads."""
    start = 0
    for end in range(1, len(steps)):
        if (
            end - start == most_tasks
            or (end + 1 - start) * max(steps[start : end + 1]) > most_steps
        ):
            yield slice(start, end)
            start = end
    yield slice(start, len(steps))


def for_each_task(function: Callable[..., Any], count: int, *stacked: Any) -> Any:
    """`torch.vmap`. A stack of one does without it, so any function will do there."""
    if count > 1:
        return torch.vmap(function, randomness="different")(*stacked)
    return tree_map(lambda x: x[None], function(*tree_map(lambda x: x[0], stacked)))


def repeated(parameters: Parameters, count: int) -> Parameters:
    """The same parameters for each of `count` tasks."""
    return {name: theta.expand(count, *theta.shape) for name, theta in parameters.items()}


def stacked(each: Sequence[Parameters]) -> Parameters:
    return {name: torch.stack([parameters[name] for parameters in each]) for name in each[0]}


def unstacked(parameters: Parameters) -> list[Parameters]:
    rows = zip(*(theta.detach().unbind() for theta in parameters.values()), strict=True)
    return [dict(zip(parameters, row, strict=True)) for row in rows]


class Steps:
    """T tasks' batches as (T, N, ...) tensors. A shorter task repeats its last step.

    A `share` below 1 keeps a fixed, scattered part of the steps.
    """

    def __init__(self, batches: Sequence[EpisodeBatch], share: float = 1.0) -> None:
        self.batches, self._sizes = batches, [batch.n_steps for batch in batches]
        self._counts = [math.ceil(share * size) for size in self._sizes]
        device, longest = batches[0].rewards.device, max(self._counts)
        self._rows = None
        if share < 1 or min(self._counts) < longest:
            rows = zip(self._sizes, self._counts, accumulate([0, *self._sizes]), strict=False)
            padded = [_kept(size, count, longest) + start for size, count, start in rows]
            self._rows = torch.stack(padded).to(device)
        self.observations = self.join([batch.observations for batch in batches])
        self.actions = self.join([batch.actions for batch in batches])
        counts = torch.tensor(self._counts, device=device)[:, None]
        shares = (torch.arange(longest, device=device) < counts).double() / counts
        self.mean_rewards = (self.join([batch.rewards for batch in batches]) * shares).sum(1)
        # (T, N): a sum weighted by these is a task's mean over its real steps.
        self.shares = shares.to(self.observations)

    def __len__(self) -> int:
        return len(self.batches)

    def tiled(self, count: int) -> "Steps":
        """What a prediction and a step read of these tasks, `count` times over."""
        tiles = copy.copy(self)
        tiles.batches = [*self.batches] * count
        for name in ("observations", "actions", "mean_rewards"):
            setattr(tiles, name, torch.cat([getattr(self, name)] * count))
        return tiles

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        """Each task's (n, ...) steps as (T, N, ...). A state-independent scale keeps one row."""
        if self._rows is None or list(map(len, tensors)) != self._sizes:
            return torch.stack(list(tensors))
        return torch.cat(list(tensors))[self._rows]

    def split(self, values: Tensor) -> list[Tensor]:
        """The inverse."""
        rows = zip(values.unbind(), self._counts, strict=True)
        return [row[:count] if count < values.shape[1] else row for row, count in rows]

    def split_prediction(self, prediction: Prediction) -> list[Prediction]:
        kind, parts = type(prediction.distribution), map(self.split, prediction.distribution)
        rows = zip(self.split(prediction.log_probs), *parts, strict=True)
        return [Prediction(kind(*distribution), log_probs) for log_probs, *distribution in rows]

    def mean(self, function: Callable[..., Tensor], *distributions: Distribution) -> Tensor:
        """(T,): each task's mean of a function with a value for each step."""
        return (for_each_task(function, len(self), *distributions) * self.shares).sum(1)


class Stack(Steps):
    """One phase of T tasks."""

    def __init__(self, phases: Sequence[Phase], share: float = 1.0) -> None:
        super().__init__([phase.episodes for phase in phases], share)
        self.phases = phases

    @cached_property
    def distribution(self) -> Distribution:
        """That of the policies that drew the phases."""
        parts = zip(*(phase.distribution for phase in self.phases), strict=True)
        return type(self.phases[0].distribution)(*map(self.join, parts))

    @cached_property
    def log_probs(self) -> Tensor:
        return self.join([phase.log_probs for phase in self.phases])

    @cached_property
    def advantages(self) -> Tensor:
        """(T, N), weighted so that a mean over all entries is the sum of the tasks' means."""
        weights = self.shares * self.shares.numel()
        return self.join([phase.advantages for phase in self.phases]) * weights

    @property
    def parameters(self) -> Parameters:
        return stacked([phase.parameters for phase in self.phases])

    def total(self, objective: InnerObjective, log_probs: Tensor) -> Tensor:
        """The sum of the tasks' objectives, for (T, N) log-probabilities."""
        if objective in PER_STEP_OBJECTIVES:
            return objective(log_probs, cast(Phase, self))
        return torch.stack(list(map(objective, self.split(log_probs), self.phases))).sum()


@lru_cache(256)
def _kept(size: int, count: int, length: int) -> Tensor:
    """(length,): `count` of `size` steps, then the last again. A stride could hit the horizon."""
    order = torch.randperm(size, generator=torch.Generator().manual_seed(0), device="cpu")
    return order[:count].sort().values[torch.arange(length, device="cpu").clamp(max=count - 1)]
