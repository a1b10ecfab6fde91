"""The grids, and the references that are computed for them."""

import numpy as np
import pytest

from benchmarks.learning import grid_references as references
from metarl import UsageError, make_family

STAY, UP, RIGHT, DOWN, LEFT = range(5)


def walk(family, goals, actions):
    env = family.start_rows(goals, 1, None)
    cells = [env.reset()] + [env.step(np.full(len(goals), a)).observations for a in actions]
    np.testing.assert_array_equal(env.last_rewards(), env.outcomes().rewards[:, -1])
    return np.array(cells)[:, 0].tolist(), env


def test_walls_stop_a_move_and_each_step_that_ends_on_the_goal_pays():
    moves = [LEFT, DOWN, RIGHT, RIGHT, STAY, UP]
    cells, env = walk(make_family("gridworld"), [(2, 0), (2, 1)], moves)
    assert cells == [[0, 0], [0, 0], [0, 0], [1, 0], [2, 0], [2, 0], [2, 1]]
    assert env.outcomes().rewards.tolist() == [[-0.1] * 3 + [1, 1, -0.1], [-0.1] * 5 + [1]]
    cells, env = walk(make_family("dark-room"), [(4, 8)], [UP] * 5)
    assert [y for _, y in cells] == [4, 5, 6, 7, 8, 8]
    assert env.outcomes().rewards.tolist() == env.outcomes().successes.tolist() == [[0, 0, 0, 1, 1]]


@pytest.mark.parametrize(("name", "count"), [("gridworld", 21), ("dark-room", 81)])
def test_goals_cover_the_authors_cells_and_no_other_task_is_taken(name, count):
    family = make_family(name)
    goals = {tuple(task.value) for task in family.sample_tasks(2000, np.random.default_rng(0))}
    assert len(goals) == count and ((1, 1) in goals) == (name == "dark-room")
    for value in [(0, 9), (0.5, 1), (1, 2, 3), "left", None]:
        with pytest.raises(UsageError, match="is a cell"):
            family.as_task(value)


def test_a_picture_has_the_goal_and_the_agent_in_their_cells():
    picture = walk(make_family("gridworld"), [(4, 4)], [RIGHT])[1].render()
    centres = picture[25::50, 25::50]
    assert np.argwhere((centres == (44, 160, 44)).all(2)).tolist() == [[0, 4]]
    assert np.argwhere((centres == (31, 119, 180)).all(2)).tolist() == [[4, 1]]


def test_the_references_are_the_sums_that_can_be_done_by_hand():
    grid = make_family("gridworld")
    # The 21 goals are 96 steps away in all.
    assert references.knowing_the_goal(grid, 1) == pytest.approx(15 - 1.1 * (96 / 21 - 1))
    # At best, each of steps 2 to 15 tries a new goal, which then pays 14, 13, ... 1 times.
    best = references.best_search(grid, 1, width=200)
    assert best == pytest.approx(-1.5 + 1.1 * sum(range(15)) / 21)
    sampled = references.posterior_sampling(grid, 12, draws=20)
    assert sampled[0] < best and sampled[-1] == pytest.approx(references.knowing_the_goal(grid, 1))
    # With two steps, only the goals two cells along a wall can be reached, and one of them at most.
    short = make_family("gridworld", max_episode_length=2)
    assert references.best_search(short, 1) == pytest.approx(-0.2 + 1.1 / 21)
