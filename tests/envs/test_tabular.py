import numpy as np
import pytest
from numpy.testing import assert_allclose

from metarl.envs.tabular import Bandit, RandomMDPs
from metarl.errors import UsageError
from metarl.spec import EnvSpec
from tests.envs.playback import play


def test_each_arm_pays_one_with_its_own_probability():
    means = [0, 0.2, 0.5, 0.9, 1] * 2
    pulls = play(Bandit(), means, np.repeat(np.arange(10), 4000)[:, None])
    assert set(pulls.rewards.flat) == {0, 1}
    assert_allclose(pulls.rewards.reshape(10, -1).mean(axis=1), means, atol=0.025)
    assert (pulls.observations == 1).all()
    assert Bandit().spec == EnvSpec(1, 10, 1, discrete=True)


def test_one_of_four_arms_pays_beside_the_safe_one():
    means = [task.value for task in Bandit().sample_tasks(2000, np.random.default_rng(0))]
    assert all(sorted(task) == [0] * 8 + [0.5, 1] for task in means)
    assert_allclose(np.mean(means, axis=0), [0.5] + [0.25] * 4 + [0] * 5, atol=0.03)


def test_steps_follow_the_tasks_tables():
    family = RandomMDPs()
    (task,) = family.sample_tasks(1, np.random.default_rng(0))
    transitions, mean_rewards = task.value
    episodes = play(family, task, np.tile([3, 1], (40_000, 1)))
    visits = episodes.observations.mean(axis=0)
    assert visits[0].tolist() == [1] + [0] * 9
    assert_allclose(visits[1], transitions[0, 3], atol=0.01)
    assert_allclose(visits[2], transitions[0, 3] @ transitions[:, 1], atol=0.01)
    noise = episodes.rewards - mean_rewards[episodes.observations[:, :2].argmax(axis=-1), [3, 1]]
    assert_allclose(noise.mean(axis=0), 0, atol=0.02)
    assert_allclose(noise.std(axis=0), 1, atol=0.02)
    assert not episodes.terminated.any() and episodes.successes is None


def test_random_mdps_have_flat_dirichlet_rows_and_normal_mean_rewards():
    tasks = RandomMDPs().sample_tasks(400, np.random.default_rng(0))
    transitions, mean_rewards = map(np.array, zip(*(task.value for task in tasks), strict=True))
    assert transitions.shape == (400, 10, 5, 10)
    assert_allclose(transitions.sum(axis=-1), 1)
    assert_allclose(transitions.var(), 9 / (10**2 * 11), rtol=0.03)  # that of Beta(1, 9)
    assert_allclose([mean_rewards.mean(), mean_rewards.std()], 1, atol=0.03)


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        (Bandit, [0.5, 0.5], "10 means"),
        (Bandit, [2] + [0] * 9, "10 means"),
        (RandomMDPs, 3, "shapes"),
        (RandomMDPs, (np.ones((10, 5, 10)), np.ones((10, 5))), "probability"),
    ],
)
def test_malformed_tasks_are_refused(family, value, message):
    with pytest.raises(UsageError, match=message):
        family().as_task(value)
