"""The garage-style Python API."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from dowel import logger, tabular

from metarl import (
    MAML,
    GaussianMLPPolicy,
    LocalRunner,
    MetaEvaluator,
    SetTaskUpdate,
    UsageError,
    as_family,
    set_seed,
    wrap_experiment,
)
from metarl.runs.checkpoints import load_checkpoint
from tests.envs.sample_envs import Line
from tests.experiment.outcomes import outcome, read_events, read_rows
from tests.experiment.tiny_runs import ROOT, metarl, python, refusal, without_curves


class Reinforce:
    """Someone's own algorithm, written as garage's are."""

    def __init__(self, policy):
        self.policy = policy
        self.optimizer = torch.optim.Adam(policy.parameters(), lr=0.01)

    def train(self, runner):
        for _ in runner.step_epochs():
            updates = [SetTaskUpdate(Line, goal) for goal in (1.0, 3.0)]
            episodes = runner.obtain_samples(runner.step_itr, batch_size=12, env_update=updates)
            self.train_once(episodes)
            logger.log(tabular)
            runner.step_itr += 1
        return "done"

    def train_once(self, episodes):
        log_probs = self.policy(episodes.observations).log_prob(episodes.actions)
        loss = -(log_probs * episodes.rewards)[torch.randperm(episodes.n_steps)[:5]].mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        with tabular.prefix("Own/"):
            tabular.record("Loss", loss)
            tabular.record("Episodes", np.array(len(episodes.lengths)))
            tabular.record("Improved", np.True_)
            tabular.record("Note", "fine, so far")

    def state_dict(self):
        return {"policy": self.policy.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state):
        self.policy.load_state_dict(state["policy"])
        self.optimizer.load_state_dict(state["optimizer"])


def small_maml(policy, **settings):
    return MAML(policy, meta_batch_size=2, episodes_per_task=2, **settings)


def set_up(folder, algorithm=small_maml, seed=3, **options):
    set_seed(seed)
    runner = LocalRunner(folder, workers=1)
    policy = GaussianMLPPolicy(as_family(Line).spec, hidden_sizes=(4,))
    runner.setup(algorithm(policy), Line, **options)
    return runner


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    set_seed(1)


@pytest.fixture
def quick():
    with without_curves():
        yield


@pytest.mark.filterwarnings("error::dowel.tabular_input.TabularInputWarning")
def test_an_own_algorithm_logs_one_row_an_iteration():
    assert set_up("run", Reinforce).train(n_epochs=3) == "done"
    rows = read_rows(Path("run"))
    assert [row["Iteration"] for row in rows] == ["0", "1", "2"]
    assert [rows[2][f"Own/{n}"] for n in ("Episodes", "Improved", "Note")] == [
        "4",
        "1",
        "fine, so far",
    ]
    assert 0 < int(rows[0]["TotalEnvSteps"]) <= 24 < int(rows[2]["TotalEnvSteps"])
    losses = [value for _, tag, value in read_events(Path("run")) if tag == "Own/Loss"]
    assert losses == pytest.approx([float(row["Own/Loss"]) for row in rows])


def test_an_own_algorithm_resumes_exactly_once_it_is_set_up_again(quick, capsys):
    set_up("whole", Reinforce).train(n_epochs=4)
    set_up("run", Reinforce).train(n_epochs=2)
    assert "runner.setup and runner.restore" in refusal(capsys, "resume", "run")
    runner = set_up("run", Reinforce, seed=99)
    runner.restore()
    runner.resume(n_epochs=4)
    assert outcome(Path("run")) == outcome(Path("whole"))


def test_state_that_could_not_be_loaded_is_refused_when_saved():
    class WithNumpyState(Reinforce):
        def state_dict(self):
            return {"best": np.float64(1)}

    with pytest.raises(UsageError, match=r"state_dict needs .*numpy"):
        set_up("run", WithNumpyState).train(n_epochs=1)


def test_wrap_experiment_gives_each_call_a_new_folder_that_restores_by_path(quick):
    @wrap_experiment
    def walk(ctxt, n_epochs):
        evaluator = MetaEvaluator(evaluate_every=2, test_goals=2, final_test_goals=2)
        set_up(ctxt, meta_evaluator=evaluator).train(n_epochs=n_epochs)
        return ctxt.snapshot_dir

    short, whole = walk(1), walk(n_epochs=3)
    assert (short, whole) == (Path("runs/walk"), Path("runs/walk-2"))
    assert walk({"log_dir": "chosen"}, 1) == Path("chosen")
    runner = LocalRunner("unused", workers=1)
    runner.restore(short)
    runner.resume(n_epochs=3)
    assert outcome(short) == outcome(whole)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_update_is_a_keyboard_interrupt_and_needs_a_restore(quick, number, capsys):
    class Interrupted(Reinforce):
        def train_once(self, episodes):
            super().train_once(episodes)
            if runner.step_itr == 1 and numbers:
                os.kill(os.getpid(), numbers.pop())

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # if pytest ignores it
    numbers, runner = [number], set_up("run", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        runner.train(n_epochs=3)
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert "runner.restore('run')" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"call runner\.restore"):
        runner.resume()
    runner.restore()
    runner.resume()
    set_up("whole", Reinforce).train(n_epochs=3)
    assert outcome(Path("run")) == outcome(Path("whole"))


def test_a_stale_restore_does_not_undo_another_process(quick):
    set_up("run").train(n_epochs=1)
    stale = LocalRunner("run", workers=1)
    stale.restore()
    assert metarl("resume", "run", "--iterations", 3, "--workers", 1) == 0
    with pytest.raises(UsageError, match="another process has advanced"):
        stale.resume(n_epochs=2)
    assert load_checkpoint(Path("run")).iteration == 3


def test_restoring_into_other_settings_is_refused(quick):
    set_up("run").train(n_epochs=1)
    with pytest.raises(UsageError, match=r"made with --inner-lr auto, not 0\.5"):
        set_up("run", lambda policy: small_maml(policy, inner_lr=0.5)).restore()


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda: LocalRunner("run").train(1), "call runner.setup"),
        (lambda: LocalRunner("run", worker=1), "did you mean 'workers'"),
        (lambda: set_up("run").train(n_epochs=0), "--iterations must be at least 1"),
        (lambda: set_up("run").obtain_samples(), "inside `for _ in runner.step_epochs"),
        (lambda: set_up("run", lambda policy: object()), "needs a train"),
        (
            lambda: set_up("run", Reinforce, meta_evaluator=MetaEvaluator()),
            "subclass of MetaAlgorithm",
        ),
    ],
)
def test_misuse_is_explained_before_any_file_is_written(misuse, cause):
    with pytest.raises(UsageError, match=cause):
        misuse()
    assert not os.listdir()


@pytest.mark.slow
def test_workers_run_an_unguarded_script_that_defines_its_environment(tmp_path):
    script = (ROOT / "tests/envs/sample_envs.py").read_text() + (
        "from metarl import MAML, GaussianMLPPolicy, LocalRunner, as_family, set_seed\n"
        "print('the script runs')\n"
        "set_seed(3)\n"
        "policy = GaussianMLPPolicy(as_family(Line).spec, hidden_sizes=(4,))\n"
        "runner = LocalRunner('run', workers=2)\n"
        "runner.setup(MAML(policy, meta_batch_size=2, episodes_per_task=2), Line)\n"
        "runner.train(n_epochs=2)\n"
    )
    Path("script.py").write_text(script)
    with python("script.py", cwd=tmp_path) as process:
        pass
    assert process.returncode == 0, process.output
    assert process.output.count("the script runs") == 1
    with without_curves():
        set_up("here").train(n_epochs=2)
    assert outcome(Path("run")) == outcome(Path("here"))
