from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from metarl import MAML, EpisodeBatch, GaussianMLPPolicy, discount_cumsum, make_family
from metarl.advantages import AdvantageEstimator
from metarl.baselines import RandomFeatureBaseline, linear_baseline
from tests.test_advantages import episodes_of

BASELINE = RandomFeatureBaseline(0.9)
FIRST_TWO = torch.tensor([[True, True, False]])


def test_random_features_predict_a_value_of_closeness_that_the_linear_baseline_cannot():
    """Two coordinates stand still, and each step pays for their being close."""
    places = torch.randn(600, 2, generator=torch.Generator().manual_seed(0)).double()
    episodes = replace(episodes_of([5] * 600), observations=places.repeat_interleave(5, 0))
    closeness = (-episodes.observations.diff().square()).exp()[:, 0]
    values = episodes.unpad(discount_cumsum(episodes.pad(closeness), 0.9))
    included = (torch.arange(600) < 500)[None]

    def unexplained(baseline):  # on the episodes left out of the fit
        return (baseline(episodes, values, included)[0] - values)[2500:].var() / values.var()

    assert unexplained(BASELINE) < unexplained(linear_baseline) / 3


def test_the_previous_reward_stands_in_for_what_the_observation_hides():
    rates = torch.rand(40, generator=torch.Generator().manual_seed(0)).double()
    episodes = replace(episodes_of([20] * 40), rewards=rates.repeat_interleave(20))
    values = episodes.unpad(discount_cumsum(episodes.pad(episodes.rewards), 0.9))
    ours, linear = (
        episodes.pad(baseline(episodes, values, torch.ones(1, 40, dtype=torch.bool))[0] - values)
        for baseline in (BASELINE, linear_baseline)
    )
    assert ours[:, 1:].std() < linear[:, 1:].std() / 3


@given(st.lists(st.integers(1, 40), min_size=3, max_size=3), st.sampled_from([0.0, 0.9, 1.0]))
def test_leaving_an_episode_out_is_never_having_drawn_it(lengths, discount):
    parts = [episodes_of([length], seed) for seed, length in enumerate(lengths)]
    estimator = AdvantageEstimator(discount, 0.8, RandomFeatureBaseline(discount), False)
    masked = estimator(EpisodeBatch.concatenate(*parts), FIRST_TWO).values[0]
    alone = estimator(EpisodeBatch.concatenate(*parts[:2])).values[0]
    torch.testing.assert_close(masked, torch.cat([alone, torch.zeros(lengths[2])]))


def test_a_steps_value_knows_nothing_of_its_own_reward():
    episodes = episodes_of([30, 30, 10])
    changed = replace(episodes, rewards=episodes.rewards + (torch.arange(70) == 65))
    before, after = (BASELINE(e, episodes.rewards, FIRST_TWO)[0] for e in (episodes, changed))
    assert (before != after).nonzero().tolist() == [[66]]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_fit_is_the_same_in_any_units_and_beside_constants(scale):
    def fit(scale):
        constants = torch.tensor([0.0, 0.1]).double().expand(70, 2)
        episodes = episodes_of([30, 30, 10], observe=lambda x: torch.cat([x, constants], 1) * scale)
        episodes = replace(episodes, rewards=episodes.rewards / scale)
        return BASELINE(episodes, episodes.rewards, FIRST_TWO) * scale

    torch.testing.assert_close(fit(scale), fit(1.0))


def test_a_batch_of_a_few_steps_keeps_its_signal():
    episodes = episodes_of([1] * 4)
    advantages = AdvantageEstimator(0.9, 1.0, BASELINE, False)(episodes).values[0]
    torch.testing.assert_close(advantages, episodes.rewards - episodes.rewards.mean())


def test_the_setting_chooses_the_baseline_unless_a_subclass_has_its_own():
    class Own(MAML):
        baseline = staticmethod(lambda episodes, returns, included: 0 * returns[None])

    policy = GaussianMLPPolicy(make_family("navigation").spec)
    for kind, expected in [(MAML, BASELINE), (Own, Own.baseline)]:
        learner = kind(policy, value_baseline="random-features", discount=0.9).learner
        assert learner.inner_advantages.baseline == learner.outer_advantages.baseline == expected


@pytest.mark.parametrize(("count", "keeps_differences"), [(3, True), (9, True), (10, False)])
def test_by_default_a_few_episodes_keep_the_differences_between_their_returns(
    count, keeps_differences
):
    """Each episode stays in a place of its own, and earns as much as that place's number."""
    places = torch.arange(count).repeat_interleave(30).double()
    rewards = places * (torch.arange(30).repeat(count) == 29)
    lengths, ended = torch.full((count,), 30), torch.ones(count, dtype=torch.bool)
    episodes = EpisodeBatch(places[:, None].expand(-1, 2), places, rewards, lengths, ended)
    policy = GaussianMLPPolicy(make_family("navigation").spec)
    estimator = MAML(policy, discount=1, normalize_inner_advantages=False).learner.inner_advantages
    expected = (places - places.mean()) * keeps_differences
    torch.testing.assert_close(estimator(episodes).values[0], expected, atol=1e-4, rtol=0)
