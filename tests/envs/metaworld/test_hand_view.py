"""The view from the hand, against geometry, and through everything that deploys a policy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from metarl import EnvSpec, export_policy, load_run, make_family
from metarl.envs.metaworld.hand_view import HandView
from metarl.sampling.rollout import rollout
from tests.analysis.examples import train

VIEW = HandView(EnvSpec(39, 4, 500))
PLACES = [slice(start, start + 3) for start in (0, 4, 18, 22)]


def walk(rng, steps=12):
    """(steps, 39) observations, in which the hand and the object each move at random."""
    frames = rng.normal(0, 0.005, (steps, 18)).cumsum(0) + rng.uniform(-0.1, 0.1, 18)
    return np.hstack([frames, [frames[0], *frames[:-1]], np.zeros((steps, 3))])


def seen(view, observations, rewards):
    state, rows = np.zeros((1, view.state_size)), []
    for observation, reward in zip(observations, rewards, strict=True):
        row, state = view.see(observation[None], np.array([reward]), state)
        rows.append(row[0])
    return np.array(rows)


@given(st.integers(0, 999))
def test_no_place_orientation_second_object_or_goal_is_in_view(seed):
    rng = np.random.default_rng(seed)
    observations, rewards, shift = walk(rng), rng.random(12), rng.normal(size=3)
    other = observations.copy()
    for place in PLACES:
        other[:, place] += shift
    other[:, 7:18], other[:, 25:] = rng.normal(size=11), rng.normal(size=14)
    assert seen(VIEW, other, rewards) == pytest.approx(seen(VIEW, observations, rewards), abs=1e-7)


@given(st.integers(0, 999), st.floats(0, 7), st.booleans())
def test_a_frame_shows_a_turned_scene_and_turns_the_action_back(seed, turn, mirrors):
    rng, view = np.random.default_rng(seed), VIEW.varied(np.array([turn, mirrors, 0, 0, 0]))

    def turned(vectors):
        plane = (vectors[:, 0] * (-1 if mirrors else 1) + 1j * vectors[:, 1]) * np.exp(1j * turn)
        return np.column_stack([plane.real, plane.imag, vectors[:, 2]])

    observations, rewards = walk(rng), rng.random(12)
    other = observations.copy()
    for place in PLACES:
        other[:, place] = turned(other[:, place])
    assert seen(view, observations, rewards) == pytest.approx(seen(VIEW, other, rewards), abs=1e-7)
    outputs = rng.uniform(-1, 1, (5, 4))
    actions = view.to_env(outputs, np.ones((5, view.state_size)))
    assert np.column_stack([turned(actions), actions[:, 3]]) == pytest.approx(outputs)


@pytest.mark.parametrize(("mover", "columns"), [(0, slice(18, 21)), (1, slice(21, 24))])
def test_the_slope_points_up_the_reward(mover, columns):
    observations, uphill = walk(np.random.default_rng(0), 40), np.array([2, -1, 2]) / 3
    rewards = np.exp(3 * observations[:, PLACES[mover]] @ uphill)
    slope = seen(VIEW, observations, rewards)[-1, columns]
    assert slope @ uphill > 0.97 * np.linalg.norm(slope) > 0.5


def test_only_training_draws_frames():
    family, rng = make_family("ml10"), np.random.default_rng(0)
    assert len({task.variation[0] for task in family.sample_tasks(10, rng)}) == 10
    fixed = make_family("ml10", view_args={"frames": False}).sample_tasks(10, rng)
    assert all(t.variation is None for t in [*family.evaluation_tasks("train", 1, rng), *fixed])


def test_a_long_episode_gets_new_frames_that_collected_actions_can_be_taken_out_of():
    outputs, state = np.random.default_rng(0).normal(size=(500, 4)), np.arange(1.0, 501)[:, None]
    actions = VIEW.to_env(outputs, state)
    assert np.array_equal(actions[:150], outputs[:150])
    assert (actions[150:, :2] != outputs[150:, :2]).all()
    assert VIEW.from_env(actions) == pytest.approx(outputs)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    flags = "--env-args train=reach test=reach --max-episode-length 10"
    return load_run(train(tmp_path_factory.mktemp("runs") / "run", "ml10", flags))


def play(run, task, policy, rng=None):
    env = run.family.start(task, 1, rng)
    episode, reward = {"observations": [env.reset()[0]], "actions": []}, None
    policy.reset()
    for _ in range(10):
        episode["actions"].append(policy.act(episode["observations"][-1], rng, reward=reward))
        episode["observations"].append(env.step(episode["actions"][-1][None]).observations[0])
        reward = env.last_rewards()[0]
    return episode | {"rewards": env.outcomes().rewards[0]}


def test_an_adapted_and_an_exported_policy_repeat_the_best_try(run, tmp_path):
    (task,) = run.tasks()
    policy = run.adapt(task)
    assert policy.view.variation is not None
    episode, scored = play(run, task, policy), run.evaluate(goals=1, workers=1)["steps"][1]
    assert episode["rewards"].sum() == pytest.approx(scored["average_return"], rel=1e-4)

    export_policy(policy, tmp_path / "policy.pt2")
    module = torch.export.load(tmp_path / "policy.pt2").module()
    state, rewards = module.initial_state, torch.tensor([0, *episode["rewards"]])
    for t, action in enumerate(episode["actions"]):
        row = torch.tensor(episode["observations"][t])[None]
        found, state = module(row, rewards[t, None], state)
        assert found[0].tolist() == pytest.approx(action, abs=1e-5)


def test_collected_episodes_are_seen_as_a_rollout_sees_them(run):
    (task,), agent = run.tasks(), run.algo.agent()
    batch = rollout(run.family, task, (0,), policy=agent, episodes=1)
    agent.observe(batch)
    agent.adapt()
    noise = np.random.default_rng(np.random.SeedSequence(0)).spawn(2)[1]
    robot = load_run(run.folder, simulator=False)
    policy = robot.adapt_from([play(run, task, robot.policy, noise)])
    assert not torch.equal(policy.head.weight, run.policy.head.weight)
    torch.testing.assert_close(policy.state_dict(), agent.policy.state_dict(), rtol=0, atol=1e-3)
