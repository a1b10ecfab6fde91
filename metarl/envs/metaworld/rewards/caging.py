"""How well the gripper encloses an object, from 0 to 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metarl.envs.metaworld.rewards.shaping import XZ, approach, distance, hamacher, tolerance
from metarl.envs.metaworld.rewards.trace import Trace


class Grasp(NamedTuple):
    """A (K, T) score, and the steps at which it includes the float32 action.

    At those steps NumPy carries the rest of Meta-World's reward out in single precision. The
    rounding can exceed 1e-6, so we round alike.
    """

    score: np.ndarray
    single: np.ndarray

    def apply(self, formula: Callable[..., np.ndarray], *terms: np.ndarray) -> np.ndarray:
        """`formula(score, *terms)` in Meta-World's precision."""
        rounded = formula(*(term.astype(np.float32) for term in (self.score, *terms)))
        return np.where(self.single, rounded, formula(self.score, *terms))

    def averaged_with(self, term: np.ndarray) -> "Grasp":
        return Grasp(self.apply(lambda score, term: (score + term) / 2, term), self.single)

    def full_where(self, held: np.ndarray) -> "Grasp":
        return Grasp(np.where(held, 1.0, self.score), self.single & ~held)


class Cage(NamedTuple):
    """Pads from `radius` to `pad_limit` either side of an object, and centred within `slack`."""

    radius: float
    pad_limit: float
    slack: float
    effort: float = 1.0  # the gripper action that counts as closed
    dense: bool = True  # pay for the position alone too
    reach: float | None = None  # in place of that, pay for coming this near

    def grasp(
        self, t: Trace, position: np.ndarray | None = None, start: np.ndarray | None = None
    ) -> Grasp:
        """The grasp of something at `position` that began at `start`: by default, the object."""
        position = t.object if position is None else position
        start = t.object_start if start is None else start
        left, right = (
            tolerance(
                abs(pad[..., 1] - position[..., 1]),
                self.pad_limit,
                abs(abs(pad[..., 1] - start[1]) - self.pad_limit),
                lower=self.radius,
            )
            for pad in (t.left_pad, t.right_pad)
        )
        caged = hamacher(hamacher(left, right), _centred(t, position, start, self.slack))
        grasp = _closed_on(t, caged, self.effort)
        if self.reach is not None:
            gap, first_gap = distance(position, t.tcp), distance(start, t.tcp_start)
            return grasp.averaged_with(approach(gap, first_gap, self.reach))
        return grasp.averaged_with(caged) if self.dense else grasp


def pinch(t: Trace) -> Grasp:
    """A cage that needs each pad on its own side of the object."""
    caged = hamacher(_straddled(t, 0.015, 0.05), _centred(t, t.object, t.object_start, 0.005))
    return _closed_on(t, caged, 1.0).averaged_with(caged)


def squeeze(t: Trace, radius: float, play: float, slack: float) -> np.ndarray:
    """A pinch that is closed when the pads are within `play` of the object, whatever the action."""
    caged = hamacher(_straddled(t, radius, 0.05), _centred(t, t.object, t.object_start, slack))
    return (caged + (caged > 0.95) * _straddled(t, radius, radius + play)) / 2


def _centred(t: Trace, position: np.ndarray, start: np.ndarray, slack: float) -> np.ndarray:
    return approach(distance(t.tcp, position, XZ), distance(start, t.tcp_start, XZ), slack)


def _straddled(t: Trace, lower: float, upper: float) -> np.ndarray:
    # Meta-World's "initial" pad positions are live views, so the margins follow the pads.
    gaps = (t.left_pad - t.object)[..., 1], (t.object - t.right_pad)[..., 1]
    return hamacher(*(tolerance(gap, upper, abs(abs(gap) - 0.05), lower=lower) for gap in gaps))


def _closed_on(t: Trace, caged: np.ndarray, effort: float) -> Grasp:
    closed = (caged > 0.97) * np.clip(t.efforts, 0, effort) / effort
    single = (closed > 0) & (t.efforts <= effort)
    return Grasp(Grasp(caged, single).apply(hamacher, closed.astype(float)), single)
