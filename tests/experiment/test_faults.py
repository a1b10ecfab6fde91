"""Faults in the middle of a run keep its last checkpoint."""

import multiprocessing
from pathlib import Path

import pytest

from metarl.runs.checkpoints import load_checkpoint
from metarl.runs.run_folder import EVENTS
from metarl.runs.runner import LocalRunner
from metarl.sampling.mapper import WorkerError
from tests.experiment.outcomes import outcome
from tests.experiment.tiny_runs import metarl, train, train_arguments, without_curves

pytestmark = pytest.mark.slow

FAULTY = "tests.experiment.faulty_envs:Faulty"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with without_curves():
        yield


def test_a_killed_worker_changes_no_result():
    whole = train(Path("whole"), benchmark=FAULTY)
    Path("die-once").touch()
    assert outcome(train(Path("run"), "--workers", 2, benchmark=FAULTY)) == outcome(whole)
    assert "a worker died of SIGKILL" in Path("run/debug.log").read_text()


def test_an_error_in_a_worker_reaches_the_user_with_its_task_and_traceback():
    Path("raise").touch()
    children = set(multiprocessing.active_children())
    with pytest.raises(WorkerError) as caught:
        train("run", "--workers", 2, benchmark=FAULTY)
    for part in ("faulty_envs.py", "in step", "the simulator broke", "In task 'walk'"):
        assert part in str(caught.value)
    assert set(multiprocessing.active_children()) <= children


def test_an_error_in_this_process_stays_the_users_own():
    Path("raise").touch()
    with pytest.raises(ZeroDivisionError, match="In task 'walk'") as caught:
        train("run", benchmark=FAULTY)
    assert caught.traceback[-1].name == "step"


@pytest.mark.parametrize("fault", ["nan-observation", "inf-reward"])
def test_nan_from_the_environment_stops_the_run_and_names_the_task(fault, capsys):
    good = outcome(train(Path("run"), benchmark=FAULTY))
    Path(fault).touch()
    assert metarl("resume", "run", "--iterations", 3, "--workers", 1) == 1
    message = capsys.readouterr().err.splitlines()[-1]
    assert f"NaN or infinite {fault[4:]} in task 'walk'" in message
    assert message.endswith("metarl resume run")
    assert outcome(Path("run")) == good


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("name", "saved"),
    [(".checkpoint.pt.partial", 1), (".progress.csv.partial", 2), (EVENTS, 2), ("debug.log", 2)],
)
def test_a_full_disk_stops_the_run_and_it_resumes_exactly(name, saved, monkeypatch, capsys):
    run, sample_tasks = Path("run"), LocalRunner.sample_tasks

    def fill_disk_in_second_iteration(runner, count):
        if runner.step_itr == 1:
            path = next(run.glob(name), run / name)
            path.unlink(missing_ok=True)
            path.symlink_to("/dev/full")
        return sample_tasks(runner, count)

    with monkeypatch.context() as patch:
        patch.setattr(LocalRunner, "sample_tasks", fill_disk_in_second_iteration)
        assert metarl(*train_arguments(run, "--iterations", 3)) == 1
    assert "No space left on device. The last checkpoint is kept" in capsys.readouterr().err
    assert load_checkpoint(run).iteration == saved
    (run / "debug.log").unlink()
    assert metarl("resume", run, "--workers", 1) == 0
    assert outcome(run) == outcome(train(Path("whole"), "--iterations", 3))
