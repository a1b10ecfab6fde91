"""Means with 95% intervals that hold their level on few values."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit  # scipy.stats would add a second to every report

from metarl.scoring.text_tables import format_number

_UPPER = 0.975


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None = None

    def clipped(self, least: float, most: float) -> Self:
        bounds = self.interval and (max(self.interval[0], least), min(self.interval[1], most))
        return self._replace(interval=bounds)

    def text(self, style: str) -> str:
        value, *ends = (format_number(x, style) for x in (self.value, *(self.interval or ())))
        return f"{value} [{', '.join(ends)}]" if ends else value


def student(values: np.ndarray, degrees: int | None = None) -> Estimate:
    """The mean of (n,) values, with Student's t interval on n - 1 degrees of freedom by default.

    Values that are all alike say nothing of their spread, and get no interval.
    """
    mean = float(values.mean())
    if np.ptp(values) <= 1e-12 * np.abs(values).max():
        return Estimate(mean)
    error = values.std(ddof=1, dtype=float) / len(values) ** 0.5
    half = float(stdtrit(degrees or len(values) - 1, _UPPER) * error)
    return Estimate(mean, (mean - half, mean + half))


def wilson(rate: float, count: float) -> Estimate:
    """The mean of `count` independent values from 0 to 1, with Wilson's interval.

    Fractions vary less than 0s and 1s of the same mean, so for them it errs on the wide side.
    """
    prior = float(ndtri(_UPPER)) ** 2 / count
    centre = (rate + prior / 2) / (1 + prior)
    half = (prior * rate * (1 - rate) + prior**2 / 4) ** 0.5 / (1 + prior)
    ends = (0.0 if rate == 0 else centre - half, 1.0 if rate == 1 else centre + half)
    return Estimate(rate, ends)


def success_over_seeds(rates: np.ndarray, tasks: float) -> Estimate:
    """The mean of (seeds,) success rates, which were measured on `tasks` tasks in all.

    Seeds that happen to agree, as at 0% or 100%, leave the doubt of having tested only so many
    tasks, so Student's interval is widened to cover Wilson's.
    """
    mean, over_seeds = student(rates)
    if len(rates) < 2:
        return Estimate(mean)
    ends = [*(over_seeds or ()), *(wilson(mean, tasks).interval or ())]
    return Estimate(mean, (min(ends), max(ends))).clipped(0.0, 1.0)
