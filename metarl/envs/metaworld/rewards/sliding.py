"""Move the hand, or an object across the table, to a target."""

import numpy as np

from metarl.envs.base import Outcomes
from metarl.envs.metaworld.rewards.caging import Cage, squeeze
from metarl.envs.metaworld.rewards.carrying import near, past_wall
from metarl.envs.metaworld.rewards.shaping import (
    XY,
    Z,
    approach,
    distance,
    hamacher,
    outcomes,
    progress,
    tolerance,
)
from metarl.envs.metaworld.rewards.trace import Trace

_PUCK = Cage(0.015, 0.05, 0.005)


def reach(t: Trace) -> Outcomes:
    shaped = 10 * progress(t.tcp, t.hand_start, t.target, 0.05)
    return outcomes(shaped, distance(t.tcp, t.target) <= 0.05)


def push(t: Trace) -> Outcomes:
    gap, held = distance(t.object, t.target), near(t, 0.02)
    shaped = _PUCK.grasp(t).apply(
        lambda score, bonus: 2 * score + held * (1 + 2 * score + bonus),
        5 * progress(t.object, t.object_start, t.target, 0.05),
    )
    return outcomes(shaped, gap < 0.05, gap <= 0.05)


def push_wall(t: Trace) -> Outcomes:
    grasp = _PUCK.grasp(t)
    waypoint = t.object * Z + (-0.05, 0.77, 0)
    return past_wall(t, grasp._replace(score=2 * grasp.score), near(t, 0.02), waypoint, (3, 1, 1))


def push_back(t: Trace) -> Outcomes:
    gap, first_gap = distance(t.object, t.target), distance(t.object_start, t.target)
    placed = tolerance(gap, 0.05, first_gap)
    moving = near(t, 0.01) & (t.opening < 0.55) & (first_gap - gap > 0.01)
    shaped = hamacher(squeeze(t, 0.007, 0.003, 0.01), placed) + moving * (1 + 5 * placed)
    return outcomes(shaped, gap < 0.05, gap <= 0.07)


def _sweep(t: Trace, target: np.ndarray, grasp: np.ndarray) -> Outcomes:
    gap = distance(t.object, target)
    shaped = 2 * grasp + 6 * hamacher(grasp, progress(t.object, t.object_start, target, 0.05))
    return outcomes(shaped, gap < 0.05, gap <= 0.05)


def sweep(t: Trace) -> Outcomes:
    return _sweep(t, t.target, squeeze(t, 0.02, 0.01, 0.005))


def sweep_into(t: Trace) -> Outcomes:
    return _sweep(t, t.target * XY + t.object * Z, squeeze(t, 0.02, 0.005, 0.01))


def soccer(t: Trace) -> Outcomes:
    scale = (3, 1, 1)
    gap = distance(t.object, t.target, scale)
    placed = tolerance(gap, 0.07, distance(t.object, t.object_start, scale))
    goal_line = t.target[1] - 0.1
    overshoot = np.maximum(t.object[..., 1] - goal_line, 0) / (1 - goal_line)
    wide = abs(t.object[..., 0] - t.target[0]) > 0.1
    shaped = 3 * squeeze(t, 0.013, 0.01, 0.005) + 6.5 * np.maximum(placed - 2 * wide * overshoot, 0)
    return outcomes(shaped, gap < 0.07, distance(t.object, t.target) <= 0.07)


def plate_slide(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target)
    reached = tolerance(distance(t.tcp, t.object), 0.05, distance(t.tcp_start, t.object_start))
    shaped = 8 * hamacher(reached, progress(t.object, t.object_start, t.target, 0.05))
    return outcomes(shaped, gap < 0.05, gap <= 0.07)


def plate_drag(t: Trace) -> Outcomes:
    gap, hand_gap = distance(t.object, t.target), distance(t.tcp, t.object)
    placed = approach(gap, distance(t.object_start, t.target), 0.05)
    reached = approach(hand_gap, distance(t.tcp_start, t.object_start), 0.05)
    pressing = (t.tcp[..., 2] <= 0.03) & (hand_gap < 0.07)
    return outcomes(np.where(pressing, 2 + 7 * placed, 1.5 * reached), gap < 0.05, gap <= 0.07)
