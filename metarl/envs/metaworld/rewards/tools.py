"""Grasp a tool and work with it: a wrench, a hammer or a stick."""

import numpy as np

from metarl.envs.base import Outcomes
from metarl.envs.metaworld.probes import joint, site
from metarl.envs.metaworld.rewards.caging import Cage
from metarl.envs.metaworld.rewards.shaping import (
    XY,
    approach,
    distance,
    funnel,
    hamacher,
    level,
    outcomes,
    progress,
    tolerance,
)
from metarl.envs.metaworld.rewards.trace import Trace

WRENCH_RING = site("RoundNut")
NAIL = joint("NailSlideJoint")
STICK_END = site("stick_end")

_HANDLE = Cage(0.015, 0.02, 0.01)
_FLAT_WRENCH = (0.707, 0, 0, 0.707)


def _wield(
    t: Trace, cage: Cage, handle_length: float, ideal: tuple[float, ...], placed: np.ndarray
) -> np.ndarray:
    """Pay for a grasp anywhere along the handle and for `placed`, while the tool stays level."""
    handle = t.object.copy()
    along = abs(t.object[..., 0] - t.hand[..., 0]) < handle_length / 2
    handle[along, 0] = t.hand[along, 0]
    return cage.grasp(t, handle).apply(
        lambda score, placed, flat: (2 * score + placed) * flat,
        6 * placed,
        level(t.orientation, ideal, 0.4),
    )


def _raised_to(position: np.ndarray, target: np.ndarray) -> np.ndarray:
    return 0.1 * (position[..., 2] > 0.02) + 0.9 * tolerance(distance(position, target), 0.02, 0.2)


def assembly(t: Trace) -> Outcomes:
    ring = t.readings[WRENCH_RING]
    radius, height = distance(ring, t.target, XY), ring[..., 2]
    gap = np.hypot(radius, 3 * (funnel(radius, 0.01, 0.2) - height))
    placed = 0.1 * ((height > 0.02) | (radius < 0.01)) + 0.9 * tolerance(gap, 0.02, 0.4)
    shaped = _wield(t, _HANDLE._replace(reach=0.01), 0.02, _FLAT_WRENCH, placed)
    return outcomes(shaped, (radius < 0.02) & (height < t.target[2]))


def disassemble(t: Trace) -> Outcomes:
    placed = _raised_to(t.readings[WRENCH_RING], np.add(t.target, (0, 0, 0.1)))
    return outcomes(_wield(t, _HANDLE, 0.02, _FLAT_WRENCH, placed), t.object[..., 2] > t.target[2])


def hammer(t: Trace) -> Outcomes:
    placed = _raised_to(np.add(t.object, (0.16, 0.06, 0)), t.target)
    shaped = _wield(t, _HANDLE, 0.14, (1, 0, 0, 0), placed)
    driven = t.readings[NAIL][..., 0] > 0.09
    return outcomes(shaped, driven & (shaped > 5), driven)


def _stick_raised(t: Trace) -> np.ndarray:
    return (t.opening > 0) & (t.object[..., 2] - 0.01 > t.at_reset["stick_init_pos"][2])


def stick_push(t: Trace) -> Outcomes:
    stick, start = np.add(t.object, (0.015, 0, 0)), t.at_reset["stick_init_pos"]
    gap = distance(t.second_object, t.target)
    stick_placed = approach(distance(stick, t.target), distance(start, t.target), 0.12)
    placed = approach(gap, distance(t.object_start, t.target), 0.12)
    held = _stick_raised(t) & (distance(stick, t.tcp) < 0.02)
    grasp = Cage(0.04, 0.05, 0.01).grasp(t, stick, start)
    shaped = np.where(held, 2 + 5 * stick_placed + 3 * placed, grasp.score)
    return outcomes(shaped, held & (gap <= 0.12), t.gripped & _stick_raised(t) & (gap <= 0.12))


def stick_pull(t: Trace) -> Outcomes:
    stick, start, handle = t.object, t.at_reset["stick_init_pos"], t.second_object
    to_centre, scale = np.array([0.05, 0, 0]), (1, 1, 2)
    first_gap = distance(start, t.object_start + to_centre, scale)
    aimed = tolerance(distance(stick, handle + to_centre, scale), 0.05, first_gap)
    pulled = 2 * progress(stick, start, t.target, 0.05)
    pulled += progress(handle + to_centre, t.object_start, t.target, 0.05)

    depth, sideways, upward = np.moveaxis(t.readings[STICK_END] - handle, -1, 0)
    inserted = (depth >= 0) & (abs(sideways) <= 0.04) & (abs(upward) <= 0.06)
    held = _stick_raised(t) & (distance(stick, t.tcp) < 0.02)
    grasp = Cage(0.014, 0.05, 0.01).grasp(t).full_where(held)
    shaped = grasp.apply(hamacher, aimed) + held * np.where(inserted, 6 + pulled, 1 + 5 * aimed)
    success = inserted & (distance(handle, t.target) <= 0.12)
    return outcomes(shaped, held & success, success)
