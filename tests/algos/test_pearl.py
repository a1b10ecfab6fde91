"""PEARL's parts, each against something independent."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from metarl import PEARL, EpisodeBatch, Gaussian, LocalRunner, SquashedPolicy, UsageError, set_seed
from metarl.algos.pearl.replay import Replay, Transitions
from metarl.envs.base import Task
from metarl.policies.distributions import Squashed
from metarl.runs.shelf import FolderShelf
from metarl.sampling.rollout import rollout
from tests.algos.toys import Sides
from tests.experiment.tiny_runs import without_curves


def build(**settings):
    set_seed(0)
    return PEARL(SquashedPolicy(Sides().spec, hidden_sizes=(4,), context_size=1), **settings)


def episodes(marks, terminated=(False,)):
    """Episodes of equal length, whose observations and rewards are `marks`."""
    marks, ended = torch.tensor(marks, dtype=torch.float32), torch.tensor(terminated)
    seen, lengths = marks[:, None].repeat(1, 2), torch.full(ended.shape, len(marks) // len(ended))
    finals = -seen[lengths.cumsum(0) - 1]
    return EpisodeBatch(seen, torch.zeros_like(seen), marks, lengths, ended, None, None, finals)


def test_the_squashed_density_is_torchs():
    torch.manual_seed(0)
    mean, scale = torch.randn(50, 3).double(), 0.1 + torch.rand(50, 3).double()
    actions, log_probs = Squashed(Gaussian(mean, scale), 0.5).rsample()
    theirs = TransformedDistribution(Normal(mean, scale), TanhTransform())
    torch.testing.assert_close(log_probs, theirs.log_prob(actions / 0.5).sum(1))


def test_the_belief_is_the_normalised_product_of_its_factors():
    encoder, steps = build().encoder, Transitions.of(episodes([0.5, -1.0, 2.0]))
    grid = torch.linspace(-10, 10, 4001)
    with torch.no_grad():
        factors = encoder(Transitions(*(column[:, None] for column in steps)))
        belief = encoder(Transitions(*(column[None] for column in steps)))
    weights = Normal(factors.mean, factors.scale).log_prob(grid).sum(0).softmax(0)
    mean = weights @ grid
    assert belief.mean.item() == pytest.approx(mean.item(), abs=1e-4)
    assert belief.scale.item() ** 2 == pytest.approx(
        (weights @ (grid - mean) ** 2).item(), abs=1e-4
    )


def test_truncation_bootstraps_from_the_final_observation_and_termination_does_not():
    steps = Transitions.of(episodes([1, 2, 3, 4], terminated=(True, False)))
    assert steps.next_observations[:, 0].tolist() == [2, -2, 4, -4]
    algo = build(discount=0.5)
    algo.scalars["log_temperature"].data.fill_(-50)
    for twin, value in zip(algo.targets.twins, (10.0, 20.0), strict=True):
        twin[-1].weight.zero_()
        twin[-1].bias.fill_(value)
    assert algo.target(steps, torch.zeros(4, 1)).tolist() == pytest.approx([6, 2, 8, 9])


def test_an_episode_keeps_its_z_and_each_has_its_own():
    algo, seen = build(), []
    algo.policy.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, -1]))
    rollout(Sides(), Task("side", 1), (0,), policy=algo.agent(), episodes=200)
    assert len(seen) == 6 and all(torch.equal(z, seen[0]) for z in seen)
    assert np.std(seen[0].numpy()) == pytest.approx(1, abs=0.15)


def test_the_replay_is_bounded_and_writes_each_segment_once(tmp_path):
    replay, shelf, written = Replay(capacity=8), FolderShelf(tmp_path), {}
    for i in range(6):
        replay.add({0: [episodes([i, i]), episodes([i + 0.5, i + 0.5])]}, shelf)
        files = {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("shelf/*")}
        assert all(written.setdefault(name, time) == time for name, time in files.items())
        assert len(replay) <= 8 and len(files) <= 3
    steps, context = replay.sample(1, 200)
    assert set(steps.rewards[0].tolist()) == {4, 4.5, 5, 5.5}
    assert set(context.rewards[0].tolist()) == {5}


def test_a_kill_before_the_checkpoint_leaves_what_the_last_one_names(tmp_path):
    replay, shelf = Replay(capacity=4), FolderShelf(tmp_path)
    for i in range(3):
        saved = replay.segments.numbers
        replay.add({i: [episodes([i, i])]}, shelf)
    resumed = Replay(capacity=6)
    resumed.segments.numbers = saved
    resumed.add({2: [episodes([7, 7])]}, shelf)
    steps, context = resumed.sample(3, 5)
    assert sorted(map(set, steps.rewards.tolist()), key=min) == [{0}, {1}, {7}]
    assert torch.equal(steps.rewards, context.rewards)


def test_discrete_actions_are_refused():
    with pytest.raises(UsageError, match="need continuous actions"):
        SquashedPolicy(Sides(discrete=True).spec)


def test_a_deterministic_episode_draws_its_z_too():
    algo, seen = build(), []
    algo.policy.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][:, -1]))
    rollout(Sides(), Task("side", 1), (0,), policy=algo.agent(), episodes=200, deterministic=True)
    assert np.std(seen[0].numpy()) == pytest.approx(1, abs=0.15)


def test_rewards_far_above_the_untrained_policys_still_differ():
    encoder, steps = build().encoder, Transitions.of(episodes([0.0, 0.02]))
    encoder.normalizer.update(encoder.rows(steps))
    rows = [steps._replace(rewards=torch.full((2,), reward)) for reward in (1.0, 10.0)]
    low, high = (encoder(Transitions(*(column[None] for column in row))).mean for row in rows)
    assert (low - high).abs() > 1e-2


def test_the_bottleneck_is_summed_over_tasks():
    def gradient(tasks):
        algo = build(bottleneck_weight=1e6)
        steps = Transitions.of(episodes([0.5, -1.0, 2.0]))
        steps = Transitions(*(column.expand(tasks, *column.shape) for column in steps))
        algo.update(steps, steps)
        return algo.encoder.network[-1].bias.grad

    torch.testing.assert_close(gradient(3), 3 * gradient(1), rtol=1e-3, atol=0)


def test_an_iteration_mixes_classes_that_come_in_order(tmp_path):
    class Sorted(Sides):
        def sample_tasks(self, count, rng):
            return [Task(f"class-{slot // 6}", 1) for slot in range(count)]

    runner = LocalRunner(tmp_path, workers=1)
    runner.setup(
        build(training_tasks=24, meta_batch_size=6, updates=1, episodes_per_task=1), Sorted()
    )
    with without_curves():
        later = runner.train(3).history[1:]
    assert all(sum(f"class-{n}/NumEpisodes" in row for n in range(4)) > 1 for row in later)
