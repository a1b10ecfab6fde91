"""Returns and successes of episodes, and the log columns made of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from metarl.episodes import EpisodeBatch
from metarl.scoring.columns import BEFORE, OVERALL, class_label


@dataclass(frozen=True)
class Scores:
    """How the K episodes of one batch went: (K,) arrays."""

    returns: np.ndarray
    discounted_returns: np.ndarray
    terminated: np.ndarray
    successes: np.ndarray | None
    infos: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def success_rate(self) -> float:
        """An environment may mention success only when it happens."""
        return 0.0 if self.successes is None else float(self.successes.mean())

    @classmethod
    def of(cls, episodes: EpisodeBatch, discount: float) -> Self:
        rewards, lengths = episodes.rewards.numpy(), episodes.lengths.numpy()
        starts = lengths.cumsum() - lengths
        times = np.arange(len(rewards)) - starts.repeat(lengths)
        return cls(
            np.add.reduceat(rewards, starts),
            np.add.reduceat(rewards * (discount ** np.arange(lengths.max()))[times], starts),
            episodes.terminated.numpy(),
            None if episodes.successes is None else episodes.successes.numpy(),
            {key: means.numpy() for key, means in (episodes.infos or {}).items()},
        )


def trial_columns(trials: Sequence[Any], discount: float) -> dict[str, float]:
    """`performance_columns` of the first and last `batches` of trials."""
    before, after = ([Scores.of(trial.batches[i], discount) for trial in trials] for i in (0, -1))
    return performance_columns([trial.name for trial in trials], before, after)


def performance_columns(
    names: Sequence[str], before: Sequence[Scores], after: Sequence[Scores]
) -> dict[str, float]:
    """Log columns for tasks of these class names, before and after adaptation."""
    # An environment may mention success only when it happens.
    with_success = any(scores.successes is not None for scores in [*before, *after])
    columns = {}
    for group, members in _groups(names).items():
        for key, value in _statistics([after[i] for i in members], with_success).items():
            columns[f"{group}/{key}"] = value
        for key, value in _statistics([before[i] for i in members], with_success).items():
            if key in ("AverageReturn", "SuccessRate"):
                columns[f"{BEFORE}{group}/{key}"] = value
    for prefix, batches in (("", after), (BEFORE, before)):
        for key in batches[0].infos:
            means = np.concatenate([scores.infos[key] for scores in batches])
            if not np.isnan(means).all():
                columns[f"{prefix}{OVERALL}/Info/{key}"] = np.nanmean(means)
    return columns


def _groups(names: Sequence[str]) -> dict[str, Collection[int]]:
    groups: dict[str, Collection[int]] = {OVERALL: range(len(names))}
    for name in sorted(set(names)):
        groups[class_label(name)] = [i for i, other in enumerate(names) if other == name]
    return groups


def _statistics(batches: Sequence[Scores], with_success: bool) -> dict[str, float]:
    returns = np.concatenate([scores.returns for scores in batches])
    statistics = {
        "AverageReturn": returns.mean(),
        "AverageDiscountedReturn": np.concatenate([s.discounted_returns for s in batches]).mean(),
        "StdReturn": returns.std(),
        "MaxReturn": returns.max(),
        "MinReturn": returns.min(),
        "NumEpisodes": len(returns),
        "TerminationRate": np.concatenate([scores.terminated for scores in batches]).mean(),
    }
    if with_success:
        successes = sum(s.successes.sum() for s in batches if s.successes is not None)
        statistics["SuccessRate"] = successes / len(returns)
    return statistics
