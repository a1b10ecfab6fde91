"""What `metarl check` and the look before a run find, and what they must leave alone."""

import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.registration import EnvSpec

from metarl import RunError, UsageError, as_family, make_family
from metarl.envs.adapters.named import own_family
from metarl.envs.checking import check_before_training, check_environment
from tests.envs.playback import play
from tests.envs.sample_envs import Line, line_with
from tests.experiment.tiny_runs import refusal

STAND_STILL = np.zeros((2, 2, 1))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def register(monkeypatch):
    def add(env_id, entry_point, **options):
        monkeypatch.setitem(gymnasium.registry, env_id, EnvSpec(env_id, entry_point, **options))

    return add


def setting(**attributes):
    """A `set_task` that gives each attribute its function of the task."""
    return lambda self, task: vars(self).update({k: f(task) for k, f in attributes.items()})


def redrawing(self, *, seed=None, options=None):
    first = Line.reset(self, seed=seed)
    self.goal = self.np_random.uniform(1, 3)
    return first


def paying(reward):
    def step(self, action):
        self.position += float(action[0])
        return self.observe(), reward(self), False, False, {}

    return step


IGNORED = {
    "redrawn": line_with(reset=redrawing),
    "redrawn in a wrapper": lambda: wrappers.TimeLimit(line_with(reset=redrawing)(), 9),
    "redrawn but noted": line_with(reset=redrawing, set_task=setting(goal=float, task=float)),
    "misspelt": line_with(goal=2, set_task=setting(gaol=float)),
    "dropped": line_with(set_task=lambda self, task: None, step=paying(lambda self: 1)),
}


@pytest.mark.parametrize("env", IGNORED.values(), ids=IGNORED)
def test_a_set_task_without_effect_fails_the_check_and_is_warned_of(env, named, capsys):
    (fault,) = check_environment(named(env), {})
    assert "set_task has no effect" in fault
    check_before_training(as_family(env), has_tests=True)
    assert "set_task has no effect" in capsys.readouterr().err


def holding_the_goal_with_a_lock(self, task):
    self.simulator = (threading.Lock(), task + 99)


HIDDEN = {
    "sparse": line_with(step=paying(lambda self: float(self.position > 99 + self.goal))),
    "sparse with a cost": line_with(
        goal=0, step=paying(lambda self: (self.position == self.goal) - self.position**2)
    ),
    "behind a door": line_with(step=paying(lambda self: self.goal if self.position > 99 else -1)),
    "rare": line_with(set_task=setting(task=float, goal=lambda task: 1 + (task > 2.96))),
    "unpicklable": line_with(set_task=holding_the_goal_with_a_lock, step=paying(lambda self: 0)),
}


@pytest.mark.parametrize("env", HIDDEN.values(), ids=HIDDEN)
def test_tasks_whose_difference_random_actions_miss_are_no_fault(env, named, capsys):
    check_before_training(as_family(env), has_tests=True)
    assert not capsys.readouterr().err
    assert check_environment(named(env), {}) == []


def test_the_check_voices_a_doubt_that_it_cannot_settle(named, capsys):
    check_environment(named(HIDDEN["sparse"]), {})
    assert "gave the same episodes" in capsys.readouterr().err


def rebuilding(self, *, seed=None, options=None):
    self.action_space = spaces.Box(-2, 2, (1,))
    return Line.reset(self, seed=seed)


SOUND = {
    "plain": Line,
    "rebuilt space": line_with(reset=rebuilding),
    "observation bounds": line_with(
        set_task=setting(goal=float, observation_space=lambda t: spaces.Box(-99, 99 + t, (1,)))
    ),
    "space from the task": line_with(
        action_space=spaces.Discrete(1),
        set_task=setting(goal=float, action_space=lambda task: spaces.Box(-2, 2, (1,))),
    ),
}


@pytest.mark.parametrize("env", SOUND.values(), ids=SOUND)
def test_a_sound_environment_passes_in_silence(env, named, capsys):
    check_before_training(as_family(env), has_tests=True)
    assert check_environment(named(env), {}) == [] and not capsys.readouterr().err


def widening(self):
    self.action_space.high[:] = 3


CHANGES = {
    "action_space": lambda self: setattr(self, "action_space", spaces.Discrete(3)),
    "action_space changed from Box.* to Box": widening,
    "observation_space": lambda self: setattr(self, "observation_space", spaces.Box(0, 1, (2,))),
    "observation_space .* to Text": lambda self: setattr(self, "observation_space", spaces.Text(1)),
}


def changing(change, odd_split):
    """The task 9 changes a space, and only `odd_split` draws it."""

    def sample_tasks(self, count, split="train"):
        return [9] * count if split == odd_split else Line.sample_tasks(self, count)

    def set_task(self, task):
        Line.__init__(self)
        self.goal = task
        if task == 9:
            change(self)

    return line_with(sample_tasks=sample_tasks, set_task=set_task)


@pytest.mark.parametrize("cause", CHANGES)
def test_a_space_that_a_later_task_changes_is_refused_by_name(cause):
    family = as_family(changing(CHANGES[cause], odd_split=None))
    play(family, 1, STAND_STILL)
    with pytest.raises(RunError, match=f"^Variant in task 9: {cause}"):
        play(family, 9, STAND_STILL)


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_a_space_that_differs_in_any_split_is_refused_before_training(split, named, capsys):
    name = named(changing(widening, split))
    assert "action_space changed" in refusal(capsys, "train", name, "--out", "run")
    assert not Path("run").exists()
    (fault,) = check_environment(name, {})
    assert "action_space changed" in fault


@pytest.mark.parametrize("key", ["success", "is_success"])
def test_either_key_counts_as_success(key):
    def step(self, action):
        self.position += 1
        return self.observe(), 0.0, False, False, {key: np.float32(self.position == 2)}

    successes = play(as_family(line_with(step=step)), 1, STAND_STILL).successes
    assert successes.tolist() == [[False, True]] * 2


class Several(gymnasium.vector.SyncVectorEnv):
    def __init__(self):
        super().__init__([Line] * 2)


@pytest.mark.parametrize("env", [Several, Several(), lambda: Several()])
def test_a_vector_environment_is_refused_in_one_line(env, named, capsys):
    assert "is a vector environment" in refusal(capsys, "train", named(env))


@pytest.mark.parametrize("entries", [(Several, None), (None, Several)])
def test_so_is_the_id_of_one(entries, register, capsys):
    register("Several-v0", entries[0], vector_entry_point=entries[1])
    assert "a vector environment" in refusal(capsys, "train", "Several-v0")


class Drawn(Line):
    def render(self):
        return np.full((2, 2, 3), self.goal, np.uint8) if self.render_mode == "rgb_array" else None


@pytest.mark.parametrize("entry_point", [Drawn, lambda **options: Drawn(**options)])
def test_an_id_whose_constructor_takes_no_render_mode_renders(entry_point, register):
    register("Drawn-v0", entry_point)
    family = make_family("Drawn-v0")
    batch = family.start(family.as_task(7), 1, np.random.default_rng(0), render=True)
    batch.reset()
    assert (batch.render() == 7).all()


def test_an_argument_that_an_id_does_not_take_is_refused_in_one_line(register, capsys):
    register("Walk-v0", Line)
    assert "'size'" in refusal(capsys, "train", "Walk-v0", "--env-args", "size=3")


@pytest.mark.parametrize("module", ["", f"{__name__}:"])
@pytest.mark.parametrize("name", ["Walk", "own/Walk", "Long-Walk"])
def test_an_id_without_a_version_is_the_highest(module, name, register):
    for version in (2, 10, 3):
        register(f"{name}-v{version}", line_with(max_episode_length=version))
    assert own_family(module + name, {}, None).spec.max_episode_length == 10
    assert own_family(f"{module}{name}-v3", {}, None).spec.max_episode_length == 3


def test_a_modules_member_comes_before_an_id(register):
    register("Line-v0", line_with(max_episode_length=2))
    assert make_family(f"{__name__}:Line").spec.max_episode_length == 6


PACKAGE = """
import functools
import pathlib

import gymnasium

from tests.envs import sample_envs
from tests.envs.sample_envs import Line

def make():
    return Line()

def through_a_module():
    return sample_envs.Line()

def annotated() -> gymnasium.Env:
    return make()

def script():
    Line()
    pathlib.Path("called").touch()
    return 0

def touch():
    return pathlib.Path("called").touch()

class Toucher:
    def __init__(self):
        touch()

    def step(self):
        pass

bound = functools.partial(pathlib.Path("called").touch)
"""


@pytest.fixture
def package(monkeypatch):
    def write(folder):
        Path(folder).mkdir()
        Path(folder, "vetted.py").write_text(PACKAGE)
        monkeypatch.syspath_prepend(Path(folder).resolve())

    yield write
    sys.modules.pop("vetted", None)


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        *(("own", f"vetted:{member}") for member in ("script", "Toucher", "bound")),
        *(("site-packages", f"vetted:{member}") for member in ("script", "touch")),
        *(("own", name) for name in ("os:getcwd", "uuid:uuid4", "random:getstate", "io:StringIO")),
        ("own", "metarl.seeding:get_seed"),
    ],
)
def test_what_is_no_environment_is_not_called(folder, name, package):
    package(folder)
    with pytest.raises(UsageError, match="was not called"):
        make_family(name)
    assert not Path("called").exists()


@pytest.mark.parametrize("folder", ["own", "site-packages"])
@pytest.mark.parametrize("member", ["make", "through_a_module", "annotated"])
def test_a_factory_works_installed_or_not(folder, member, package):
    package(folder)
    assert make_family(f"vetted:{member}").spec.max_episode_length == 6


class Builder:
    def __call__(self):
        return Line()

    @classmethod
    def build(cls):
        return Line()


@pytest.mark.parametrize(
    "env",
    [Line(), partial(Line), Builder(), Builder.build, partial(gymnasium.make, "Walk-v0")],
)
def test_so_does_every_other_way_to_give_an_environment(env, named, register):
    register("Walk-v0", Line, disable_env_checker=True)
    assert make_family(named(env)).spec.max_episode_length == 6
