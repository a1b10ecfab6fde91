"""The aggregates of Agarwal et al. (2021), of (seeds, classes) scores.

Their stratified bootstrap is too narrow on few seeds, and wherever a seed that is good at one class
is good at the others. The intervals here take whole seeds as the independent units.
"""

import numpy as np

from metarl.evaluation.intervals import Estimate, student, wilson


def interquartile_mean(scores: np.ndarray) -> Estimate:
    """The mean of the middle half of all scores, with Yuen's interval over the seeds.

    With one class it has none, since trimming a few seeds takes the coverage down to 90%.
    """
    seeds, cut = len(scores), scores.size // 4
    middle = np.sort(scores, axis=None)[cut : scores.size - cut]
    value, kept = float(middle.mean()), seeds - 2 * (seeds // 4)
    if min(scores.shape) < 2:
        return Estimate(value)
    winsorized = scores.clip(middle[0], middle[-1]).mean(1)
    scale = scores.size / middle.size * ((1 - 1 / seeds) / (1 - 1 / kept)) ** 0.5
    _, interval = student(value + scale * (winsorized - winsorized.mean()), kept - 1)
    return Estimate(value, interval)


def probability_of_improvement(ours: np.ndarray, theirs: np.ndarray) -> Estimate:
    """The chance that a run of ours beats one of theirs on a random class. A tie counts half.

    It varies no more than the share of wins in min(seeds) separate pairs, hence Wilson's interval.
    """
    chance = float(1 + np.sign(ours[:, None] - theirs[None]).mean()) / 2
    return wilson(chance, min(len(ours), len(theirs)))
