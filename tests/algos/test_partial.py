"""ANIL and CAVIA: what moves in which step, and their gradient against enumeration."""

from contextlib import closing
from itertools import product

import pytest
import torch
from torch.func import functional_call

from metarl import ANIL, CAVIA, CategoricalMLPPolicy, ContextPolicy, EpisodeBatch, set_seed
from metarl.algos.gradient.agent import sample_from
from metarl.spec import EnvSpec
from tests.algos.toys import Sides, sample, train

POLICIES = {ANIL: CategoricalMLPPolicy, CAVIA: ContextPolicy}
ADAPTED = {ANIL: {"head.weight", "head.bias"}, CAVIA: {"context"}}
SEEN = torch.tensor([[0.7, -1.2]], dtype=torch.float64)
PAY = torch.tensor([1.0, -0.5, 2.0], dtype=torch.float64)
RATE = 1.5


def build(kind, spec, **settings):
    set_seed(0)
    policy = POLICIES[kind](spec, hidden_sizes=(3,)).double()
    return kind(policy, **{"meta_batch_size": 2, "inner_lr": RATE} | settings)


def changed(before, after):
    return {name for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize("kind", POLICIES)
def test_the_inner_step_moves_a_part_and_the_outer_step_the_network(kind):
    family = Sides(discrete=True)
    algo = build(kind, family.spec, episodes_per_task=6)
    inner, outer = sample(algo, family)[0].phases
    assert changed(inner.parameters, outer.parameters) == ADAPTED[kind]

    before = {name: theta.clone() for name, theta in algo.policy.named_parameters()}
    train(algo, family, 1)
    assert changed(before, dict(algo.policy.named_parameters())) == before.keys() - {"context"}


def pulls(arms):
    arms, ones = torch.tensor(arms), torch.ones(len(arms), dtype=torch.int64)
    return EpisodeBatch(SEEN.expand(len(arms), -1), arms, PAY[arms], ones, ones.bool())


def true_gradient(policy, adapted_names):
    """∇ Σ P(two pulls) J(θ′), written out for a bandit."""
    theta, value = dict(policy.named_parameters()), 0.0
    log_probs = policy(SEEN).log_probs[0]
    for arms in map(list, product(range(3), repeat=2)):
        objective = (log_probs[arms] * PAY[arms]).mean()
        steps = torch.autograd.grad(objective, [theta[n] for n in adapted_names], create_graph=True)
        adapted = {n: theta[n] + RATE * s for n, s in zip(adapted_names, steps, strict=True)}
        after = functional_call(policy, theta | adapted, (SEEN,)).log_probs[0].exp()
        value = value + log_probs[arms].sum().exp() * (after @ PAY)
    learned = [tensor for name, tensor in theta.items() if name != "context"]
    return torch.cat([g.flatten() for g in torch.autograd.grad(value, learned)])


def expected_gradient(algo):
    """The training code's ascent direction, averaged over every pair of batches."""
    total = 0.0
    for inner, outer in product(product(range(3), repeat=2), repeat=2):
        drawn = sample_from(algo.learner, lambda _, step, both=(inner, outer): pulls(both[step]), 1)
        chance = sum(phase.log_probs.sum() for phase in drawn.phases).exp()
        with closing(algo.meta_objective([algo.annotate(drawn)])) as objective:
            total = total - chance * objective.gradient()
    return total


@pytest.mark.parametrize("kind", POLICIES)
def test_the_correction_makes_the_gradient_exact(kind):
    plain = {"value_baseline": "none", "episodes_per_task": 2}
    plain |= {"normalize_inner_advantages": False, "normalize_outer_advantages": False}
    spec = EnvSpec(2, 3, max_episode_length=1, discrete=True)
    corrected, uncorrected = (build(kind, spec, correction_weight=w, **plain) for w in (1, 0))
    exact = true_gradient(corrected.policy, sorted(ADAPTED[kind]))
    torch.testing.assert_close(expected_gradient(corrected), exact, atol=1e-10, rtol=0)
    assert (expected_gradient(uncorrected) - exact).norm() > 1e-4
