"""The inner rate that sets itself, what adapts, and the other terms of the outer objective."""

import numpy as np
import pytest
import torch

from metarl import (
    CAVIA,
    MAML,
    ContextPolicy,
    GaussianMLPPolicy,
    UsageError,
    get_flat_params_from,
    set_seed,
)
from metarl.algos.gradient.inner_rate import FIRST_KL, next_rate
from metarl.algos.gradient.meta_objective import MetaObjective
from metarl.parameters import compute_flat_grad, flatten
from metarl.policies import Gaussian, Policy
from tests.algos.toys import Sides, make_algo, sample, train


class Scaled(Sides):
    def __init__(self, observations=1.0, pay=1.0):
        super().__init__(pay=pay)
        self.factor = observations

    def start(self, task, episodes, rng, *, render=False):
        batch = super().start(task, episodes, rng)
        draw = batch.reset
        batch.reset = lambda: self.factor * draw()
        return batch


def calibrated(family, **settings):
    algo = make_algo("maml", family, double=True, episodes_per_task=40, **settings)
    algo.calibrate(sample(algo, family))
    return algo


@pytest.mark.parametrize("observations", [1, 1000])
@pytest.mark.parametrize("pay", [0.01, 100])
def test_the_first_step_has_the_same_kl_in_any_units(observations, pay):
    family = Scaled(observations, pay)
    algo = calibrated(family, normalize_inner_advantages=False, policy={"activation": "tanh"})
    kl = np.mean([task.inner_kl for task in sample(algo, family)])
    assert kl == pytest.approx(FIRST_KL, rel=0.11)


def test_the_units_of_the_reward_change_nothing():
    small, large = (
        train(calibrated(family), family, 4)[-1] for family in (Scaled(pay=0.01), Scaled(pay=100))
    )
    assert small["InnerRate"] == pytest.approx(large["InnerRate"], rel=1e-3)
    key = "Average/AverageReturn"
    assert 1e4 * small[key] == pytest.approx(large[key], rel=1e-3)


def test_the_rate_rises_while_steps_fall_short_and_is_cut_back_above_the_bound():
    rows = train(calibrated(Sides(), max_inner_kl=0.1, meta_batch_size=4), Sides(), 12)
    rates, kls = (np.array([row[key] for row in rows]) for key in ("InnerRate", "InnerKL"))
    assert (kls > 0.1).any()
    np.testing.assert_array_equal(np.diff(rates) > 0, kls[:-1] <= 0.1)
    assert kls.max() < 0.3


def test_the_rate_falls_when_steps_overshoot():
    class Target(Sides):
        def start(self, task, episodes, rng, *, render=False):
            batch = super().start(task, episodes, rng)
            step = batch.step

            def near_the_target(actions):
                result = step(actions)
                batch.rewards[-1] = -((actions[:, 0] - 0.5 * task.value) ** 2)
                return result

            batch.step = near_the_target
            return batch

    algo = make_algo("maml", Target(), episodes_per_task=200, policy={"min_std": 0.9})
    for rate, rises in ((0.05, True), (4.0, False)):
        algo.learner.inner_lr = rate
        assert (next_rate(algo.learner, sample(algo, Target()), 1e9) > rate) == rises


@pytest.mark.parametrize("normalize_inner", [False, True])
def test_the_unadapted_return_adds_its_plain_policy_gradient(normalize_inner):
    def gradient(weight):
        settings = {"pre_adaptation_weight": weight, "normalize_inner_advantages": normalize_inner}
        algo = make_algo("maml", Sides(), double=True, inner_lr=0.3, **settings)
        samples = sample(algo, Sides())
        return algo, samples, algo.meta_objective(samples).gradient()

    (algo, samples, without), (_, _, added) = gradient(0), gradient(0.7)
    gain = 0
    for task in samples:
        batch, advantages = task.batches[0], task.phases[0].advantages
        standardised = (advantages - advantages.mean()) / advantages.std(correction=0)
        normal = torch.distributions.Normal(*algo.policy(batch.observations))
        gain += (normal.log_prob(batch.actions).sum(1) * standardised).mean() / len(samples)
    expected = -0.7 * compute_flat_grad(gain, algo.policy.parameters())
    torch.testing.assert_close(added - without, expected)


def returns_to_go(batch, discount):
    episodes = [rewards.tolist() for rewards in batch.rewards.split(batch.lengths.tolist())]
    sums = [
        sum(discount**delay * reward for delay, reward in enumerate(rewards[t:]))
        for rewards in episodes
        for t in range(len(rewards))
    ]
    return torch.tensor(sums, dtype=torch.float64)


@pytest.mark.parametrize(("given", "inner"), [(None, 0.9), (0.5, 0.5), (0.0, 0.0)])
def test_the_inner_discount_is_that_of_the_inner_step_alone(given, inner):
    plain = {"normalize_inner_advantages": False, "normalize_outer_advantages": False}
    settings = plain | {"value_baseline": "none", "discount": 0.9, "inner_discount": given}
    without, added = (
        make_algo("maml", Sides(), double=True, pre_adaptation_weight=weight, **settings)
        for weight in (0, 1)
    )
    samples, gain = sample(added, Sides()), 0
    for before, after in (task.phases for task in samples):
        torch.testing.assert_close(before.advantages, returns_to_go(before.episodes, inner))
        torch.testing.assert_close(after.advantages, returns_to_go(after.episodes, 0.9))
        normal = torch.distributions.Normal(*added.policy(before.episodes.observations))
        scores = normal.log_prob(before.episodes.actions).sum(1)
        gain += (scores * returns_to_go(before.episodes, 0.9)).mean() / len(samples)
    torch.testing.assert_close(
        added.meta_objective(samples).gradient() - without.meta_objective(samples).gradient(),
        -compute_flat_grad(gain, added.policy.parameters()),
    )


def test_the_random_features_take_the_discount_of_their_returns():
    def advantages(**discounts):
        algo = make_algo("maml", Sides(), value_baseline="random-features", **discounts)
        return sample(algo, Sides())[0].phases[0].advantages

    assert torch.equal(advantages(inner_discount=0.5), advantages(discount=0.5))
    assert not torch.allclose(advantages(inner_discount=0.5), advantages())


def test_without_an_inner_step_the_unadapted_return_counts_once():
    def gradient(weight):
        algo = make_algo("maml", Sides(), inner_steps=0, pre_adaptation_weight=weight)
        return algo.meta_objective(sample(algo, Sides())).gradient()

    assert gradient(0).any() and torch.equal(gradient(0), gradient(0.7))


def test_emaml_adds_the_published_term():
    """−(r̄ − μ)/σ · mean log π, with μ and σ over all tasks' steps after adaptation."""
    algo = make_algo("emaml", Sides(), double=True, inner_lr=0.3, meta_batch_size=3)
    samples = sample(algo, Sides())
    rewards, loss = torch.cat([task.batches[-1].rewards for task in samples]), 0
    for before, after in (task.batches for task in samples):
        credit = (after.rewards.mean() - rewards.mean()) / rewards.std(correction=0)
        normal = torch.distributions.Normal(*algo.policy(before.observations))
        loss -= credit * normal.log_prob(before.actions).sum(1).mean() / len(samples)
    added = (
        algo.meta_objective(samples).gradient() - MetaObjective(algo.learner, samples).gradient()
    )
    torch.testing.assert_close(added, compute_flat_grad(loss, algo.policy.parameters()))


class HeadOnly(MAML):
    def adapts(self, name):
        return name.startswith("head")

    def meta_learns(self, name):
        return name != "head.bias"


def head_only(**settings):
    set_seed(0)
    policy = GaussianMLPPolicy(Sides().spec, hidden_sizes=(3,)).double()
    return HeadOnly(policy, meta_batch_size=2, episodes_per_task=6, inner_lr=0.5, **settings)


def test_what_adapts_is_apart_from_what_is_meta_learned():
    algo = head_only()
    samples = sample(algo, Sides())
    before, after = (phase.parameters for phase in samples[0].phases)
    assert {k for k in before if not before[k].equal(after[k])} == {"head.weight", "head.bias"}
    algo.train_once(samples)
    assert {k for k, v in algo.policy.named_parameters() if v.equal(before[k])} == {"head.bias"}


def test_the_fisher_product_of_such_an_algorithm_is_the_kls_curvature():
    algo = head_only(learn_inner_lr=True)
    objective = algo.meta_objective(sample(algo, Sides()))
    direction = torch.randn_like(flatten(objective.parameters))
    expected = direction @ objective.fisher_product(1.0, 2.0)(direction)
    with torch.no_grad():
        start = flatten(objective.parameters)
        torch.nn.utils.vector_to_parameters(start + 1e-5 * direction, objective.parameters)
    moved = objective.evaluate()
    assert 2 * float(moved.kl + 2 * moved.initial_kl) / 1e-10 == pytest.approx(
        float(expected), rel=1e-3
    )


@pytest.mark.parametrize("name", ["sgmrl", "promp"])
def test_zero_inner_steps_is_plain_policy_search(name):
    family = Sides()
    family.sample_tasks = lambda count, rng: Sides().sample_tasks(1, rng) * count
    algo = make_algo(name, family, inner_steps=0, episodes_per_task=40, max_kl=0.05, outer_lr=0.03)
    rows = train(algo, family, 8)
    assert rows[-1]["InnerKL"] == 0
    assert rows[-1]["Average/AverageReturn"] > rows[0]["Average/AverageReturn"] + 1


def test_a_baseline_is_any_function_of_the_included_episodes():
    class Constant(MAML):
        @staticmethod
        def baseline(episodes, returns, included):
            return torch.full((len(included), len(returns)), 3.0, dtype=torch.float64)

    settings = {"discount": 1.0, "normalize_inner_advantages": False, "meta_batch_size": 1}
    first = sample(Constant(GaussianMLPPolicy(Sides().spec), **settings), Sides())[0].phases[0]
    rewards = first.episodes.pad(first.episodes.rewards)
    expected = first.episodes.unpad(rewards.flip(1).cumsum(1).flip(1)) - 3
    torch.testing.assert_close(first.advantages, expected.float())


class Remembering(Policy):
    def __init__(self, spec, across):
        super().__init__(spec)
        self.across, self.cell, self.state = across, torch.nn.GRU(2, 2), None

    def forward(self, observations):
        if self.across == "rows":
            mean = self.cell(observations)[0]
        else:
            mean, self.state = self.cell(observations[None], self.state)
        return Gaussian(mean.reshape(-1, 2), torch.ones(1, 2))


@pytest.mark.parametrize("across", ["rows", "calls"])
def test_a_policy_with_memory_is_refused(across):
    with pytest.raises(UsageError, match=r"without memory.*Remembering"):
        MAML(Remembering(Sides().spec, across))


def test_a_run_that_cannot_learn_names_the_cure(capsys):
    family = Scaled(observations=1e6)
    algo = make_algo("maml", family, inner_lr=0.1, policy={"activation": "relu"})
    start = get_flat_params_from(algo.policy)
    train(algo, family, 4)
    assert torch.equal(get_flat_params_from(algo.policy), start)
    (line,) = capsys.readouterr().err.splitlines()
    assert "takes no step" in line and "--normalize-observations" in line


def test_a_rate_that_would_saturate_the_context_is_not_taken():
    family = Sides()
    torch.manual_seed(0)
    algo = CAVIA(ContextPolicy(family.spec, hidden_sizes=(4,), init_std=3), meta_batch_size=2)
    algo.calibrate(sample(algo, family))
    contexts = [task.phases[-1].parameters["context"].norm() for task in sample(algo, family)]
    assert all(0.05 < length < 5 for length in contexts)
