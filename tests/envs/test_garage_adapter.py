import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

REAL_GARAGE = """
import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests import garage_shim

garage_shim.install()
import akro
from garage.envs import PointEnv, normalize

from metarl.envs.adapters.garage_adapter import GarageAdapter
from metarl.envs.adapters.task_update import SetTaskUpdate
from metarl.envs.adapters.user import as_family
from metarl.errors import UsageError
from metarl.spec import EnvSpec
from tests.envs.playback import play

with pytest.raises(UsageError, match="PointEnv has no horizon.*--max-episode-length"):
    as_family(PointEnv)
assert as_family(PointEnv, max_episode_length=9).name == "garage.envs.point_env:PointEnv"

family = pickle.loads(cloudpickle.dumps(as_family(PointEnv(max_episode_length=3))))
assert family.spec == EnvSpec(3, 2, 3, action_bounds=((-np.inf,) * 2, (np.inf,) * 2))
first, other, again = (family.sample_tasks(1, np.random.default_rng(s))[0] for s in (1, 2, 1))
assert first.name == "PointEnv"
assert first.value["goal"][0] == again.value["goal"][0] != other.value["goal"][0]

task = {"goal": np.array([0.3, 0.0])}
episodes = play(family, task, [[[5, 0]] * 3, [[-0.05, 0]] * 3])
assert_allclose(episodes.observations[0, :3], [[0, 0, 0.3], [0.1, 0, 0.2], [0.2, 0, 0.1]], 1e-6)
assert_allclose(episodes.rewards, [[-0.2, -0.1, 0], [-0.35, -0.4, -0.45]], 1e-6)
assert episodes.terminated.tolist() == [[False, True, True], [False, False, False]]
assert episodes.truncated.tolist() == [[False, False, False], [False, False, True]]
assert episodes.successes.any(axis=1).tolist() == [True, False]

# garage's wrapper maps ±1 onto the action bounds, ±0.1.
wrapped = as_family(normalize(PointEnv(max_episode_length=3)))
assert_allclose(play(wrapped, task, [[[0.5, -1]]]).observations[0, 1, :2], [0.05, -0.1], 1e-6)

env = SetTaskUpdate(PointEnv, first.value, lambda env, task: normalize(env))(None)
assert SetTaskUpdate(PointEnv, task)(env) is env
assert env.reset()[1]["goal"].tolist() == [0.3, 0]


class Keyed(PointEnv):
    action_space = akro.Discrete(4)
    observation_space = akro.Dict(cell=akro.Discrete(3), place=akro.Box(-1, 1, (2,)))


adapter = GarageAdapter(Keyed())
assert type(adapter.action_space).__module__.startswith("gymnasium") and adapter.action_space.n == 4
assert adapter.observation_space.contains({"cell": 2, "place": np.ones(2, np.float32)})

keyed = Keyed()
adapter, keyed.action_space = GarageAdapter(keyed), akro.Discrete(5)
adapter.reset()
assert adapter.action_space.n == 5

Keyed.action_space = akro.Tuple([akro.Discrete(2)])
with pytest.raises(UsageError, match="Keyed.action_space is Tuple"):
    as_family(Keyed)
"""


@pytest.mark.skipif(find_spec("garage") is None, reason="garage 2021.3.0 is not installed")
@pytest.mark.slow
def test_real_garage_environments_work_unchanged():
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", REAL_GARAGE], cwd=root, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
