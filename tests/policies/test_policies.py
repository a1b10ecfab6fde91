import numpy as np
import pytest
import torch
from torch import distributions

from metarl import CategoricalMLPPolicy, GaussianMLPPolicy, UsageError
from metarl.policies import Gaussian
from metarl.spec import EnvSpec

CONTINUOUS, DISCRETE = EnvSpec(2, 3, 10), EnvSpec(2, 3, 10, discrete=True)
GAUSSIANS = [
    {"covariance": covariance, "state_dependent_std": dependent}
    for covariance in ("diagonal", "full")
    for dependent in (False, True)
]


def random_policy(settings, seed):
    torch.manual_seed(seed)
    if settings is None:
        policy = CategoricalMLPPolicy(DISCRETE, hidden_sizes=(4,))
    else:
        policy = GaussianMLPPolicy(CONTINUOUS, hidden_sizes=(4,), **settings)
    for parameter in policy.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return policy.double().requires_grad_(False)


def reference(distribution):
    if not isinstance(distribution, Gaussian):
        return distributions.Categorical(logits=distribution.log_probs)
    mean, scale = distribution
    return distributions.MultivariateNormal(
        mean, scale_tril=scale if scale.ndim == 3 else scale.diag_embed()
    )


@pytest.mark.parametrize("settings", [None, *GAUSSIANS])
def test_distributions_match_torch(settings):
    observations = torch.linspace(-1, 1, 10).view(5, 2).double()
    p, q = (random_policy(settings, seed)(observations) for seed in (0, 1))
    actions = q.sample(np.random.default_rng(0))
    torch.testing.assert_close(p.log_prob(actions), reference(p).log_prob(actions))
    torch.testing.assert_close(p.entropy(), reference(p).entropy())
    torch.testing.assert_close(p.kl(q), distributions.kl_divergence(reference(p), reference(q)))


@pytest.mark.parametrize("settings", [None, *GAUSSIANS])
def test_samples_follow_the_distribution(settings):
    distribution = random_policy(settings, 2)(torch.ones(50_000, 2).double())
    samples, expected = distribution.sample(np.random.default_rng(0)), reference(distribution)
    if settings is None:
        assert (samples.bincount() / 50_000).tolist() == pytest.approx(expected.probs[0], abs=0.01)
    else:
        torch.testing.assert_close(samples.mean(0), expected.mean[0], atol=0.04, rtol=0)
        covariance = expected.covariance_matrix[0]
        torch.testing.assert_close(samples.T.cov(), covariance, atol=0.04, rtol=0.03)


@pytest.mark.parametrize("settings", GAUSSIANS)
def test_scale_starts_at_init_std_and_takes_the_chosen_form(settings):
    observations = torch.tensor([[0.0, 1.0], [2.0, -1.0]])
    start = GaussianMLPPolicy(CONTINUOUS, init_std=0.5, min_std=0.2, **settings)(observations)
    torch.testing.assert_close(reference(start).stddev, torch.full((2, 3), 0.5))
    covariance = reference(random_policy(settings, 0)(observations.double())).covariance_matrix
    assert (covariance[0, 1, 0] != 0) == (settings["covariance"] == "full")
    assert (not torch.equal(*covariance)) == settings["state_dependent_std"]


def test_std_stays_above_its_floor():
    policy = GaussianMLPPolicy(CONTINUOUS, min_std=0.2)
    torch.nn.init.constant_(policy.scale_bias, -50)
    assert policy(torch.zeros(1, 2)).scale.tolist() == [pytest.approx([0.2] * 3)]


def test_normalisation_uses_all_observations_so_far_and_only_moves_when_told():
    policy = GaussianMLPPolicy(CONTINUOUS, normalize_observations=True)
    torch.manual_seed(0)
    first, second = 3 * torch.randn(50, 2) + 5, torch.randn(20, 2)
    policy.observe(first)
    policy(100 * second)
    policy.observe(second)
    both = torch.cat([first, second])
    expected = (both - both.mean(0)) / both.std(0, correction=0)
    torch.testing.assert_close(policy.normalizer(both), expected, atol=1e-5, rtol=0)


def test_the_wrong_kind_of_policy_names_the_right_one():
    with pytest.raises(UsageError, match="use CategoricalMLPPolicy"):
        GaussianMLPPolicy(DISCRETE)
    with pytest.raises(UsageError, match="use GaussianMLPPolicy"):
        CategoricalMLPPolicy(CONTINUOUS)


@pytest.mark.parametrize("extra", [{}, {"activation": "relu", "normalize_observations": True}])
@pytest.mark.parametrize("settings", GAUSSIANS)
def test_the_actor_draws_what_the_module_draws(settings, extra):
    policy = random_policy(settings | extra, 0)
    policy.observe(torch.randn(9, 2).double())
    observations = 8 * torch.randn(30, 2).double()
    np.testing.assert_allclose(
        policy.actor()(observations.numpy(), np.random.default_rng(0)),
        policy(observations).sample(np.random.default_rng(0)),
    )


def test_a_deterministic_action_is_the_same_to_the_bit_alone_and_beside_others():
    """Contacts magnify rounding, and a try that worked must work again."""
    act = GaussianMLPPolicy(EnvSpec(30, 4, 1)).actor(deterministic=True)
    rows = np.random.default_rng(0).standard_normal((10, 30), dtype=np.float32)
    alone = np.concatenate([act(row[None], None) for row in rows])
    np.testing.assert_array_equal(act(rows, None), alone)
