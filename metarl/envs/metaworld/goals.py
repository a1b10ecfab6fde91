"""Meta-World's goals, drawn without simulating anything."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

GOALS_PER_CLASS = 50

# Meta-World's `rand_vec`: the position of an object, then for some classes that of its target.
Goal = tuple[float, ...]


class GoalRange(NamedTuple):
    """A box of goals, less those whose object starts within `clearance` of the target's (x, y)."""

    low: Goal
    high: Goal
    clearance: float = 0.0
    avoid: tuple[float, float] | None = None  # a fixed target, in place of the drawn one

    def draw(self, state: np.random.RandomState) -> Goal:
        while True:
            goal = state.uniform(self.low, self.high)
            if np.linalg.norm(goal[:2] - (self.avoid or goal[-3:-1])) >= self.clearance:
                return tuple(goal.tolist())


def draw_goals(classes: Iterable[str], seed: int) -> dict[str, list[Goal]]:
    """The goals that Meta-World draws from `seed` for `classes`, in this order."""
    state = np.random.RandomState(seed)
    # A stock reset draws twice and keeps the second goal.
    return {
        name: [GOAL_RANGES[name].draw(state) for _ in range(2 * GOALS_PER_CLASS)][1::2]
        for name in classes
    }


GOAL_RANGES = {
    "assembly": GoalRange((0, 0.6, 0.02, -0.1, 0.75, 0.1), (0, 0.6, 0.02, 0.1, 0.85, 0.1), 0.1),
    "basketball": GoalRange(
        (-0.1, 0.6, 0.0299, -0.1, 0.85, 0), (0.1, 0.7, 0.0301, 0.1, 0.9000001, 0), 0.15
    ),
    "bin-picking": GoalRange(
        (-0.21, 0.65, 0.02, 0.1199, 0.699, -0.001), (-0.03, 0.75, 0.02, 0.1201, 0.701, 0.001)
    ),
    "box-close": GoalRange(
        (-0.05, 0.5, 0.02, -0.1, 0.7, 0.133), (0.05, 0.55, 0.02, 0.1, 0.8, 0.133), 0.25
    ),
    "button-press": GoalRange((-0.1, 0.85, 0.115), (0.1, 0.9, 0.115)),
    "button-press-topdown": GoalRange((-0.1, 0.8, 0.115), (0.1, 0.9, 0.115)),
    "button-press-topdown-wall": GoalRange((-0.1, 0.8, 0.115), (0.1, 0.9, 0.115)),
    "button-press-wall": GoalRange((-0.05, 0.85, 0.1149), (0.05, 0.9, 0.1151)),
    "coffee-button": GoalRange((-0.1, 0.8, -0.001), (0.1, 0.9, 0.001)),
    "coffee-pull": GoalRange(
        (-0.05, 0.7, -0.001, -0.1, 0.55, -0.001), (0.05, 0.75, 0.001, 0.1, 0.65, 0.001), 0.15
    ),
    "coffee-push": GoalRange(
        (-0.1, 0.55, -0.001, -0.05, 0.7, -0.001), (0.1, 0.65, 0.001, 0.05, 0.75, 0.001), 0.15
    ),
    "dial-turn": GoalRange((-0.1, 0.7, 0), (0.1, 0.8, 0)),
    "disassemble": GoalRange(
        (0, 0.6, 0.025, -0.1, 0.6, 0.1699), (0.1, 0.75, 0.02501, 0.1, 0.75, 0.1701), 0.1
    ),
    "door-close": GoalRange((0, 0.85, 0.15), (0.1, 0.95, 0.15)),
    "door-lock": GoalRange((-0.1, 0.8, 0.15), (0.1, 0.85, 0.15)),
    "door-open": GoalRange((0, 0.85, 0.15), (0.1, 0.95, 0.15)),
    "door-unlock": GoalRange((-0.1, 0.8, 0.15), (0.1, 0.85, 0.15)),
    "drawer-close": GoalRange((-0.1, 0.9, 0), (0.1, 0.9, 0)),
    "drawer-open": GoalRange((-0.1, 0.9, 0), (0.1, 0.9, 0)),
    "faucet-close": GoalRange((-0.1, 0.8, 0), (0.1, 0.85, 0)),
    "faucet-open": GoalRange((-0.05, 0.8, 0), (0.05, 0.85, 0)),
    "hammer": GoalRange((-0.1, 0.4, 0), (0.1, 0.5, 0)),
    "hand-insert": GoalRange(
        (-0.1, 0.6, 0.05, -0.04, 0.8, -0.0201), (0.1, 0.7, 0.05, 0.04, 0.88, -0.0199), 0.15
    ),
    "handle-press": GoalRange((-0.1, 0.8, -0.001), (0.1, 0.9, 0.001)),
    "handle-press-side": GoalRange((-0.35, 0.65, -0.001), (-0.25, 0.75, 0.001)),
    "handle-pull": GoalRange((-0.1, 0.8, -0.001), (0.1, 0.9, 0.001)),
    "handle-pull-side": GoalRange((-0.35, 0.65, 0), (-0.25, 0.75, 0)),
    "lever-pull": GoalRange((-0.1, 0.7, 0), (0.1, 0.8, 0)),
    "peg-insert-side": GoalRange(
        (0, 0.5, 0.02, -0.35, 0.4, -0.001), (0.2, 0.7, 0.02, -0.25, 0.7, 0.001), 0.1
    ),
    "peg-unplug-side": GoalRange((-0.25, 0.6, -0.001), (-0.15, 0.8, 0.001)),
    "pick-out-of-hole": GoalRange(
        (0, 0.75, 0.02, -0.1, 0.5, 0.15), (0, 0.75, 0.02, 0.1, 0.6, 0.3), 0.15
    ),
    "pick-place": GoalRange(
        (-0.1, 0.6, 0.02, -0.1, 0.8, 0.05), (0.1, 0.7, 0.02, 0.1, 0.9, 0.3), 0.15
    ),
    "pick-place-wall": GoalRange(
        (-0.05, 0.6, 0.015, -0.05, 0.85, 0.05), (0.05, 0.65, 0.015, 0.05, 0.9, 0.3), 0.15
    ),
    "plate-slide": GoalRange((0, 0.6, 0, -0.1, 0.85, 0), (0, 0.6, 0, 0.1, 0.9, 0)),
    "plate-slide-back": GoalRange((0, 0.85, 0, -0.1, 0.6, 0.015), (0, 0.85, 0, 0.1, 0.6, 0.015)),
    "plate-slide-back-side": GoalRange(
        (-0.25, 0.6, 0, -0.05, 0.6, 0.015), (-0.25, 0.6, 0, 0.15, 0.6, 0.015)
    ),
    "plate-slide-side": GoalRange((0, 0.6, 0, -0.3, 0.54, 0), (0, 0.6, 0, -0.25, 0.66, 0)),
    "push": GoalRange((-0.1, 0.6, 0.02, -0.1, 0.8, 0.01), (0.1, 0.7, 0.02, 0.1, 0.9, 0.02), 0.15),
    "push-back": GoalRange(
        (-0.1, 0.8, 0.02, -0.1, 0.6, 0.0199), (0.1, 0.85, 0.02, 0.1, 0.7, 0.0201), 0.15
    ),
    "push-wall": GoalRange(
        (-0.05, 0.6, 0.015, -0.05, 0.85, 0.01), (0.05, 0.65, 0.015, 0.05, 0.9, 0.02), 0.15
    ),
    "reach": GoalRange((-0.1, 0.6, 0.02, -0.1, 0.8, 0.05), (0.1, 0.7, 0.02, 0.1, 0.9, 0.3), 0.15),
    "reach-wall": GoalRange(
        (-0.05, 0.6, 0.015, -0.05, 0.85, 0.05), (0.05, 0.65, 0.015, 0.05, 0.9, 0.3), 0.15
    ),
    "shelf-place": GoalRange(
        (-0.1, 0.5, 0.019, -0.1, 0.8, 0.299), (0.1, 0.6, 0.021, 0.1, 0.9, 0.301), 0.1
    ),
    "soccer": GoalRange((-0.1, 0.6, 0.03, -0.1, 0.8, 0), (0.1, 0.7, 0.03, 0.1, 0.9, 0), 0.15),
    "stick-pull": GoalRange(
        (-0.1, 0.55, 0, 0.35, 0.45, 0.0199), (0, 0.65, 0.001, 0.45, 0.55, 0.0201), 0.1
    ),
    "stick-push": GoalRange(
        (-0.08, 0.58, 0, 0.399, 0.55, 0.1319), (-0.03, 0.62, 0.001, 0.401, 0.6, 0.1321), 0.1
    ),
    "sweep": GoalRange((-0.1, 0.6, 0.02), (0.1, 0.7, 0.02)),
    "sweep-into": GoalRange(
        (-0.1, 0.6, 0.02, -0.001, 0.8399, 0.0199),
        (0.1, 0.7, 0.02, 0.001, 0.8401, 0.0201),
        0.15,
        avoid=(0, 0.84),
    ),
    "window-close": GoalRange((0, 0.75, 0.2), (0, 0.9, 0.2)),
    "window-open": GoalRange((-0.1, 0.7, 0.16), (0.1, 0.9, 0.16)),
}
