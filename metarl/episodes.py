"""A batch of episodes of unequal length."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class EpisodeBatch:
    """K episodes with N steps in all, stored end to end, so there is no padding to leave out."""

    observations: Tensor  # (N, D)
    actions: Tensor  # (N, A), or (N,) choices
    rewards: Tensor  # (N,) float64
    lengths: Tensor  # (K,)
    terminated: Tensor  # (K,) bool: ended in a terminal state, and was not merely cut off
    successes: Tensor | None = None  # (K,) bool: succeeded at any step
    infos: dict[str, Tensor] | None = None  # (K,) means of the logged entries of `info`
    final_observations: Tensor | None = None  # (K, D): after each episode's last step

    @classmethod
    def from_padded(
        cls,
        observations: Tensor,
        actions: Tensor,
        rewards: Tensor,
        lengths: Tensor,
        terminated: Tensor,
        successes: Tensor | None = None,
    ) -> Self:
        """Pack (K, T, ...) tensors, per-step `successes` included."""
        mask = torch.arange(rewards.shape[1]) < lengths[:, None]
        succeeded = None if successes is None else (successes & mask).any(1)
        padded, real = (observations, actions, rewards.double()), mask.flatten().nonzero()[:, 0]
        observations, actions, rewards = (x.flatten(0, 1).index_select(0, real) for x in padded)
        return cls(observations, actions, rewards, lengths, terminated, succeeded)

    @classmethod
    def concatenate(cls, *batches: Self) -> Self:
        if len(batches) == 1:
            return batches[0]
        if any(batch.successes is not None for batch in batches):
            # An environment may mention success only when it happens.
            batches = tuple(
                replace(batch, successes=torch.zeros_like(batch.terminated))
                if batch.successes is None
                else batch
                for batch in batches
            )

        def join(parts: list[Any]) -> Any:
            if isinstance(parts[0], dict):
                return {key: join([part[key] for part in parts]) for key in parts[0]}
            return None if any(part is None for part in parts) else torch.cat(parts)

        return cls(*(join([getattr(batch, f.name) for batch in batches]) for f in fields(cls)))

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @cached_property
    def mask(self) -> Tensor:
        """(K, T): True at real steps."""
        times = torch.arange(int(self.lengths.max()), device=self.lengths.device)
        return times < self.lengths[:, None]

    @property
    def ends(self) -> Tensor:
        """(N,): True at each episode's last step."""
        flags = torch.zeros_like(self.rewards, dtype=torch.bool)
        return flags.index_fill(0, self.lengths.cumsum(0) - 1, True)

    def split(self) -> list[Self]:
        """A batch for each episode, with its steps and its ending alone."""
        lengths = self.lengths.tolist()
        steps = (x.split(lengths) for x in (self.observations, self.actions, self.rewards))
        parts = zip(*steps, self.lengths.split(1), self.terminated.split(1), strict=True)
        return [type(self)(*part) for part in parts]

    def span(self, start: int, stop: int) -> Self:
        """Episodes `start` to `stop`, without what they log."""
        steps = slice(int(self.lengths[:start].sum()), int(self.lengths[:stop].sum()))
        per_step = (x[steps] for x in (self.observations, self.actions, self.rewards))
        whole = (self.lengths, self.terminated, self.successes, None, self.final_observations)
        parts: list[Any] = [*per_step, *(x if x is None else x[start:stop] for x in whole)]
        return type(self)(*parts)

    def by_task(self, tasks: int) -> list[Self]:
        """The inverse of `concatenate`, for batches with equally many episodes."""
        if tasks == 1:
            return [self]
        counts = self.lengths.view(tasks, -1).sum(1).tolist()

        def parts(values: Any) -> Any:
            if isinstance(values, dict):
                rows = zip(*map(parts, values.values()), strict=True)
                return [dict(zip(values, row, strict=True)) for row in rows]
            return [None] * tasks if values is None else values.chunk(tasks)

        steps = (x.split(counts) for x in (self.observations, self.actions, self.rewards))
        rest = (parts(getattr(self, f.name)) for f in fields(self)[3:])
        return [type(self)(*task) for task in zip(*steps, *rest, strict=True)]

    def pad(self, values: Tensor) -> Tensor:
        """(..., N) per-step values as (..., K, T), with zeros after each episode's end."""
        if self.n_steps < self.mask.numel():
            blank = values.new_zeros(*values.shape[:-1], self.mask.numel())
            return blank.index_copy(-1, self._places, values).unflatten(-1, self.mask.shape)
        return values.unflatten(-1, self.mask.shape).clone()

    def unpad(self, padded: Tensor) -> Tensor:
        """(..., K, T) as (..., N)."""
        flat = padded.expand(*padded.shape[:-2], *self.mask.shape).flatten(-2)
        is_padded = self.n_steps < self.mask.numel()
        return flat.index_select(-1, self._places) if is_padded else flat.clone()

    @cached_property
    def _places(self) -> Tensor:
        """(N,): where the steps lie in the flattened mask."""
        return self.mask.flatten().nonzero()[:, 0]

    def sum_per_episode(self, values: Tensor) -> Tensor:
        """(..., N) as (..., K)."""
        return self.pad(values).sum(-1)

    def select(self, steps: Tensor) -> Self:
        """The same episodes, thinned to the steps with these increasing indices."""
        owners = torch.repeat_interleave(self.lengths)[steps]
        return replace(
            self,
            observations=self.observations[steps],
            actions=self.actions[steps],
            rewards=self.rewards[steps],
            lengths=owners.bincount(minlength=len(self.lengths)),
        )

    def cut(self, length: int | None) -> Self:
        """Each episode's first `length` steps, and its ending alone if that is among them."""
        if length is None or self.lengths.max() <= length:
            return self
        kept = self.select((self.mask.nonzero()[:, 1] < length).nonzero()[:, 0])
        steps = (kept.observations, kept.actions, kept.rewards)
        return type(self)(*steps, kept.lengths, self.terminated & (self.lengths <= length))

    def to(self, device: torch.device) -> Self:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        moved: dict[str, Any] = {k: v.to(device) for k, v in values.items() if torch.is_tensor(v)}
        return replace(self, **moved)
