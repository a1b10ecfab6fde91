import pytest
import torch

from metarl import (
    SGMRL,
    EpisodeBatch,
    GaussianMLPPolicy,
    get_flat_params_from,
    set_flat_params_to,
    set_seed,
)
from metarl.algos.gradient.agent import sample_from
from tests.algos.toys import ESTIMATORS, Sides, make_algo, sample

FULL = {"covariance": "full", "state_dependent_std": True}
CASES = [
    ("maml", False, {}),
    ("maml", True, {"inner_steps": 3}),
    ("maml", False, {"inner_steps": 2, "learn_inner_lr": True, "entropy_weight": 0.1}),
    ("maml", False, {"policy": FULL}),
    ("sgmrl", False, {"inner_steps": 2}),
    ("sgmrl", True, {"reward_aware_rate": True, "inner_steps": 2, "learn_inner_lr": True}),
    ("maml", False, {"reward_aware_rate": True}),
    ("emaml", True, {}),
    ("lvc", False, {"inner_steps": 2}),
    ("dice", True, {"inner_steps": 2}),
]


def problem(name, discrete, settings):
    family = Sides(discrete)
    algo = make_algo(name, family, double=True, inner_lr=0.5, **settings)
    if rate := algo.learner.reward_aware_rate:
        rate.variance.fill_(0.2), rate.slope.data.fill_(-0.8)
    return algo, algo.meta_objective(sample(algo, family))


def directions(algo, count=3):
    torch.manual_seed(1)
    return torch.randn(count, len(get_flat_params_from(algo.learner)), dtype=torch.float64)


def evaluate_at(algo, objective, offset):
    start = get_flat_params_from(algo.learner)
    set_flat_params_to(algo.learner, start + offset)
    evaluation = objective.evaluate()
    set_flat_params_to(algo.learner, start)
    return evaluation


@pytest.mark.parametrize("moved", [0, 0.05])
@pytest.mark.parametrize(
    "case",
    [
        *CASES,
        ("promp", False, {"clip_range": 0.05, "kl_penalty": 1.0}),
        (
            "sgmrl",
            False,
            {"meta_optimizer": "projection", "projection_penalty": 0, "mean_bound": 1e-3},
        ),
    ],
)
def test_gradient_matches_finite_differences(case, moved):
    algo, objective = problem(*case)
    shift, *probes = directions(algo, 4)
    set_flat_params_to(algo.learner, get_flat_params_from(algo.learner) + moved * shift)
    gradient = objective.gradient()
    for v in probes:
        up, down = (evaluate_at(algo, objective, h * v).loss for h in (1e-6, -1e-6))
        assert float(gradient @ v) == pytest.approx(float(up - down) / 2e-6, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("initial_weight", [0, 0.7])
@pytest.mark.parametrize("case", CASES)
def test_fisher_product_matches_finite_differences_of_the_kl(case, initial_weight):
    algo, objective = problem(*case)
    u, v, _ = directions(algo)
    product = objective.fisher_product(1.0, initial_weight)(v)

    def curvature(w, h=2e-5):
        sides = [evaluate_at(algo, objective, s * w) for s in (h, -h)]
        return sum(float(side.kl + initial_weight * side.initial_kl) for side in sides) / h**2

    assert float(v @ product) == pytest.approx(curvature(v), rel=1e-5)
    expected = (curvature(u + v) - curvature(u - v)) / 4
    assert float(u @ product) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", ["maml", "dice"])
def test_a_subsampled_fisher_product_estimates_the_whole_one(name):
    algo, objective = problem(name, False, {"episodes_per_task": 2000})
    v = directions(algo)[0]
    whole, part = (objective.fisher_product(share)(v) for share in (1.0, 0.25))
    assert 0 < (part - whole).norm() < 0.15 * whole.norm()


def test_by_default_the_fisher_product_thins_large_batches_alone(monkeypatch):
    algo = make_algo("maml", Sides(), episodes_per_task=200, inner_lr=0.1)
    objective, (vector,) = algo.meta_objective(sample(algo, Sides())), directions(algo, 1)
    whole = objective.fisher_product(1.0)(vector)
    assert torch.equal(objective.fisher_product(algo.settings.fisher_subsample)(vector), whole)
    monkeypatch.setattr("metarl.algos.gradient.meta_objective.FISHER_STEPS", 400)
    thinned = objective.fisher_product(algo.settings.fisher_subsample)(vector)
    assert 0 < (thinned - whole).norm() < 0.3 * whole.norm()


def test_first_order_gradient_is_the_outer_gradient_at_the_adapted_parameters():
    algo, objective = problem("fomaml", False, {"meta_batch_size": 1})
    outer = objective.phases[0][-1]
    adapted = algo.learner.policy_with(outer.parameters)
    log_probs = adapted(outer.episodes.observations).log_prob(outer.episodes.actions)
    expected = torch.autograd.grad(-(log_probs * outer.advantages).mean(), adapted.parameters())
    torch.testing.assert_close(objective.gradient(), torch.cat([g.flatten() for g in expected]))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("limit", [1, 2])
def test_stacking_tasks_of_unequal_lengths_changes_nothing(case, limit):
    algo, _ = problem(case[0], case[1], case[2] | {"meta_batch_size": 5})
    samples, v = sample(algo, Sides(case[1])), directions(algo)[0]
    assert len({task.batches[0].n_steps for task in samples}) > 1

    def results():
        objective = algo.meta_objective(samples)
        products = [objective.fisher_product(share, 0.7)(v) for share in (1, 0.5)]
        return *products, objective.gradient(), *evaluate_at(algo, objective, 0.1 * v)[:4]

    together = results()
    algo.learner.stack_limit = limit
    torch.testing.assert_close(results(), together, rtol=1e-9, atol=1e-12)


def test_a_policy_that_branches_on_its_values_trains_as_any_other():
    class Branching(GaussianMLPPolicy):
        def forward(self, observations):
            assert observations.isfinite().all()
            return super().forward(observations)

    def updated(kind):
        set_seed(0)
        algo = SGMRL(kind(Sides().spec, hidden_sizes=(4,)).double(), meta_batch_size=3)
        algo.train_once(sample(algo, Sides()))
        return get_flat_params_from(algo.learner)

    torch.testing.assert_close(updated(Branching), updated(GaussianMLPPolicy))


def test_entropy_bonus_lowers_the_loss_by_the_adapted_policys_entropy():
    plain, bonus = (problem("maml", True, {"entropy_weight": w})[1] for w in (0, 0.5))
    entropy = torch.stack([phases[-1].distribution.entropy().mean() for phases in plain.phases])
    torch.testing.assert_close(plain.evaluate().loss - bonus.evaluate().loss, 0.5 * entropy.mean())


@pytest.mark.parametrize("name", ESTIMATORS)
def test_replay_reproduces_the_sampling_policy_and_leaves_the_module_alone(name):
    algo, objective = problem(name, False, {"inner_steps": 2})
    before = dict(algo.policy.named_parameters())
    assert objective.evaluate(with_gradient=True).kl.abs() < 1e-20
    objective.fisher_product()(directions(algo)[0])
    assert all(p is before[n] and p.grad is None for n, p in algo.policy.named_parameters())


def test_threads_do_not_change_the_update():
    def updated(threads):
        algo = make_algo("sgmrl", Sides(), meta_batch_size=6, learn_inner_lr=True)
        algo.learner.stack_limit = 2
        algo.train_once(sample(algo, Sides()), threads)
        return get_flat_params_from(algo.learner)

    assert torch.equal(updated(1), updated(3))


def test_padding_changes_no_advantage_loss_or_kl():
    lengths = torch.tensor([1, 3, 10])

    def results(padding):
        def draw(policy, step):
            torch.manual_seed(step)
            data = torch.randn(3, 10, 5)
            data[torch.arange(10) >= lengths[:, None]] = padding
            return EpisodeBatch.from_padded(
                data[..., :2], data[..., 2:4], data[..., 4], lengths, lengths < 10
            )

        algo = make_algo("sgmrl", Sides())
        task = algo.annotate(sample_from(algo.learner, draw, 1))
        return [phase.advantages.tolist() for phase in task.phases], algo.train_once([task])

    assert results(0.0) == results(1e6) == results(torch.nan)
