"""`--view features`."""

import math

import numpy as np
import pytest
import torch

import metarl
from metarl import GaussianMLPPolicy, UsageError, load_run, make_family
from metarl.config.resolving import resolve_config
from metarl.envs.metaworld.features import FeaturesView, MetaWorldNormalizer, features
from metarl.policies import ContextPolicy, RecurrentPolicy, SquashedPolicy
from metarl.policies.export import export_policy
from metarl.runs.warm_start import inherited_settings
from metarl.sampling.rollout import rollout
from metarl.spec import EnvSpec
from tests.experiment.tiny_runs import without_curves

SPEC = EnvSpec(39, 4, 10).through(FeaturesView)
ON = {"normalize_observations": True}
TINY = {"iterations": 1, "meta_batch_size": 2, "episodes_per_task": 2, "max_episode_length": 3}
TINY |= {"evaluate_every": 0, "workers": 1}


@pytest.fixture
def observations():
    return 0.05 * torch.randn(50, 39, generator=torch.Generator().manual_seed(0))


def test_they_are_motion_and_the_way_to_the_object_in_a_real_episode():
    family = make_family("ml1-hammer", max_episode_length=8)  # it has two objects
    task, policy = family.tasks("train")[0], GaussianMLPPolicy(family.spec)
    raw = rollout(family, task, (0,), policy=policy, episodes=1).observations.numpy()
    found, steps = features(raw), np.diff(raw, axis=0)
    assert np.array_equal(found[:, :18], raw[:, :18])
    assert np.array_equal(found[1:, 18:25], steps[:, :7])
    assert np.array_equal(found[1:, 31:34], steps[:, 11:14])
    assert np.allclose(raw[:, :3] + found[:, 25:28], raw[:, 4:7], atol=1e-6)
    assert not found[:, 34:].any()


def test_the_values_that_stored_runs_rest_on():
    frame = [0.1, 0.6, 0.2, 1, 0.13, 0.6, 0.05, 1, 0, 0, 0, 0.3, 0, 0, 1, 0, 0, 0]
    previous = [0.09, *frame[1:11], 0.28, *frame[12:]]
    seen = MetaWorldNormalizer(39)(torch.tensor([*frame, *previous, 7, 8, 9]))
    weighed = [0.05, 0.3, 0.1, 1, 0.065, 0.3, 0.025, 0.3, 0, 0, 0, *frame[11:]]
    way = [0.03, 0, -0.15, math.tanh(1), 0, math.tanh(-5)]
    expected = [*weighed, 0.01, *[0] * 6, *way, 0.02, *[0] * 4, 7, 8, 9]
    assert seen.tolist() == pytest.approx(expected, abs=1e-5)


def test_the_statistics_are_those_of_the_features(observations):
    normalizer = MetaWorldNormalizer(39)
    normalizer.update(observations)
    spread, mean = torch.std_mean(normalizer(observations)[:, 18:34], dim=0, correction=0)
    assert torch.allclose(mean, torch.zeros(16), atol=1e-5)
    assert torch.allclose(spread, torch.ones(16), atol=1e-3)


@pytest.mark.parametrize("ignored", [(), (4, 22)])
def test_rollouts_see_what_training_sees(observations, ignored):
    normalizer = MetaWorldNormalizer(39, ignored)
    normalizer.update(observations[:20])
    acted_on = normalizer.frozen()(observations.numpy())
    assert acted_on.dtype == np.float32
    assert np.allclose(acted_on, normalizer(observations), atol=1e-5)


@pytest.mark.parametrize(
    "kind", [GaussianMLPPolicy, ContextPolicy, SquashedPolicy, RecurrentPolicy]
)
def test_an_ignored_coordinate_enters_no_feature(observations, kind):
    policy = kind(SPEC, **ON, ignore_observations=[4, 25])
    policy.observe(observations)

    def moves_with(coordinate):
        moved = observations + torch.eye(39)[coordinate]
        return (policy.normalizer(moved) != policy.normalizer(observations)).any(0).nonzero()[:, 0]

    assert moves_with(4).tolist() == []
    assert moves_with(0).tolist() == [0, 18, 25, 28]


def test_an_exported_policy_computes_them_itself(observations, tmp_path):
    policy = GaussianMLPPolicy(SPEC, **ON)
    policy.observe(observations)
    export_policy(policy, tmp_path / "policy.pt2")
    exported = torch.export.load(tmp_path / "policy.pt2").module()
    assert torch.allclose(exported(observations), policy(observations).mode(), atol=1e-6)


def test_another_environment_is_refused():
    with pytest.raises(UsageError, match="4 actions, and this environment has 2 and 2"):
        make_family("navigation", view="features")


@pytest.mark.parametrize("has_them", [True, False])
def test_a_warm_start_sees_what_its_source_saw(tmp_path, has_them):
    source, view = tmp_path / "source", "features" if has_them else "raw"
    with without_curves():
        metarl.train("ml1-push", out=source, view=view, **TINY)
    assert isinstance(load_run(source).algo.policy.normalizer, MetaWorldNormalizer) == has_them
    for benchmark in ("ml10", "ml1-reach"):
        config = resolve_config(
            {"benchmark": benchmark, "init_from": str(source)}, None, inherited_settings
        )
        assert config.view == view
    other = {"init_from": str(source), "view": "hand"}
    with pytest.raises(UsageError, match=f"needs --view {view}"):
        metarl.train("ml1-push", out=tmp_path / "next", **TINY | other)
