"""Each episode's mean return on a grid, over all its goals, for three agents that do not learn.

python -m benchmarks.learning.grid_references
"""

import numpy as np

from metarl.envs.grids import MOVES, DarkRoom, GridFamily, Gridworld

Cell = tuple[int, ...]
Search = list[list[Cell]]  # the cells after each step of each episode, while the goal is not found


def distance(first: Cell, second: Cell) -> int:
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def episode_return(grid: GridFamily, arrival: int | None) -> float:
    """Of an episode that is on the goal from its step number `arrival`, counted from 1."""
    horizon = grid.spec.max_episode_length
    hits = 0 if arrival is None else max(0, horizon + 1 - max(1, arrival))
    return hits + (horizon - hits) * grid.miss_reward


def informed_return(grid: GridFamily, goal: Cell) -> float:
    return episode_return(grid, distance(grid.origin_cell, goal))


def knowing_the_goal(grid: GridFamily, episodes: int) -> np.ndarray:
    return np.full(episodes, np.mean([informed_return(grid, goal) for goal in grid.goals]))


def search_returns(grid: GridFamily, search: Search) -> np.ndarray:
    """Of an agent that follows `search` until it is paid, and from then on knows the goal."""
    returns = np.full((len(grid.goals), len(search)), episode_return(grid, None))
    for row, goal in zip(returns, grid.goals, strict=True):
        for episode, path in enumerate(search):
            if goal in path:
                row[episode:] = informed_return(grid, goal)
                row[episode] = episode_return(grid, path.index(goal) + 1)
                break
    return returns.mean(0)


def neighbours(grid: GridFamily) -> dict[Cell, list[Cell]]:
    cells = np.ndindex(grid.side, grid.side)
    return {c: list(map(tuple, np.clip(MOVES + c, 0, grid.side - 1).tolist())) for c in cells}


def posterior_sampling(grid: GridFamily, episodes: int, draws: int = 2000) -> np.ndarray:
    """Walk a shortest way to a goal drawn from the posterior, and draw again once it is ruled out.

    That is stronger than drawing once an episode.
    """
    rng, steps, returns = np.random.default_rng(0), neighbours(grid), []
    for _ in range(draws):
        # The first cell of a random order that is not ruled out is a draw from the posterior.
        left = [grid.goals[i] for i in rng.permutation(len(grid.goals))]
        search: Search = [[] for _ in range(episodes)]
        for path in search:
            cell: Cell = grid.origin_cell
            while left and len(path) < grid.spec.max_episode_length:
                gaps = np.array([distance(option, left[0]) for option in steps[cell]])
                path.append(cell := steps[cell][rng.choice(np.flatnonzero(gaps == gaps.min()))])
                left = [goal for goal in left if goal != cell]
        returns.append(search_returns(grid, search))
    return np.mean(returns, 0)


def best_search(grid: GridFamily, episodes: int, width: int = 5000) -> np.ndarray:
    """The search with the highest total return that a beam of this width finds.

    The Bayes-optimal agent follows some such search, so its total is at least this one's.
    """
    horizon, steps, miss = (
        grid.spec.max_episode_length,
        neighbours(grid),
        episode_return(grid, None),
    )
    bits = {goal: 1 << i for i, goal in enumerate(grid.goals)}
    # From where the agent is and which goals it has ruled out, to its gain and its path.
    beam: dict[tuple[Cell, int], tuple[float, tuple[Cell, ...]]] = {(grid.origin_cell, 0): (0, ())}
    for episode, step in np.ndindex(episodes, horizon):
        now, later = episode_return(grid, step + 1) - miss, episodes - 1 - episode
        worth = {goal: now + later * (informed_return(grid, goal) - miss) for goal in bits}
        grown: dict[tuple[Cell, int], tuple[float, tuple[Cell, ...]]] = {}
        for (cell, seen), (gain, path) in beam.items():
            for after in steps[cell if step else grid.origin_cell]:
                new = bits.get(after, 0) & ~seen
                key, total = (after, seen | new), gain + (worth[after] if new else 0)
                if key not in grown or total > grown[key][0]:
                    grown[key] = total, (*path, after)
        beam = dict(sorted(grown.items(), key=lambda item: -item[1][0])[:width])
    _, path = next(iter(beam.values()))
    return search_returns(grid, [list(path[i : i + horizon]) for i in range(0, len(path), horizon)])


if __name__ == "__main__":
    for family in (Gridworld(), DarkRoom()):
        for reference in (knowing_the_goal, posterior_sampling, best_search):
            print(f"{family.name:10} {reference.__name__:19}", reference(family, 4).round(2))
