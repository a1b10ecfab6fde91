"""`--ignore-observations`."""

import numpy as np
import pytest
import torch

import metarl
from metarl import GaussianMLPPolicy, UsageError, make_family
from metarl.config.resolving import resolve_config
from metarl.policies import ContextPolicy, RecurrentPolicy, SquashedPolicy
from metarl.policies.memory import MemoryActor
from metarl.runs.warm_start import inherited_settings
from metarl.sampling.rollout import rollout
from metarl.spec import EnvSpec
from tests.experiment.tiny_runs import without_curves

SPEC = EnvSpec(3, 2, 10)


@pytest.mark.parametrize(
    "kind", [GaussianMLPPolicy, ContextPolicy, SquashedPolicy, RecurrentPolicy]
)
def test_actions_depend_on_the_other_coordinates_alone(kind):
    torch.manual_seed(0)
    policy = kind(SPEC, normalize_observations=True, ignore_observations=[1])
    policy.observe(torch.randn(20, 3))
    observations = torch.randn(5, 3)

    def answers(shift):
        moved = observations + torch.tensor(shift)
        if kind is RecurrentPolicy:
            actor = MemoryActor(policy, policy.blank(), deterministic=False)
            inputs = torch.cat([policy.standardised(moved), torch.zeros(5, 4)], 1)
            learned = policy.remember(inputs[None], policy.blank().state)[0]
        else:
            actor, learned = policy.actor(), policy(moved).mode()
        return actor(moved.numpy(), np.random.default_rng(0)), learned.detach().numpy()

    for same, ignored, seen in zip(*map(answers, ([0, 0, 0], [0, 9, 0], [0, 0, 1])), strict=True):
        assert np.array_equal(same, ignored)
        assert not np.allclose(same, seen)


def test_a_coordinate_that_does_not_exist_is_refused():
    with pytest.raises(UsageError, match="has 3, but an observation's coordinates are 0 to 2"):
        GaussianMLPPolicy(SPEC, normalize_observations=True, ignore_observations=[0, 3])


def test_reach_ignores_what_tells_its_goals_apart_at_the_start():
    family = make_family("ml1-reach", max_episode_length=1)
    once = {"policy": GaussianMLPPolicy(family.spec), "episodes": 1}
    tasks = family.tasks("train")[:3]
    starts = torch.cat([rollout(family, task, (0,), **once).observations for task in tasks])
    telling = set((starts.std(0) > 1e-4).nonzero()[:, 0].tolist())
    assert telling == {4, 5, 22, 23}
    assert telling <= set(resolve_config({"benchmark": "ml1-reach"}).ignore_observations)


def test_other_classes_under_the_reach_preset_see_the_puck():
    flags = {"benchmark": "ml1-reach", "env_args": {"test": "push"}}
    assert resolve_config(flags).ignore_observations == ()
    assert resolve_config(flags | {"ignore_observations": [4]}).ignore_observations == (4,)


def test_a_warm_start_inherits_them_on_the_same_benchmark_only(tmp_path):
    sizes = {"iterations": 1, "meta_batch_size": 2, "evaluate_every": 0, "max_episode_length": 3}
    blind = {"normalize_observations": True, "ignore_observations": [1]}
    with without_curves():
        metarl.train("corners", out=tmp_path, workers=1, **sizes | blind)
    for benchmark, expected in [("corners", (1,)), ("navigation", ())]:
        config = resolve_config(
            {"benchmark": benchmark, "init_from": str(tmp_path)}, None, inherited_settings
        )
        assert config.ignore_observations == expected
    changed = {"benchmark": "corners", "env_args": {"revision": 1}, "init_from": str(tmp_path)}
    assert resolve_config(changed, None, inherited_settings).ignore_observations == ()
