import multiprocessing
import os
import pickle
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from metarl.envs import base
from metarl.envs.base import Task
from metarl.envs.points import Navigation
from metarl.errors import RunError
from metarl.sampling import workers
from metarl.sampling.mapper import Job, WorkerError
from metarl.sampling.workers import WorkerMapper

pytestmark = pytest.mark.slow

TASKS = [Task("first", 1), Task("second", 2), Task("third", 3)]


def echo():
    """A local function goes by value, which spares the workers importing this module."""
    return lambda family, task, seed: (task.value, seed)


def test_a_mapper_outlives_ctrl_c_errors_and_idle_deaths(monkeypatch, capsys):
    def fail_or_dawdle(family, task, seed):
        if task.name == "first":
            return threading.Lock()  # cannot be sent back
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(3600)

    monkeypatch.setattr("metarl.sampling.workers.MAX_ATTEMPTS", 1)
    others = set(multiprocessing.active_children())
    with WorkerMapper(Navigation(), 2) as mapper:
        mapper.start()
        for starting in set(multiprocessing.active_children()) - others:
            os.kill(starting.pid, signal.SIGINT)
        with pytest.raises(WorkerError, match="cannot pickle"):
            mapper.map(fail_or_dawdle, TASKS, (7,))
        (idle,) = set(multiprocessing.active_children()) - others
        os.kill(idle.pid, signal.SIGKILL)
        idle.join()
        assert mapper.map(echo(), TASKS, (7,)) == [(1, (7, 0)), (2, (7, 1)), (3, (7, 2))]
    assert capsys.readouterr().err.count("a worker died of SIGKILL (out of memory?)") == 1
    assert set(multiprocessing.active_children()) <= others


def test_the_class_that_took_longest_starts_first_and_results_keep_their_slots(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("metarl.sampling.workers.time", SimpleNamespace(monotonic=lambda: now[0]))
    send = workers._Worker.send

    def send_and_spend(worker, request):
        send(worker, request)
        now[0] += pickle.loads(request).task.value if request else 0

    monkeypatch.setattr(workers._Worker, "send", send_and_spend)
    jobs = [Job(echo(), task, (7,)) for task in [*TASKS, Task("new", 0)]]
    with WorkerMapper(Navigation(), 1, cores=3) as mapper:
        assert [slot for slot, _ in mapper.run(jobs[:3])] == [0, 1, 2]
        assert list(mapper.run(jobs)) == [(i, (jobs[i].task.value, (7,))) for i in (3, 2, 1, 0)]
        assert mapper.map(lambda *_: base.BATCH_THREADS.get(), TASKS[:1], (7,)) == [3]


def test_repeated_deaths_stop_with_the_task_and_the_last_cause(tmp_path, capsys):
    release, pipe_holder = os.fspath(tmp_path / "release"), os.fspath(tmp_path / "holder")

    def die(family, task, seed):
        if os.path.exists(pipe_holder):
            os._exit(5)
        os.mkdir(pipe_holder)
        if os.fork() == 0:  # a simulator's own child, which inherits the worker's pipe
            while not os.path.exists(release):
                time.sleep(0.1)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)

    cause = "died 3 times on task 'first', the last time with exit status 5"
    try:
        with WorkerMapper(Navigation(), 1) as mapper, pytest.raises(RunError, match=cause):
            mapper.map(die, TASKS, (7,))
    finally:
        os.mkdir(release)
    assert "of SIGKILL (out of memory?)" in capsys.readouterr().err
