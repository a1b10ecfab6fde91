import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from metarl import EpisodeBatch, discount_cumsum
from metarl.advantages import AdvantageEstimator, linear_baseline


def episodes_of(lengths, seed=0, observe=lambda x: x):
    rng = torch.Generator().manual_seed(seed)
    steps = sum(lengths)
    return EpisodeBatch(
        observe(torch.randn(steps, 2, generator=rng).double()),
        torch.zeros(steps, 1),
        torch.randn(steps, generator=rng).double(),
        torch.tensor(lengths),
        torch.zeros(len(lengths), dtype=torch.bool),
    )


def features(episodes):
    o = episodes.observations.numpy()
    t = np.concatenate([np.arange(n) for n in episodes.lengths.tolist()])[:, None] / 10
    return np.hstack([o, o**2, t, t**2, t**3, np.ones_like(t)])


def tail_sums(values, factor):
    return [sum(factor**i * v for i, v in enumerate(values[t:])) for t in range(len(values))]


@given(st.lists(st.floats(-10, 10), min_size=1, max_size=40), st.floats(0, 1))
def test_discount_cumsum_is_the_discounted_tail(values, discount):
    expected = pytest.approx(tail_sums(values, discount), abs=1e-9)
    assert discount_cumsum(np.array(values), discount) == expected
    assert (
        discount_cumsum(torch.tensor([values], dtype=torch.float64), discount)[0].tolist()
        == expected
    )


@given(st.lists(st.tuples(st.floats(-10, 10), st.floats(0, 1)), min_size=1, max_size=40))
def test_each_step_may_have_a_discount_of_its_own(steps):
    expected = [0.0]
    for value, discount in reversed(steps):
        expected.insert(0, value + discount * expected[0])
    values, discounts = torch.tensor(steps, dtype=torch.float64).T
    assert discount_cumsum(values, discounts).tolist() == pytest.approx(expected[:-1], abs=1e-9)


@given(st.floats(0, 1), st.floats(0, 1), st.integers(0, 100))
def test_gae_matches_its_definition_over_a_least_squares_baseline(discount, gae_lambda, seed):
    episodes = episodes_of([1, 3, 10, 12], seed)
    rewards = [part.numpy() for part in episodes.rewards.split([1, 3, 10, 12])]
    returns = np.concatenate([tail_sums(r, discount) for r in rewards])
    fit = features(episodes) @ np.linalg.lstsq(features(episodes), returns)[0]
    expected = np.concatenate(
        [
            tail_sums(r + discount * np.append(v[1:], 0) - v, discount * gae_lambda)
            for r, v in zip(rewards, np.split(fit, [1, 4, 14]), strict=True)
        ]
    )
    raw = AdvantageEstimator(discount, gae_lambda, True, False)(episodes)
    standardised = AdvantageEstimator(discount, gae_lambda, True, True)(episodes)
    np.testing.assert_allclose(raw.values[0], expected, atol=1e-5)
    np.testing.assert_allclose(standardised.scale[0], expected.std(), atol=1e-5)
    np.testing.assert_allclose(
        standardised.values[0], (expected - expected.mean()) / expected.std(), atol=1e-5
    )


@pytest.mark.parametrize(
    "observe",
    [
        lambda x: torch.cat([x, torch.full_like(x, 7.0)], 1),
        lambda x: torch.cat([x, x], 1),
        lambda x: torch.cat([x, torch.zeros_like(x)], 1),
        lambda x: x * torch.tensor([1e-6, 1e6]),
    ],
    ids=["constant", "repeated", "zero", "ill-scaled"],
)
def test_singular_features_give_the_same_fit(observe):
    plain, singular = episodes_of([20, 30]), episodes_of([20, 30], observe=observe)
    expected = features(plain) @ np.linalg.lstsq(features(plain), plain.rewards.numpy())[0]
    fit = linear_baseline(singular, singular.rewards, torch.ones(1, 2, dtype=torch.bool))
    np.testing.assert_allclose(fit[0], expected, atol=1e-5)


def test_leaving_an_episode_out_is_never_having_drawn_it():
    parts = [episodes_of([length], seed) for seed, length in enumerate([9, 4, 14])]
    estimator = AdvantageEstimator(0.9, 0.8, True, True)
    masked = estimator(EpisodeBatch.concatenate(*parts), torch.tensor([[True, False, True]]))
    alone = estimator(EpisodeBatch.concatenate(parts[0], parts[2])).values[0]
    torch.testing.assert_close(masked.values[0], torch.cat([alone[:9], torch.zeros(4), alone[9:]]))


def test_a_batch_with_fewer_steps_than_features_keeps_its_signal():
    episodes = episodes_of([1] * 6)
    advantages = AdvantageEstimator(0.99, 1.0, True, False)(episodes).values[0]
    torch.testing.assert_close(advantages, episodes.rewards - episodes.rewards.mean())
