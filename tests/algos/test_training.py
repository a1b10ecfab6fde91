from dataclasses import replace

import numpy as np
import pytest
import torch

from metarl import UsageError, get_flat_params_from, make_family
from metarl.algos.gradient.agent import sample_from
from tests.algos.toys import ESTIMATORS, Sides, make_algo, sample, train

pytestmark = pytest.mark.slow

RETURN, PRE_RETURN = "Average/AverageReturn", "PreAdaptation/Average/AverageReturn"
OPTIMIZERS = ["trpo", "adam", "ppo", "projection"]


def mean(rows, column):
    return np.mean([row[column] for row in rows])


def test_the_default_learns_to_adapt_on_navigation():
    family = make_family("navigation")
    sizes = {"meta_batch_size": 8, "episodes_per_task": 10, "policy": {"hidden_sizes": (32, 32)}}
    step = {"max_kl": 0.02, "fisher_subsample": 0.1, "cg_steps": 6}
    rows = train(make_algo("sgmrl", family, **step, **sizes), family, 20)
    # Standing still scores about -38, and no policy that ignores the goal does much better.
    assert mean(rows[-5:], RETURN) > -28
    assert mean(rows[-5:], RETURN) > mean(rows[-5:], PRE_RETURN) + 8
    assert all(0 <= row["GaussianMLPPolicy/KLAfter"] <= 0.02 for row in rows)


def assert_learns_to_adapt(name, discrete, **settings):
    """The tasks cancel, so only adaptation pays, and at first a step is too small to do much."""
    family = Sides(discrete)
    settings = {"inner_lr": 0.05, "learn_inner_lr": True, "episodes_per_task": 60} | settings
    # The other-tasks baseline, which the first step would get, is too noisy for so few tasks.
    calmer = {"sgmrl": {"correction_ratios": "linear"}, "emaml": {"correction_weight": 0.02}}
    settings |= calmer.get(name, {})
    rows = train(make_algo(name, family, inner_steps=2, discount=0.5, **settings), family, 14)
    assert mean(rows[:2], RETURN) < 1.2
    assert mean(rows[-3:], RETURN) > 1.6
    assert abs(mean(rows[-3:], PRE_RETURN)) < 0.4


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_learns_with_two_steps_and_early_termination(name, discrete):
    optimizer = (
        {"outer_lr": 0.05} if name == "promp" else {"meta_optimizer": "adam", "outer_lr": 0.15}
    )
    assert_learns_to_adapt(name, discrete, **optimizer)


@pytest.mark.parametrize("name", ["maml", "sgmrl"])
@pytest.mark.parametrize(
    ("optimizer", "discrete"),
    [("trpo", False), ("trpo", True), ("ppo", False), ("ppo", True), ("projection", False)],
)
def test_every_meta_optimizer_learns(name, optimizer, discrete):
    steps = {"outer_lr": 0.05, "max_kl": 0.05, "initial_kl_weight": 1.0}
    assert_learns_to_adapt(name, discrete, meta_optimizer=optimizer, **steps)


@pytest.mark.parametrize("layer", ["kl", "wasserstein", "frobenius"])
@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_projection_holds_every_state_and_its_penalty_pulls_the_network(layer, covariance):
    def columns(penalty):
        policy = {"covariance": covariance, "state_dependent_std": True}
        settings = {"projection": layer, "mean_bound": 0.003, "projection_penalty": penalty}
        settings |= {"meta_optimizer": "projection", "outer_lr": 0.02, "outer_steps": 15}
        return train(make_algo("maml", Sides(), policy=policy, **settings), Sides(), 1)[0]

    free, pulled = columns(0), columns(30)
    assert free["Projected/MaxMeanKL"] <= 0.003 * (1 + 1e-5) < free["Network/MaxMeanKL"]
    assert free["Projected/MaxCovKL"] <= 1.1e-3 < free["Network/MaxCovKL"]
    assert free["Projected/MeanKL"] <= free["Projected/MaxMeanKL"]
    assert pulled["Network/MeanKL"] < free["Network/MeanKL"] / 2


def test_adapted_parameters_differ_between_tasks_and_are_the_ones_that_sample():
    algo = make_algo("maml", Sides(), inner_lr=2.0, episodes_per_task=300)
    first, second = sample(algo, Sides())
    for task, side in ((first, 1), (second, -1)):
        outer = task.phases[-1]
        means = algo.learner.policy_with(outer.parameters)(outer.episodes.observations).mean
        assert side * outer.episodes.actions[:, 0].mean() > 0.5
        assert (outer.episodes.actions - means).mean(0).abs().max() < 0.15
        assert task.inner_kl > 0.1


def test_a_rate_of_zero_leaves_the_parameters_alone():
    algo = make_algo("sgmrl", Sides(), inner_lr=0)
    task = sample(algo, Sides())[0]
    assert all(p.equal(task.phases[-1].parameters[n]) for n, p in algo.policy.named_parameters())
    assert task.inner_kl == 0


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("pay", "policy", "settings"),
    [
        (0.0, {}, {}),
        (1.0, {"init_std": 2e-6}, {}),
        (1.0, {}, {"max_kl": 1e12, "outer_lr": 1e6}),
    ],
    ids=["equal rewards", "tiny std", "wild step"],
)
def test_parameters_stay_finite(optimizer, pay, policy, settings):
    family = Sides(pay=pay)
    algo = make_algo("sgmrl", family, policy=policy, meta_optimizer=optimizer, **settings)
    train(algo, family, 3)
    assert get_flat_params_from(algo.learner).isfinite().all()


def test_linear_credits_are_the_limit_of_the_exact_ones_for_a_small_step():
    def credits(ratios):
        algo = make_algo("sgmrl", Sides(), double=True, inner_lr=1e-4, correction_ratios=ratios)
        return sample(algo, Sides())[0].credits

    exact = credits("cumulative")
    for ratios in ("per-step", "linear"):
        assert 0 < (credits(ratios) - exact).norm() < 1e-3 * exact.norm()


def test_linear_credits_of_every_inner_step_match_redoing_the_steps_without_the_episode():
    settings = {"inner_lr": 1e-4, "inner_steps": 2, "correction_ratios": "linear"}
    algo = make_algo("sgmrl", Sides(), double=True, **settings)
    task = sample(algo, Sides())[0]
    outer = task.phases[-1]
    for step in (0, 1):
        batches = [phase.episodes for phase in task.phases]
        first = int(batches[step].lengths[0])
        rest = batches[step].select(torch.arange(first, batches[step].n_steps))
        batches[step] = replace(rest, lengths=rest.lengths[1:])
        redone = sample_from(algo.learner, lambda _, i, batches=batches: batches[i], 2).phases[-1]
        loss_of_return = ((outer.log_probs - redone.log_probs) * outer.advantages).mean()
        assert float(task.credits[step, 0]) == pytest.approx(float(loss_of_return), rel=5e-3)


def test_trpo_counts_the_kl_before_adaptation_when_asked():
    def total_kl(weight):
        (row,) = train(make_algo("maml", Sides(), initial_kl_weight=weight), Sides(), 1)
        return row["GaussianMLPPolicy/KLAfter"] + 2 * row["GaussianMLPPolicy/PreAdaptationKL"]

    assert 0.005 < total_kl(2) <= 0.01 < total_kl(0)


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("dice", {"correction_baseline": "none"}, "count twice"),
        ("promp", {"meta_optimizer": "trpo"}, "use --algo lvc"),
        ("maml", {"meta_optimizer": "projection"}, "discrete"),
        ("maml", {"learn_inner_lr": True, "inner_lr": 0}, "cannot be 0"),
        ("sgmrl", {"episodes_per_task": 1}, "--episodes-per-task of 2"),
        ("emaml", {"meta_batch_size": 1}, "--meta-batch-size of 2"),
        ("maml", {"inner_rl": 1}, "did you mean 'inner_lr'"),
    ],
)
def test_senseless_combinations_are_refused_with_the_reason(name, settings, reason):
    with pytest.raises(UsageError, match=reason):
        make_algo(name, Sides(discrete=True), **settings)


def test_the_update_needs_no_tensor_on_the_default_device():
    """A stand-in for a GPU: a tensor made without naming the device would land on `meta`."""
    algo = make_algo("sgmrl", Sides(), policy={"covariance": "full"}, learn_inner_lr=True)
    objective = algo.meta_objective(sample(algo, Sides()))
    with torch.device("meta"):
        algo.meta_optimizer.step(objective)
    assert objective.evaluate().kl > 0
