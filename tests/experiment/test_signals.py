"""SIGKILL, SIGTERM and Ctrl-C. `finish` and `python` fail if any process stays behind."""

import os
import shlex
import signal

import psutil
import pytest

from tests.experiment.kills import kill_and_compare
from tests.experiment.outcomes import outcome
from tests.experiment.processes import Command, wait_until
from tests.experiment.tiny_runs import metarl, python, train, train_arguments

pytestmark = pytest.mark.slow

FAULTY = "tests.experiment.faulty_envs:Faulty"


def test_a_run_killed_at_random_moments_equals_an_unbroken_one(tmp_path):
    assert kill_and_compare(tmp_path, kills=3, seed=0)["iterations"] >= 4


@pytest.mark.parametrize(
    ("send", "number", "workers"),
    [
        (os.killpg, signal.SIGINT, 1),
        (os.killpg, signal.SIGINT, 2),
        (os.kill, signal.SIGTERM, 2),
        (os.kill, signal.SIGKILL, 2),
    ],
)
def test_a_signal_stops_a_task_that_never_ends(tmp_path, monkeypatch, send, number, workers):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hang").touch()
    arguments = train_arguments("my $run", "--workers", workers, benchmark=FAULTY)
    with Command(tmp_path / "log", *arguments) as command:
        command.wait_until(lambda: len(list(tmp_path.glob("hanging-*"))) == workers)
        send(command.pid, number)
        status = command.finish()
    output = command.log.read_text()
    assert "Traceback" not in output
    if number != signal.SIGKILL:
        assert status == 128 + number
        assert shlex.split(output.rpartition("continue with:")[2]) == [
            "metarl",
            "resume",
            "my $run",
        ]


def test_ctrl_c_while_a_script_starts_its_workers(tmp_path):
    script = (
        "from metarl import MAML, GaussianMLPPolicy, LocalRunner, make_family\n"
        "runner, family = LocalRunner('run', workers=2), make_family('navigation')\n"
        "runner.setup(MAML(GaussianMLPPolicy(family.spec)), family)\n"
        "runner.train(1000)"
    )
    with python("-c", script, cwd=tmp_path) as process:
        # Too large for a bare interpreter: a worker is in the middle of its imports.
        wait_until(lambda: process.poll() is not None or _largest_child(process) > 50e6, 0.02)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130, process.output
    assert "Traceback" not in process.output
    assert "metarl resume run" in process.output


def _largest_child(process):
    try:
        children = psutil.Process(process.pid).children()
        return max((c.memory_info().rss for c in children if "--pipe" in c.cmdline()), default=0)
    except psutil.Error:
        return 0


def test_ctrl_c_while_torch_is_imported(tmp_path):
    with python("-m", "metarl", "train", "navigation", cwd=tmp_path) as process:
        wait_until(lambda: psutil.Process(process.pid).memory_info().rss > 50e6)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == 130
    assert "Traceback" not in process.output


def test_a_second_process_is_refused_until_the_first_is_killed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hang").touch()
    with Command(tmp_path / "log", *train_arguments("run", benchmark=FAULTY)) as command:
        command.wait_until(lambda: any(tmp_path.glob("hanging-*")))
        (tmp_path / "hang").unlink()
        assert metarl("resume", "run") == 2
        assert "another process is running" in capsys.readouterr().err
        os.kill(command.pid, signal.SIGKILL)
        command.finish()
    assert metarl("resume", "run", "--workers", 1) == 0
    assert outcome(tmp_path / "run") == outcome(train(tmp_path / "whole", benchmark=FAULTY))
