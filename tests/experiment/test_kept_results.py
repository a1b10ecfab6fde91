"""A refused command changes nothing, and none overwrites a result unasked."""

import json
import os
import shutil
import warnings
from pathlib import Path

import pytest
import torch

import metarl as library
from metarl.errors import UnstableSimulation, note
from metarl.evaluation.meta_evaluator import MetaTestResult
from metarl.runs.checkpoints import load_checkpoint
from metarl.sampling import mapper
from tests.experiment.outcomes import outcome
from tests.experiment.tiny_runs import contents, metarl, refusal, train, without_curves

TINY = {"meta_batch_size": 2, "episodes_per_task": 2, "max_episode_length": 3, "workers": 1}
TINY |= {"hidden_sizes": (4,), "test_goals": 1, "final_test_goals": 2, "fisher_subsample": 1}
RUN = Path("run")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


def train_with(callback, out, **settings):
    return library.train("navigation", out=out, callbacks=[callback], **TINY | settings)


def test_a_resume_without_the_replay_buffer_changes_nothing(capsys):
    train(RUN, "--algo", "pearl", "--updates", 1, "--training-tasks", 3, "--evaluate-every", 9)
    shutil.rmtree("run/shelf")
    Path("run/.lock").unlink(missing_ok=True)
    before = contents(RUN)
    assert metarl("resume", RUN, "--iterations", 3) == 2
    assert "cannot be trained further" in capsys.readouterr().err
    assert contents(RUN) == before and "evaluation.json" in before


def test_a_run_that_is_refused_in_its_first_iteration_leaves_nothing():
    def misuse(runner, figures):
        runner.algo.set_rates(max_kl=1)

    with pytest.raises(library.UsageError, match="no inner rate"):
        train_with(misuse, "a/run", algo="pearl", updates=1, training_tasks=2)
    assert not os.listdir()


def test_a_later_refusal_keeps_the_iterations_before_it():
    def misuse(runner, figures):
        runner.algo.set_rates(inner_lr=0.5 - figures["Iteration"])

    with pytest.raises(library.UsageError, match="at least 0"):
        train_with(misuse, RUN)
    assert load_checkpoint(RUN).iteration == 1


def test_the_final_test_lasts_as_long_as_its_weights():
    def fail(runner, figures):
        raise ZeroDivisionError

    train(RUN, "--evaluate-every", 9)
    final, runner = Path("run/evaluation.json"), library.LocalRunner(RUN, workers=1)
    before = final.read_bytes()
    runner.restore()
    with pytest.raises(ZeroDivisionError):
        runner.resume(3, [fail])
    assert final.read_bytes() == before
    assert metarl("resume", RUN) == 0
    assert json.loads(final.read_text())["iterations"] == 3


@pytest.mark.parametrize(("split", "name"), [("test", "evaluation"), ("train", "evaluation-train")])
def test_a_saved_test_is_replaced_only_when_that_is_asked_for(split, name):
    save = ["evaluate", train(RUN, "--evaluate-every", 9), "--split", split, "--save"]
    assert metarl(*save) == metarl(*save) == 0
    before = contents(RUN)
    assert metarl(*save, "--goals", 3) == 2
    assert contents(RUN) == before
    assert metarl(*save, "--goals", 3, "--replace") == 0
    assert metarl(*save) == 2 and metarl("resume", RUN) == 0
    assert json.loads(Path(f"run/{name}.json").read_text())["steps"][0]["goals"] == 3


@pytest.mark.parametrize("command", ["export absent --out a/b.pt2", "video absent --out a/b.gif"])
def test_a_refused_output_leaves_no_folder(command, capsys):
    assert "not a run folder" in refusal(capsys, *command.split())
    assert not os.listdir()


@pytest.mark.parametrize("other", [{"seed": 2}, {}])
def test_save_replaces_only_the_runs_own_copy(other):
    def save(runner, figures):
        runner.save("copy")

    train_with(save, RUN, iterations=2)
    runner = library.LocalRunner(RUN, workers=1)
    runner.restore()
    runner.resume(3, [save])
    assert load_checkpoint(Path("copy")).iteration == 3
    before = contents(Path("copy"))
    with pytest.raises(library.UsageError, match="a copy of another run"):
        train_with(save, "other", iterations=3, **other)
    assert contents(Path("copy")) == before


def test_best_pt_and_the_log_do_not_depend_on_where_a_run_paused(monkeypatch):
    def stop(runner, figures):
        if figures["Iteration"] == 1:
            runner.stop()

    def count(runner, figures):
        done.append(figures["Iteration"])

    def best(name):
        return load_checkpoint(Path(name), "best.pt").iteration, library.load_run(
            name, best=True
        ).iterations

    # Val is due in iterations 0 and 3. The weights score highest when 2 iterations are done.
    monkeypatch.setattr(MetaTestResult, "score", lambda _: (0.0, [0, 0, 9, 1, 0, 0][len(done)]))
    settings = TINY | {"evaluate_every": 3, "val_goals": 1, "callbacks": [count]}
    done = []
    library.train("navigation", out="whole", iterations=5, **settings)
    for name, changes in {
        "short": {"iterations": 2},
        "stopped": {"callbacks": [count, stop]},
    }.items():
        done = []
        library.train("navigation", out=name, **settings | {"iterations": 5} | changes)
        assert best(name) == (1, 2)
        runner = library.LocalRunner(name, workers=1)
        runner.restore()
        runner.resume(5, [count])
        assert outcome(Path(name)) == outcome(Path("whole"))
        assert best(name) == best("whole") == (4, 4)


def test_a_resume_loads_the_optimizer_after_the_weights_have_moved(monkeypatch):
    """Another precision stands in for another device: Adam casts its state to both alike."""
    train(RUN, "--algo", "rl2", "--memory-size", 2)
    monkeypatch.setattr("metarl.runs.runner.find_device", lambda _: torch.device("meta"))
    monkeypatch.setattr(library.RL2, "to", lambda algo, device: algo.networks.double())
    runner = library.LocalRunner(RUN)
    runner.restore()
    assert {s["exp_avg"].dtype for s in runner.algo.optimizer.state.values()} == {torch.float64}


def test_notes_warnings_and_redrawn_tasks_reach_debug_log_once(monkeypatch, capsys):
    def through_bytes(self, jobs):
        """As a worker gets a job and answers it."""
        replies = [mapper.answer(lambda: None, job.pickled()) for job in jobs]
        assert "drawn again" not in capsys.readouterr().err
        return enumerate(map(mapper.read_answer, replies))

    def draw(family, task, seed):
        if len(seed) == 2:
            warnings.warn("a Python warning in a worker", stacklevel=1)
            raise UnstableSimulation("unstable")

    def callback(runner, figures):
        note("a note")
        with monkeypatch.context() as patch:
            patch.setattr(mapper.InProcessMapper, "run", through_bytes)
            mapper.InProcessMapper(None).map(draw, runner.fixed_tasks(1), (0,))
        warnings.warn("a Python warning in the driver", stacklevel=1)

    with pytest.warns(UserWarning, match="in the driver"):
        train_with(callback, RUN, iterations=1, outer_lr=0.5)
    log = Path("run/debug.log").read_text()
    for text in ("--outer-lr has no effect", "a note", "drawn again", "a worker", "the driver"):
        assert log.count(text) == 1, text
    assert capsys.readouterr().err.count("drawn again") == 1
