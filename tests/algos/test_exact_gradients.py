"""The expectation of the training code's gradient, against the true meta-gradient."""

import json
from dataclasses import replace

import pytest
import torch

from metarl import get_flat_params_from, set_flat_params_to
from metarl.algos import SGMRL
from metarl.analysis.gradients import TabularMDP, exact_gradients
from metarl.analysis.gradients.enumeration import Enumeration
from metarl.analysis.gradients.tabular_samples import adapt_on
from metarl.baselines import RandomFeatureBaseline, linear_baseline
from tests.analysis.gradients.mdps import FIXTURES, build, chain, chain_values, mean_gradient

NAMES = ["one_step", "normalized", "two_steps"]
EXPECTED_KEYS = {
    "sgmrl": "exact",
    "sgmrl-no-baseline": "exact",
    "maml": "maml",
    "fomaml": "fomaml",
    "lvc": "lvc",
}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_fixture(name):
    values = json.loads((FIXTURES / f"mdp_{name}.json").read_bytes())
    expected = values.pop("expected")
    result = exact_gradients(TabularMDP.from_mapping(values), list(EXPECTED_KEYS))
    assert result.exact.tolist() == pytest.approx(expected["exact"], abs=1e-9, rel=0)
    for estimator, key in EXPECTED_KEYS.items():
        mean = result.estimators[estimator].mean.tolist()
        assert mean == pytest.approx(expected[key], abs=1e-9, rel=0), estimator
    assert result.estimators["sgmrl"].variance < result.estimators["sgmrl-no-baseline"].variance


def test_unbiased_with_three_states_and_actions_from_another_start():
    rows = [[0.5, 0.5, 0], [0, 0, 1], [1, 0, 0]]
    task = {"transitions": [rows] * 3, "rewards": [[1, 0, 2], [-1, 3, 0], [0.5, -2, 1]]}
    logits = [[0.1, 0.5, -0.2], [0, -0.4, 0.3], [0.6, 0, 0.1]]
    mdp = chain(logits=logits, tasks=[task], start_state=2, episodes_per_task=1)
    result = exact_gradients(mdp, ["sgmrl", "maml"])
    assert result.bias("sgmrl") < 1e-12 and result.bias("maml") > 1e-3


def test_dice_alone_is_exact_to_first_order_in_the_inner_rate():
    """It has the true Hessian of the return in expectation, which LVC and MAML lack."""
    names = ["dice", "lvc", "maml"]
    coarse, fine = (
        exact_gradients(chain(inner_lr=rate, episodes_per_task=1), names) for rate in (1e-3, 1e-4)
    )
    shrinking = [coarse.bias(name) / fine.bias(name) for name in names]
    assert shrinking == pytest.approx([100, 10, 10], rel=0.02)
    assert fine.bias("dice") < 1e-8


def with_inner_baseline(mdp, baseline, discount):
    # Not an outer one: fitting to the outer batch is a separate bias, which all estimators share.
    algo = build(SGMRL, mdp, inner_discount=discount)
    algo.learner.inner_advantages = replace(algo.learner.inner_advantages, baseline=baseline)
    return algo


def enumerated_value(algo, mdp):
    """V of a one-task family, under the training code's own inner step."""
    every, value = Enumeration.of(mdp, mdp.tasks[0]), 0.0
    for batch, log_orderings in zip(every.batches, every.log_orderings, strict=True):
        inner, outer = adapt_on(algo, every, [batch, torch.arange(len(every.states))]).phases
        drawn = log_orderings + every.log_dynamics[batch].sum() + inner.log_probs.sum()
        episodes = every.log_dynamics + outer.episodes.sum_per_episode(outer.log_probs)
        value += drawn.exp() * (episodes.exp() @ every.rewards.sum(1))
    return value


def assert_unbiased(algo, mdp, step=1e-5):
    """The expected gradient against finite differences of V, in every meta-parameter."""
    start = get_flat_params_from(algo.learner)

    def value(shift):
        set_flat_params_to(algo.learner, start + shift)
        return enumerated_value(algo, mdp)

    gradient = mean_gradient(algo, mdp)
    shifts = step * torch.eye(len(start), dtype=torch.float64)
    expected = torch.stack([value(shift) - value(-shift) for shift in shifts]) / (2 * step)
    assert expected.abs().min() > 1e-4
    torch.testing.assert_close(gradient, expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("baseline", "discount"),
    [
        (linear_baseline, None),
        (RandomFeatureBaseline(1.0, steps_per_feature=2), None),
        (RandomFeatureBaseline(0.5, steps_per_feature=2), 0.5),
    ],
)
def test_leave_one_out_is_unbiased_whatever_the_inner_advantages(baseline, discount):
    values = chain_values(episodes_per_task=3, normalize_inner_advantages=True)
    mdp = TabularMDP.from_mapping(values)
    assert_unbiased(with_inner_baseline(mdp, baseline, discount), mdp)


def test_leave_one_out_is_unbiased_with_a_rate_that_depends_on_the_rewards():
    mdp = chain(episodes_per_task=3)
    algo = build(SGMRL, mdp, reward_aware_rate=True)
    rate = algo.learner.reward_aware_rate
    rate.mean.fill_(0.4), rate.variance.fill_(0.1), rate.slope.data.fill_(-0.8)
    assert_unbiased(algo, mdp)
