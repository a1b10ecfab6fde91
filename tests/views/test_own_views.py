"""A run records the view that it acts through, and a user's own one is checked and announced."""

import json
import sys

import numpy as np
import pytest
import torch

import metarl
from metarl import MAML, EnvSpec, GaussianMLPPolicy, LocalRunner, UsageError, View, load_run
from tests.experiment.tiny_runs import refusal, train, without_curves

DIAL = {"benchmark": "tests.views.dial:Dial", "env_args": {"low": 0, "high": 100}}


def run_of(policy, family, folder):
    runner = LocalRunner(folder, workers=1)
    runner.setup(MAML(policy, meta_batch_size=2, episodes_per_task=3, inner_lr=0.1), family)
    with without_curves():
        return runner.train(1)


@pytest.mark.parametrize(
    ("spec", "view"),
    [(EnvSpec(4, 1, 3), "scaled"), (metarl.make_family(**DIAL, view="raw").spec, "raw")],
)
def test_a_loaded_run_acts_as_the_policy_that_was_trained(spec, view, tmp_path):
    run = run_of(GaussianMLPPolicy(spec, hidden_sizes=(4,)), metarl.make_family(**DIAL), tmp_path)
    loaded = load_run(tmp_path)
    assert loaded.config.view == view and loaded.policy.act(2) == run.policy.act(2)
    assert (loaded.policy.act(2) > 10) == (view == "scaled")


def test_a_local_view_of_the_reward_is_loaded_and_exported(tmp_path):
    class Paid(View):
        observes_rewards = True

        def see(self, observations, rewards, state):
            return observations + rewards[:, None], state

    family = metarl.make_family("navigation", view=Paid, max_episode_length=3)
    run_of(GaussianMLPPolicy(family.spec, hidden_sizes=(4,)), family, tmp_path / "run")
    with pytest.raises(UsageError, match="view="):
        load_run(tmp_path / "run")
    policy = load_run(tmp_path / "run", view=Paid).policy
    metarl.export_policy(policy, tmp_path / "policy.pt2")
    module = torch.export.load(tmp_path / "policy.pt2").module()
    found, _ = module(torch.ones(1, 2), torch.tensor([-3.0]), module.initial_state)
    first, second = policy.act(np.ones(2)), policy.act(np.ones(2), reward=-3.0)
    assert found[0].tolist() == pytest.approx(second, abs=1e-6) != first.tolist()


def test_mistakes_in_a_view_are_named():
    class Shorter(View):
        def see(self, observations, rewards, state):
            return observations[:, :1], state

    with pytest.raises(UsageError, match=r"Shorter\.see must return .* its size is 2"):
        metarl.make_family("navigation", view=Shorter)
    with pytest.raises(UsageError, match="must be true or false"):
        metarl.make_family("ml10", view_args={"frames": "no"})


def test_a_view_that_config_json_does_not_show_is_never_imported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "marked_view.py").write_text("import metarl\nclass Marked(metarl.View): pass\n")
    with without_curves():
        config = train(tmp_path / "run", "--view", "marked_view:Marked") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"view": "raw"}))
    del sys.modules["marked_view"]
    assert "nothing was imported" in refusal(capsys, "export", "run")
    assert "nothing was imported" in refusal(capsys, "evaluate", "run", "--env", "corners")
    assert "needs --view" in refusal(capsys, "train", "navigation", "--init-from", "run")
    assert "marked_view" not in sys.modules
