"""Grids in which one hidden cell pays at every step that ends on it."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from metarl.envs.base import BatchedEnv, Outcomes, StackedFamily, Step, Task
from metarl.errors import UsageError
from metarl.spec import EnvSpec

MOVES = np.array([(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)])  # stay, up, right, down, left
_PICTURE_SIZE = 256  # at most


class GridFamily(StackedFamily):
    """The observation is the cell (x, y), and `Task.value` is the goal's. Walls stop a move."""

    side: int
    origin_cell: tuple[int, int]  # where every episode starts
    miss_reward: float  # of a step that does not end on the goal, which pays 1

    def __init__(self, max_episode_length: int) -> None:
        self.spec = EnvSpec(2, len(MOVES), max_episode_length, discrete=True)

    @property
    def goals(self) -> list[tuple[int, ...]]:
        """The cells that a goal is drawn from, uniformly."""
        return list(product(range(self.side), repeat=2))

    def sample_tasks(self, count: int, rng: np.random.Generator) -> list[Task]:
        return [Task(self.name, goal) for goal in rng.choice(self.goals, count)]

    def as_task(self, value: Any) -> Task:
        if isinstance(value, Task):
            return value
        for cell in product(range(self.side), repeat=2):
            if np.array_equal(cell, value):
                return Task(self.name, np.array(cell))
        raise UsageError(
            f"a {self.name} task is a cell (x, y) of whole numbers from 0 to {self.side - 1}, "
            f"not {value!r}"
        )

    def start_rows(self, values: Sequence[Any], episodes: int, rng: Any) -> BatchedEnv:
        return _GridBatch(self, np.array(values).repeat(episodes, 0))


class Gridworld(GridFamily):
    """VariBAD's (Zintgraf et al., 2020). The goal is never in the start's 2×2 corner."""

    name = "gridworld"
    side, origin_cell, miss_reward = 5, (0, 0), -0.1

    def __init__(self, max_episode_length: int = 15) -> None:
        super().__init__(max_episode_length)

    @property
    def goals(self) -> list[tuple[int, ...]]:
        return [cell for cell in super().goals if max(cell) > 1]


class DarkRoom(GridFamily):
    """Algorithm Distillation's (Laskin et al., 2022)."""

    name = "dark-room"
    side, origin_cell, miss_reward = 9, (4, 4), 0.0

    def __init__(self, max_episode_length: int = 20) -> None:
        super().__init__(max_episode_length)


class _GridBatch(BatchedEnv):
    def __init__(self, family: GridFamily, goals: np.ndarray) -> None:
        self._family, self._goals = family, goals
        self._cells = [np.tile(family.origin_cell, (len(goals), 1))]
        self._hits: list[np.ndarray] = []
        self._never = np.zeros(len(goals), dtype=bool)

    def reset(self) -> np.ndarray:
        return self._cells[0].astype(float)

    def step(self, actions: np.ndarray) -> Step:
        cells = np.minimum(np.maximum(self._cells[-1] + MOVES[actions], 0), self._family.side - 1)
        self._cells.append(cells)
        self._hits.append((cells == self._goals).all(1))
        return Step(cells.astype(float), self._never, self._never)

    def last_rewards(self) -> np.ndarray:
        return np.where(self._hits[-1], 1.0, self._family.miss_reward)

    def outcomes(self) -> Outcomes:
        hits = np.stack(self._hits, 1)
        return Outcomes(np.where(hits, 1.0, self._family.miss_reward), hits)

    def render(self) -> np.ndarray:
        side = self._family.side
        size = _PICTURE_SIZE // side // 2 * 2  # video encoders need even sides
        picture = np.full((side * size, side * size, 3), 200, dtype=np.uint8)

        def paint(cell: Any, margin: int, colour: tuple[int, int, int]) -> None:
            square = picture[(side - 1 - cell[1]) * size :, cell[0] * size :]
            square[margin : size - margin, margin : size - margin] = colour

        for cell in product(range(side), repeat=2):
            paint(cell, 1, (255, 255, 255))
        for cells in self._cells:
            paint(cells[0], 1, (215, 228, 242))
        paint(self._goals[0], 1, (44, 160, 44))
        paint(self._cells[-1][0], size // 4, (31, 119, 180))
        return picture
