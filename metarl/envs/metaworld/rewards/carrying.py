"""Grasp an object and take it to a target."""

import numpy as np

from metarl.envs.base import Outcomes
from metarl.envs.metaworld.probes import site
from metarl.envs.metaworld.rewards.caging import Cage, Grasp, pinch
from metarl.envs.metaworld.rewards.shaping import (
    XY,
    Z,
    above,
    distance,
    funnel,
    hamacher,
    level,
    outcomes,
    progress,
    tolerance,
)
from metarl.envs.metaworld.rewards.trace import Trace

PEG_HEAD = site("pegHead")
# Opposite corners of the two boxes beside the hole that the peg's head should stay out of.
PEG_OBSTACLES = [
    (site(f"bottom_right_corner_collision_box_{i}"), site(f"top_left_corner_collision_box_{i}"))
    for i in (1, 2)
]


def near(t: Trace, reach: float) -> np.ndarray:
    """The object is within `reach` of a gripper that has not closed on nothing."""
    return (distance(t.object, t.tcp) < reach) & (t.opening > 0)


def lifted(t: Trace, height: float = 0.01) -> np.ndarray:
    return t.object[..., 2] - height > t.object_start[2]


def carried(grasp: Grasp, placed: np.ndarray, bonus: np.ndarray) -> np.ndarray:
    return grasp.apply(lambda score, placed, bonus: hamacher(score, placed) + bonus, placed, bonus)


def _carry(t: Trace, grasp: Grasp, held: np.ndarray, success: float, weight: float = 5) -> Outcomes:
    gap = distance(t.object, t.target)
    placed = progress(t.object, t.object_start, t.target, 0.05)
    shaped = carried(grasp, placed, held * (1 + weight * placed))
    return outcomes(shaped, gap < 0.05, gap <= success)


def pick_place(t: Trace) -> Outcomes:
    return _carry(t, pinch(t), near(t, 0.02) & lifted(t), success=0.07)


def hand_insert(t: Trace) -> Outcomes:
    return _carry(t, Cage(0.015, 0.05, 0.005).grasp(t), near(t, 0.02), success=0.05, weight=7)


def handle_pull_side(t: Trace) -> Outcomes:
    return _carry(t, Cage(0.032, 0.06, 0.01).grasp(t), near(t, 0.035) & lifted(t), success=0.08)


def handle_pull(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target, Z)
    placed = progress(t.object, t.object_start, t.target, 0.05, Z)
    # Meta-World compares the handle's y with its first z.
    held = near(t, 0.035) & (t.object[..., 1] - 0.01 > t.object_start[2])
    shaped = carried(Cage(0.022, 0.05, 0.01).grasp(t), placed, held * (1 + 5 * placed))
    return outcomes(shaped, gap < 0.05, gap <= 0.05)


def move_mug(t: Trace) -> Outcomes:
    scale = (2, 2, 1)
    placed = progress(t.object, t.object_start, t.target, 0.05, scale)
    grasp = Cage(0.02, 0.05, 0.05, effort=0.7, reach=0.04).grasp(t)
    shaped = carried(grasp, placed, near(t, 0.04) * (1 + 5 * placed))
    solved = distance(t.object, t.target, scale) < 0.05
    return outcomes(shaped, solved, distance(t.object, t.target) <= 0.07)


def basketball(t: Trace) -> Outcomes:
    hoop, scale = np.append(t.target[:2], 0.3), (1, 1, 2)
    gap = distance(t.object, hoop, scale)
    placed = progress(t.object, t.object_start, hoop, 0.08, scale)
    held = near(t, 0.035) & lifted(t)
    grasp = Cage(0.025, 0.06, 0.005).grasp(t).full_where(held)
    return outcomes(carried(grasp, placed, held * (1 + 5 * placed)), gap < 0.08, gap <= 0.08)


def shelf_place(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target)
    placed = progress(t.object, t.object_start, t.target, 0.05)
    # Below the shelf the bonus fades over the last 0.15 in front of it, and is gone behind that.
    across, depth, _ = np.moveaxis(t.object - t.target, -1, 0)
    height = t.object[..., 2]
    below = (height > 0) & (height < 0.24) & (abs(across) < 0.15)
    loss = hamacher(np.clip(1 + depth / 0.15, 0, 1), np.clip(1 - height / 0.24, 0, 1))
    clear = np.where(below, np.maximum(placed - loss, 0) * (depth <= 0), placed)
    grasp = Cage(0.02, 0.05, 0.01, dense=False).grasp(t)
    shaped = carried(grasp, placed, (near(t, 0.025) & lifted(t)) * (1 + 5 * clear))
    return outcomes(shaped, gap < 0.05, gap <= 0.07)


def bin_picking(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target)
    placed = tolerance(gap, 0.05, gap[:, :1])
    floors = (funnel(distance(t.hand, at, XY), 0.03, 0.2) for at in (t.object_start, t.target))
    clear = above(t.hand, np.minimum(*floors), 0.05)
    held = (distance(t.object, t.hand) < 0.04) & lifted(t, 0.02) & (t.opening >= 0.43)
    grasp = Cage(0.015, 0.05, 0.01, effort=0.7).grasp(t)
    shaped = carried(grasp, placed, held * (1 + 5 * hamacher(clear, placed)))
    return outcomes(shaped, gap < 0.05, gap <= 0.05)


def pick_out_of_hole(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target)
    placed = progress(t.object, t.object_start, t.target, 0.02)
    clear = above(t.tcp, funnel(distance(t.tcp, t.object_start, XY), 0.03, 0.15), 0.02)
    held = near(t, 0.04) & lifted(t, 0.02) & (t.opening >= 0.33)
    grasp = Cage(0.015, 0.02, 0.03, effort=0.1).grasp(t)
    shaped = carried(grasp, placed, held * (1 + 5 * hamacher(clear, placed)))
    return outcomes(shaped, gap < 0.05, gap <= 0.07)


def past_wall(
    t: Trace, base: Grasp, held: np.ndarray, waypoint: np.ndarray, scale: tuple[int, int, int]
) -> Outcomes:
    """`base`, and while `held` a bonus that leads to `waypoint` and from there to the target."""
    gap = distance(t.object, t.target)
    beyond = t.object[..., 1] > 0.75
    first_leg = 4 * progress(t.object, t.object_start, waypoint, 0.05, scale)
    second_leg = 3 * progress(t.object, t.object_start, t.target, 0.05)
    shaped = base.apply(
        lambda score, first, second: score + held + held * first + held * second,
        np.where(beyond, 4.0, first_leg),
        beyond * second_leg,
    )
    return outcomes(shaped, gap < 0.05, gap <= 0.07)


def pick_place_wall(t: Trace) -> Outcomes:
    waypoint, scale = np.array([t.target[0], 0.77, 0.25]), (1, 1, 3)
    grasp = Cage(0.015, 0.05, 0.005, dense=False).grasp(t)
    score = grasp.apply(hamacher, progress(t.object, t.object_start, waypoint, 0.05, scale))
    held = near(t, 0.02) & lifted(t, 0.015)
    return past_wall(t, grasp._replace(score=score), held, waypoint, scale)


def peg_insert(t: Trace) -> Outcomes:
    head, scale = t.readings[PEG_HEAD], (1, 2, 2)
    first, second = (_box_penalty(head, t.readings[a], t.readings[b]) for a, b in PEG_OBSTACLES)
    placed = progress(head, t.at_reset["peg_head_pos_init"], t.target, 0.07, scale)
    placed = hamacher(placed, hamacher(first, second))
    held = near(t, 0.08) & lifted(t)
    grasp = Cage(0.0075, 0.03, 0.005).grasp(t).full_where(held)
    shaped = carried(grasp, placed, held * (1 + 5 * placed))
    return outcomes(shaped, distance(head, t.target, scale) <= 0.07)


def _box_penalty(point: np.ndarray, zero: np.ndarray, one: np.ndarray) -> np.ndarray:
    """1 outside a box. Inside, it rises from 0 at the corner `zero` to 1 at the corner `one`."""
    fractions = (point - zero) / (one - zero)
    inside = ((fractions >= 0) & (fractions <= 1)).all(axis=-1)
    return np.where(inside, fractions.prod(axis=-1), 1)


def peg_unplug(t: Trace) -> Outcomes:
    gap = distance(t.object, t.target)
    placed = progress(t.object, t.object_start, t.target, 0.05)
    held = near(t, 0.035) & (t.opening > 0.5) & (t.object[..., 0] - t.object_start[0] > 0.015)
    grasp = Cage(0.025, 0.05, 0.005, effort=0.8).grasp(t)
    shaped = grasp.apply(lambda score, bonus: held + 2 * score + bonus, held * 5 * placed)
    return outcomes(shaped, gap <= 0.05, gap <= 0.07)


def box_close(t: Trace) -> Outcomes:
    lid = np.add(t.object, (0, 0, 0.02))
    floor = funnel(distance(t.hand, lid, XY), 0.02, 0.4)
    ready = hamacher(above(t.hand, floor, floor / 2), tolerance(distance(t.hand, lid), 0.02, 0.5))
    placed = tolerance(distance(lid, t.target, (1, 1, 3)), 0.05, 0.25)
    shaped = 2 * hamacher(t.closing, ready) + 8 * (0.2 * (lid[..., 2] > 0.04) + 0.8 * placed)
    rewards, success = outcomes(shaped, distance(t.object, t.target) < 0.08)
    return Outcomes(rewards * level(t.orientation, (0.707, 0, 0, 0.707), 0.2), success)
