"""Mapping over worker processes on this machine.

Each worker has a pipe of its own, so a killed one cannot jam the others, as it can on an
executor's shared queue, and only its task is run again.
"""

import contextlib
import functools
import math
import multiprocessing
import os
import pickle
import queue
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait

import psutil
from loky.backend.process import LokyProcess

from metarl.envs.base import TaskFamily
from metarl.errors import RunError, note
from metarl.inputs.pickling import pickled
from metarl.sampling.mapper import THREAD_LIMITS, Job, Result, TaskMapper, answer, read_answer
from metarl.streams import surviving_closed_pipes

MAX_ATTEMPTS = 3
CLOSING_SECONDS = 5
TIMED_CLASSES = 1000  # a user's class names may never repeat
CLOSE = b""  # the request to close the environments
ENVIRONMENT = dict.fromkeys(
    # One thread each, and no buffer in which a user's print would be lost when its worker ends.
    [*THREAD_LIMITS, "PYTHONUNBUFFERED"],
    "1",
)


class WorkerMapper(TaskMapper):
    """`cores` beyond one for each busy worker go to the workers' batches, as threads."""

    def __init__(self, family: TaskFamily, workers: int, cores: int | None = None) -> None:
        super().__init__(family)
        self._cores, self._size = cores or workers, workers
        self._pickled_family = pickled(family, family.name)
        self._workers: list[_Worker] = []
        self._seconds: dict[str, float] = {}  # that each task class took the last time

    def start(self) -> None:
        while len(self._workers) < self._size:
            with _signals_held():
                self._workers.append(_Worker(self._pickled_family))

    def run(self, jobs: Sequence[Job[Result]]) -> Iterator[tuple[int, Result]]:
        for worker in [worker for worker in self._workers if not worker.is_alive()]:
            self._bury(worker)  # it died between jobs, so no task is to blame
        # The longest first, so that no worker starts one just as the others finish.
        expected = [self._seconds.get(job.task.name, math.inf) for job in jobs]
        waiting = deque(sorted(range(len(jobs)), key=expected.__getitem__, reverse=True))
        if len(self._seconds) > TIMED_CLASSES:
            self._seconds.clear()
        threads = max(1, self._cores // min(len(jobs) or 1, self._size))
        deaths: Counter[int] = Counter()
        busy: dict[_Worker, int] = {}
        try:
            while waiting or busy:
                self.start()
                for worker in self._workers:
                    if waiting and worker not in busy:
                        busy[worker] = waiting.popleft()
                        worker.send(replace(jobs[busy[worker]], threads=threads).pickled())
                # With a timeout, since a child of a dead worker may hold its pipe open.
                wait([worker.pipe for worker in busy], timeout=1)
                for worker in [worker for worker in busy if worker.is_done()]:
                    reply, index = worker.receive(), busy.pop(worker)
                    if reply is not None:
                        self._seconds[jobs[index].task.name] = time.monotonic() - worker.sent_at
                        yield index, read_answer(reply)
                        continue
                    cause = self._bury(worker)
                    deaths[index] += 1
                    if deaths[index] < MAX_ATTEMPTS:
                        waiting.appendleft(index)
                        continue
                    message = (
                        f"a worker died {MAX_ATTEMPTS} times on task {jobs[index].task.name!r}"
                    )
                    yield index, self.on_lost(RunError(f"{message}, the last time {cause}"))
        finally:
            for worker in busy:  # their answers would be taken for those of later jobs
                self._remove(worker)

    def close(self) -> None:
        try:
            used = [worker for worker in self._workers if worker.has_family]
            for worker in used:
                worker.send(CLOSE)
            for worker in used:
                if worker.is_alive():
                    wait([worker.pipe], CLOSING_SECONDS)
        finally:
            while self._workers:
                self._remove(self._workers[-1])
            self._family.close()

    def _bury(self, worker: "_Worker") -> str:
        cause = worker.cause_of_death()
        note(f"warning: a worker died {cause}")
        self._remove(worker)
        return cause

    def _remove(self, worker: "_Worker") -> None:
        if worker in self._workers:
            worker.kill()
            self._workers.remove(worker)


class _Worker:
    def __init__(self, pickled_family: bytes) -> None:
        self.pipe, their_end = multiprocessing.Pipe()
        # A fresh interpreter, as with spawn, but one that does not run the user's script again.
        self._process = LokyProcess(target=_serve, args=(their_end,), env=ENVIRONMENT, daemon=True)
        self._process.start()
        their_end.close()
        # Sent with the first job, so that nothing waits for the worker's imports before then.
        self._unsent = [pickled_family]

    @property
    def has_family(self) -> bool:
        return not self._unsent

    def send(self, request: bytes) -> None:
        messages, self._unsent = [*self._unsent, request], []
        self.sent_at = time.monotonic()
        with contextlib.suppress(OSError):  # a dead worker shows in `receive`
            for message in messages:
                self.pipe.send_bytes(message)

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def is_done(self) -> bool:
        return bool(wait([self.pipe], timeout=0)) or not self.is_alive()

    def receive(self) -> bytes | None:
        """The answer of a worker that is done, or None if it died."""
        try:
            return self.pipe.recv_bytes() if self.is_alive() else None
        except (EOFError, OSError):
            return None

    def cause_of_death(self) -> str:
        if self.is_alive():
            self._process.join(timeout=10)  # its pipe can close before it has ended
        code = self._process.exitcode
        if code is None:
            return "of a closed pipe"
        if code >= 0:
            return f"with exit status {code}"
        name = {number: number.name for number in signal.Signals}.get(-code, f"signal {-code}")
        return f"of {name}" + (" (out of memory?)" if name == "SIGKILL" else "")

    def kill(self) -> None:
        if self.is_alive():
            _kill_with_children(self._process.pid)  # loky has only SIGTERM, which can be ignored
        self._process.join()
        self.pipe.close()


def _kill_with_children(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM: a worker abandoned half-started prints a traceback.

    The worker inherits a blocked SIGINT, which covers its imports until `_serve` ignores it.
    """
    held: list[int] = []
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: signal.raise_signal(held[0]) if held else None)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not None:  # None: set from C, and not restorable
                    previous = signal.signal(number, lambda number, _: held.append(number))
                    stack.callback(signal.signal, number, previous)
        if os.name == "posix":
            resource_tracker.ensure_running()  # loky would start it, and that unblocks SIGINT
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    multiprocessing.current_process().daemon = False  # or an environment may start no process
    os.dup2(2, 1)  # an environment's prints must not land in the driver's `--json`
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
    family = functools.cache(functools.partial(pickle.loads, requests.get()))
    with contextlib.suppress(OSError), surviving_closed_pipes():
        while (request := requests.get()) != CLOSE:
            pipe.send_bytes(answer(family, request))
        if family.cache_info().currsize:
            family().close()
        pipe.send_bytes(CLOSE)


def _listen(pipe: Connection, requests: "queue.SimpleQueue[bytes]") -> None:
    """Pass requests on, and exit the moment the driver is gone, even in the middle of a task."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(pipe.recv_bytes())
    _kill_with_children(os.getpid())
