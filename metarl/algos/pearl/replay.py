"""PEARL's replay buffer: the latest transitions of each training task."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from metarl.algos.base import Shelf
from metarl.algos.segments import Segments
from metarl.episodes import EpisodeBatch


class Transitions(NamedTuple):
    observations: Tensor  # (..., D)
    actions: Tensor  # (..., A)
    rewards: Tensor  # (...)
    next_observations: Tensor  # (..., D)
    terminal: Tensor  # (...) bool. An episode that was merely cut off has no terminal step.

    @classmethod
    def of(cls, episodes: EpisodeBatch) -> Self:
        following, terminal = episodes.observations.roll(-1, 0), episodes.ends
        if episodes.final_observations is not None:  # only the critics read them
            following[episodes.ends] = episodes.final_observations.nan_to_num()
        terminal[episodes.ends] = episodes.terminated
        rewards = episodes.rewards.to(following)
        return cls(episodes.observations, episodes.actions, rewards, following, terminal)


class Replay:
    def __init__(self, capacity: int) -> None:
        self.segments = Segments("replay", capacity)

    def add(self, batches: Mapping[int, Sequence[EpisodeBatch]], shelf: Shelf) -> None:
        """Take in each task's batches, the first drawn under the prior."""
        parts = [
            Transitions.of(batch)._asdict()
            | {
                "task": torch.full((batch.n_steps,), task),
                "is_prior": torch.full((batch.n_steps,), stage == 0),
            }
            for task, stages in batches.items()
            for stage, batch in enumerate(stages)
        ]
        self.segments.add({key: torch.cat([p[key] for p in parts]) for key in parts[0]}, shelf)
        self._index()

    def __len__(self) -> int:
        return len(self._steps.rewards)

    def sample(self, tasks: int, steps: int) -> tuple[Transitions, Transitions]:
        """Two (tasks, steps) draws for the same tasks: from all their data, and a context.

        A context comes from the task's latest episodes under the prior, as it will in a test.
        """
        chosen = torch.randperm(len(self._all[1]))[:tasks]

        def draw(rows: Tensor, counts: Tensor) -> Transitions:
            starts, shares = counts.cumsum(0) - counts, torch.rand(len(chosen), steps).double()
            picked = rows[starts[chosen, None] + (shares * counts[chosen, None]).long()]
            return Transitions(*(column[picked] for column in self._steps))

        return draw(*self._all), draw(*self._recent)

    def _index(self) -> None:
        segments = self.segments.held
        columns = {key: torch.cat([s[key] for s in segments]) for key in segments[0]}
        self._steps = Transitions(*(columns[key] for key in Transitions._fields))
        tasks = columns["task"]
        age = torch.repeat_interleave(torch.tensor([len(s["task"]) for s in segments]))
        latest = age.new_zeros(int(tasks.max()) + 1).scatter_reduce(0, tasks, age, "amax")

        def by_task(rows: Tensor) -> tuple[Tensor, Tensor]:
            return rows[tasks[rows].argsort(stable=True)], tasks[rows].unique(return_counts=True)[1]

        self._all = by_task(torch.arange(len(tasks)))
        self._recent = by_task((columns["is_prior"] & (age == latest[tasks])).nonzero()[:, 0])
