"""A policy's ±1 stands for the bounds, and users see the environment's units."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import metarl
from metarl import EnvSpec, UsageError, View, as_family, export_policy, load_run
from metarl.envs.adapters.spaces import flatten, layout_of, space_of
from tests.experiment.tiny_runs import without_curves
from tests.views.dial import Dial

TINY = {"iterations": 2, "meta_batch_size": 3, "episodes_per_task": 4, "hidden_sizes": [8]}
TINY |= {"workers": 1, "evaluate_every": 0, "updates": 3, "training_tasks": 3, "memory_size": 4}


def train(folder, algo, low, high, **settings):
    arguments = {"algo": algo, "env_args": {"low": low, "high": high}} | settings
    with without_curves():
        return metarl.train("tests.views.dial:Dial", out=folder, **TINY | arguments)


def play(policy, target, rng=None):
    env, episode = Dial(0, 100), {"observations": [], "actions": [], "rewards": []}
    env.set_task(target)
    (observation, _), reward = env.reset(), None
    policy.reset()
    for _ in range(3):
        episode["observations"].append(observation)
        episode["actions"].append(policy.act(observation, rng, reward=reward))
        observation, reward, *_ = env.step(episode["actions"][-1].clip(0, 100))
        episode["rewards"].append(reward)
    return episode


@pytest.fixture(scope="module", params=["sgmrl", "rl2", "pearl"])
def run(request, tmp_path_factory):
    return train(tmp_path_factory.mktemp("runs") / "run", request.param, 0, 100)


def test_every_method_learns_alike_in_any_units(run, tmp_path):
    small = train(tmp_path, run.config.algo, -0.01, 0.01)
    ours, theirs = ([row["Average/AverageReturn"] for row in r.history] for r in (run, small))
    assert ours == pytest.approx(theirs, rel=1e-3)


def test_act_speaks_the_environments_units(run):
    trial = run.evaluator.trial_runner(run.algo)(
        run.family, run.family.as_task(0.3), (0,), scoring="mode"
    )
    if run.config.algo != "pearl":  # whose tests draw a z
        assert play(trial.agent.policy, 0.3)["rewards"] == pytest.approx(
            trial.batches[-1].rewards[:3].tolist(), abs=1e-5
        )
    assert all(10 < action < 90 for (action,) in play(run.policy, 0.3)["actions"])


def test_collected_episodes_are_in_the_environments_units(run):
    trial, robot = run.trial(0.3), load_run(run.folder, simulator=False)
    agent = run.algo.agent()
    agent.observe(trial.batches[0])
    agent.adapt()
    episodes = [
        {"observations": [1, 2, 3], "actions": 50 + 50 * e.actions.double(), "rewards": e.rewards}
        for e in trial.batches[0].split()
    ]
    ours, theirs = (play(p, 0.3)["actions"] for p in (robot.adapt_from(episodes), agent.policy))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
    assert np.abs(np.subtract(ours, play(run.policy, 0.3)["actions"])).max() > 1e-3


def test_an_exported_policy_acts_as_the_adapted_one(run, tmp_path):
    policy = run.adapt(0.3)
    export_policy(policy, tmp_path / "policy.pt2")
    module, episode = torch.export.load(tmp_path / "policy.pt2").module(), play(policy, 0.3)
    state, rewards = getattr(module, "initial_state", None), [0.0, *episode["rewards"]]
    for row, reward, expected in zip(torch.eye(4), rewards, episode["actions"], strict=False):
        if policy.observes_rewards:
            action, state = module(row[None], torch.tensor([reward]).float(), state)
        else:
            action = module(row[None])
        assert action.item() == pytest.approx(expected.item(), abs=1e-3)


def test_an_observation_is_never_broadcast(run):
    robot = load_run(run.folder, simulator=False).policy
    assert robot.act(3) == run.policy.changed().act([0, 0, 1, 0])
    with pytest.raises(UsageError, match="needs 3 numbers in a row"):
        metarl.GaussianMLPPolicy(EnvSpec(3, 1, 1), normalize_observations=True).act(2)


def test_a_forgotten_reward_or_reset_is_refused():
    policy = metarl.RecurrentPolicy(as_family(Dial).spec, memory_size=4)
    with pytest.raises(UsageError, match="observes rewards"):
        policy.act(1, reward=0.5)
    policy.act(1)
    with pytest.raises(UsageError, match="observes rewards"):
        policy.act(2)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6), st.floats(-3, 3))
def test_only_two_finite_bounds_rescale_an_action(low, width, output):
    largest = float(np.finfo(np.float32).max)
    bounds = (low, 0, -largest), (low + width, np.inf, largest)
    view, outputs = View(EnvSpec(1, 3, 1, action_bounds=bounds)), np.full((1, 3), output)
    actions = view.to_env(outputs, None)
    assert actions[0] == pytest.approx([low + width * (output + 1) / 2, output, output], abs=1e-6)
    assert view.from_env(actions) == pytest.approx(outputs, abs=1e-5)


def test_a_stored_layout_flattens_as_its_space_does():
    spaces = gym.spaces
    parts = spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(2)
    space = spaces.Dict([("z", spaces.Box(0, 1, (2, 2))), ("a", spaces.Tuple(parts))], seed=0)
    for observation in (space.sample() for _ in range(10)):
        found = flatten(space_of(layout_of(space)), observation)
        assert found.tolist() == spaces.flatten(space, observation).tolist()


def test_a_warm_start_keeps_the_meaning_of_its_weights(tmp_path):
    train(tmp_path / "first", "pearl", 0, 100, action_limit=0.5, view="raw")
    start = {"init_from": str(tmp_path / "first")}
    config = train(tmp_path / "second", "pearl", 0, 100, **start).config
    assert (config.action_limit, config.view) == (0.5, "raw")
    with pytest.raises(UsageError, match=r"needs --action-limit 0\.5"):
        train(tmp_path / "third", "pearl", 0, 100, action_limit=1, **start)
