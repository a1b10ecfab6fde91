"""The rate that depends on a task's rewards. test_meta_objective.py differentiates through it."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from metarl import EpisodeBatch
from metarl.algos.gradient.leave_one_out import linear_credits, reweighted_credits
from metarl.algos.gradient.reward_aware_rate import LIMIT, MEMORY, RewardAwareRate
from metarl.config.resolving import resolve_config
from metarl.envs.points import Navigation
from tests.algos.toys import Sides, make_algo, sample, train

MEAN, DEVIATION, SLOPE = 0.1, 0.3, -0.8


def tilted(algo):
    rate = algo.learner.reward_aware_rate
    rate.mean.fill_(MEAN), rate.variance.fill_(DEVIATION**2), rate.slope.data.fill_(SLOPE)
    return algo


def aware(name="maml", inner_lr=0.1, **settings):
    settings |= {"inner_lr": inner_lr, "reward_aware_rate": True}
    return tilted(make_algo(name, Sides(), double=True, **settings))


def batches(levels):
    return [SimpleNamespace(rewards=torch.tensor([level - 1, level + 1])) for level in levels]


def without(batch, k):
    kept = torch.arange(len(batch.lengths)) != k
    steps = kept.repeat_interleave(batch.lengths)
    fields = (batch.observations, batch.actions, batch.rewards)
    return EpisodeBatch(*(x[steps] for x in fields), batch.lengths[kept], None)


def test_each_task_takes_the_plain_step_times_its_own_factor():
    plain = make_algo("maml", Sides(), double=True, inner_lr=0.1)
    for ours, theirs in zip(sample(aware(), Sides()), sample(plain, Sides()), strict=True):
        z = (ours.batches[0].rewards.numpy().mean() - MEAN) / DEVIATION
        factor = 1 + np.tanh(SLOPE * z / 2)
        assert abs(factor - 1) > 0.01
        for name, start in ours.phases[0].parameters.items():
            step, plain_step = (each.phases[1].parameters[name] - start for each in (ours, theirs))
            torch.testing.assert_close(step, factor * plain_step)


def test_a_subclass_that_ascends_without_episodes_gets_the_plain_step():
    learner = aware().learner
    theta = learner.initial_parameters()
    stepped = learner.ascend(theta, theta["head.bias"].sum())
    torch.testing.assert_close(stepped["head.bias"], theta["head.bias"] + 0.1)


@pytest.mark.parametrize("seed", range(5))
def test_the_statistics_are_those_of_all_tasks_so_far_and_then_forget(seed):
    levels = np.random.default_rng(seed).normal(50, 3, (MEMORY, 4))
    rate = RewardAwareRate(torch.zeros(1, dtype=torch.float64))
    for row in levels:
        rate.observe(batches(row))
    assert (rate.mean.item(), rate.variance.item()) == pytest.approx((levels.mean(), levels.var()))
    for _ in range(20 * MEMORY):
        rate.observe(batches([-1.0, -3.0]))
    assert (rate.mean.item(), rate.variance.item()) == pytest.approx((-2, 1), rel=1e-4)


def test_an_update_takes_its_statistics_from_every_inner_batch_and_no_outer_one():
    algo = make_algo("maml", Sides(), inner_lr=0.5, inner_steps=2, reward_aware_rate=True)
    samples, rate = sample(algo, Sides()), algo.learner.reward_aware_rate
    algo.train_once(samples)
    levels = [task.batches[step].rewards.numpy().mean() for task in samples for step in (0, 1)]
    expected = pytest.approx((np.mean(levels), np.var(levels)), rel=1e-4)
    assert (rate.mean.item(), rate.variance.item()) == expected


def test_the_factor_has_no_units_and_is_bounded():
    factors = []
    for scale, offset in ((1, 0), (1000, 7)):
        rate = RewardAwareRate(torch.zeros(1))
        rate.slope.data.fill_(1)
        rate.observe(batches(scale * np.array([1.0, 3.0]) + offset))
        factors.append(rate(scale * torch.tensor([2.0, 3.0, 1e9]) + offset))
    torch.testing.assert_close(*factors)
    torch.testing.assert_close(factors[0], 2 * torch.tensor([0, 1, LIMIT]).sigmoid())


def test_rewards_that_never_differ_leave_the_rate_alone():
    algo = make_algo("sgmrl", Sides(pay=0), inner_lr=0.1, reward_aware_rate=True)
    assert [row["RewardSlope"] for row in train(algo, Sides(pay=0), 3)] == [0, 0, 0]
    assert algo.learner.reward_aware_rate(torch.tensor([0.0, 4.0])).tolist() == [1, 1]


def test_an_episode_that_is_left_out_is_left_out_of_the_rate_too():
    algo = aware("sgmrl", correction_weight=1.0)
    inner, outer = sample(algo, Sides())[0].phases
    (credits,), _ = reweighted_credits(algo.learner, [inner], [outer], per_step=True)
    for k, credit in enumerate(credits):
        agent = algo.agent()
        agent.observe(without(inner.episodes, k))
        agent.adapt()
        log_probs = agent.policy(outer.episodes.observations).log_prob(outer.episodes.actions)
        expected = ((1 - (log_probs - outer.log_probs).exp()) * outer.advantages).mean()
        assert credit.item() == pytest.approx(expected.item(), rel=1e-5)


def test_linear_credits_are_the_reweighted_ones_for_a_small_step():
    algo = aware("sgmrl", inner_lr=1e-6, correction_weight=1.0)
    phases = sample(algo, Sides())[0].phases
    (expected,), _ = reweighted_credits(algo.learner, phases[:1], phases[1:], per_step=True)
    linear = linear_credits(algo.learner, [phases])[0, 0]
    torch.testing.assert_close(linear, expected, rtol=1e-3, atol=1e-12)


@pytest.mark.slow
def test_far_goals_come_to_get_long_steps():
    family = Navigation(max_episode_length=20)
    settings = {"meta_batch_size": 10, "inner_lr": 0.3, "max_kl": 0.05, "cg_steps": 5}
    algo = make_algo("maml", family, reward_aware_rate=True, **settings)
    assert train(algo, family, 12)[-1]["RewardSlope"] < -0.3


def test_another_run_starts_from_the_slope_if_both_have_one_and_from_its_own_rewards():
    plain, fresh = (
        make_algo("maml", Sides(), double=True, reward_aware_rate=on) for on in (False, True)
    )
    fresh.start_from(plain.state_dict())
    plain.start_from(aware().state_dict())
    source, rate = aware(learn_inner_lr=True), fresh.learner.reward_aware_rate
    source.learner.reward_aware_rate.observe(batches([0.0, 1.0]))
    fresh.start_from(source.state_dict())
    rate.observe(batches([99.0, 101.0]))
    assert (rate.slope.item(), rate.mean.item(), rate.variance.item()) == (SLOPE, 100, 1)
    assert plain.learner.reward_aware_rate is None


def test_a_run_from_before_the_setting_goes_on_with_one_rate(tmp_path):
    stored = resolve_config({"benchmark": "navigation"}).stored()
    assert stored.pop("reward_aware_rate")
    (tmp_path / "config.json").write_text(json.dumps(stored | {"format": 2}))
    assert not resolve_config({}, tmp_path / "config.json").reward_aware_rate
