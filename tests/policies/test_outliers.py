"""What a wild batch may do to the statistics that standardise a policy's observations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from metarl import GaussianMLPPolicy
from metarl.policies.context import ContextPolicy
from metarl.policies.recurrent import RecurrentPolicy
from metarl.spec import EnvSpec

SPEC = EnvSpec(2, 1, 10)


def noise(steps, seed=0):
    return torch.randn(steps, 2, generator=torch.Generator().manual_seed(seed))


def having_seen(*batches, kind=GaussianMLPPolicy):
    policy = kind(SPEC, normalize_observations=True)
    for batch in batches:
        policy.observe(batch)
    return policy


@pytest.mark.parametrize("kind", [GaussianMLPPolicy, ContextPolicy, RecurrentPolicy])
@given(distance=st.floats(1e2, 1e12))
def test_one_flung_object_hardly_moves_what_the_policy_sees(kind, distance):
    flung, usual = noise(10, seed=1), noise(100, seed=2)
    flung[:, 1] += torch.linspace(0, distance, 10)
    policy = having_seen(noise(100_000), kind=kind)
    before = policy.normalizer(usual)
    policy.observe(flung)
    torch.testing.assert_close(policy.normalizer(usual), before, atol=0.02, rtol=0)


def test_ordinary_batches_and_the_first_ones_count_in_full():
    batches = [noise(5000), 1000 + noise(5000, 1), *(3 * noise(10, seed) for seed in range(50))]
    normalizer = having_seen(*batches).normalizer
    variance, mean = torch.var_mean(torch.cat(batches).double(), 0, correction=0)
    torch.testing.assert_close(normalizer.mean, mean.float(), atol=0, rtol=1e-5)
    torch.testing.assert_close(normalizer.variance, variance.float(), atol=0, rtol=1e-5)


def test_a_constant_coordinate_that_starts_to_move_gets_its_scale():
    batches = [torch.zeros(10_000, 2), *(noise(10, seed) for seed in range(1000))]
    variance = having_seen(*batches).normalizer.variance
    torch.testing.assert_close(variance, torch.cat(batches).var(0), atol=0, rtol=0.15)
