"""A task gets the same episodes, steps and credits beside other tasks as it does alone."""

import numpy as np
import pytest
import torch

from metarl import (
    ANIL,
    CAVIA,
    PEARL,
    RL2,
    SGMRL,
    CategoricalMLPPolicy,
    ContextPolicy,
    DiCE,
    GaussianMLPPolicy,
    RecurrentPolicy,
    SquashedPolicy,
    set_seed,
)
from metarl.envs.locomotion import HiddenDynamics, Locomotion
from metarl.envs.points import Corners, Momentum, Navigation
from metarl.envs.tabular import RandomMDPs, UniformArms
from metarl.sampling.mapper import InProcessMapper, SideBySide
from metarl.sampling.trials import trial_function

SEED = (3, 1)


class Own(GaussianMLPPolicy):
    def features(self, observations):
        return super().features(observations).sin()


class Short(Navigation):
    def has_ended(self, positions, goals):
        return np.abs(positions - goals).max(-1) < 0.3


def mean_return(episodes, returns, included):
    weights = included.repeat_interleave(episodes.lengths, 1).double()
    return (weights @ returns / weights.sum(1))[:, None].expand(-1, len(returns))


class OwnBaseline(SGMRL):
    baseline = staticmethod(mean_return)


EXACT = {"correction_weight": 1.0}
CASES = {
    "uneven lengths": (SGMRL, GaussianMLPPolicy, Short(12), EXACT | {"reward_aware_rate": True}),
    "per step": (SGMRL, GaussianMLPPolicy, Short(12), EXACT | {"correction_ratios": "per-step"}),
    "three steps": (SGMRL, GaussianMLPPolicy, Momentum(30), {"inner_steps": 3}),
    "own policy": (SGMRL, Own, Short(12), {}),
    "own baseline": (OwnBaseline, GaussianMLPPolicy, Short(12), {}),
    "own objective": (DiCE, GaussianMLPPolicy, Short(12), {}),
    "head": (ANIL, GaussianMLPPolicy, Corners(12), {}),
    "context": (CAVIA, ContextPolicy, Navigation(12), {}),
    "arms": (SGMRL, CategoricalMLPPolicy, UniformArms(), {}),
    "tabular": (SGMRL, CategoricalMLPPolicy, RandomMDPs(), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_sample_does_not_depend_on_its_neighbours(case):
    kind, network, family, settings = CASES[case]
    set_seed(0)
    policy = network(family.spec, hidden_sizes=(5,)).double()
    algo = kind(policy, episodes_per_task=4, inner_lr=0.3, **settings)
    tasks, sampler = family.sample_tasks(5, np.random.default_rng(1)), algo.task_sampler()
    assert sampler.groups(family, 5) == [[0, 1, 2, 3, 4]]
    for slot, sample in enumerate(InProcessMapper(family).map(sampler, tasks, SEED)):
        alone = sampler(family, tasks[slot], (*SEED, slot))
        assert sample.inner_kl == pytest.approx(alone.inner_kl, abs=1e-12)
        assert sample.effective_sample_size == pytest.approx(alone.effective_sample_size)
        torch.testing.assert_close(sample.credits, alone.credits)
        for ours, theirs in zip(sample.phases, alone.phases, strict=True):
            for name in ("observations", "actions", "rewards", "lengths", "successes"):
                pair = (getattr(phase.episodes, name) for phase in (ours, theirs))
                torch.testing.assert_close(*pair)
            torch.testing.assert_close(ours.advantages, theirs.advantages, rtol=1e-5, atol=1e-5)
            torch.testing.assert_close(ours.parameters, theirs.parameters)


def test_pearl_keeps_each_tasks_belief_and_draws():
    family = Navigation(5)
    agent = PEARL(SquashedPolicy(family.spec, hidden_sizes=(5,))).agent()
    tasks, run = family.sample_tasks(3, np.random.default_rng(1)), trial_function(agent, [2, 3])
    assert run.groups(family, 3) == [[0, 1, 2]]
    for slot, trial in enumerate(InProcessMapper(family).map(run, tasks, SEED)):
        alone = run(family, tasks[slot], (*SEED, slot))
        torch.testing.assert_close(trial.batches[1].actions, alone.batches[1].actions)


@pytest.mark.parametrize(
    "family",
    [Locomotion("cheetah-vel", 6), Locomotion("ant-dir", 6), HiddenDynamics("hopper-params", 30)],
    ids=lambda family: family.name,
)
def test_a_robot_keeps_its_target_and_its_body_beside_others(family):
    set_seed(0)
    agent = RL2(RecurrentPolicy(family.spec, memory_size=4, hidden_sizes=(5,)).double()).agent()
    tasks, run = family.sample_tasks(6, np.random.default_rng(1)), trial_function(agent, [1, 2])
    assert run.groups(family, 6) == [[0, 1, 2], [3, 4, 5]]
    for slot, trial in enumerate(InProcessMapper(family).map(run, tasks, SEED)):
        ours, alone = trial.batches[1], run(family, tasks[slot], (*SEED, slot)).batches[1]
        for name in ("observations", "rewards", "lengths"):
            torch.testing.assert_close(getattr(ours, name), getattr(alone, name), rtol=0, atol=1e-5)


def test_jobs_are_even_and_bounded():
    groups = SideBySide(max, most_tasks=1000, episodes=20).groups(Navigation(), 20)
    assert [len(group) for group in groups] == [5, 5, 5, 5]
    assert [slot for group in groups for slot in group] == list(range(20))
    assert SideBySide(max, most_tasks=1, episodes=1).groups(Navigation(), 3) == [[0], [1], [2]]


def test_a_subclass_that_starts_its_own_episodes_is_not_bypassed():
    class Started(Navigation):
        def start(self, task, episodes, rng, *, render=False):
            return super().start(self.as_task((9, 9)), episodes, rng)

    family = Started(2)
    algo = SGMRL(GaussianMLPPolicy(family.spec), episodes_per_task=2)
    tasks = family.sample_tasks(2, np.random.default_rng(0))
    samples = InProcessMapper(family).map(algo.task_sampler(), tasks, SEED)
    assert all(sample.batches[0].rewards.max() < -10 for sample in samples)
