"""Work something that is fixed to the table: a button, door, drawer, window, tap or lever."""

import numpy as np

from metarl.envs.base import Outcomes
from metarl.envs.metaworld.probes import body, joint
from metarl.envs.metaworld.rewards.shaping import (
    XY,
    X,
    Y,
    Z,
    above,
    approach,
    distance,
    funnel,
    hamacher,
    outcomes,
    progress,
    tolerance,
)
from metarl.envs.metaworld.rewards.trace import Trace

DOOR_HINGE = joint("doorjoint")
LEVER_HINGE = joint("LeverAxis")
LOCK = body("lock_link")

_SHOULDER = np.array([0, 0.055, 0.07])  # from the hand to the part of it that pushes from below
_LOCK_SCALE = (0.25, 1, 0.5)


def _button(
    t: Trace, axis: tuple[int, int, int], radius: float, travel: str = "_obj_to_target_init"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How near the hand is, how far the button is pressed, and the distance it has left to go."""
    gap = distance(t.object, t.target, axis)
    reached = progress(t.tcp, t.tcp_start, t.object, radius)
    return reached, tolerance(gap, 0.005, t.at_reset[travel]), gap


def button_topdown(t: Trace, *, closed: bool) -> Outcomes:
    reached, pressed, gap = _button(t, Z, 0.01)
    ready = hamacher(1 - t.opening if closed else t.opening, reached)
    return Outcomes(5 * ready + 5 * pressed * (distance(t.object, t.tcp) <= 0.03), gap <= 0.024)


def button(t: Trace, *, travel: str = "_obj_to_target_init") -> Outcomes:
    reached, pressed, gap = _button(t, Y, 0.05, travel)
    ready = hamacher(t.opening, reached)
    return Outcomes(2 * ready + 8 * pressed * (distance(t.object, t.tcp) <= 0.05), gap <= 0.02)


def button_wall(t: Trace) -> Outcomes:
    reached, pressed, gap = _button(t, Y, 0.01)
    far, close = 2 * hamacher((1 - t.opening) / 2, reached), 4 + 2 * t.opening + 4 * pressed**2
    return Outcomes(np.where(distance(t.object, t.tcp) > 0.07, far, close), gap <= 0.03)


def _slider(
    t: Trace,
    axis: tuple[int, int, int],
    radius: float,
    origin: np.ndarray,
    handle_start: np.ndarray,
    gaussian: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The reward for moving a handle along `axis`, and whether it is within `radius` of the end."""
    gap = distance(t.object, t.target, axis)
    placed = approach(gap, distance(origin, t.target, axis), radius)
    first_hand_gap = distance(handle_start, t.tcp_start)
    reached = approach(distance(t.object, t.tcp), first_hand_gap, 0.02, gaussian)
    return 10 * hamacher(reached, placed), gap <= radius


def handle_press(t: Trace) -> Outcomes:
    start = t.at_reset["_handle_init_pos"]
    return outcomes(*_slider(t, Z, 0.02, start, start))


def window_open(t: Trace) -> Outcomes:
    return Outcomes(*_slider(t, X, 0.05, t.object_start, t.at_reset["window_handle_pos_init"]))


def window_close(t: Trace) -> Outcomes:
    start = t.at_reset["window_handle_pos_init"]
    return Outcomes(*_slider(t, X, 0.05, start, start, gaussian=True))


def _reach_and_move(
    t: Trace,
    handle: np.ndarray,
    contact: np.ndarray,
    start: np.ndarray,
    reach: float,
    radius: float,
) -> tuple[np.ndarray, np.ndarray]:
    """How near the gripper is to `contact`, and how near `handle` is to the target."""
    reached = approach(distance(contact, t.tcp), distance(start, t.tcp_start), reach, gaussian=True)
    return reached, approach(distance(handle, t.target), distance(start, t.target), radius)


def _with_fist(t: Trace, reached: np.ndarray, placed: np.ndarray) -> np.ndarray:
    # The float32 action makes Meta-World's arithmetic single precision.
    touching = hamacher(reached.astype(np.float32), np.maximum(t.efforts, 0))
    return (10 * hamacher(touching, placed.astype(np.float32))).astype(float)


def drawer_close(t: Trace) -> Outcomes:
    shaped = _with_fist(t, *_reach_and_move(t, t.object, t.object, t.object_start, 0.005, 0.05))
    return outcomes(shaped, distance(t.object, t.target) <= 0.065)


def dial_turn(t: Trace) -> Outcomes:
    contact, start = np.add(t.object, (0.05, 0.02, 0.09)), t.at_reset["dial_push_position"]
    shaped = _with_fist(t, *_reach_and_move(t, t.object, contact, start, 0.005, 0.07))
    return Outcomes(shaped, distance(t.object, t.target) <= 0.07)


def faucet(t: Trace, *, offset: tuple[float, float, float] = (0, 0, 0)) -> Outcomes:
    handle = np.add(t.object, offset)
    reached, placed = _reach_and_move(t, handle, handle, t.object_start, 0.01, 0.07)
    return outcomes(4 * reached + 6 * placed, distance(handle, t.target) <= 0.07)


def drawer_open(t: Trace) -> Outcomes:
    travel, scale = 0.2, (3, 3, 1)
    gap = distance(t.object, t.target)
    first_hand_gap = distance(np.add(t.target, (0, travel, 0)), t.tcp_start, scale)
    reached = tolerance(distance(t.object, t.hand, scale), 0.01, first_hand_gap)
    return Outcomes(5 * (reached + tolerance(gap, 0.02, travel)), gap <= 0.03)


def door_open(t: Trace) -> Outcomes:
    floor = funnel(distance(t.hand, np.add(t.object, (-0.05, 0, 0)), XY), 0.12, 0.4)
    reached = tolerance(distance(t.hand, np.add(t.object, (0, 0.03, -0.01))), 0.06, 0.5)
    ready = hamacher(above(t.hand, floor, floor / 2), reached)
    angle = -t.readings[DOOR_HINGE][..., 0]
    opened = 0.2 * (angle > np.pi / 90) + 0.8 * tolerance(2 * np.pi / 3 - angle, 0.5, np.pi / 3)
    shaped = 2 * hamacher(ready, t.closing) + 8 * opened
    return outcomes(shaped, distance(t.object, t.target, X) <= 0.08)


def door_close(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target)
    placed = tolerance(gap, 0.05, distance(t.object_start, t.target), gaussian=True)
    hand_margin = distance(t.object, t.hand_start) + 0.1
    reached = tolerance(distance(t.tcp, t.target), 0.0125, hand_margin, gaussian=True)
    return outcomes(3 * reached + 6 * placed, gap < 0.05, gap <= 0.08)


def door_lock(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target, Z)
    # Meta-World's "initial" pad position is a live view, so the margin is the distance itself.
    reached = progress(t.left_pad, t.left_pad, t.object, 0.01, _LOCK_SCALE)
    return Outcomes(2 * hamacher(t.opening, reached) + 8 * tolerance(gap, 0.005, 0.1), gap <= 0.02)


def _shouldered(t: Trace, start: np.ndarray, scale: tuple[float, float, float]) -> np.ndarray:
    first_gap = distance(t.tcp_start + _SHOULDER, start, scale)
    return tolerance(distance(t.hand + _SHOULDER, t.object, scale), 0.02, first_gap)


def door_unlock(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target, X)
    reached = _shouldered(t, t.readings[LOCK], _LOCK_SCALE)
    return Outcomes(2 * reached + 8 * tolerance(gap, 0.005, 0.1), gap <= 0.02)


def lever_pull(t: Trace) -> Outcomes:
    start = t.at_reset["_lever_pos_init"]
    shaped = hamacher(_shouldered(t, start, (4, 1, 4)), progress(t.object, start, t.target, 0.04))
    return Outcomes(10 * shaped, abs(t.readings[LEVER_HINGE][..., 0] + np.pi / 2) <= np.pi / 24)
