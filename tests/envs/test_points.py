from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

from metarl.envs.points import Corners, Momentum, Navigation, Semicircle
from metarl.errors import UsageError
from tests.envs.playback import play


def test_navigation_scales_and_clips_moves_and_pays_minus_the_distance():
    episode = play(Navigation(), (0.4, 0.35), [[[7, -0.5], [-1, 1]]])
    assert_allclose(episode.observations[0], [[0, 0], [0.1, -0.05], [0, 0.05]])
    assert_allclose(episode.rewards[0], [-0.5, -0.5])
    assert not episode.terminated.any()


def test_navigation_ends_only_when_both_coordinates_are_within_a_hundredth():
    # The first point is 0.0127 away: the test is per coordinate, not on the distance.
    episodes = play(Navigation(), (0.05, 0.05), [[[0.59, 0.41]], [[0.5, 0.61]], [[0.39, 0.5]]])
    assert episodes.terminated[:, 0].tolist() == [True, False, False]
    assert episodes.successes[:, 0].tolist() == [True, False, False]
    assert not episodes.truncated.any()


def test_navigation_goals_fill_the_unit_square():
    goals = [task.value for task in Navigation().sample_tasks(2000, np.random.default_rng(0))]
    assert_allclose(np.min(goals, axis=0), -0.5, atol=0.005)
    assert_allclose(np.max(goals, axis=0), 0.5, atol=0.005)


@pytest.mark.parametrize("goal", [(2, 2), (-2, 2), (-2, -2), (2, -2)])
def test_corners_pays_progress_only_nearest_the_goal_and_away_from_the_origin(goal):
    actions = 10 * np.random.default_rng(1).normal(size=(12, 30, 2))
    episodes = play(Corners(), goal, actions)
    assert 0.15 < np.abs(episodes.observations[:, 0]).max() <= 0.2
    assert_allclose(np.diff(episodes.observations, axis=1), 0.02 * actions.clip(-10, 10), atol=1e-7)
    expected = np.zeros((12, 30))
    for k, t in np.ndindex(expected.shape):
        before, after = episodes.observations[k, t : t + 2]
        distance = {(x, y): np.hypot(*(after - (x, y))) for x in (-2, 2) for y in (-2, 2)}
        if min(distance, key=distance.get) == goal and abs(after[0]) + abs(after[1]) >= 0.5:
            expected[k, t] = np.hypot(*(before - goal)) - distance[goal]
    assert expected.any()
    assert_allclose(episodes.rewards, expected, atol=1e-12)
    assert not episodes.terminated.any()


def test_corners_success_needs_staying_at_the_goal():
    stay, pass_by = [[10, -10]] * 10 + [[0, 0]] * 10, [[10, -10]] * 10 + [[0, 10]] * 10
    episodes = play(Corners(max_episode_length=20), "bottom-right", [stay, pass_by])
    assert episodes.successes.any(axis=1).tolist() == [True, False]


def test_corners_has_four_named_classes():
    family, rng = Corners(), np.random.default_rng(0)
    assert {task.name: tuple(task.value) for task in family.sample_tasks(60, rng)} == {
        "top-right": (2, 2),
        "top-left": (-2, 2),
        "bottom-left": (-2, -2),
        "bottom-right": (2, -2),
    }
    counts = Counter(task.name for task in family.evaluation_tasks("test", 3, rng))
    assert list(counts.values()) == [3] * 4


@pytest.mark.parametrize(
    ("family", "value"),
    [(Navigation, (1, 2, 3)), (Navigation, "up"), (Navigation, (np.nan, 0)), (Corners, (1, 1))],
)
def test_a_value_that_is_no_goal_is_refused(family, value):
    with pytest.raises(UsageError, match=f"a {family.name} task is"):
        family().as_task(value)


def test_the_picture_shows_the_goal_with_y_upward():
    family = Navigation()
    picture = family.start(family.as_task((0.4, 0.4)), 1, np.random.default_rng(0)).render()
    rows, columns = np.nonzero(picture[..., 1].astype(int) - picture[..., 2] > 50)
    assert rows.max() < len(picture) / 4 and columns.min() > len(picture) * 3 / 4


def test_an_untrained_policy_is_paid_on_corners_as_seldom_as_in_promps_code():
    actions = np.random.default_rng(0).normal(size=(4000, 100, 2))
    shares = [play(Corners(revision=r), (2, 2), actions).rewards.any(1).mean() for r in (2, 1)]
    assert shares == pytest.approx([0.115, 0.66], abs=0.025)


def test_the_maml_papers_goals_can_be_the_test_split():
    np.random.seed(1)  # as its script draws them
    expected = np.random.uniform(-0.5, 0.5, size=(40, 2))
    tasks = Navigation(paper_goals=True).evaluation_tasks("test", 40, np.random.default_rng(0))
    assert_allclose([task.value for task in tasks], expected)


def test_momentum_keeps_its_velocity_and_is_paid_within_two_of_the_goal():
    pushes = np.zeros((50, 12, 2))
    pushes[:, :2] = [25, -7]  # clipped to 10
    episodes = play(Momentum(), "bottom-right", pushes)
    start = episodes.observations[:, 0]
    assert_allclose(np.abs(start).max(0), [0.2, 0.2, 0.1, 0.1], rtol=0.1)
    end = start[:, :2] + 12 * start[:, 2:] + (12 + 11) * np.array([0.1, -0.07])
    assert_allclose(episodes.observations[:, -1, :2], end)
    assert_allclose(episodes.rewards[:, -1], 2 - np.linalg.norm(end - [2, -2], axis=1).clip(0, 2))
    assert episodes.rewards[:, -1].any() and not episodes.rewards[:, 0].any()


def test_semicircle_pays_only_near_its_goal():
    episode = play(Semicircle(), (0, 1), np.tile([0, 1.5], (1, 13, 1)))
    assert_allclose(episode.rewards[0, 8:11], [0.9, 1, 0.9])
    assert not episode.rewards[0, [*range(7), 12]].any() and not episode.terminated.any()
    assert episode.successes[0, 8:11].all() and not episode.successes[0, :7].any()
    goals = np.array([t.value for t in Semicircle().sample_tasks(500, np.random.default_rng(0))])
    assert_allclose(np.linalg.norm(goals, axis=1), 1)
    assert_allclose([goals.min(0), goals.max(0)], [[-1, 0], [1, 1]], atol=0.02)
