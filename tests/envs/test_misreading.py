"""What an environment returns is read as it is, or refused in one line. Nothing is misread."""

import inspect
import multiprocessing
import random
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv
from hypothesis import given
from hypothesis import strategies as st

import metarl as library
from metarl import CategoricalMLPPolicy, RunError, UsageError, as_family, make_family
from metarl.envs.adapters.spaces import flatten
from metarl.envs.repeatability import unrepeatable
from metarl.sampling.rollout import rollout
from tests.envs.playback import play
from tests.envs.sample_envs import Line, line_with
from tests.experiment.outcomes import outcome, read_rows
from tests.experiment.tiny_runs import ROOT, metarl, refusal, train, train_arguments, without_curves

STAND_STILL = np.zeros((4, 2, 1))
NESTED = spaces.Dict(
    b=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
    a=spaces.Box(-1, 1, (2, 2)),
    c=spaces.MultiDiscrete([2, 4], start=[5, -2]),
)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


def with_table(draw):
    def construct(self):
        Line.__init__(self)
        self.table = draw(self)

    return line_with(
        __init__=construct,
        sample_tasks=lambda self, n: self.np_random.integers(50, size=n),
        set_task=lambda self, row: setattr(self, "goal", 3 + self.table[row]),
    )


def returning_late(**changes):
    """Only the second step is at fault, so no rehearsal sees it."""

    def step(self, action):
        self.position += 1
        values = {"observation": self.observation_space.sample(), "reward": 0.0}
        values |= {"terminated": False, "truncated": False, "info": {}}
        return tuple((values | (changes if self.position > 1 else {})).values())

    space = changes.pop("space", spaces.Box(-9, 9, (2,)))
    return line_with(step=step, observe=lambda self: space.sample(), observation_space=space)


def test_a_table_drawn_in_the_constructor_is_the_same_in_every_copy():
    env = with_table(lambda self: self.np_random.uniform(size=50))
    rewards = [play(as_family(env), 7, STAND_STILL).rewards for _ in range(2)]
    assert len(np.unique(rewards)) == 1 and not list(unrepeatable(as_family(env)))


def test_a_table_that_no_seed_reaches_gets_a_warning_and_fails_the_check(named, capsys):
    name = named(with_table(lambda self: np.random.default_rng().uniform(size=50)))
    train("run", benchmark=name)
    assert "two copies of" in capsys.readouterr().err
    assert metarl("check", name) == 2 and "two copies of" in capsys.readouterr().out


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_in_an_attribute_is_seeded_too(make):
    def construct(self):
        Line.__init__(self)
        self.own = make(0)

    draw = lambda self, n: [self.own.random() for _ in range(n)]  # noqa: E731
    family = as_family(line_with(__init__=construct, sample_tasks=draw))
    first, other, again = (family.sample_tasks(1, np.random.default_rng(s)) for s in (1, 2, 1))
    assert first[0].value == again[0].value != other[0].value


def test_tasks_that_no_seed_changes_are_not_called_held_out(named, capsys):
    name = named(line_with(sample_tasks=lambda self, n: np.random.RandomState(0).rand(n)))
    arguments = ["train", name, "--out", "run"]
    assert "test tasks are the training tasks" in refusal(capsys, *arguments)
    train("run", benchmark=name)
    short_list = named(line_with(sample_tasks=lambda self, n: np.resize([1, 2], n)))
    train("short", "--evaluate-every", 1, benchmark=short_list)
    assert "test tasks are the training tasks" in capsys.readouterr().err


@given(st.integers(0, 2**31))
def test_flattening_agrees_with_gymnasiums(seed):
    NESTED.seed(seed)
    value = NESTED.sample()
    np.testing.assert_array_equal(flatten(NESTED, value), spaces.flatten(NESTED, value))


def test_floats_under_an_integer_box_keep_their_value():
    env = returning_late(observation=np.array([0.75]), space=spaces.Box(0, 9, (1,), np.int64))
    assert play(as_family(env), 1, STAND_STILL).observations[0, -1] == 0.75


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"observation": np.ones(1)}, r"shape \(1,\), \[1.0\], that does not fit Box\(-9"),
        ({"observation": None}, "None, that does not fit Box"),
        ({"observation": -1, "space": spaces.Discrete(3)}, r"-1, that does not fit Discrete\(3"),
        ({"observation": 3, "space": spaces.Discrete(3)}, "3, that does not fit Discrete"),
        ({"observation": 0.5, "space": spaces.Discrete(3)}, "0.5, that does not fit Discrete"),
        ({"observation": {"a": 1}, "space": NESTED}, "{'a': 1}, that does not fit Dict"),
        ({"reward": "1"}, "the reward '1'"),
        ({"reward": np.ones(2)}, r"the reward \[1.0, 1.0\]"),
        ({"terminated": "False"}, "terminated 'False'"),
        ({"info": {"success": np.nan}}, r'info\["success"\] nan'),
        ({"info": {"success": "False"}}, r"""info\["success"\] 'False'"""),
        ({"info": {"success": 0.3}}, r'info\["success"\] 0.3'),
    ],
)
def test_a_value_that_does_not_fit_is_named_with_its_class_and_task(fault, cause):
    with pytest.raises(RunError, match=f"^Variant in task 1.5: step returned .*{cause}.*$"):
        play(as_family(returning_late(**fault)), 1.5, STAND_STILL)


def test_a_batch_of_the_wrong_shape_is_named():
    family = make_family("navigation")
    policy = library.GaussianMLPPolicy(family.spec)
    start = family.start
    family.start = lambda task, episodes, rng: start(task, 1, rng)
    with pytest.raises(RunError, match=r"observations of shape \(1, 2\) in task 'navigation'"):
        rollout(family, family.as_task((0, 0)), (0,), policy=policy, episodes=3)


def test_a_later_task_that_cannot_be_pickled_gets_one_line(named, capsys):
    draw = lambda self, n: [threading.Lock() if n == 5 else 1.0] * n  # noqa: E731
    name = named(line_with(sample_tasks=draw))
    assert metarl(*train_arguments("run", "--meta-batch-size", 5, benchmark=name)) == 2
    assert "a task of Variant cannot be pickled" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("method", ["__init__", "sample_tasks", "set_task", "reset", "step"])
@pytest.mark.parametrize("after", [0, 8])
def test_sys_exit_is_a_fault(method, after, named, capsys):
    calls = []

    def leave(self, *args, **kwargs):
        calls.append(1)
        if len(calls) > after:
            sys.exit(0)
        return getattr(Line, method)(self, *args, **kwargs)

    name = named(line_with(**{method: leave}))
    flags = ["--iterations", 9, "--episodes-per-task", 9]
    assert metarl(*train_arguments("run", *flags, benchmark=name)) == 1
    assert "called sys.exit(0) in" in capsys.readouterr().err.splitlines()[-1]


def test_testing_changes_no_weight_through_a_stateful_wrapper(named, capsys):
    name = named(lambda: wrappers.NormalizeObservation(Line()))
    tested = train(Path("tested"), "--evaluate-every", 1, benchmark=name)
    assert outcome(tested)["state"] == outcome(train(Path("plain"), benchmark=name))["state"]
    assert metarl("check", name) == 2 and "keeps state" in capsys.readouterr().out


def test_a_wrappers_own_space_is_seeded():
    class Noisy(gymnasium.ObservationWrapper):
        def __init__(self):
            super().__init__(Line())
            self.observation_space = spaces.Box(0, 1, (1,))

        def observation(self, observation):
            return self.observation_space.sample()

    family = as_family(Noisy)
    first, other, again = (play(family, 1, STAND_STILL, seed).observations for seed in (1, 2, 1))
    assert (first == again).all() and len(np.unique([first, other])) == 2 * first.size


class Helped(Line):
    """It starts a process of its own, and leaves a file for as long as it is open."""

    def __init__(self, helper=False):
        super().__init__()
        self.mark = Path(f"open-{multiprocessing.current_process().pid}-{id(self)}")
        self.mark.touch()
        if helper:
            process = multiprocessing.get_context("fork").Process(target=int)
            process.start()
            process.join()

    def close(self):
        self.mark.unlink(missing_ok=True)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_every_environment_is_closed_and_may_start_a_process(workers, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    flags = ["--workers", workers, "--evaluate-every", 1, "--env-args", f"helper={workers > 1}"]
    train("run", *flags, benchmark=f"{__name__}:Helped")
    assert not list(Path().glob("open-*"))


def test_a_horizon_beyond_a_time_limit_is_not_recorded(capsys):
    assert (
        as_family(wrappers.TimeLimit(Line(), 3), max_episode_length=9).spec.max_episode_length == 3
    )
    assert "time limit of 3" in capsys.readouterr().err


# Gymnasium 1.1's Discrete has no dtype.
INT32 = {"dtype": np.int32} if "dtype" in inspect.signature(spaces.Discrete).parameters else {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([[2, 4]], start=[[1, -1]], dtype=np.int16),
        spaces.MultiBinary(3),
        spaces.Discrete(3, start=2, **INT32),
    ],
    ids=lambda space: type(space).__name__,
)
def test_any_discrete_actions_are_members_of_their_space_and_adapt(space, named):
    def step(self, action):
        assert space.contains(action) and action.dtype == space.dtype
        return self.observe(), float(np.sum(action)), True, False, {}

    name = named(line_with(action_space=space, step=step))
    flags = ["--episodes-per-task", 60, "--inner-lr", 3]
    row = read_rows(train(Path("run"), *flags, benchmark=name))[0]
    assert (
        float(row["Average/AverageReturn"])
        > float(row["PreAdaptation/Average/AverageReturn"]) + 0.5
    )


def test_several_choices_are_independent_categoricals():
    spec = library.EnvSpec(2, 6, 1, discrete=True, action_parts=(2, 4))
    observations = 30 * torch.randn(200, 2)
    policies = [CategoricalMLPPolicy(spec, hidden_sizes=()) for _ in range(2)]
    p, q = (policy(observations) for policy in policies)
    ps, qs = (
        [
            torch.distributions.Categorical(logits=x)
            for x in policy.head(observations).split((2, 4), 1)
        ]
        for policy in policies
    )
    actions = p.sample(np.random.default_rng(0))
    assert actions.max(0).values.tolist() == [1, 3]
    expected = sum(part.log_prob(action) for part, action in zip(ps, actions.T, strict=True))
    torch.testing.assert_close(p.log_prob(actions), expected)
    torch.testing.assert_close(p.entropy(), sum(part.entropy() for part in ps))
    torch.testing.assert_close(p.kl(q), sum(map(torch.distributions.kl_divergence, ps, qs)))


def test_a_dict_may_have_an_empty_part_and_a_policy_acts_on_it():
    space = spaces.Dict(z=spaces.Box(-9, 9, (1,)), hints=spaces.Dict(), a=spaces.Discrete(2))
    observe = lambda self: {"a": 1, "hints": {}, "z": np.float32([0.5])}  # noqa: E731
    family = as_family(line_with(observation_space=space, observe=observe))
    policy, flat = library.GaussianMLPPolicy(family.spec), play(family, 1, STAND_STILL).observations
    assert sorted(flat[0, 0]) == [0, 0.5, 1]
    np.testing.assert_array_equal(policy.act(observe(None)), policy.act(flat[0, 0]))


def test_an_instance_of_a_mujoco_subclass_keeps_all_that_was_set():
    class Pendulum(InvertedPendulumEnv):
        max_episode_length = 3

        def __init__(self, bonus):
            super().__init__()
            self.bonus = bonus

        def sample_tasks(self, count):
            return [0] * count

        def reset_task(self, task):  # the field's other spelling
            self.task = task

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.bonus + self.task + self.model.opt.gravity[2], *rest

    env = Pendulum(bonus=100)
    env.model.opt.gravity[2] = -1
    assert (play(as_family(env), 20, STAND_STILL).rewards == 119).all()


def test_check_lists_every_misfit_at_once(named, capsys):
    env = line_with(
        max_episode_length=None,
        observation_space=spaces.Text(3),
        reset=lambda self: np.zeros(1),
        step=lambda self, action: (np.zeros(1), 0, False, {}),
    )
    assert metarl("check", named(env)) == 2
    lines = capsys.readouterr().out.splitlines()
    causes = ["takes no seed", "is Text", "no horizon", "bare observation", "old gym's 4 values"]
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))
    assert "and 4 more" in refusal(capsys, "train", named(env))
    assert metarl("check", named(Line)) == 0


@pytest.mark.slow
def test_an_old_gym_file_fits_through_shimmy():
    (block,) = [
        block
        for block in (ROOT / "docs/own-environment.md").read_text("utf-8").split("```")
        if block.startswith("python\n# ported.py")
    ]
    Path("ported.py").write_text(block.removeprefix("python\n"))
    Path("old_file.py").write_text((ROOT / "tests/fixtures/old_gym_env.py").read_text())
    script = "import sys; from metarl.cli import main; sys.exit(main(sys.argv[1:]))"
    result = subprocess.run(
        [sys.executable, "-c", script, "check", "ported:make", "--max-episode-length", "5"],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_arguments_are_data_and_a_registered_id_works(monkeypatch):
    class Sized(Line):
        def __init__(self, size=1, label=""):
            super().__init__()
            self.observation_space = spaces.Box(-9, 9, (size,))
            self.observe = lambda: np.zeros(size, np.float32)
            assert label == "__import__('os')"

    spec = gymnasium.envs.registration.EnvSpec("Sized-v0", Sized, max_episode_steps=5)
    monkeypatch.setitem(gymnasium.registry, "Sized-v0", spec)
    train("run", "--env-args", "size=3", "label=__import__('os')", benchmark="Sized-v0")
    assert library.load_run("run").policy.spec.observation_size == 3
    with pytest.raises(UsageError, match="observation_size=3"):
        library.load_run("run", env_args={"size": 2})


def test_numeric_info_is_logged_as_its_mean_over_the_steps_that_give_it(named):
    def step(self, action):
        self.position += 1
        info = {"time": self.position} | ({"last": 7} if self.position == 4 else {})
        return self.observe(), 0.0, False, False, info

    flags = ["--log-info", "time", "last", "never"]
    row = read_rows(train(Path("run"), *flags, benchmark=named(line_with(step=step))))[0]
    assert (row["Average/Info/time"], row["PreAdaptation/Average/Info/last"]) == ("2.5", "7.0")
    assert "Average/Info/never" not in row


def test_names_that_never_repeat_add_no_columns_without_end(named, monkeypatch):
    draw = lambda self, n: [f"goal-{x}" for x in self.np_random.random(n)]  # noqa: E731
    name = named(line_with(sample_tasks=draw, set_task=lambda self, _: Line.set_task(self, 1)))
    assert not any("goal-" in column for column in read_rows(train(Path("a"), benchmark=name))[0])

    class Numbered(type(make_family("navigation"))):
        def sample_tasks(self, count, rng):
            return [library.Task(str(x), np.zeros(2)) for x in rng.random(count)]

    monkeypatch.setattr("metarl.runs.logs.run_log.MOST_CLASSES", 5)
    row = read_rows(train(Path("b"), "--iterations", 4, benchmark=named(Numbered)))[-1]
    assert sum(column.endswith("/MaxReturn") for column in row) <= 5
    assert row["Average/AverageReturn"]
