"""Meta-World's observation, for a whole batch at once.

A frame is the hand's position (3), the gripper's opening (1) and two objects' positions and
orientations (7 each). An observation is this frame, the last frame and three zeros for the goal.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metarl.envs.metaworld.probes import Probe, body

FRAME_SIZE = 18

_HAND, _LEFT_CLAW, _RIGHT_CLAW = body("hand"), body("leftclaw"), body("rightclaw")
_FULL_OPENING = 0.1
_DIAL_RADIUS = 0.05
_FRAME_LOW = [-0.525, 0.348, -0.0525, 0.0] + [-np.inf] * 14
_FRAME_HIGH = [0.525, 1.025, 0.7, 1.0] + [np.inf] * 14
_LOW = np.array(2 * _FRAME_LOW + [0.0] * 3)
_HIGH = np.array(2 * _FRAME_HIGH + [0.0] * 3)


class Tracked(NamedTuple):
    """An object in the observation. `orientation` is an `xquat`, an `xmat` or a constant."""

    position: Probe
    orientation: Probe | tuple[float, float, float, float] = (0, 0, 0, 0)
    offset: tuple[float, float, float] | None = None
    dial: Probe | None = None  # a hinge that swings the observed point around `position`


def observed_probes(objects: Sequence[Tracked]) -> Iterator[Probe]:
    yield from (_HAND, _LEFT_CLAW, _RIGHT_CLAW)
    yield from (part for tracked in objects for part in tracked if isinstance(part, Probe))


def observe(
    objects: Sequence[Tracked],
    readings: np.ndarray,
    columns: Mapping[Probe, slice],
    previous: np.ndarray,
) -> np.ndarray:
    """The (K, 39) observations that follow `previous`, from (K, C) readings of the probes."""
    result = np.zeros(previous.shape)
    result[:, :3] = readings[:, columns[_HAND]]
    gap = readings[:, columns[_RIGHT_CLAW]] - readings[:, columns[_LEFT_CLAW]]
    result[:, 3] = _lengths(gap) / _FULL_OPENING
    for start, (position, orientation, offset, dial) in zip((4, 11), objects, strict=False):
        result[:, start : start + 3] = readings[:, columns[position]]
        if offset:
            result[:, start : start + 3] += offset
        if dial:
            angle = readings[:, columns[dial].start]
            result[:, start] += _DIAL_RADIUS * np.sin(angle)
            result[:, start + 1] -= _DIAL_RADIUS * np.cos(angle)
        if isinstance(orientation, Probe):
            values = readings[:, columns[orientation]]
            is_matrix = orientation.field == "xmat"
            result[:, start + 3 : start + 7] = quaternions(values) if is_matrix else values
        else:
            result[:, start + 3 : start + 7] = orientation
    result[:, FRAME_SIZE : 2 * FRAME_SIZE] = previous[:, :FRAME_SIZE]
    return np.minimum(np.maximum(result, _LOW, out=result), _HIGH, out=result)


# Off its diagonal, 4·q·qᵀ is matrix[_FIRST] + _SIGN · matrix[_SECOND] for a row-major matrix.
_FIRST = np.array([[0, 1, 2, 7], [1, 0, 5, 2], [2, 5, 0, 3], [7, 2, 3, 0]])
_SECOND = np.array([[0, 3, 6, 5], [3, 0, 7, 6], [6, 7, 0, 1], [5, 6, 1, 0]])
_SIGN = np.array([[0.0, 1, 1, -1], [1, 0, 1, -1], [1, 1, 0, -1], [-1, -1, -1, 0]])


def quaternions(matrices: np.ndarray) -> np.ndarray:
    """(K, 9) rotation matrices as (K, 4) quaternions (x, y, z, w), signed as SciPy signs them.

    The largest component is positive. SciPy's own conversion costs too much for every step.
    """
    rows = np.arange(len(matrices))
    trace = matrices[:, 0] + matrices[:, 4] + matrices[:, 8]
    pivots = np.concatenate([matrices[:, ::4], trace[:, None]], axis=1)
    largest = pivots.argmax(axis=1)
    products = matrices.take(_FIRST, axis=1) + _SIGN * matrices.take(_SECOND, axis=1)
    result = products[rows, largest]
    result[rows, largest] = 1 - trace + 2 * pivots[rows, largest]
    return result / _lengths(result)[:, None]


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.reduce(vectors * vectors, axis=1))
