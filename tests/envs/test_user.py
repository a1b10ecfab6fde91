import pickle
import random
import threading
from collections import Counter

import cloudpickle
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from numpy.testing import assert_array_equal

from metarl.envs.adapters.task_update import SetTaskUpdate
from metarl.envs.adapters.user import GymnasiumFamily, as_family
from metarl.envs.points import Navigation
from metarl.errors import UsageError
from metarl.spec import EnvSpec
from tests.envs.playback import play
from tests.envs.sample_envs import Line, line_with

rng = np.random.default_rng
STAND_STILL = np.zeros((3, 2, 1))
DRAWS = {
    "np_random": lambda env: env.np_random.random(),
    "numpy": lambda env: np.random.rand(),
    "random": lambda env: random.random(),
    "torch": lambda env: torch.rand(()).item(),
    "space": lambda env: env.observation_space.sample()[0],
}
every_source_of_randomness = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


def test_set_task_update_builds_then_reuses_through_wrappers():
    env = SetTaskUpdate(Line, 1, lambda env, task: wrappers.TimeLimit(env, task + 4))(None)
    assert (env.unwrapped.goal, env.get_wrapper_attr("_max_episode_steps")) == (1, 5)
    assert SetTaskUpdate(Line, 2)(env) is env
    assert env.unwrapped.goal == 2


def test_set_task_update_closes_an_environment_of_another_type():
    closed = []
    old = line_with(close=lambda self: closed.append(self))()
    other_type = line_with()
    new = SetTaskUpdate(other_type, 2)(old)
    assert (type(new), new.goal, closed) == (other_type, 2, [old])


@pytest.mark.parametrize("env", [Line, lambda: Line(), Line(), wrappers.TimeLimit(Line(), 9)])
def test_clipping_termination_truncation_and_success(env):
    family = as_family(env)
    assert family.spec == EnvSpec(1, 1, 6, action_bounds=((-2,), (2,)))
    episodes = play(family, 3, np.array([[9, 1, 1], [-2, -1, 2], [0, 0, 1]])[..., None])
    assert episodes.observations[..., 0].tolist() == [[0, 2, 3, 3], [0, -2, -3, -3], [0, 0, 0, 1]]
    assert episodes.rewards.tolist() == [[-1, 0, 0], [-5, -6, 0], [-3, -3, -2]]
    assert episodes.terminated[:, 1].tolist() == [True, False, False]
    assert episodes.truncated[:, 1].tolist() == [False, True, False]
    assert np.argwhere(episodes.successes).tolist() == [[0, 1]]


def test_an_instance_keeps_its_wrappers_and_is_not_touched():
    env = wrappers.TransformReward(Line(), lambda reward: 10 * reward)
    assert (play(as_family(env), 3, STAND_STILL).rewards == -30).all()
    assert not hasattr(env.unwrapped, "goal")


def test_discrete_actions_and_nested_observations():
    parts = {"a": spaces.Box(-9, 9, (1, 2)), "b": spaces.Dict(c=spaces.Discrete(3, start=-1))}
    family = as_family(
        line_with(
            action_space=spaces.Discrete(3, start=-1),
            observation_space=spaces.Dict(parts),
            observe=lambda self: {"b": {"c": int(self.position)}, "a": [[self.position, 7]]},
        )
    )
    assert family.spec == EnvSpec(5, 3, 6, discrete=True)
    observations = play(family, 3, [[0], [2]]).observations[:, 1]
    assert observations.tolist() == [[-1, 7, 1, 0, 0], [1, 7, 0, 0, 1]]


def test_success_is_optional():
    env = line_with(step=lambda self, action: (self.observe(), 0.0, False, False, {}))
    assert play(as_family(env), 1, STAND_STILL).successes is None


def test_the_horizon_is_the_argument_then_the_attribute_then_a_time_limit():
    endless = line_with(max_episode_length=None)
    assert as_family(Line, max_episode_length=2).spec.max_episode_length == 2
    assert as_family(wrappers.TimeLimit(Line(), 9)).spec.max_episode_length == 6
    assert as_family(wrappers.TimeLimit(endless(), 9)).spec.max_episode_length == 9
    made = gymnasium.make(gymnasium.envs.registration.EnvSpec("L-v0", endless, max_episode_steps=8))
    assert as_family(made).spec.max_episode_length == 8


def test_a_family_passes_through_and_names_say_whether_they_rebuild():
    navigation = Navigation()
    assert as_family(navigation) is navigation
    from_class, from_instance = as_family(Line), as_family(Line())
    assert from_class.name == from_instance.name == "tests.envs.sample_envs:Line"
    assert from_class.rebuilt_by_name and not from_instance.rebuilt_by_name
    assert not as_family(lambda: Line()).rebuilt_by_name


@every_source_of_randomness
def test_tasks_are_a_function_of_the_generator(draw):
    family = as_family(line_with(sample_tasks=lambda self, n: [draw(self) for _ in range(n)]))
    first, other, again = ([t.value for t in family.sample_tasks(4, rng(s))] for s in (1, 2, 1))
    assert first == again != other


@every_source_of_randomness
def test_what_set_task_draws_is_fixed_for_the_task(draw):
    family = as_family(line_with(set_task=lambda self, task: setattr(self, "goal", 9 + draw(self))))
    task, other = family.sample_tasks(2, rng(0))
    rewards = {*play(family, task, STAND_STILL).rewards.flat}
    rewards |= {*play(family, task, STAND_STILL, seed=5).rewards.flat}
    assert len(rewards) == 1
    assert play(family, other, STAND_STILL).rewards[0, 0] not in rewards


@every_source_of_randomness
def test_episodes_differ_from_each_other_but_not_between_workers(draw):
    def construct(self):
        Line.__init__(self)
        draw(self)

    def reset_ignoring_the_seed(self, *, seed=None, options=None):
        self.position = draw(self)
        return self.observe(), {}

    family = as_family(line_with(__init__=construct, reset=reset_ignoring_the_seed))
    play(family, 7, STAND_STILL, seed=3)
    used = play(family, 9, STAND_STILL).observations
    fresh = play(pickle.loads(cloudpickle.dumps(family)), 9, STAND_STILL).observations
    assert_array_equal(used, fresh)
    assert len(set(used[:, 0, 0])) == 3


def draws_everywhere():
    """What each source gives in `set_task`, `reset` and `step`, over two episodes of one task."""
    seen = []

    def drawing(method):
        def draw_first(self, *args, **kwargs):
            seen.extend(draw(self) for draw in DRAWS.values())
            seen.extend([self.action_space.sample()[0], self.own.random()])
            seen.append(pickle.loads(pickle.dumps(self.np_random)).spawn(1)[0].random())
            return getattr(Line, method)(self, *args, **kwargs)

        return draw_first

    def construct(self):
        Line.__init__(self)
        self.own = random.Random()

    methods = {method: drawing(method) for method in ("set_task", "reset", "step")}
    family = as_family(line_with(__init__=construct, **methods))
    seen.clear()
    play(family, family.sample_tasks(1, rng(0))[0], STAND_STILL[:2])
    return np.reshape(seen, (-1, len(DRAWS) + 3))


def test_every_draw_is_the_one_that_stored_runs_trained_with():
    released = [19.5234, 19.244, 14.0711, 14.3903, 20.5655, 10.6665, 19.4311, 21.6459]
    np.testing.assert_allclose(np.arange(1, 9) @ draws_everywhere(), released, atol=1e-4)


def test_an_environment_cannot_write_into_the_task():
    env = line_with(
        sample_tasks=lambda self, n: [[2.0] for _ in range(n)],
        set_task=lambda self, task: setattr(self, "goal", task.pop()),
    )
    assert (play(as_family(env), [5.0], STAND_STILL).rewards == -5).all()


def test_environments_are_reused_and_left_behind_by_pickling():
    class Locked(Line):
        built = 0

        def __init__(self):
            super().__init__()
            self.lock = threading.Lock()
            Locked.built += 1

    family = GymnasiumFamily(Locked)
    play(family, 1, STAND_STILL)
    built = Locked.built
    assert (play(family, 2, STAND_STILL).rewards == -2).all()
    assert Locked.built == built
    assert (play(pickle.loads(cloudpickle.dumps(family)), 3, STAND_STILL).rewards == -3).all()


def family_of_tasks(sample_tasks):
    return as_family(
        line_with(sample_tasks=sample_tasks, set_task=lambda self, task: Line.set_task(self, 1))
    )


def test_task_names():
    values = ["left", {"name": "a"}, {"task_name": "b"}, {"goal": 1}, 2.0]
    names = [as_family(Line).as_task(value).name for value in values]
    assert names == ["left", "a", "b", "Line", "Line"]


@pytest.mark.parametrize(
    ("sample_tasks", "counts"),
    [
        (lambda self, n: np.random.choice(["a", "b"], n, p=[0.995, 0.005]), {"a": 2, "b": 2}),
        (lambda self, n: ["abc"[index % 3] for index in range(n)], {"a": 2, "b": 2, "c": 2}),
        (Line.sample_tasks, {"Variant": 2}),
    ],
)
def test_evaluation_gives_equally_many_tasks_of_each_class(sample_tasks, counts):
    tasks = family_of_tasks(sample_tasks).evaluation_tasks("test", 2, rng(0))
    assert Counter(task.name for task in tasks) == counts


def test_names_that_never_repeat_are_not_classes():
    family = family_of_tasks(lambda self, n: [f"goal-{x}" for x in np.random.rand(n)])
    assert len(family.evaluation_tasks("test", 3, rng(0))) == 3


class Drawn(Line):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((2, 2, 3), self.goal, np.uint8) if self.render_mode == "rgb_array" else None


@pytest.mark.parametrize("env", [Drawn, wrappers.TimeLimit(Drawn(), 5)])
def test_rendering_shows_the_current_task(env):
    family = as_family(env)
    for goal in (7, 8):
        batch = family.start(family.as_task(goal), 2, rng(0), render=True)
        batch.reset()
        assert batch.render().tolist() == [[[goal] * 3] * 2] * 2


def test_an_environment_without_pictures_says_so():
    family = as_family(Line)
    with pytest.raises(UsageError, match="cannot be rendered"):
        family.start(family.as_task(1), 1, rng(0), render=True).render()


def holding_a_lock():
    env = Line()
    env.lock = threading.Lock()
    return env


def always_the_same(env):
    return lambda: env


MISFITS = {
    "Variant has no set_task": line_with(set_task=None),
    "Variant has no sample_tasks": line_with(sample_tasks=None),
    "CartPoleEnv has no sample_tasks": gymnasium.make("CartPole-v1"),
    "action_space is Text": line_with(action_space=spaces.Text(3)),
    "action_space is Box.*int64": line_with(action_space=spaces.Box(0, 3, (1,), np.int64)),
    "action_space is missing": line_with(action_space=None),
    r"observation_space\['a'\] is Text": line_with(observation_space=spaces.Dict(a=spaces.Text(3))),
    "old gym's 4 values": line_with(step=lambda self, action: (self.observe(), 0, False, {})),
    "reset takes no seed": line_with(reset=lambda self: np.zeros(1)),
    "bare observation": line_with(reset=lambda self, seed=None: np.zeros(2)),
    r"observation of shape \(4,\)": line_with(observe=lambda self: np.zeros(4)),
    "one number": line_with(step=lambda self, action: (self.observe(), action, False, False, {})),
    r"sample_tasks\(3\) returned 2": line_with(sample_tasks=lambda self, n: [1, 2]),
    "list of tasks, not NoneType": line_with(sample_tasks=lambda self, n: None),
    "without arguments.*'size'": line_with(__init__=lambda self, size: None),
    "Line instance cannot be pickled": holding_a_lock(),
    "task of Variant cannot be pickled": line_with(
        sample_tasks=lambda s, n: [holding_a_lock()] * n
    ),
    "the same Line each time": always_the_same(Line()),
    "--max-episode-length": line_with(max_episode_length=np.inf),
    "positive integer, not 2.5": line_with(max_episode_length=2.5),
}


@pytest.mark.parametrize("message", MISFITS)
def test_a_misfit_is_refused_by_name_when_the_family_is_built(message):
    with pytest.raises(UsageError, match=message):
        as_family(MISFITS[message])


@pytest.mark.parametrize("error", [TypeError, AttributeError])
@pytest.mark.parametrize("method", ["__init__", "sample_tasks", "set_task", "reset", "step"])
def test_the_users_own_exception_keeps_its_traceback(method, error):
    def users_code(*args, **kwargs):
        raise error("mine")

    with pytest.raises(error, match="mine") as raised:
        as_family(line_with(**{method: users_code}))
    assert raised.traceback[-1].name == "users_code"
