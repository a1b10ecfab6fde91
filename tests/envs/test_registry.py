import pickle
import sys

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from metarl.envs.registry import BENCHMARKS, make_family
from metarl.errors import UsageError
from tests.envs.playback import play

USER_MODULE = """
from metarl.envs.points import Navigation
from tests.envs.sample_envs import Line

class Subclass(Navigation):
    pass

def environment():
    return Line()

def family():
    return Navigation()
"""


@pytest.mark.parametrize("name", [name for name in BENCHMARKS if not name.startswith("ml")])
def test_episodes_depend_on_task_seed_and_actions_alone(name):
    family = make_family(name, max_episode_length=4)
    spec, rng = family.spec, np.random.default_rng(0)
    assert (family.name, spec.max_episode_length) == (name, 4)
    task, other_task = family.sample_tasks(2, rng)
    if spec.discrete:
        actions = rng.integers(spec.action_size, size=(3, 4))
    else:
        actions = rng.normal(size=(3, 4, spec.action_size))
    play(family, other_task, actions[::-1], seed=9)
    used = play(family, task, actions)
    fresh = play(pickle.loads(cloudpickle.dumps(family)), task, actions)
    assert used.observations.shape == (3, 5, spec.observation_size)
    assert_array_equal(used.observations, fresh.observations)
    assert_array_equal(used.rewards, fresh.rewards)


@pytest.mark.parametrize("name", ["ml10", "ml1-reach"])
def test_metaworld_names_reach_metaworld(name):
    family = make_family(name, engine="stock", max_episode_length=7)
    assert (family.name, family.spec.max_episode_length) == (name, 7)


@pytest.mark.parametrize("member", ["Line", "Subclass", "environment", "family"])
def test_a_module_in_the_current_folder_gives_a_family(member, tmp_path, monkeypatch):
    (tmp_path / f"own_{member}.py").write_text(USER_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    family = make_family(f"own_{member}:{member}", max_episode_length=3)
    assert (family.name, family.spec.max_episode_length) == (f"own_{member}:{member}", 3)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("navigaton", {}, "did you mean 'navigation'.*cheetah-dir.*ml45.*module:Class"),
        ("ml1-raech", {}, "did you mean '(ml1-)?reach'"),
        ("ml10", {"engine": "fast"}, "unknown --engine 'fast'"),
        ("corners", {"engine": "stock"}, "only to Meta-World"),
        ("bandit", {"max_episode_length": 0}, "at least 1"),
        ("math:pi", {}, "math:pi is neither an environment"),
    ],
)
def test_bad_choices_are_refused_in_one_line(name, options, message):
    with pytest.raises(UsageError, match=message) as refusal:
        make_family(name, **options)
    assert "\n" not in str(refusal.value)
