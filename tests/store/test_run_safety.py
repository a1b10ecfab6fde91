"""No run is mixed up with another, lost, or made to run code unseen."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import metarl as library
from metarl.runs import metadata
from metarl.runs.checkpoints import load_checkpoint, save_checkpoint
from tests.experiment.outcomes import outcome, read_rows
from tests.experiment.tiny_runs import contents, metarl, refusal, train, without_curves

TINY = {"meta_batch_size": 2, "episodes_per_task": 2, "max_episode_length": 3, "workers": 1}
LINE = "tests.envs.sample_envs:Line"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with without_curves():
        yield


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def tamper(folder, **changes):
    checkpoint = load_checkpoint(Path(folder))
    save_checkpoint(Path(folder), replace(checkpoint, config=checkpoint.config.changed(**changes)))


def test_a_run_whose_folder_is_renamed_leaves_the_next_one_there_alone():
    other = train(Path("other"), "--seed", 2)
    before = contents(other)

    def swap(runner, figures):
        if figures["Iteration"] == 1:
            os.rename("run", "moved")
            os.rename("other", "run")

    with pytest.raises(library.RunError, match="run was moved or deleted"):
        library.train("navigation", out="run", iterations=3, callbacks=[swap], **TINY)
    assert contents(Path("run")) == before
    assert metarl("resume", "moved", "--workers", 1) == 0


@pytest.mark.parametrize("command", ["evaluate", "resume", "video", "gradients"])
@pytest.mark.parametrize("setting", ["benchmark", "algo", "policy"])
def test_a_checkpoint_imports_nothing_that_its_config_does_not_show(command, setting, capsys):
    train("run")
    Path("run/payload.py").write_text("open('ran', 'w').close()")
    tamper("run", **{setting: "run.payload:Anything"})
    assert "nothing was imported" in refusal(capsys, command, "run")
    Path("run/config.json").unlink()
    assert "from inside run," in refusal(capsys, command, "run")
    assert not Path("ran").exists()


def test_an_outside_module_is_named_before_it_is_imported(capsys):
    train("run")
    Path("loud_module.py").write_text("import sys; print('imported', file=sys.stderr)")
    tamper("run", benchmark="loud_module:Env")
    edit("run/config.json", benchmark="loud_module:Env")
    capsys.readouterr()
    assert metarl("evaluate", "run") == 2
    named, imported, _ = capsys.readouterr().err.splitlines()
    assert named.endswith(str(Path("loud_module.py").resolve())) and imported == "imported"


@pytest.mark.parametrize("name", ["os:makedirs", "subprocess:Popen", "numpy:loadtxt"])
def test_arguments_go_to_environments_only(name, capsys):
    assert "is neither" in refusal(capsys, "train", name, "--env-args", "name=made")
    assert not os.listdir()


def test_resume_follows_an_edited_total_and_refuses_any_other_edit(capsys):
    run = train(Path("run"))
    edit("run/config.json", iterations=3, inner_lr=0.7)
    before = contents(run)
    assert "was edited: it has inner_lr 0.7" in refusal(capsys, "resume", run)
    assert contents(run) == before
    edit("run/config.json", inner_lr=0.15)
    assert metarl("resume", run, "--workers", 1) == 0
    assert len(read_rows(run)) == 3


def test_a_resume_under_other_versions_warns_and_is_recorded(monkeypatch, capsys):
    train("run")
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda p: "9.9" if p == "mujoco" else version(p))
    for iterations, warnings in ((3, 1), (4, 0)):
        capsys.readouterr()
        assert metarl("resume", "run", "--iterations", iterations, "--workers", 1) == 0
        assert capsys.readouterr().err.count(f"mujoco {version('mujoco')} (now 9.9)") == warnings
    (change,) = json.loads(Path("run/metadata.json").read_text())["resumed"]
    assert (change["iteration"], change["versions"]["mujoco"]) == (2, "9.9")


def test_closed_pipes_lose_neither_a_run_nor_a_result(monkeypatch):
    def close_both():
        for name in ("stdout", "stderr"):
            reader, writer = os.pipe()
            os.close(reader)
            monkeypatch.setattr(sys, name, open(writer, "w", buffering=1))  # noqa: SIM115

    close_both()
    assert len(read_rows(train(Path("run")))) == 2
    close_both()
    assert metarl("evaluate", "run", "--save", "--workers", 1) == 0
    assert Path("run/evaluation.json").exists()


def test_a_log_that_a_spreadsheet_holds_open_catches_up(monkeypatch, capsys):
    whole, replace_file, writes = train(Path("whole"), "--iterations", 3), Path.replace, []

    def as_on_windows(path, target):
        writes.extend([target] * (target.name == "progress.csv"))
        if target.name == "progress.csv" and len(writes) in (2, 3):
            raise PermissionError(13, "Access is denied")
        return replace_file(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert outcome(train(Path("run"), "--iterations", 3)) == outcome(whole)
    assert capsys.readouterr().err.count("Access is denied") == 1


@pytest.mark.parametrize(
    "command", ["evaluate --episodes", "evaluate --goals", "evaluate --steps", "video --episodes"]
)
def test_an_absurd_test_is_refused_with_its_flag(command, capsys):
    name, flag = command.split()
    line = refusal(capsys, name, train("run"), flag, 10**13)
    assert line.endswith(f"lower {flag}")


def test_the_memory_limit_can_be_set(capsys):
    assert "0.1 GB are free" in refusal(capsys, "train", "bandit", "--memory-gb", 0.1)


def test_initial_weights_keep_ml1s_test_goals_unseen(capsys):
    flags = ["--iterations", 1, "--meta-batch-size", 1, "--episodes-per-task", 2]
    first = library.load_run(train("first", *flags, "--seed", 2, benchmark="ml1-reach"))
    flags += ["--init-from", "first"]
    second = library.load_run(train("second", *flags, "--seed", 1, benchmark="ml1-reach"))
    assert not {*first.family.tasks("train")} & {*second.family.tasks("test")}
    arguments = ["train", "--config", "first/config.json", *flags, "--goal-seed", 1]
    assert "those that the first run trained on" in refusal(capsys, *arguments)
