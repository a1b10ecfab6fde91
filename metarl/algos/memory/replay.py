"""VariBAD's replay buffer: the whole trials of the latest iterations."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from metarl.algos.base import Shelf
from metarl.algos.memory.trials import Batches, Trials
from metarl.algos.segments import Segments
from metarl.episodes import EpisodeBatch


class Recorded(NamedTuple):
    """K trials with N steps in all, end to end."""

    observations: Tensor  # (N, D)
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor  # (N, D): after an episode's last step its own, and not the next's
    ends: Tensor  # (N,) bool: the step ends an episode
    lengths: Tensor  # (K,)

    @classmethod
    def of(cls, tasks: Batches) -> Self:
        trials = Trials(tasks, torch.device("cpu"))
        apart, joined = trials.episodes, trials.joined
        finals = torch.cat([batch.final_observations for task in tasks for batch in task])  # type: ignore[misc]
        following = apart.observations.roll(-1, 0)
        following[apart.ends] = finals.where(finals.isfinite(), apart.observations[apart.ends])
        steps = joined.observations, joined.actions, joined.rewards
        return cls(*steps, following[trials.order], trials.ends, joined.lengths)

    @property
    def joined(self) -> EpisodeBatch:
        """Each trial as one long episode."""
        return EpisodeBatch(*self[:3], self.lengths, torch.zeros_like(self.lengths).bool())

    def some(self, count: int) -> Self:
        """At most `count` trials, drawn without replacement."""
        is_drawn = (torch.randperm(len(self.lengths)) < count).to(self.lengths.device)
        steps = is_drawn.repeat_interleave(self.lengths).nonzero()[:, 0]
        return type(self)(*[x[steps] for x in self[:-1]] + [self.lengths[is_drawn]])

    def to(self, device: torch.device) -> Self:
        return type(self)(*(x.to(device) for x in self))


class TrialReplay:
    def __init__(self, capacity: int) -> None:
        self._segments = Segments("trials", capacity)

    def add(self, trials: Recorded, shelf: Shelf) -> None:
        self._segments.add(trials._asdict(), shelf)

    def sample(self, count: int) -> Recorded:
        """At most `count` trials of one iteration."""
        held = self._segments.held
        return Recorded(**held[int(torch.randint(len(held), ()))]).some(count)

    def state_dict(self) -> dict[str, Any]:
        return {"numbers": self._segments.numbers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._segments.numbers = state["numbers"]
