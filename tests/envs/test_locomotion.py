import os
import subprocess
import sys
from ctypes.util import find_library

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from metarl.envs.locomotion import HiddenDynamics, Locomotion
from metarl.errors import UnstableSimulation, UsageError
from tests.envs.playback import play

STOCK = {"cheetah": "HalfCheetah-v5", "ant": "Ant-v5", "walker": "Walker2d-v5"}
# Of the speed v, the squared action a, and the squared clipped contact forces f.
TASKS_AND_REWARDS = {
    "cheetah-dir": ("backward", lambda v, a, f: -v - 0.05 * a),
    "cheetah-vel": (0.4, lambda v, a, f: -abs(v - 0.4) - 0.05 * a),
    "ant-dir": ("forward", lambda v, a, f: v + 0.05 - 0.005 * a - 0.0005 * f),
    "ant-vel": (0.3, lambda v, a, f: -abs(v - 0.3) + 1.05 - 0.005 * a - 0.0005 * f),
    "walker-dir": (-1, lambda v, a, f: -v + 1 - 0.001 * a),
    "walker-vel": (0.1, lambda v, a, f: -abs(v - 0.1) + 15 - 0.001 * a),
}


@pytest.mark.parametrize("name", TASKS_AND_REWARDS)
def test_episodes_match_stock_gymnasium_started_in_the_same_state(name):
    task, reward = TASKS_AND_REWARDS[name]
    family, robot = Locomotion(name), name.split("-")[0]
    actions = np.random.default_rng(0).normal(size=(4, 40, family.spec.action_size))
    actions = actions.astype(np.float32)
    ours = play(family, task, actions)
    promps = {"frame_skip": 8} if robot == "walker" else {}
    stock = gymnasium.make(STOCK[robot], **promps).unwrapped
    assert stock.observation_space.shape == (family.spec.observation_size,)
    nq, nv, hidden = stock.model.nq, stock.model.nv, stock.observation_structure["skipped_qpos"]
    for k, start in enumerate(ours.observations[:, 0]):
        stock.reset(seed=0)
        # The place on the floor is hidden, and changes nothing but rounding.
        state = np.concatenate([np.zeros(hidden), start])
        stock.set_state(state[:nq], state[nq : nq + nv])
        for t, action in enumerate(actions[k].clip(-1, 1).astype(float)):
            x = stock.data.qpos[0]
            observation, _, terminated, _, info = stock.step(action)
            speed = (stock.data.qpos[0] - x) / stock.dt
            forces = -info.get("reward_contact", 0) / 5e-4
            assert_allclose(ours.observations[k, t + 1], observation, atol=1e-5)
            assert_allclose(ours.rewards[k, t], reward(speed, action @ action, forces), atol=1e-5)
            assert ours.terminated[k, t] == terminated
            if terminated:
                break
    assert ours.terminated.any() == (robot != "cheetah")
    assert not ours.truncated.any() and ours.successes is None


@pytest.mark.parametrize(
    ("name", "model", "skip"), [("hopper", "Hopper-v5", 4), ("walker", "Walker2d-v5", 5)]
)
def test_a_hidden_body_moves_as_stock_gymnasium_with_its_arrays_scaled(name, model, skip):
    family, rng = HiddenDynamics(f"{name}-params"), np.random.default_rng(0)
    earlier, task = family.sample_tasks(2, rng)
    actions = rng.normal(size=(1, 80, family.spec.action_size)).astype(np.float32)
    other, ours = play(family, earlier, actions), play(family, task, actions)
    assert not np.allclose(other.observations[0, 1], ours.observations[0, 1])
    stock = gymnasium.make(model, frame_skip=skip).unwrapped
    for array, factors in task.value.items():
        getattr(stock.model, array)[:] *= factors
    stock.reset(seed=0)
    stock.set_state(*np.split(np.append(0, ours.observations[0, 0]), [stock.model.nq]))
    for t, action in enumerate(actions[0].clip(-1, 1).astype(float)):
        observation, reward, terminated, *_ = stock.step(action)
        assert_allclose(ours.observations[0, t + 1], observation, atol=1e-5)
        assert ours.terminated[0, t] == terminated
        # Gymnasium withholds the bonus at a fall, and the benchmark's authors pay it.
        assert ours.rewards[0, t] == pytest.approx(reward + terminated, abs=1e-5)
        if terminated:
            return
    pytest.fail("it never fell")


def test_hidden_bodies_span_the_published_ranges_and_can_be_named():
    family = HiddenDynamics("hopper-params")
    tasks = family.sample_tasks(200, np.random.default_rng(0))
    for name, base in {"body_mass": 1.5, "dof_damping": 1.3}.items():
        factors = np.array([task.value[name] for task in tasks])
        assert_allclose([factors.min(), factors.max()], [base**-3, base**3], rtol=0.02)
    heavy = family.as_task({"body_mass": 2}).value
    assert (heavy["body_mass"] == 2).all() and (heavy["geom_friction"] == 1).all()
    for value in (2, {"mass": 2}, {"body_mass": -1}, {"body_mass": [1, 2]}):
        with pytest.raises(UsageError, match="positive factors"):
            family.as_task(value)


@pytest.mark.parametrize("robot", STOCK)
def test_starting_states_are_spread_like_gymnasiums(robot):
    family, stock = Locomotion(f"{robot}-dir"), gymnasium.make(STOCK[robot]).unwrapped
    rng = np.random.default_rng(0)
    ours = np.concatenate([family.start(family.as_task(1), 4, rng).reset() for _ in range(100)])
    theirs = np.array([stock.reset(seed=seed)[0] for seed in range(400)])
    assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.2)
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.3 * theirs.std(axis=0)).all()


@pytest.mark.parametrize("name", TASKS_AND_REWARDS)
def test_the_task_changes_rewards_and_never_observations(name):
    family = Locomotion(name)
    actions = np.ones((2, 5, family.spec.action_size))
    one, other = play(family, 1, actions), play(family, -1, actions)
    assert_array_equal(one.observations, other.observations)
    assert (one.rewards != other.rewards).all()


@pytest.mark.parametrize(("robot", "top_speed"), [("cheetah", 2), ("ant", 3), ("walker", 10)])
def test_task_distributions(robot, top_speed):
    rng = np.random.default_rng(0)
    speeds = [task.value for task in Locomotion(f"{robot}-vel").sample_tasks(1000, rng)]
    assert_allclose([min(speeds), max(speeds)], [0, top_speed], atol=0.01 * top_speed)
    directions = Locomotion(f"{robot}-dir")
    drawn = {task.name: task.value for task in directions.sample_tasks(30, rng)}
    assert drawn == {"forward": 1, "backward": -1}
    assert [task.value for task in directions.evaluation_tasks("test", 2, rng)] == [1, 1, -1, -1]
    assert directions.spec.max_episode_length == 200


@pytest.mark.parametrize(("count", "surpluses"), [(1, {-1, 1}), (4, {0}), (5, {-1, 1})])
def test_a_batch_has_both_directions_evenly_and_the_odd_one_is_either(count, surpluses):
    family, rng = Locomotion("cheetah-dir"), np.random.default_rng(0)
    batches = [family.sample_tasks(count, rng) for _ in range(20)]
    assert {sum(task.value for task in batch) for batch in batches} == surpluses


@pytest.mark.parametrize(("name", "value"), [("ant-dir", 0.5), ("ant-vel", "forward")])
def test_a_value_that_is_no_task_is_refused(name, value):
    with pytest.raises(UsageError, match=f"{name} task is"):
        Locomotion(name).as_task(value)


def test_instability_names_the_task_and_spares_later_episodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes its warnings to the current folder
    family = Locomotion("cheetah-dir")
    batch = family.start(family.as_task("backward"), 2, np.random.default_rng(0))
    batch.reset()
    batch._states[1].qvel[3] = 1e12
    with pytest.raises(UnstableSimulation, match=r"cheetah-dir.*unstable.*BADQVEL.*target -1"):
        batch.step(np.zeros((2, 6), np.float32))
    assert np.isfinite(play(family, 1, np.zeros((2, 3, 6))).rewards).all()


START = """
import numpy as np
from metarl.envs.locomotion import Locomotion

family = Locomotion("cheetah-dir")
batch = family.start(family.as_task(1), 1, np.random.default_rng(0), render=True)
batch.reset()
"""
FOLLOW = """
def body_column(picture):
    reddish = picture[..., 0].astype(int) - picture[..., 2] > 40
    assert reddish.sum() > 500
    return np.nonzero(reddish)[1].mean()

before = batch.render()
assert before.shape == (360, 480, 3) and before.dtype == np.uint8
batch._states[0].qpos[0] += 10.3
batch.step(np.zeros((1, 6), np.float32))
after = batch.render()
assert (before != after).any() and abs(body_column(before) - body_column(after)) < 20
"""


def run_with_backend(backend, script):
    """MuJoCo picks its GL backend once, at import."""
    variables = {key: value for key, value in os.environ.items() if key != "PYOPENGL_PLATFORM"}
    variables["MUJOCO_GL"] = backend
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.skipif(find_library("OSMesa") is None, reason="OSMesa is not installed")
@pytest.mark.slow
def test_the_camera_follows_the_body():
    result = run_with_backend("osmesa", START + FOLLOW)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_rendering_without_a_backend_says_what_to_install():
    result = run_with_backend("disable", START + "batch.render()")
    assert "UsageError" in result.stderr and "MUJOCO_GL=osmesa" in result.stderr
