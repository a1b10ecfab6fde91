"""Runs that take a fraction of a second, through the command line."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from metarl.cli import main
from tests.experiment.processes import PATIENCE, session_members, wait_until

ROOT = Path(__file__).parents[2]
TINY = [
    *("--iterations", "2", "--workers", "1", "--hidden-sizes", "4", "--evaluate-every", "0"),
    *("--meta-batch-size", "3", "--episodes-per-task", "3", "--max-episode-length", "4"),
    *("--test-goals", "2", "--final-test-goals", "2", "--cg-steps", "2", "--outer-steps", "2"),
]


def metarl(*arguments):
    return main([str(argument) for argument in arguments])


def train_arguments(folder, *flags, benchmark="navigation"):
    return [str(argument) for argument in ("train", benchmark, *TINY, "--out", folder, *flags)]


def train(folder, *flags, benchmark="navigation"):
    assert main(train_arguments(folder, *flags, benchmark=benchmark)) == 0
    return folder


def refusal(capsys, *arguments):
    """The one line with which a command must be refused."""
    capsys.readouterr()
    assert metarl(*arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@contextmanager
def without_curves():
    """Drawing takes longer than the rest of a tiny run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("metarl.runs.logs.run_log.save_run_curves", lambda folder: None)
        yield


@contextmanager
def python(*arguments, cwd, **environment):
    """A fresh interpreter in a session of its own, of which no process may outlive it."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job's isn't
    )
    try:
        yield process
        process.output = process.communicate(timeout=PATIENCE)[0]
        wait_until(lambda: not session_members(process.pid), pause=0.05)
    finally:
        if session_members(process.pid):
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
