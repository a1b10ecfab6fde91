"""Classes from outside the package get flags, a place in the config, and every tool."""

import json
import shutil
import signal
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import metarl as library
from metarl import MAML, GaussianMLPPolicy, LocalRunner, UsageError, load_run, make_family
from metarl.runs.checkpoints import load_checkpoint
from metarl.sampling.trials import trial_function
from tests.experiment import plugins
from tests.experiment.outcomes import outcome, read_rows
from tests.experiment.processes import wait_until
from tests.experiment.tiny_runs import (
    ROOT,
    metarl,
    python,
    refusal,
    train,
    train_arguments,
    without_curves,
)

HERE = "tests.experiment.plugins"
SMALL = {"meta_batch_size": 2, "episodes_per_task": 2}
NAVIGATION = make_family("navigation", max_episode_length=4)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


def run(algo, env=NAVIGATION, n_epochs=2, evaluator=None):
    runner = LocalRunner("run", workers=1)
    runner.setup(algo, env, evaluator)
    return runner.train(n_epochs)


def stored(folder="run"):
    return json.loads(Path(folder, "config.json").read_text())


@pytest.mark.slow
def test_an_outside_algorithm_trains_on_workers_survives_a_kill_and_serves_every_tool(monkeypatch):
    shutil.copy(ROOT / "launchers/reptile.py", ".")
    monkeypatch.syspath_prepend(Path.cwd())
    flags = ["--algo", "reptile:Reptile", "--pull", 0.5, "--evaluate-every", 20, "--iterations", 40]
    killed = train_arguments("run", *flags, "--workers", 2)
    with python("-m", "metarl", *killed, cwd=".") as process:
        wait_until(lambda: Path("run/progress.csv").exists() and len(read_rows(Path("run"))) > 1)
        process.send_signal(signal.SIGKILL)
    assert load_checkpoint(Path("run")).iteration < 40
    assert metarl("resume", "run", "--workers", 1) == 0
    assert outcome(Path("run")) == outcome(train(Path("whole"), *flags))
    assert stored()["pull"] == load_run("run").algo.settings.pull == 0.5
    assert "max_kl" not in stored()
    saved = json.loads(Path("run/evaluation.json").read_text())
    assert load_run("run").evaluate(workers=1) == saved
    assert saved["steps"][0]["average_return"] != saved["steps"][1]["average_return"]
    for command in ("evaluate --workers 1", "plot", "plot --trajectories", "video", "report"):
        assert metarl(*command.split(), "run") == 0


def test_own_settings_get_flags_help_limits_and_a_place_in_the_config(capsys):
    parts = ["--algo", f"{HERE}:Dial", "--policy", f"{HERE}:Linear"]
    train("run", *parts, "--dial", 3, "--squash", "tanh", "--gains", 0.5, 2)
    assert "--hidden-sizes has no effect" in capsys.readouterr().err
    assert [stored()[key] for key in ("dial", "squash", "gains")] == [3, "tanh", [0.5, 2]]
    assert metarl("train", "--config", "run/config.json", "--dial", 4, "--out", "again") == 0
    again = load_run("again")
    assert (again.algo.settings.dial, again.policy.settings.gains) == (4, (0.5, 2.0))
    assert "--dial must be at most 9" in refusal(capsys, "train", "bandit", *parts, "--dial", 10)
    assert "unrecognized" in refusal(capsys, "train", "bandit", "--dial", 2)
    with pytest.raises(SystemExit):
        metarl("train", *parts, "--help")
    text = capsys.readouterr().out
    assert text.index("everyday") < text.rindex("--max-kl X") and "the dial is turned" in text


def test_plain_arguments_and_a_scheduled_rate_come_back():
    policy = plugins.Linear(NAVIGATION.spec, 0.25)
    run(plugins.Knob(policy, adapt_layers=2, inner_lr=0.4, **SMALL))
    runner = LocalRunner("run", workers=1)
    runner.restore()
    for algo in (load_run("run").algo, runner.algo):
        assert (algo.adapt_layers, algo.policy.noise, algo.learner.inner_lr) == (2, 0.25, 0.1)


def test_an_argument_that_cannot_be_stored_is_refused_by_name_until_it_is_given():
    run(plugins.Knob(GaussianMLPPolicy(NAVIGATION.spec), schedule=abs, **SMALL))
    for given in ({}, {"algo": plugins.Knob}):
        with pytest.raises(UsageError, match="Knob's argument schedule"):
            load_run("run", **given)
    assert load_run("run", algo=partial(plugins.Knob, schedule=abs)).algo.schedule is abs


def test_classes_from_a_notebook_are_passed_in():
    class Mine(MAML):
        pass

    class Network(plugins.Linear):
        pass

    trained = run(Mine(Network(NAVIGATION.spec, noise=0.5), **SMALL))
    with pytest.raises(UsageError, match=r"Network is defined in a script.*policy="):
        load_run("run", algo=Mine)
    loaded = load_run("run", algo=Mine, policy=Network).policy
    assert loaded.noise == 0.5 and torch.equal(loaded.layer.weight, trained.policy.layer.weight)


def test_a_setting_that_its_class_has_lost_is_refused(monkeypatch):
    train("run", "--algo", f"{HERE}:Dial", "--dial", 3)
    monkeypatch.setattr(plugins, "Dial", type("Dial", (MAML,), {}))
    with pytest.raises(UsageError, match="has --dial 3"):
        load_run("run")


def test_faulty_settings_classes_are_named():
    @dataclass(frozen=True, kw_only=True)
    class Clashing(library.MAMLSettings):
        seed: int = 3

    class Undecorated(library.MAMLSettings):
        depth: int = 3

    for settings, cause in ((Clashing, "'seed' is declared twice"), (Undecorated, "@dataclass")):
        algorithm = type("Mine", (MAML,), {"settings_class": settings})
        with pytest.raises(UsageError, match=cause):
            run(algorithm(GaussianMLPPolicy(NAVIGATION.spec)))


def test_a_metaworld_subclass_evaluates_and_resumes():
    family = plugins.Reach(horizon=2)
    run(MAML(GaussianMLPPolicy(family.spec, hidden_sizes=()), **SMALL), family, 1)
    assert (stored()["benchmark"], stored()["env_args"]) == (f"{HERE}:Reach", {"horizon": 2})
    assert load_run("run").family.tasks("test") == family.tasks("test")
    assert metarl("evaluate", "run", "--goals", 1, "--workers", 1) == 0
    assert metarl("resume", "run", "--iterations", 2, "--workers", 1) == 0


@pytest.mark.filterwarnings("ignore:using the slower")
def test_the_reward_version_is_in_the_config():
    family = make_family("ml1-reach", reward_version="v1", max_episode_length=2)
    settings = {"meta_batch_size": 1, "episodes_per_task": 1, "inner_lr": 0.1}
    run(MAML(GaussianMLPPolicy(family.spec, hidden_sizes=()), **settings), family, 1)
    assert metarl("train", "--config", "run/config.json", "--out", "again") == 0
    assert load_run("again").family.reward_version == stored()["reward_version"] == "v1"


def test_leaving_the_loop_with_break_keeps_the_weights_that_are_tested():
    class Impatient(MAML):
        def train(self, runner):
            for iteration in runner.step_epochs():
                runner.record(self.train_iteration(runner))
                if iteration == 1:
                    break

    evaluator = library.MetaEvaluator(test_goals=1, final_test_goals=2)
    run(Impatient(GaussianMLPPolicy(NAVIGATION.spec), **SMALL), n_epochs=5, evaluator=evaluator)
    saved = json.loads(Path("run/evaluation.json").read_text())
    assert load_run("run", algo=Impatient).evaluate(workers=1) == saved
    assert saved["iterations"] == len(read_rows(Path("run"))) == 2


def test_an_actor_hears_each_reward_and_its_state_lasts_for_one_trial():
    agent, task = plugins.TallyAgent(GaussianMLPPolicy(NAVIGATION.spec)), NAVIGATION.as_task((1, 1))
    for _ in range(2):
        trial = trial_function(agent, [2, 1])(NAVIGATION, task, (0,))
        whole = library.EpisodeBatch.concatenate(*trial.batches)
        earned = whole.rewards.cumsum(0) - whole.rewards
        assert whole.lengths.tolist() == [4, 4, 4] and earned[-1] < -10
        torch.testing.assert_close(whole.actions[:, 0], earned.float())
    assert np.concatenate(trial.agent.last_actor.endings).tolist() == [False, False, False, True]
    train("run", "--algo", f"{HERE}:Tally", "--evaluate-every", 1)
    assert metarl("video", "run") == 0


@pytest.mark.parametrize(
    ("benchmark", "flags", "reason"),
    [
        ("navigation", "--outer-lr 0.5", "--meta-optimizer is trpo"),
        ("navigation", "--max-kl 0.5 --meta-optimizer adam", "--meta-optimizer is adam"),
        ("navigation", "--correction-weight 1 --algo maml", "MAML has no correction"),
        ("navigation", "--max-inner-kl 3", "--inner-lr is 0.15"),
        ("bandit", "--init-std 0.5", "the action space is discrete"),
    ],
)
def test_a_flag_without_effect_warns_and_stays_out_of_labels(benchmark, flags, reason, capsys):
    flag, value, *rest = flags.split()
    train("runs/a", *rest, benchmark=benchmark)
    assert flag not in capsys.readouterr().err
    train("runs/b", flag, value, *rest, "--seed", 2, benchmark=benchmark)
    assert f"warning: {flag} has no effect, since {reason}" in capsys.readouterr().err
    assert len({row["label"] for row in library.tidy("runs")}) == 1
