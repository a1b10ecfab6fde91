"""A point in the plane that must find a hidden goal."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from metarl.envs.base import BatchedEnv, Outcomes, Split, StackedFamily, Step, Task
from metarl.errors import UsageError
from metarl.spec import EnvSpec

CORNERS = {
    "top-right": (2.0, 2.0),
    "top-left": (-2.0, 2.0),
    "bottom-left": (-2.0, -2.0),
    "bottom-right": (2.0, -2.0),
}
PAPER_GOALS = np.random.RandomState(1).uniform(-0.5, 0.5, (40, 2))
_PICTURE_SIZE = 256


class PointFamily(StackedFamily):
    """An observation starts with the position (x, y), and `Task.value` is the goal, (2,)."""

    max_step: float  # the longest move along an axis
    max_action = 1.0  # the policy output that gives it
    extent: float  # half the side of a square that holds every goal, for pictures

    def __init__(self, max_episode_length: int = 100) -> None:
        self.spec = EnvSpec(2, 2, max_episode_length)

    def as_task(self, value: Any) -> Task:
        if isinstance(value, Task):
            return value
        try:
            goal = np.array(value, dtype=float)
        except (TypeError, ValueError):
            goal = np.empty(0)
        if goal.shape != (2,) or not np.isfinite(goal).all():
            raise UsageError(f"a {self.name} task is a goal (x, y), not {value!r}")
        return Task(self.name, goal)

    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        goals = np.array(values, dtype=float).repeat(episodes, 0)
        return _PointBatch(self, goals, self.first_states(len(goals), rng))

    def first_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(K, D)."""
        return np.zeros((count, 2))

    def moved(self, states: np.ndarray, pushes: np.ndarray) -> np.ndarray:
        """The next (K, D) states, after (K, 2) pushes of at most `max_step`."""
        return states + pushes

    @abstractmethod
    def rewards(self, path: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """(K, T), for (K, T + 1, 2) positions and (K, 1, 2) goals."""

    @abstractmethod
    def successes(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """(K, T) bool, for the (K, T, 2) positions after each step."""

    def has_ended(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """(K,) bool, for (K, 2) positions and goals."""
        return np.zeros(len(positions), dtype=bool)


class Navigation(PointFamily):
    """The MAML paper's 2D navigation: the reward is minus the distance to the goal.

    With `paper_goals` the test split is that paper's 40 goals, and not fresh draws.
    """

    name = "navigation"
    max_step = 0.1
    extent = 0.6
    _paper_goals = False

    def __init__(self, max_episode_length: int = 100, paper_goals: bool = False) -> None:
        super().__init__(max_episode_length)
        self._paper_goals = paper_goals

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        return [Task(self.name, goal) for goal in rng.uniform(-0.5, 0.5, size=(count, 2))]

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        if split == "test" and self._paper_goals:
            if goals > len(PAPER_GOALS):
                raise UsageError(f"the MAML paper has {len(PAPER_GOALS)} test goals, not {goals}")
            return [Task(self.name, goal) for goal in PAPER_GOALS[:goals]]
        return self.sample_tasks(goals, rng)

    def rewards(self, path: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return -_lengths(path[:, 1:] - goals)

    def has_ended(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        close = np.abs(positions - goals) < 0.01
        return close[..., 0] & close[..., 1]

    def successes(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return self.has_ended(positions, goals)


class Semicircle(PointFamily):
    """PEARL's sparse task: the goal is on the unit half-circle, and pays only from nearby."""

    name = "semicircle"
    max_step = 0.1
    extent = 1.3
    radius = 0.2

    def __init__(self, max_episode_length: int = 20) -> None:
        super().__init__(max_episode_length)

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        angles = rng.uniform(0, np.pi, count)
        return [Task(self.name, goal) for goal in np.stack([np.cos(angles), np.sin(angles)], 1)]

    def rewards(self, path: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return (1 - _lengths(path[:, 1:] - goals)) * self.successes(path[:, 1:], goals)

    def successes(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return _lengths(positions - goals) <= self.radius


class CornerFamily(PointFamily):
    """ProMP's tasks: the point starts near the origin, and the goal is one of four corners."""

    max_action = 10.0
    extent = 3.0

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        return [self.as_task(str(name)) for name in rng.choice(list(CORNERS), size=count)]

    def evaluation_tasks(self, split: Split, goals: int, rng: np.random.Generator) -> list[Task]:
        return [self.as_task(name) for name in CORNERS for _ in range(goals)]

    def as_task(self, value: Any) -> Task:
        """The task for a corner, given by its name or its coordinates."""
        if isinstance(value, Task):
            return value
        for name, goal in CORNERS.items():
            if np.array_equal(value, name if isinstance(value, str) else goal):
                return Task(name, np.array(goal))
        raise UsageError(
            f"a {self.name} task is (±2, ±2) or one of {', '.join(CORNERS)}: {value!r}"
        )

    def first_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-0.2, 0.2, size=(count, 2))

    def successes(self, positions: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Only the last step counts, or a tour of all four corners would solve every task."""
        is_last = np.arange(1, positions.shape[1] + 1) >= self.spec.max_episode_length
        return (_lengths(positions - goals) < 0.5) & is_last


class Corners(CornerFamily):
    """Progress is paid only inside the goal's quadrant."""

    name = "corners"
    max_step = 0.2

    def __init__(self, max_episode_length: int = 100, revision: int = 2) -> None:
        super().__init__(max_episode_length)
        self.revision = revision

    @property
    def max_action(self) -> float:  # type: ignore[override]
        """Revision 2 is ProMP's scale. In 1, an untrained policy wanders ten times as far."""
        return 1.0 if self.revision == 1 else 10.0

    def rewards(self, path: np.ndarray, goals: np.ndarray) -> np.ndarray:
        distances, (x, y) = _lengths(path - goals), np.moveaxis(path[:, 1:], 2, 0)
        is_in_quadrant = (x * goals[..., 0] >= 0) & (y * goals[..., 1] >= 0)
        paid = is_in_quadrant & (np.abs(x) + np.abs(y) >= 0.5)
        return np.where(paid, distances[:, :-1] - distances[:, 1:], 0.0)


class Momentum(CornerFamily):
    """Actions change the velocity, which is observed too. Only the goal's surroundings pay."""

    name = "momentum"
    max_step = 0.1

    def __init__(self, max_episode_length: int = 100) -> None:
        self.spec = EnvSpec(4, 2, max_episode_length)

    def first_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.hstack(
            [super().first_states(count, rng), rng.uniform(-0.1, 0.1, size=(count, 2))]
        )

    def moved(self, states: np.ndarray, pushes: np.ndarray) -> np.ndarray:
        velocities = states[:, 2:] + pushes
        return np.concatenate([states[:, :2] + velocities, velocities], 1)

    def rewards(self, path: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return np.maximum(2 - _lengths(path[:, 1:] - goals), 0)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


class _PointBatch(BatchedEnv):
    def __init__(self, family: PointFamily, goals: np.ndarray, starts: np.ndarray) -> None:
        self._family, self._goals, self._states = family, goals, [starts]
        self._never = np.zeros(len(starts), dtype=bool)

    def reset(self) -> np.ndarray:
        return self._states[0]

    def step(self, actions: np.ndarray) -> Step:
        family, limit = self._family, self._family.max_action
        clipped = np.minimum(np.maximum(actions, -limit), limit)
        pushes = np.multiply(clipped, family.max_step / limit, dtype=float)
        self._states.append(states := family.moved(self._states[-1], pushes))
        return Step(states, family.has_ended(states[:, :2], self._goals), self._never)

    def outcomes(self) -> Outcomes:
        path, goals = np.stack(self._states, 1)[..., :2], self._goals[:, None]
        return Outcomes(
            self._family.rewards(path, goals), self._family.successes(path[:, 1:], goals)
        )

    def last_rewards(self) -> np.ndarray:
        path = np.stack(self._states[-2:], 1)[..., :2]
        return self._family.rewards(path, self._goals[:, None])[:, 0]

    def render(self) -> np.ndarray:
        picture = np.full((_PICTURE_SIZE, _PICTURE_SIZE, 3), 255, dtype=np.uint8)
        extent = self._family.extent
        axis = np.linspace(-extent, extent, _PICTURE_SIZE)

        def draw_disc(centre: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
            distances = np.hypot(axis - centre[0], axis[::-1, None] - centre[1])
            picture[distances < radius * extent] = colour

        draw_disc(self._goals[0], 0.06, (44, 160, 44))
        for states in self._states[:-1]:
            draw_disc(states[0], 0.012, (160, 190, 220))
        draw_disc(self._states[-1][0], 0.035, (31, 119, 180))
        return picture
