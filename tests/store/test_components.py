"""A run's objects come back from its folder as they were, or not at all."""

import numpy as np
import pytest
import torch

from metarl import MAML, GaussianMLPPolicy, LocalRunner, UsageError, load_run, make_family, set_seed
from metarl.cli import main
from metarl.envs.points import Navigation
from metarl.spec import EnvSpec

SMALL = {"meta_batch_size": 2, "episodes_per_task": 2}
FLAGS = "--iterations 1 --meta-batch-size 2 --episodes-per-task 2 --evaluate-every 0 --workers 1"


class MyPolicy(GaussianMLPPolicy):
    pass


class FarGoals(Navigation):
    def sample_tasks(self, count, rng):
        return [self.as_task(goal) for goal in rng.uniform(5, 6, size=(count, 2))]


def train(folder, env, policy):
    runner = LocalRunner(folder, workers=1)
    runner.setup(MAML(policy, **SMALL), env)
    runner.train(n_epochs=1)


def test_a_policy_subclass_keeps_its_settings(tmp_path):
    env = Navigation()
    policy = MyPolicy(env.spec, hidden_sizes=(8,), activation="relu")
    train(tmp_path, env, policy)
    loaded, observations = load_run(tmp_path).policy, torch.randn(5, 2)
    assert type(loaded).__name__ == "MyPolicy"
    assert torch.equal(loaded(observations).mean, policy(observations).mean)


def test_a_family_subclass_is_not_taken_for_its_parent(tmp_path):
    train(tmp_path, FarGoals(), GaussianMLPPolicy(FarGoals().spec))
    assert type(load_run(tmp_path).family).__name__ == "FarGoals"


def test_a_policy_for_another_environment_is_refused_before_any_file_is_written(tmp_path):
    with pytest.raises(UsageError, match="action_size=1, and the environment has action_size=2"):
        train(tmp_path, make_family("navigation"), GaussianMLPPolicy(EnvSpec(2, 1, 100)))
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(UsageError, match="as_family"):
        GaussianMLPPolicy(None)


def test_initial_weights_keep_their_activation(tmp_path, capsys):
    def command(*flags):
        return main(["train", "navigation", *FLAGS.split(), *map(str, flags)])

    assert command("--activation", "tanh", "--out", tmp_path / "a") == 0
    assert command("--init-from", tmp_path / "a", "--out", tmp_path / "b") == 0
    assert load_run(tmp_path / "b").config.activation == "tanh"
    assert (
        command("--init-from", tmp_path / "a", "--activation", "relu", "--out", tmp_path / "c") == 2
    )
    assert "needs --activation tanh" in capsys.readouterr().err


def test_a_numpy_integer_is_a_seed():
    set_seed(np.int64(3))
    first = torch.rand(1)
    set_seed(3)
    assert torch.rand(1) == first


def test_initial_weights_bring_the_sizes_of_any_built_in_policy(tmp_path):
    command = ["train", "bandit", "--algo", "rl2", *FLAGS.split(), "--out"]
    assert main([*command, str(tmp_path / "a"), "--memory-size", "3"]) == 0
    assert main([*command, str(tmp_path / "b"), "--init-from", str(tmp_path / "a")]) == 0
    assert load_run(tmp_path / "b").config.memory_size == 3
