"""An iteration's episodes, joined into trials, and the baselines that are fitted to them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from metarl.algos.memory.agent import steps_of
from metarl.baselines import STACKED_BASELINES, Baseline
from metarl.episodes import EpisodeBatch

Batches = Sequence[Sequence[EpisodeBatch]]  # each task's batches, in which episode k is of trial k


class Trials:
    """K trials of each task, of P episodes each and N steps in all.

    For discounting, an episode of fewer than `period` steps waits out the rest without reward.
    """

    def __init__(self, tasks: Batches, device: torch.device, period: int = 0) -> None:
        self.episodes = apart = steps_of([batch for task in tasks for batch in task]).to(device)
        self.shape = len(tasks), len(tasks[0]), len(tasks[0][0].lengths)  # (tasks, P, K)
        starts = apart.lengths.cumsum(0) - apart.lengths
        starts, lengths, terminated = (
            x.view(self.shape).mT.flatten() for x in (starts, apart.lengths, apart.terminated)
        )
        shifts = (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
        self.order = torch.arange(apart.n_steps, device=device) + shifts  # from apart to joined
        self.ends = apart.ends[self.order]
        steps = apart.observations[self.order], apart.actions[self.order], apart.rewards[self.order]
        self.periods = apart.lengths.clamp(min=period)
        self._waits = (self.periods - apart.lengths).repeat_interleave(apart.lengths) * apart.ends
        lengths, terminated = (x.view(-1, self.shape[1]) for x in (lengths, terminated))
        # Each trial as one long episode.
        self.joined = EpisodeBatch(*steps, lengths.sum(1), terminated[:, -1])

    def discounts(self, discount: float) -> float | Tensor:
        """From each step of the joined trials to the next: (tasks · K, T), unless all are equal."""
        if not self._waits.any():
            return discount
        return self.joined.pad(discount ** (1 + self._waits[self.order].double()))

    def fit(self, baseline: Baseline, returns: Tensor, discount: float) -> Tensor:
        """Each task's own fit to the (N,) returns-to-go of its joined trials."""
        episodes, (tasks, places, count) = self.episodes, self.shape
        returns = torch.empty_like(returns).index_copy(0, self.order, returns)
        everyone = episodes.mask.new_ones(1, places * count)
        if baseline in STACKED_BASELINES:  # one fit to the first episodes, one to the second, ...
            return baseline(episodes, returns, everyone[:, :count])[0, self.order]

        # One fit to every episode's own return, plus the later episodes' mean.
        periods, (owners, times) = self.periods, episodes.mask.nonzero().T
        later = pad(returns[times == 0].view(self.shape)[:, 1:], (0, 0, 0, 1))
        own = returns - discount ** (periods[owners] - times).double() * later.flatten()[owners]
        batches = episodes.by_task(tasks)
        each = zip(batches, own.split([batch.n_steps for batch in batches]), strict=True)
        fits = torch.cat([baseline(*task, everyone)[0] for task in each])
        # By the longest episode: a step's own episode may end sooner because of its action.
        steps_left = periods.view(tasks, -1).amax(1)[owners // (places * count)] - times
        fits += discount ** steps_left.double() * later.mean(2).flatten()[owners // count]
        return fits[self.order]
