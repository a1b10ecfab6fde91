"""Scoring by the mode, tests out of distribution, collected episodes, and export."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from metarl import UsageError, export_policy, load_run
from metarl.sampling.rollout import rollout
from tests.analysis.examples import cli, refusal, train

GOAL = (0.3, -0.2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    flags = "--normalize-observations --adaptation-episodes 5 --iterations 2"
    return train(tmp_path_factory.mktemp("runs") / "run", "navigation", flags)


def as_numpy(batch):
    columns = (batch.observations, batch.actions, batch.rewards)
    parts = zip(*(column.split(batch.lengths.tolist()) for column in columns), strict=True)
    keys = ("observations", "actions", "rewards")
    return [{k: v.numpy().copy() for k, v in zip(keys, part, strict=True)} for part in parts]


def test_mode_scores_the_likeliest_actions_of_a_policy_that_adapted_on_drawn_ones(folder, capsys):
    run = load_run(folder)
    (task,) = run.tasks()
    summary = run.evaluate(goals=1, scoring="mode", workers=1)
    for step, policy in zip(summary["steps"], (run.policy, run.adapt(task)), strict=True):
        position, total = np.zeros(2), 0.0
        for _ in range(6):
            position += 0.1 * policy.act(position).clip(-1, 1)
            total -= np.linalg.norm(position - task.value)
        assert step["average_return"] == pytest.approx(total, rel=1e-5)
    for flags, words in (([], "sampled actions"), (["--scoring", "mode"], "deterministic actions")):
        assert cli("evaluate", folder, "--workers", 1, *flags) == 0
        assert words in capsys.readouterr().out


def test_every_goals_score_is_kept(folder):
    after = load_run(folder).evaluate(goals=4, workers=1)["steps"][-1]
    scores = after["per_goal"]["average_return"]
    assert len(set(scores)) == 4 and np.mean(scores) == pytest.approx(after["average_return"])


def test_another_environment_or_inner_step_can_be_tested(folder, capsys):
    def steps(*flags):
        assert cli("evaluate", folder, "--json", "--workers", 1, "--scoring", "mode", *flags) == 0
        return json.loads(capsys.readouterr().out)["steps"]

    before, after = steps("--inner-lr", 0)
    assert before == after != steps()[1]
    assert "top-left" in steps("--env", "corners", "--max-episode-length", 3)[0]["per_task"]
    assert steps("--env-args", "paper_goals=true")[0] != before
    assert "observation_size=2" in refusal(capsys, "evaluate", folder, "--env", "bandit")
    assert "--name" in refusal(capsys, "evaluate", folder, "--inner-lr", 1, "--save")


def test_collected_episodes_give_the_librarys_own_adapted_policy_with_no_simulator(folder):
    trial = load_run(folder).trial(GOAL, steps=2)
    run = load_run(folder, simulator=False)
    policy = run.adapt_from(*map(as_numpy, trial.batches[:2]))
    torch.testing.assert_close(policy.state_dict(), trial.agent.policy.state_dict(), rtol=0, atol=0)
    assert not torch.equal(policy.head.weight, run.policy.head.weight)
    with pytest.raises(UsageError, match="simulator=False"):
        run.adapt(GOAL)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda e: e["rewards"].put(2, np.nan), r"episode 0: rewards\[2\] is NaN"),
        (lambda e: e["observations"].put(3, np.inf), r"observations\[1\] is NaN or infinite"),
        (lambda e: e.update(actions=e["actions"][1:]), r"actions must have shape \(6, 2\)"),
        (lambda e: e.update(observations=e["observations"][:, :1]), "needs 2 numbers in a row"),
        (lambda e: e.pop("rewards"), "must be a dict of"),
        (lambda e: e.update(actions=0.1 * e["actions"]), "times this policy's noise"),
    ],
)
def test_faulty_episodes_are_refused(folder, spoil, cause):
    run = load_run(folder)
    episodes = as_numpy(run.trial(GOAL).batches[0])
    for episode in episodes:
        spoil(episode)
    with pytest.raises(UsageError, match=cause):
        run.adapt_from(episodes)


def test_noiseless_episodes_are_refused(folder):
    run = load_run(folder)
    task = run.family.as_task(GOAL)
    batch = rollout(run.family, task, (0,), policy=run.policy, episodes=3, deterministic=True)
    with pytest.raises(UsageError, match=r"teach nothing.*policy.act\(observation, rng\)"):
        run.adapt_from(as_numpy(batch))


@pytest.mark.slow
def test_exported_policies_give_the_same_actions_without_metarl(folder, tmp_path):
    adapted = load_run(folder).adapt(GOAL)
    export_policy(adapted, tmp_path / "continuous.pt2")
    discrete = train(tmp_path / "tabular", "tabular")
    assert cli("export", discrete, "--out", tmp_path / "discrete.pt2") == 0
    script = (
        "import json, sys, torch; sys.modules['metarl'] = None\n"
        "inputs = {'continuous': torch.tensor([[0.1, -0.3]]), 'discrete': torch.eye(10)}\n"
        "run = lambda name, rows: torch.export.load(name + '.pt2').module()(rows).tolist()\n"
        "print(json.dumps([run(*pair) for pair in inputs.items()]))"
    )
    moves, choices = json.loads(
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    )
    np.testing.assert_allclose(moves[0], adapted.act(np.array([0.1, -0.3])), rtol=1e-6)
    assert choices == [load_run(discrete).policy.act(state) for state in np.eye(10)]
