"""The pieces that rewards are made of. All broadcast, and vectors lie along the last axis."""

import numpy as np
from numpy.typing import ArrayLike

from metarl.envs.base import Outcomes

Values = np.ndarray | float

X, Y, Z = (1, 0, 0), (0, 1, 0), (0, 0, 1)
XY, XZ = (1, 1, 0), (1, 0, 1)


def distance(a: np.ndarray, b: ArrayLike, scale: ArrayLike = 1) -> np.ndarray:
    """The length of (a − b) · scale. A scale such as `XY` measures along some axes only."""
    difference = (a - np.asarray(b)) * np.asarray(scale)
    return np.sqrt(np.einsum("...i,...i", difference, difference))


def tolerance(
    x: np.ndarray, upper: float, margin: Values, *, lower: float = 0, gaussian: bool = False
) -> np.ndarray:
    """1 from `lower` to `upper`, falling to 0.1 at `margin` outside, with a long tail."""
    excess = np.maximum(lower - x, x - upper)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        squared = (excess / margin) ** 2
        falloff = np.exp(np.log(0.1) * squared) if gaussian else 1 / (9 * squared + 1)
    return np.where(excess <= 0, 1.0, falloff)


def progress(
    position: np.ndarray, start: np.ndarray, target: np.ndarray, radius: float, scale: ArrayLike = 1
) -> np.ndarray:
    """1 within `radius` of `target`, with the distance from `start` as the margin."""
    return tolerance(distance(position, target, scale), radius, distance(start, target, scale))


def approach(
    gap: np.ndarray, first_gap: Values, radius: float, gaussian: bool = False
) -> np.ndarray:
    """1 for a `gap` within `radius`, and 0.1 at `first_gap`."""
    return tolerance(gap, radius, np.abs(first_gap - radius), gaussian=gaussian)


def hamacher(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The Hamacher product: a smooth "and" of values from 0 to 1."""
    denominator = a + b - a * b
    return a * b / np.where(denominator > 0, denominator, 1)


def funnel(radius: np.ndarray, mouth: float, height: float) -> np.ndarray:
    """A floor that drops to 0 within `mouth` of an object, so that the hand comes from above."""
    outside = radius > mouth
    return np.where(outside, height * (1 + 0.1 * np.log(np.where(outside, radius - mouth, 1))), 0)


def above(position: np.ndarray, floor: np.ndarray, margin: Values) -> np.ndarray:
    """1 above `floor`, and less below it."""
    return tolerance(np.maximum(floor - position[..., 2], 0), 0.01, margin)


def level(orientation: np.ndarray, ideal: ArrayLike, limit: float) -> np.ndarray:
    """1 at the quaternion `ideal`, falling linearly to 0 at a distance of `limit`."""
    return np.maximum(1 - distance(orientation, ideal) / limit, 0)


def outcomes(shaped: np.ndarray, solved: np.ndarray, success: np.ndarray | None = None) -> Outcomes:
    """The full reward of 10 where `solved`, which is also the success unless that is given."""
    return Outcomes(np.where(solved, 10.0, shaped), solved if success is None else success)
