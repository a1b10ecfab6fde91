"""VariBAD's replay buffer: the whole trials of the latest iterations."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from metarl.algos.base import Shelf
from metarl.algos.memory.trials import Batches, Trials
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
    """Each iteration's trials are written beside the checkpoint, and only once."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._numbers: list[int] = []  # of the iterations held, oldest first
        self._held: list[Recorded] = []

    def add(self, trials: Recorded, shelf: Shelf) -> None:
        """Old iterations make room, and the latest always stays."""
        self._held = self._held or [Recorded(**shelf.get(_name(n))) for n in self._numbers]
        shelf.keep_only(map(_name, self._numbers))  # the last checkpoint still needs these
        self._numbers.append(max(self._numbers, default=-1) + 1)
        self._held.append(trials)
        shelf.put(_name(self._numbers[-1]), trials._asdict())
        while len(self._held) > 1 and sum(len(x.rewards) for x in self._held) > self.capacity:
            del self._held[0], self._numbers[0]

    def sample(self, count: int) -> Recorded:
        """At most `count` trials of one iteration."""
        return self._held[int(torch.randint(len(self._held), ()))].some(count)

    def state_dict(self) -> dict[str, Any]:
        return {"numbers": list(self._numbers)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._numbers, self._held = list(state["numbers"]), []


def _name(number: int) -> str:
    return f"trials-{number}"
