"""Every method beyond the MAML estimators, through the commands."""

import json

import numpy as np
import pytest
import torch

from metarl import (
    MAML,
    GaussianMLPPolicy,
    LocalRunner,
    Oracle,
    RevealedTasks,
    UsageError,
    export_policy,
    load_run,
    make_family,
)
from metarl.envs.revealed import CAVEAT
from metarl.sampling.rollout import rollout
from tests.experiment.tiny_runs import metarl, refusal, train, without_curves

METHODS = ["rl2", "transformer", "varibad", "pearl", "anil", "cavia", "multitask", "oracle"]
REMEMBERING = METHODS[:3]
FLAGS = ["--evaluate-every", 2, "--adaptation-episodes", 4, "--updates", 2]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("methods")
    with without_curves():
        for algo in METHODS:
            train(root / algo, *choice(algo), *FLAGS)
    return root


def choice(method):
    return ["--algo", "rl2", "--policy", method] if method == "transformer" else ["--algo", method]


@pytest.mark.parametrize("algo", METHODS)
def test_a_run_evaluates_as_it_ended_and_can_be_filmed(runs, algo, tmp_path, capsys):
    stored = json.loads((runs / algo / "evaluation.json").read_text())
    assert stored["adaptation_episodes"] == 4
    assert (CAVEAT in stored["caveats"]) == (algo == "oracle")
    capsys.readouterr()
    assert metarl("evaluate", runs / algo, "--json") == 0
    assert json.loads(capsys.readouterr().out) == stored
    assert metarl("video", runs / algo, "--out", tmp_path / "film.gif") == 0
    assert (tmp_path / "film.gif").stat().st_size


def test_one_report_and_one_plot_hold_them_all(runs, tmp_path):
    assert metarl("report", runs, "--out", tmp_path / "report.md") == 0
    report = (tmp_path / "report.md").read_text("utf-8")
    assert all(algo in report for algo in METHODS) and CAVEAT in report
    assert metarl("plot", runs, "--out", tmp_path / "curves.png") == 0


@pytest.mark.parametrize("algo", ["cavia", "pearl"])
def test_an_exported_policy_keeps_its_adapted_context(runs, algo, tmp_path):
    policy = load_run(runs / algo).adapt([0.3, -0.4])
    export_policy(policy, tmp_path / "policy.pt2")
    actions = torch.export.load(tmp_path / "policy.pt2").module()(torch.ones(3, 2))
    assert policy.context.any()
    np.testing.assert_allclose(actions[2], policy.act(np.ones(2)), atol=1e-6)


@pytest.mark.parametrize("algo", REMEMBERING)
def test_an_exported_policy_keeps_its_memory_and_acts_as_a_rollout_does(runs, algo, tmp_path):
    run = load_run(runs / algo)
    agent = run.adapted_agent([0.3, -0.4])
    task = run.family.as_task([0.3, -0.4])
    episode = rollout(run.family, task, (0,), policy=agent, episodes=1, deterministic=True)
    export_policy(agent.policy, tmp_path / "policy.pt2")
    module = torch.export.load(tmp_path / "policy.pt2").module()
    state, reward = module.initial_state, None
    for seen, action, paid in zip(
        episode.observations, episode.actions, episode.rewards, strict=True
    ):
        exported, state = module(seen[None], torch.tensor([reward or 0.0]), state)
        np.testing.assert_allclose(exported[0], action, atol=1e-5)
        np.testing.assert_allclose(agent.policy.act(seen, reward=reward), action, atol=1e-5)
        reward = float(paid)


@pytest.mark.parametrize("algo", REMEMBERING[1:])
def test_a_warm_start_takes_the_networks_and_not_the_replay_buffer(runs, algo, tmp_path):
    still = ["--learning-rate", 1e-12, "--belief-learning-rate", 1e-12, "--iterations", 1]
    with without_curves():
        train(tmp_path, *choice(algo), "--init-from", runs / algo, *still)
    source, warm = (load_run(folder).algo.networks for folder in (runs / algo, tmp_path))
    for name in source.keys() - {"critic"}:
        torch.testing.assert_close(*(list(x[name].parameters()) for x in (source, warm)))
    assert len(list(tmp_path.glob("shelf/*"))) == (algo == "varibad")


@pytest.mark.parametrize("algo", REMEMBERING)
def test_collected_episodes_go_into_the_memory_and_the_policy_keeps_it(runs, algo):
    run = load_run(runs / algo)
    episodes = [{"observations": np.ones((3, 2)), "actions": np.ones((3, 2)), "rewards": [1, 2, 3]}]
    assert run.agent_from(episodes).memory.state.any()
    assert (run.adapt_from(episodes).act(np.ones(2)) != run.policy.changed().act(np.ones(2))).all()


@pytest.mark.parametrize("algo", ["rl2", "anil"])
def test_gradients_refuses_a_run_that_its_estimators_do_not_describe(runs, algo, capsys):
    assert f"is a run of {algo}" in refusal(capsys, "gradients", runs / algo)


@pytest.mark.parametrize("algo", METHODS)
def test_the_goal_reaches_only_the_oracle(runs, algo):
    seen = load_run(runs / algo).trial([0.3, -0.4]).batches[-1].observations
    np.testing.assert_allclose(seen[0], [0, 0, 0.3, -0.4] if algo == "oracle" else [0, 0])


@pytest.mark.parametrize("kind", [MAML, Oracle])
def test_a_launcher_cannot_mix_the_two_views(kind, tmp_path):
    family = make_family("navigation")
    family = RevealedTasks(family) if kind is MAML else family
    with pytest.raises(UsageError, match="sees_task"):
        LocalRunner(tmp_path).setup(kind(GaussianMLPPolicy(family.spec)), family)


def test_the_oracle_sees_a_metaworld_goal_and_class():
    family, rng = RevealedTasks(make_family("ml10", seed=0)), np.random.default_rng(0)
    tasks = family.sample_tasks(10, rng)[:2]
    first, second = (family.start(task, 1, rng).reset()[0] for task in tasks)
    assert not first[36:39].any() and first[39:42].any()
    assert first[42:].sum() == second[42:].sum() == 1 and first[42:] @ second[42:] == 0


def test_multitask_trains_on_as_many_steps_as_maml_and_adapts_only_in_tests(runs):
    run = load_run(runs / "multitask")
    assert run.algo.settings.batch_sizes == [2 * run.config.episodes_per_task]
    adapted = run.trial([0.3, -0.4]).agent.policy
    assert (adapted.head.bias != run.algo.policy.head.bias).all()
