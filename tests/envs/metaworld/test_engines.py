import os
import pickle
import subprocess
import sys
import warnings
from contextvars import copy_context
from threading import get_ident

import mujoco
import numpy as np
import psutil
import pytest

from metarl.envs.metaworld import ENGINES, MetaWorldFamily
from metarl.envs.metaworld import family as family_module
from metarl.errors import UnstableSimulation, UsageError
from metarl.sampling.mapper import Job
from tests.envs.metaworld.episodes import assert_identical, random_actor, replay, stock_episodes

pytestmark = [pytest.mark.slow, pytest.mark.pinned("mujoco")]

ACTIONS = np.random.default_rng(0).normal(size=(2, 30, 4)).astype(np.float32)


@pytest.mark.parametrize(
    ("benchmark", "settings", "message"),
    [
        ("ml11", {}, "benchmark 'ml11'"),
        ("ml1-pickplace", {}, "did you mean 'pick-place'"),
        ("ml10", {"engine": "fast"}, "engine 'fast'"),
        ("ml10", {"max_episode_length": 501}, "max_episode_length.*500.*501"),
        ("ml10", {"max_episode_length": 0}, "max_episode_length"),
        ("ml10", {"seed": -1}, "seed"),
        ("ml10", {"reward_version": "v9"}, "reward version 'v9'"),
    ],
)
def test_bad_settings_are_named(benchmark, settings, message):
    with pytest.raises(UsageError, match=message):
        MetaWorldFamily(benchmark, **settings)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["basketball-v3", "door-open-v3"])
def test_episodes_do_not_depend_on_what_ran_before(engine, name):
    fresh, used = (MetaWorldFamily("ml10", engine=engine) for _ in range(2))
    task, other_goal = [task for task in fresh.tasks("train") if task.name == name][:2]
    expected = replay(fresh, task, ACTIONS)
    for earlier in (fresh.tasks("test")[0], other_goal):
        replay(used, earlier, ACTIONS[:1])
    for _ in range(2):
        assert_identical(replay(used, task, ACTIONS), expected)
    assert_identical(replay(used, task, ACTIONS[1:]), [part[1:] for part in expected])


def test_threads_share_the_episodes_and_change_none(monkeypatch):
    family, threads, step = MetaWorldFamily("ml1-push"), set(), mujoco.mj_step
    task, actions = family.tasks("train")[0], np.tile(ACTIONS, (3, 1, 1))
    expected = replay(family, task, actions)
    monkeypatch.setattr(mujoco, "mj_step", lambda *a: threads.add(get_ident()) or step(*a))
    job = Job(lambda family, task, seed: replay(family, task, actions), task, (0,), threads=3)
    assert_identical(copy_context().run(job.run, family), expected)
    assert len(threads) > 1


def test_stock_engine_gives_metaworlds_episodes():
    family = MetaWorldFamily("ml1-push", engine="stock")
    task, rng = family.tasks("train")[0], np.random.default_rng(0)
    stock = stock_episodes(task, [random_actor(rng), random_actor(rng)], 20)
    assert_identical(replay(family, task, stock.actions), stock)


@pytest.mark.parametrize("engine", ENGINES)
def test_episodes_are_truncated_at_the_horizon(engine):
    family = MetaWorldFamily("ml1-drawer-open", engine=engine)
    env = family.start(family.tasks("train")[0], 1, np.random.default_rng(0))
    assert env.reset().shape == (1, family.spec.observation_size)
    steps = (env.step(np.zeros((1, 4), np.float32)) for _ in range(500))
    ends = [(step.terminated.item(), step.truncated.item()) for step in steps]
    assert ends == [(False, False)] * 499 + [(False, True)]


@pytest.mark.parametrize("engine", ENGINES)
def test_pickling_leaves_the_simulators_behind(engine):
    family = MetaWorldFamily("ml1-reach", engine=engine)
    task, unused = family.tasks("train")[0], pickle.dumps(family)
    expected = replay(family, task, ACTIONS)
    assert pickle.dumps(family) == unused
    assert_identical(replay(*pickle.loads(pickle.dumps((family, task))), ACTIONS), expected)


def test_memory_does_not_grow_with_the_goals_seen():
    family, rng = MetaWorldFamily("ml1-push"), np.random.default_rng(0)
    resident = []
    for task in family.tasks("train") + family.tasks("test"):
        family.start(task, 10, rng).step(np.zeros((10, 4), np.float32))
        resident.append(psutil.Process().memory_info().rss)
    # Keeping one simulation for each goal would take 14 MB.
    assert resident[-1] - resident[20] < 8e6


@pytest.mark.parametrize("engine", ENGINES)
def test_instability_names_the_task_and_leaves_no_trace(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    family = MetaWorldFamily("ml1-push", engine=engine)
    task = family.tasks("train")[0]
    expected = replay(family, task, ACTIONS)
    poisoned = ACTIONS.copy()
    poisoned[1, 5, 0] = np.nan
    for _ in range(2):  # MuJoCo warns only once for each simulation
        with pytest.raises(UnstableSimulation, match=r"push-v3.*unstable"):
            replay(family, task, poisoned)
    assert not list(tmp_path.iterdir())
    assert mujoco.get_mju_user_warning() is None
    assert_identical(replay(family, task, ACTIONS), expected)


@pytest.mark.parametrize("package", ["metaworld", "mujoco"])
def test_an_unmatched_release_uses_the_stock_engine_and_says_so_once(package, monkeypatch):
    matched = MetaWorldFamily("ml1-reach", engine="stock")
    installed = family_module.version
    monkeypatch.setattr(
        family_module, "version", lambda name: "9.9" if name == package else installed(name)
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        family = pickle.loads(pickle.dumps(MetaWorldFamily("ml1-reach")))
        task = family.tasks("test")[0]
        episodes = replay(family, task, ACTIONS)
    (message,) = [str(w.message) for w in caught if "stock engine" in str(w.message)]
    assert f"{package} 9.9" in message
    assert family.engine == "stock"
    assert family.tasks("test") == matched.tasks("test")
    assert_identical(episodes, replay(matched, task, ACTIONS))


def test_v1_rewards_come_from_the_stock_engine():
    with pytest.warns(UserWarning, match="stock engine.*reward version v1"):
        family = MetaWorldFamily("ml1-reach", reward_version="v1")
    task, actor = family.tasks("train")[0], random_actor(np.random.default_rng(0))
    stock = stock_episodes(task, [actor], 10, reward_function_version="v1")
    assert_identical(replay(family, task, stock.actions), stock)


def test_pictures_are_upright(tmp_path):
    # MuJoCo picks its GL backend at import, so this needs a process of its own.
    def run(script):
        environment = os.environ | {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}
        command = [sys.executable, "-c", script, tmp_path / "frame.npy"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    if run("import mujoco; mujoco.GLContext(8, 8).free()").returncode:
        pytest.skip("OSMesa is not installed")
    result = run("""
import sys, numpy as np
from metarl.envs.metaworld import MetaWorldFamily
family = MetaWorldFamily("ml1-reach")
env = family.start(family.tasks("train")[0], 1, np.random.default_rng(0), render=True)
env.reset()
np.save(sys.argv[1], env.render())
""")
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    frame = np.load(tmp_path / "frame.npy")
    assert (frame.shape, frame.dtype) == ((480, 480, 3), np.uint8)
    # The plain sky is at the top, and the table at the bottom.
    assert frame[0].std(axis=0).max() < frame[-1].std(axis=0).min()
